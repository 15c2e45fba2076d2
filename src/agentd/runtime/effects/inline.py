"""Effects that can be settled on the spot. Each outcome is saved in the same write as its intent."""

from typing import TypeVar, assert_never

from msgspec.structs import replace

from agentd.base import effects, outcomes
from agentd.base.authorized import Authorized
from agentd.base.effects import Effect, Inline, Wait, Work
from agentd.base.events import Signalled
from agentd.base.outcomes import Done, Failure, Outcome
from agentd.base.provenance import Caller, Provenance
from agentd.base.text import clip
from agentd.base.threads import on_a_thread
from agentd.base.values import digest_of
from agentd.journal.summary import Lineage
from agentd.runtime.access import Denied
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.authorize import HeldBack, authorize, counters_of, names_an_address
from agentd.runtime.instance import Instance
from agentd.runtime.runs import audit_trail, retries
from agentd.runtime.runs.artifacts import summary_of
from agentd.runtime.runs.call_counts import CallCounts
from agentd.runtime.runs.manager import joined
from agentd.tools.gate import Gate
from agentd.workflow.state import Run

E = TypeVar("E", bound=Work | Inline)


class InlineEffects:
    """The first stop of every effect. It carries out the inline ones, and holds back work that may not start."""

    def __init__(self, instance: Instance, gate: Gate, validator: Validator, can_ask: bool) -> None:
        self._instance = instance
        self._runs = instance.runs
        self._gate = gate
        self._validator = validator
        self._can_ask = can_ask
        self._digested: tuple[list[dict[str, outcomes.Tool]], str] = [], ""

    def reconfigure(self, gate: Gate, validator: Validator) -> None:
        self._gate, self._validator = gate, validator

    async def settle(self, run: Run, effect: Effect) -> Outcome | None:
        """The outcome, if there can be one without going outside or waiting."""
        if isinstance(effect, Work):
            return await self._hold_back(run, effect)
        if isinstance(effect, Wait) or effect.uses_shared_state:
            await self._runs.journal.take_turn()
        if isinstance(effect, Wait):
            return await self._settle_wait(run, effect)
        verdict = await self._authorize(run, effect)
        if not isinstance(verdict, Authorized):
            return verdict
        try:
            return await self._carry_out(run, verdict)
        except Denied as denial:
            return Failure("failed", str(denial))

    def objection(self, run: Run, call: effects.Approvable) -> str | None:
        """Why the gate would refuse this call of the run's, if it would."""
        verdict = self._judge(run, call, run.provenance.caller(""))
        return verdict.text if isinstance(verdict, outcomes.ToolOutput) else None

    def _judge(
        self, run: Run, effect: E, caller: Caller, calls: dict[str, int] | None = None
    ) -> Authorized[E] | HeldBack:
        policy, budget, workflow = self._gate.call_policy, self._instance.budget, run.defined.workflow["name"]
        return authorize(effect, policy, budget, self._runs.now, caller, calls, workflow)

    async def _authorize(self, run: Run, effect: E) -> Authorized[E] | HeldBack:
        """Judges an effect that is about to be carried out, and counts it towards any `max_calls`."""
        caller = _caller_of(run, effect)
        if run.provenance.has_long_search and names_an_address(effect, self._gate.call_policy, caller):
            await on_a_thread(run.provenance.take_search())
        if not (counters := counters_of(effect, self._gate.call_policy)):
            return self._judge(run, effect, caller)
        call = effect.idempotency_key if isinstance(effect, effects.Call) else f"{run.id}/{_key_of(run, effect)}"
        await self._runs.journal.take_turn()
        counts = CallCounts(self._runs.journal, run.provenance.root, call)
        verdict = self._judge(run, effect, caller, await counts.before_this_call(counters))
        if isinstance(verdict, Authorized) and verdict.counters:
            await counts.add_this_call(verdict.counters, self._runs.now)
        return verdict

    def is_repeatable(self, call: effects.Call) -> bool:
        return self._gate.is_repeatable(call)

    def revision(self) -> str:
        """A digest of the servers' tools. It is the same after a restart, so a resumed run sees no false change."""
        lists = [each.tools for each in self._gate.connections.values()]
        if lists != self._digested[0]:
            self._digested = list(map(dict, lists)), digest_of(lists, 12)
        return self._digested[1]

    async def _settle_wait(self, run: Run, wait: Wait) -> Outcome | None:
        """The outcome of a wait that is over before it begins."""
        if isinstance(wait, effects.AwaitTurn):
            return await self._instance.conversations.history(run.id)
        if isinstance(wait, effects.AskPerson) and not self._can_ask:
            return outcomes.Decision("unanswerable")
        if isinstance(wait, effects.AwaitRun) and (wait.run not in self._runs.live or wait.run == run.id):
            return joined(wait.run, await self._runs.outcome_of(wait.run))
        if isinstance(wait, effects.AwaitRun) and self._runs.would_deadlock(run.id, wait.run):
            return Failure(
                "failed", f"the run {wait.run} is behind this one, by its concurrency.key, so it would never end"
            )
        return None

    async def _hold_back(self, run: Run, work: Work) -> Outcome | None:
        """The outcome of work that must not start. It is saved with the intent, so such a call is never in doubt."""
        if isinstance(work, effects.AskModel) and work.revision and work.revision != self.revision():
            return outcomes.ToolsChanged()
        verdict = await self._authorize(run, work)
        if isinstance(verdict, Authorized):
            return None
        may_pass = isinstance(verdict, outcomes.ToolOutput) and not counters_of(work, self._gate.call_policy)
        if may_pass and isinstance(work, effects.ServerRequest) and self._gate.have_tools_expired(work.server):
            return None  # The executor checks it again, against a fresh list. It counts no calls.
        return verdict

    async def _carry_out(self, run: Run, authorized: Authorized[Inline]) -> Outcome:
        """Raises `Denied`."""
        by = f"run {run.id}"
        match effect := authorized.effect:
            case effects.ListTools():
                return self._list_tools(run, effect)
            case effects.ScreenCalls(calls):
                verdicts = (self._judge(run, call, _caller_of(run, effect)) for call in calls)
                return Done([each.reason if isinstance(each, outcomes.NeedsApproval) else None for each in verdicts])
            case effects.UseMemory():
                return await self._instance.use_memory(effect, _source_of(run))
            case effects.CreateArtifact():
                made = await self._instance.artifacts.create(effect, run.id, _source_of(run), self._runs.now)
                return Done(summary_of(made))
            case effects.ReadArtifact():
                return await self._instance.artifacts.read(effect)
            case effects.DeleteArtifact(artifact_id, by_model):
                return Done({"found": await self._instance.artifacts.delete(artifact_id, by_model) is not None})
            case effects.ReadCache(entry):
                return await self._instance.step_cache.read(entry, self._runs.now)
            case effects.WriteCache():
                self._instance.step_cache.write(effect, run.id, self._runs.now)
                return Done()
            case effects.StartRun(workflow, inputs):
                ours = self._lineage(run)
                lineage = replace(ours, trigger="", depth=ours.depth + 1, named=False, may_fail=effect.may_fail)
                label = effect.provenance or Provenance()
                return Done(await self._runs.start_by_hand(workflow, inputs, by, lineage, provenance=label))
            case effects.ReadSkill(name, file):
                return Done(self._instance.registry.skills.read(name, file))
            case effects.SendSignal(name, payload, target):
                ours = self._lineage(run)
                signal = Signalled(name, by, payload, provenance=effect.provenance or Provenance())
                lineage = Lineage(ours.job, depth=ours.depth + 1)
                return Done({"runs": await self._instance.triggers.signal(signal, target, lineage)})
            case effects.ReadRunStatus(target):
                summary = await self._runs.journal.summary(target)
                status = summary.status if summary else "no longer kept"
                return Done({"status": status, "is_live": bool(summary and summary.is_live)})
            case effects.Emit():
                return Done({"runs": await self._emit(run, effect)})
            case effects.CancelRun(target, reason):
                if await self._runs.journal.summary(target) is None:
                    raise Denied(f"no run has the id {target!r}")
                why = f"cancelled by {by}" + (f": {reason}" if reason else "")
                return Done({"cancelled": await self._runs.cancel(target, why)})
            case effects.Notify():
                return Done({"channels": self._instance.announcer.send(run, effect)})
            case effects.RetryRun(target, repeatable):
                return Done(await retries.go_on(self._runs, target, by, may_repeat=repeatable))
            case effects.DefineWorkflow():
                defined = await self._instance.define(effect, self._lineage(run).depth + 1)
                return Done({"manual": defined.manual_start is not None})
            case _:
                assert_never(effect)

    async def _emit(self, run: Run, effect: effects.Emit) -> list[str]:
        """Returns the runs that it started. Raises `Denied`."""
        ours, by = self._lineage(run), f"run {run.id}"
        payload = {"run": run.id, "workflow": run.defined.workflow["name"], "step": effect.step}
        payload |= {"note": effect.note, "value": effect.value}
        lineage = Lineage(ours.job, depth=ours.depth + 1)
        started = await self._instance.triggers.emit(payload, by, lineage, effect.provenance or Provenance())
        if effect.audit:
            audit_trail.add_entry(self._runs, {"op": "emit", "by": by, "name": clip(effect.audit, 200)})
        return started

    def _list_tools(self, run: Run, effect: effects.ListTools) -> outcomes.Catalogue | Failure:
        found = self._validator.catalogue(effect, run.defined.workflow["name"], run.config.workflows)
        if isinstance(found, Failure):
            return found
        labels = (self._instance.registry.entries[each.name].config.provenance for each in found.workflows)
        provenance = next((Provenance(label.taint) for label in labels if label and label.taint), None)
        return replace(found, can_ask=self._can_ask, revision=self.revision(), provenance=provenance)

    def _lineage(self, run: Run) -> Lineage:
        return self._runs.live[run.id].lineage


def _source_of(run: Run) -> str:
    """Who wrote something that outlives the run, in words."""
    return f"run {run.id} of {run.defined.workflow['name']}"


def _caller_of(run: Run, effect: Work | Inline) -> Caller:
    """The start of a run is judged by the label that its inputs carry."""
    if isinstance(effect, effects.StartRun) and effect.provenance:
        return run.provenance.caller_with(effect.provenance.taint)
    is_judged_by_caller = run.provenance.taint and not isinstance(effect, effects.AskModel)
    return run.provenance.caller(_key_of(run, effect) if is_judged_by_caller else "")


def _key_of(run: Run, effect: Work | Inline) -> str:
    return next((key for key, pending in reversed(run.work.items()) if pending is effect), "")
