"""A seed's outside: the model, the servers, the peer and the operator, and all that they have seen.

How long a thing takes, and how it turns out, depend only on what it is. A repeat ends when the first would have.
"""

import json
import re
import zlib
from functools import partial

from agentd.app.simulator.instance import SimulatedInstance
from agentd.app.simulator.life import Happening, Outside
from agentd.base import effects, events, outcomes
from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage
from agentd.journal.summary import Lineage
from agentd.listener.api.addressed import fire_command
from agentd.runtime.access import OPERATOR, Principal
from agentd.runtime.control import ops
from agentd.workflow.cel import wary_of
from agentd.workflow.computing import outcome_of
from tests.support.world import EPOCH, gate_to_box


def identity(run, key):
    """What a call or a wait is, whichever try this is and whatever id the run was given."""
    return run.started.inputs["label"], round(run.started_at, 4), re.sub(r"(\+\d+)?(\+after\d+)?$", "", key, count=1)


def policy_of(call):
    """What the call's step says about repeats, which the generator also sends in the call."""
    match call:
        case effects.SendHttp():
            return json.loads(call.body)
        case effects.CallPeer():
            return json.loads(call.parts[0]["text"])
    return call.arguments


def is_unsafe(effect):
    """Whether to make it twice would do harm."""
    if isinstance(effect, effects.CallTool):
        return effect.tool == "send"
    return isinstance(effect, effects.Call) and effect.leaves_doubt


def says_repeat(call):
    return policy_of(call).get("idempotent") or policy_of(call).get("on_replay") == "retry"


class SeededOutside(Outside):
    subagent_modes = "sync", "async", "warm"

    def __init__(self, seed, settings):
        super().__init__(EPOCH)
        self.seed = seed
        self.due = {}
        self.finished = set()
        self.in_doubt = set()
        """The idempotency keys of unsafe calls that were sent, and whose result is not in the store."""
        self.keys = {}
        self.permitted = set()
        self.signals = []
        self.letters = []
        self.decisions = []
        self._settings = lambda: settings  # So that no snapshot copies them.

    def new_instance(self, journal):
        settings = self._settings()
        return SimulatedInstance(settings, gate_to_box(settings), journal, self.now, computes_at_once=False)

    def chance(self, *what):
        return zlib.crc32(repr((what, self.seed, what)).encode()) * 2654435761 % 2**32 / 2**32

    def due_at(self, what):
        return self.due.setdefault(what, self.now + 0.01 + 4 * self.chance("delay", what))

    async def perform(self, life, work):
        run, key, effect = work
        if isinstance(effect, effects.Compute):
            with wary_of(run.markers):
                return outcome_of(run.node(key).computation), self.due_at(identity(run, key))
        if isinstance(effect, effects.CallPeer) and effect.op == "find":
            return outcomes.Done(False), self.now
        return self._outcome(run, key, effect), self.due_at(identity(run, key))

    async def note_arrival(self, life, work, outcome):
        life.store.once_saved(partial(self._note_saved, identity(work.run, work.key), work.effect, outcome))
        await self._perhaps_save(life)

    async def happenings(self, life):
        agenda = []
        listening = life.simulated.instance.triggers.listening
        if (listening("signal", "go") or listening("a2a", "go")) and len(self.signals) < 1 + self.seed % 2:
            agenda.append((EPOCH + 1.5 + len(self.signals), self._signal))
        for summary in list(life.runs.live.values()):
            agenda += self._agenda_for(await life.runs.loaded(summary.id), summary.waits)
        return [Happening(at, partial(self._act, life, act)) for at, act in agenda]

    def letters_to(self, run):
        return [number for run_id, number in self.letters if run_id == run.id]

    def _agenda_for(self, run, waits):
        if self.seed % 3 == 0 and not self.letters_to(run):  # One that may come before any wait.
            yield run.started_at + 0.005, partial(self._send_letter, run)
        for key, wait in waits.items():
            what = identity(run, key)
            if isinstance(wait, effects.AwaitSignal) and wait.name != "letter":
                yield self.due_at(what), partial(self._send_message, run, wait.name)
            elif isinstance(wait, effects.AwaitSignal):
                yield self.due_at(what), partial(self._send_letter, run)
            elif isinstance(wait, effects.AskPerson) and "Run it again?" in wait.question:
                yield 0, partial(self._decide, run, key, "approved")
            elif isinstance(wait, effects.AskPerson) and wait.until > self.now:
                verdict = "approved" if self.chance("verdict", what) < 0.8 else "rejected"
                yield self.due_at(("ask", what)), partial(self._decide, run, key, verdict)

    async def _act(self, life, act):
        await act(life)
        await self._perhaps_save(life)

    async def _perhaps_save(self, life):
        """As when `agentd runs` writes, or no slot is free."""
        if self.chance("save", self.now) < 0.3:
            await life.simulated.save()

    async def _signal(self, life):
        number = len(self.signals) + 1
        instance = life.simulated.instance
        if instance.triggers.listening("a2a", "go"):
            await fire_command(instance, Principal(OPERATOR), ops.SendCommand("go", {"number": number}, "chat"))
        else:
            await instance.triggers.signal(events.Signalled("go", "operator", number), None, Lineage())
        life.store.once_saved(partial(self.signals.append, f"signal {number}"))

    async def _send_letter(self, run, life):
        number = len(self.letters_to(run))
        await life.simulated.instance.triggers.signal(events.Signalled("letter", "operator", number), run.id, Lineage())
        life.store.once_saved(partial(self.letters.append, (run.id, number)))

    async def _send_message(self, run, name, life):
        await life.simulated.instance.triggers.signal(events.Signalled(name, "peer", "Hello."), run.id, Lineage())

    async def _decide(self, run, key, verdict, life):
        decision = events.Resolved(key, outcomes.Decision(verdict, True))
        await life.runs.post(run.id, decision)
        life.store.once_saved(partial(self.decisions.append, (run.id, decision)))
        if verdict == "approved":
            life.store.once_saved(partial(self.permitted.add, identity(run, key)))

    def _outcome(self, run, key, effect):
        what = identity(run, key)
        assert what not in self.finished, f"{what} had finished, and was done again"
        if isinstance(effect, effects.AskModel):
            return self._reply(what, run.node(key).parent)
        if isinstance(effect, effects.Call):
            assert self.keys.setdefault((run.id, what), effect.idempotency_key) == effect.idempotency_key
        if is_unsafe(effect):
            self._send(what, effect)
        luck = self.chance("luck", what)
        if luck < 0.2:
            return outcomes.ToolOutput(f"{luck}", error="unknown" if luck < 0.07 else "failed")
        if isinstance(effect, effects.CallPeer):
            return outcomes.PeerTask("", "completed", luck)
        is_http = isinstance(effect, effects.SendHttp)
        return outcomes.ToolOutput(f"{luck}", {"status": 200, "headers": {}} if is_http else None)

    def _note_saved(self, what, effect, outcome):
        if isinstance(outcome, outcomes.Overflow | outcomes.Failure | outcomes.Unavailable | outcomes.Done):
            return
        is_models_call = isinstance(effect, effects.CallTool) and effect.chosen
        has_failed_its_step = isinstance(outcome, outcomes.ToolOutput) and outcome.error and not is_models_call
        if not has_failed_its_step:  # A retry makes that again.
            self.finished.add(what)
        if isinstance(effect, effects.Call) and outcome.fate == "known":
            self.in_doubt.discard(effect.idempotency_key)

    def _send(self, what, call):
        is_models_call = isinstance(call, effects.CallTool) and call.chosen
        assert not is_models_call or what in self.permitted, f"{what} was sent without approval"
        is_allowed = says_repeat(call) or (policy_of(call).get("on_replay") == "ask" and what in self.permitted)
        assert is_allowed or call.idempotency_key not in self.in_doubt, f"{what} was in doubt, and was repeated"
        self.in_doubt.add(call.idempotency_key)

    def _reply(self, what, step):
        if (
            step.tools
            and len(step.transcript) > 2
            and what[2].rpartition("/")[2].isdecimal()
            and self.chance("full", what) < 0.5
        ):
            return outcomes.Overflow(1000, 100, refused=True)
        if step.tools and len(step.transcript) == 2:
            tools = [tool for tool in ("read", "put", "send") if self.chance(tool, what) < 0.6]
            calls = tuple(ToolCall(tool, f"box__{tool}", "{}") for tool in tools)
            if any(tool.name == "subagent_run" for tool in step.tools) and self.chance("delegate", what) < 0.5:
                mode = self.subagent_modes[int(len(self.subagent_modes) * self.chance("mode", what))]
                calls = ToolCall("sub", "subagent_run", f'{{"instruction": "Help.", "mode": "{mode}"}}'), *calls
            return outcomes.Reply(Assistant("Working." * (1, 400)[self.chance("long", what) < 0.5], calls), Usage(3, 1))
        results = [message.text for message in step.transcript if isinstance(message, ToolResult)]
        return outcomes.Reply(Assistant(f"Saw {results} in {len(step.transcript)} messages."), Usage(5, 2))
