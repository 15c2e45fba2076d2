"""What outlives a crash: the clock, the model, the tools, the operator, and all that they have seen.

How long a thing takes, and how it turns out, depend only on what it is. A repeat ends when the first would have.
"""

import re
import zlib
from copy import copy

from agentd.base import effects, outcomes
from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage
from tests.support.world import EPOCH


def identity(run, key):
    """What a call or a wait is, whichever try this is and whatever id the run was given."""
    return run.started.inputs["label"], round(run.started_at, 4), re.sub(r"(\+\d+)?(\+after\d+)?$", "", key, count=1)


class Outside:
    subagent_modes = "sync", "async", "warm"

    def __init__(self, seed):
        self.seed = seed
        self.now = EPOCH
        self.due = {}
        self.finished = set()
        self.in_doubt = set()
        """The idempotency keys of unsafe calls that were sent, and whose result is not in the store."""
        self.keys = {}
        self.permitted = set()
        self.signals = []
        self.letters = []
        self.decisions = []

    def snapshot(self):
        twin = copy(self)
        twin.__dict__ = {name: copy(value) for name, value in vars(self).items()}
        return twin

    def chance(self, *what):
        return zlib.crc32(repr((what, self.seed, what)).encode()) * 2654435761 % 2**32 / 2**32

    def due_at(self, what):
        return self.due.setdefault(what, self.now + 0.01 + 4 * self.chance("delay", what))

    def begin(self, run, key, effect):
        """Returns the outcome that the work will have."""
        what = identity(run, key)
        assert what not in self.finished, f"{what} had finished, and was done again"
        if isinstance(effect, effects.AskModel):
            return self._reply(what, run.node(key).parent)
        assert self.keys.setdefault((run.id, what), effect.idempotency_key) == effect.idempotency_key
        if effect.tool == "send":
            self._send(what, effect)
        luck = self.chance("luck", what)
        return outcomes.ToolOutput(f"{luck}", error="unknown" if luck < 0.07 else "failed" if luck < 0.2 else None)

    def answered(self, what, effect, outcome):
        is_refusal = isinstance(outcome, outcomes.Overflow | outcomes.Failure | outcomes.Unavailable)
        has_failed_its_step = isinstance(outcome, outcomes.ToolOutput) and outcome.error and not effect.chosen
        if not (is_refusal or has_failed_its_step):  # A retry makes those again.
            self.finished.add(what)
        if isinstance(effect, effects.CallTool) and outcome.fate == "known":
            self.in_doubt.discard(effect.idempotency_key)

    def _send(self, what, call):
        assert not call.chosen or what in self.permitted, f"{what} was sent without approval"
        is_allowed = says_repeat(call) or (call.arguments.get("on_replay") == "ask" and what in self.permitted)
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


def says_repeat(call):
    return call.arguments.get("idempotent") or call.arguments.get("on_replay") == "retry"
