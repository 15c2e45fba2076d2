"""What every trigger has, and the kinds for `once` and `loop`. Each kind knows when its start is due.

A trigger's state is saved in the same write as the run that it starts, so it fires once. Never rename a state's fields.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, NamedTuple, TypeVar

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from agentd.base.events import RunStarted
from agentd.base.messages import Attachment
from agentd.base.provenance import Provenance
from agentd.base.values import Json
from agentd.journal.summary import Lineage
from agentd.runtime.access import Denied, Overloaded
from agentd.runtime.definitions.registry import Entry
from agentd.runtime.runs.clock import ClockStep
from agentd.runtime.runs.manager import Runs
from agentd.telemetry.log import Log
from agentd.workflow.cel import DataError, Expression, wary_of
from agentd.workflow.state import Run
from agentd.workflow.steps import starts

S = TypeVar("S", bound=starts.Start)

PREFIX = "trigger/"
_NO_LINEAGE = Lineage()


class State(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a trigger remembers across restarts."""


R = TypeVar("R", bound=State)
OnFault = Callable[[str, str], None]
"""Is told the key of a start that may have been due a run and did not get one, and why."""


@dataclass(frozen=True)
class Missed:
    """A start was due this many `times` and got no run: a schedule skipped them, or a limit refused one."""

    workflow: str
    start: str
    times: int
    reason: str


class Reports(NamedTuple):
    """Whom a trigger tells of what has gone wrong."""

    fault: OnFault
    missed: Callable[[Missed], None]


class Trigger(Generic[S]):
    """One armed start. This class serves the kinds that remember nothing, and fire only when they are told to."""

    def __init__(self, runs: Runs, entry: Entry, name: str, step: S, log: Log, reports: Reports) -> None:
        self.key = f"{entry.workflow.name}/{name}"
        self.entry = entry
        self.step = step
        self._name = name
        self._runs = runs
        self._log = log.bind(workflow=entry.workflow.name, start=name)
        self._reports = reports
        self._depth = 0
        """The depth of its runs in their chain. It is above 0 if a run defined this start."""

    @property
    def due_at(self) -> float | None:
        return None

    @property
    def has_work_left(self) -> bool:
        """Whether it is to fire again, and has an end to reach."""
        return False

    @property
    def unmet_goal(self) -> str | None:
        """Why it has stopped short of what it was for, if it has."""
        return None

    async def arm(self, depth: int) -> None:
        """Called once, before it can fire. If a run defined this start, `depth` is above 0."""

    async def on_due(self, now: float) -> None:
        raise NotImplementedError

    def take_in(self, saved: Json) -> bool:
        """Takes on the state that another replica has saved. False if that is of another definition of the start."""
        return True

    def on_clock_step(self, step: ClockStep) -> None:
        """Moves the times that it holds, so that what it waits for takes as long as it would have."""

    def rewind(self, now: float) -> None:
        """Gives up any time that it takes to be past, and that the clock has yet to reach."""

    async def fire(
        self, payload: Json, by: str = "", lineage: Lineage = _NO_LINEAGE, provenance: Provenance | None = None
    ) -> str | None:
        """Starts a run and returns its id. If it is denied, logs that and returns `None`."""
        try:
            return await self.start(payload, by, lineage, provenance)
        except Denied as denial:
            self._log.warn("trigger.dropped", error=str(denial))
            if not (isinstance(denial, Overloaded) and self.entry.workflow.concurrency.on_overflow == "drop"):
                self._reports.fault(self.key, f"the start {self.key} could not fire: {denial}")
                self._reports.missed(Missed(self.entry.workflow.name, self._name, 1, str(denial)))
            return None

    async def start(
        self,
        payload: Json,
        by: str = "",
        lineage: Lineage = _NO_LINEAGE,
        provenance: Provenance | None = None,
        attachments: tuple[Attachment, ...] = (),
    ) -> str:
        """Starts a run and returns its id. Without a `provenance`, the payload is a stranger's. Raises `Denied`."""
        started = replace(self._started(payload, by), provenance=provenance, attachments=attachments)
        own = replace(lineage, trigger=self.key, depth=lineage.depth or self._depth)
        return await self._runs.start(self.entry, started, own)

    def _started(self, payload: Json, by: str = "") -> RunStarted:
        with wary_of(self._runs.redactor.markers):
            return self.entry.workflow.started(self._name, payload, by or self.step.kind, self.entry.config.vars)

    def wants(self, payload: Json, /, **scope: Json) -> bool:
        """Whether the payload passes the start's filter."""
        condition: Expression | None = getattr(self.step, "filter", None)
        if condition is None:
            return True
        if (is_wanted := self.holds(condition, payload=payload, **scope)) is None:
            self._reports.fault(self.key, f"the filter of the start {self.key} could not be judged: see trigger.error")
        return bool(is_wanted)

    def holds(self, condition: Expression, **scope: Json) -> bool | None:
        """Whether the condition is true. If it cannot be judged, logs that and returns `None`."""
        try:
            with wary_of(self._runs.redactor.markers):
                return condition.holds({"config": self.entry.config.vars, **scope})
        except DataError as error:
            self._log.error("trigger.error", error=str(error))
            return None


class StatefulTrigger(Trigger[S], Generic[S, R]):
    """A trigger with a saved `state`, which it keeps for as long as its `identity` is the same."""

    continues_chain: ClassVar[bool] = True
    """Whether its runs count as set off by the run that defined it. They do unless something outside fires it."""

    def __init__(self, runs: Runs, entry: Entry, name: str, step: S, log: Log, reports: Reports) -> None:
        super().__init__(runs, entry, name, step, log, reports)
        self.state = self.first_state()

    @property
    def identity(self) -> list[str | float | None]:
        return [self.step.kind]

    def first_state(self) -> R:
        raise NotImplementedError

    def take_in(self, saved: Json) -> bool:
        if saved is None:
            self.state = self.first_state()
        elif saved.get("identity") == self.identity:
            self.state = msgspec.convert(saved["state"], type(self.state))
            self._depth = saved.get("depth", 0)
        else:
            return False
        return True

    async def arm(self, depth: int) -> None:
        if (saved := await self._runs.journal.get(PREFIX + self.key)) and self.take_in(saved):
            return
        if self.continues_chain:
            self._depth = depth
        if self._depth or msgspec.to_builtins(self.state):  # Otherwise there is nothing to remember yet.
            self.save(self.state)

    def save(self, state: R) -> None:
        self.state = state
        self._runs.journal.put(PREFIX + self.key, {"identity": self.identity, "state": state, "depth": self._depth})


class OnceState(State, frozen=True):
    """Whether a `once` start has fired."""

    run: str | UnsetType | None = UNSET
    """Unset until it has fired, and `None` if it was then denied its run."""


class OnceTrigger(StatefulTrigger[starts.Once, OnceState]):
    """A daemon's `once` start, which fires one time in each generation, or in each process."""

    def first_state(self) -> OnceState:
        return OnceState()

    def on_process_start(self) -> None:
        if self.step.policy == "always" and self.state.run is not UNSET:
            self.save(OnceState())

    @property
    def due_at(self) -> float | None:
        return 0 if self.state.run is UNSET else None

    @property
    def has_work_left(self) -> bool:
        return self.due_at is not None

    async def on_due(self, now: float) -> None:
        self.save(OnceState(run=await self.fire(None)))


class LoopState(State, frozen=True):
    """How far a `loop` start has come."""

    iterations: int = 0
    run: str | None = None
    """The latest run."""
    ended_at: float | None = None
    misses: int = 0
    """How many runs in a row have failed, or done no work."""
    until: str | None = None
    """The text of the condition that was met. If it is edited, the loop goes on."""
    armed_at: float | None = None
    """When its `delay` began, if it has one."""


class LoopTrigger(StatefulTrigger[starts.Loop, LoopState]):
    """A `loop` start, which fires again after each of its runs has ended."""

    def first_state(self) -> LoopState:
        return LoopState(armed_at=self._runs.now if self.step.delay else None)

    @property
    def due_at(self) -> float | None:
        state, step = self.state, self.step
        if self._is_spent or self._is_met or self._is_running:
            return None
        if state.ended_at is None:
            return 0 if state.armed_at is None else state.armed_at + step.delay
        backoff = step.backoff.delay(state.misses) if state.misses else 0
        return state.ended_at + max(step.interval, backoff)

    @property
    def has_work_left(self) -> bool:
        return self.due_at is not None and bool(self.step.until or self.step.max_iterations)

    @property
    def unmet_goal(self) -> str | None:
        step = self.step
        if step.until is None or self._is_met or not self._is_spent or self._is_running:
            return None
        limit = f"max_iterations ({step.max_iterations:,})"
        return f"the loop {self.key} reached {limit}, and until ({step.until}) is still false"

    @property
    def _is_running(self) -> bool:
        return self.state.run in self._runs.live

    @property
    def _is_spent(self) -> bool:
        return self.step.max_iterations is not None and self.state.iterations >= self.step.max_iterations

    @property
    def _is_met(self) -> bool:
        return self.step.until is not None and self.state.until == self.step.until.source

    async def on_due(self, now: float) -> None:
        iteration = self.state.iterations + 1
        if run := await self.fire({"iteration": iteration}):
            self.save(replace(self.state, iterations=iteration, run=run))
        else:
            self.save(replace(self.state, ended_at=now, misses=self.state.misses + 1))

    def on_clock_step(self, step: ClockStep) -> None:
        if (ended_at := self.state.ended_at) is not None:
            self.save(replace(self.state, ended_at=min(ended_at + step.shift_for(ended_at), self._runs.now)))
        elif (armed_at := self.state.armed_at) is not None:
            self.save(replace(self.state, armed_at=min(armed_at + step.shift_for(armed_at), self._runs.now)))

    def rewind(self, now: float) -> None:
        if self.state.armed_at is not None and self.state.armed_at > now:
            self.save(replace(self.state, armed_at=now))
        if self.state.ended_at is not None and self.state.ended_at > now:
            self.save(replace(self.state, ended_at=now))

    def on_end(self, run: Run) -> None:
        assert run.ended is not None
        if run.id != self.state.run:  # It is from when this start was of another kind.
            return
        step, until = self.step, self.state.until
        went_well = run.ended.status == "completed"
        if went_well and step.until:
            is_met = self.holds(step.until, last=run.ended.output)
            went_well = is_met is not None
            until = step.until.source if is_met else None
        is_miss = not went_well or (step.interval == 0 and not run.did_work)
        misses = self.state.misses + 1 if is_miss else 0
        self.save(replace(self.state, ended_at=self._runs.now, misses=misses, until=until))
        if error := self.unmet_goal:
            self._log.warn("trigger.done", iterations=self.state.iterations, error=error)
        elif self.due_at is None:
            self._log.info("trigger.done", iterations=self.state.iterations)
