"""An instance on a clock that its caller sets. It has the real runs, gate and inline effects, and performs no work."""

from typing import NamedTuple

from agentd.base import effects, outcomes
from agentd.base.events import Requested, Resolved
from agentd.journal.journal import Journal
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.instance import Instance
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.gate import Gate
from agentd.workflow.cel import wary_of
from agentd.workflow.computing import outcome_of
from agentd.workflow.state import Run


class Pending(NamedTuple):
    """An effect that the gate has passed, and whose outcome must come from outside."""

    run: Run
    key: str
    effect: effects.Effect

    @property
    def is_awaited(self) -> bool:
        return self.run.is_pending(self.key)


def silent_log() -> Log:
    return Log(lambda line: None, level="error")


class SimulatedInstance:
    """One life of a supervisor on a journal. To crash it, drop it and make another on the same store."""

    def __init__(
        self,
        settings: Settings,
        gate: Gate,
        journal: Journal,
        at: float,
        *,
        can_ask: bool = True,
        computes_at_once: bool = True,
        fires_triggers: bool = True,
        hands_over: tuple[type, ...] = (),
    ) -> None:
        """It gives out the effects that it `hands_over` as if they were work. Await `instance.load` before the rest."""
        log, instruction = silent_log(), settings.agent.instruction
        registry = WorkflowRegistry(settings, (instruction.text or instruction.uri) if instruction else "")
        self.journal = journal
        self.instance = Instance(journal, registry, settings, gate.redactor, log)
        self.runs = self.instance.runs
        self.runs.now = at
        self.inline_effects = InlineEffects(self.instance, gate, Validator(gate, registry, log), can_ask)
        self._computes_at_once = computes_at_once
        self._fires_triggers = fires_triggers
        self._hands_over = hands_over

    @property
    def next_alarm(self) -> float | None:
        """When a timer or a trigger is next due, if one is."""
        alarms = self.runs.waiters.next_alarm, self.instance.triggers.due_at if self._fires_triggers else None
        return min((at for at in alarms if at is not None), default=None)

    async def save(self) -> None:
        await self.journal.commit()
        self.runs.outbox.clear()

    async def ring_alarms(self) -> None:
        for run_id in self.runs.waiters.due(self.runs.now):
            await self.runs.post(run_id, None)
        if self._fires_triggers:
            await self.instance.triggers.fire_due(self.runs.now)

    async def advance(self) -> list[Pending] | None:
        """Advances one run, saves, and returns the work that it asked for. It is `None` if no run can advance."""
        await self.runs.admit()
        pending = await self._advance(next(iter(self.runs.ready))) if self.runs.ready else None
        await self.save()
        return pending

    async def settle(self) -> list[Pending]:
        """Does all that the runs can do at this moment, and returns the work whose intent that saved."""
        await self.ring_alarms()
        pending: list[Pending] = []
        while (more := await self.advance()) is not None:
            pending += more
        return pending

    async def _advance(self, run_id: str) -> list[Pending]:
        run, (records, work) = await self.runs.advance(run_id)
        asked = {each.event.key: each.event.effect for each in records if isinstance(each.event, Requested)}
        pending = []
        for key, effect in {**work, **asked}.items():
            if not run.is_pending(key):
                continue
            if isinstance(effect, self._hands_over):
                pending.append(Pending(run, key, effect))
            elif outcome := await self._outcome_at_once(run, key, effect):
                if run.id in self.runs.live:
                    await self.runs.post(run.id, Resolved(key, outcome))
            elif isinstance(effect, effects.Work):
                pending.append(Pending(run, key, effect))
        return pending

    async def _outcome_at_once(self, run: Run, key: str, effect: effects.Effect) -> outcomes.Outcome | None:
        if isinstance(effect, effects.Compute) and self._computes_at_once and (task := run.node(key).computation):
            with wary_of(run.markers):
                return outcome_of(task)
        return await self.inline_effects.settle(run, effect)
