"""The trigger of a `schedule` start: which times get a run after a gap, behind a long run or on a reset clock."""

import hashlib
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from agentd.base.values import Json, canonical
from agentd.runtime.definitions.registry import Entry
from agentd.runtime.runs.clock import NEVER_SET, SMALLEST_STEP, ClockStep
from agentd.runtime.runs.manager import Runs
from agentd.runtime.triggers.kinds import Missed, Reports, State, StatefulTrigger
from agentd.telemetry.log import Log
from agentd.workflow.due_times import due_times_after, latest_due_times
from agentd.workflow.steps import starts

MOST_CATCH_UP = 1000
_MOST_COUNTED = 10_000
_ON_TIME = 15.0
"""After a suspend, the loop can take ten seconds to look at the clock."""
_SETTLING = 10.0
"""How long a clock that has jumped ahead is given to come back, before its times count."""
_LONGEST_SAT_OUT = 3 * 3600.0
_MOST_MARKS = 8
_TOLD_EVERY = 60.0


class ScheduleState(State, frozen=True):
    """Which times of a schedule have been dealt with."""

    origin: float
    """When it was first armed."""
    last: float
    """Every scheduled time up to this one has been fired, owed or skipped."""
    skipped: int = 0
    run: str | None = None
    """The latest run."""
    owed: tuple[float, ...] = ()
    """The times that wait for that run to end."""
    reached: tuple[float, ...] = ()
    """What `last` was, each time that the clock was set back. Should it leap past one, no earlier time is made up."""


class ScheduleTrigger(StatefulTrigger[starts.Schedule, ScheduleState]):
    """A `schedule` start, which fires by the wall clock."""

    def __init__(self, runs: Runs, entry: Entry, name: str, step: starts.Schedule, log: Log, reports: Reports) -> None:
        super().__init__(runs, entry, name, step, log, reports)
        self._armed_at = runs.now
        self._next: float | None = None
        """The next scheduled time, before jitter."""
        self._not_before = -math.inf
        self._untold = 0
        """Times that a long run has cost, since that was last reported at `_told_at`."""
        self._told_at = -math.inf

    def first_state(self) -> ScheduleState:
        now = self._runs.now
        return ScheduleState(origin=now, last=0 if self.step.at else now)

    @property
    def identity(self) -> list[str | float | None]:
        return [self.step.kind, self.step.cron, self.step.every, str(self.step.at), self.step.tz]

    @property
    def due_at(self) -> float | None:
        if self.state.owed and not self._is_held_up:
            return min(self.state.owed[0], self._runs.now)
        return self._next_due

    @property
    def has_work_left(self) -> bool:
        return self.due_at is not None and self.step.at is not None

    async def arm(self, depth: int) -> None:
        await super().arm(depth)
        self._find_next()
        self.rewind(self._runs.now)
        due = None if self._next is None else datetime.fromtimestamp(self._next, ZoneInfo(self.step.tz))
        self._log.info("trigger.armed", due=due and due.isoformat(timespec="seconds"))

    def take_in(self, saved: Json) -> bool:
        is_ours = super().take_in(saved)
        self._find_next()
        return is_ours

    def on_clock_step(self, step: ClockStep) -> None:
        self._not_before = self._runs.now + min(_SETTLING, self._gap) if step.seconds > 0 else -math.inf

    def rewind(self, now: float) -> None:
        """Follows a clock that was set back.

        A setback that is shorter than the gap between two times is sat out, so that neither fires twice.
        """
        state, every = self.state, self.step.every
        if state.last - now < SMALLEST_STEP or self.step.at or state.last - now < min(self._gap, _LONGEST_SAT_OUT):
            return
        origin = min(state.origin, now - (now - state.origin) % every) if every else state.origin
        reached = tuple(sorted({*state.reached, state.last})[-_MOST_MARKS:])
        self.save(replace(state, origin=origin, last=now, reached=reached))
        self._armed_at = now
        self._find_next()

    async def on_due(self, now: float) -> None:
        self._pass_over_leap(now)
        if (due := self._next_due) is not None and due <= now:
            self._take_due_times(now)
        while self.state.owed and not self._is_held_up:
            self._tell_of_overlap(now)
            at, *rest = self.state.owed
            run = await self.fire({"scheduled": datetime.fromtimestamp(at, UTC).isoformat().replace("+00:00", "Z")})
            self.state = replace(self.state, run=run, owed=tuple(rest))
        self.save(self.state)

    @property
    def _next_due(self) -> float | None:
        return None if self._next is None else max(self._next + self._jitter(self._next), self._not_before)

    @property
    def _gap(self) -> float:
        return math.inf if self._next is None else self._next - self.state.last

    @property
    def _is_held_up(self) -> bool:
        """Whether the next run must wait for the last to end. It need not if the workflow drops or replaces runs."""
        may_overlap = self.step.overlap or self.entry.workflow.concurrency.on_overflow != "queue"
        return not may_overlap and self.state.run in self._runs.live

    def _pass_over_leap(self, now: float) -> None:
        """The times between a clock that was wrong and one that is right were never missed."""
        state = self.state
        if passed := [at for at in state.reached if at <= now - _ON_TIME]:
            self.state = replace(state, last=max(state.last, *passed), reached=state.reached[len(passed) :])
        if self.state.last < NEVER_SET <= now and not self.step.at:
            self.state = replace(self.state, last=now)
        if self.state.last != state.last:
            self._find_next()

    def _take_due_times(self, now: float) -> None:
        """Owes a run for each time that has come due and is worth one, and skips the rest."""
        assert self._next is not None
        state, until = self.state, max(self._next, now - self.step.jitter)
        due = latest_due_times(self.step, state.origin, state.last, until, MOST_CATCH_UP)
        wanted = self._worth_firing(due, now)
        counted = islice(self._upcoming(), _MOST_COUNTED)
        skipped = len(list(takewhile(lambda at: at < wanted[0] if wanted else at <= until, counted)))
        if skipped:
            self._tell(skipped, "it could not fire in time")
        owed = *state.owed, *wanted
        kept = owed[-MOST_CATCH_UP:] if self.step.catch_up == "all" else owed[-1:]
        if self.step.catch_up == "none" and self._is_held_up:
            kept = ()
        overlapped = len(owed) - len(kept)
        self.state = replace(state, last=due[-1], skipped=state.skipped + skipped + overlapped, owed=kept)
        self._untold += overlapped
        if abs(now - self._told_at) >= _TOLD_EVERY:
            self._tell_of_overlap(now)
        self._find_next()

    def _worth_firing(self, due: list[float], now: float) -> list[float]:
        """Which of the times that have come due get a run, by `catch_up`."""
        if self.step.catch_up == "all":
            return due
        is_on_time = due[-1] + self.step.jitter >= max(self._armed_at, now - _ON_TIME)
        if self.step.catch_up == "one" or is_on_time:
            return due[-1:]
        return []

    def _tell_of_overlap(self, now: float) -> None:
        if self._untold:
            self._tell(self._untold, f"its run {self.state.run} had not ended")
            self._untold, self._told_at = 0, now

    def _tell(self, times: int, reason: str) -> None:
        self._log.warn("trigger.skipped", missed=times, catch_up=self.step.catch_up, reason=reason)
        self._reports.missed(Missed(self.entry.workflow.name, self._name, times, reason))

    def _find_next(self) -> None:
        self._next = next(self._upcoming(), None)

    def _upcoming(self) -> Iterator[float]:
        return due_times_after(self.step, self.state.origin, self.state.last)

    def _jitter(self, at: float) -> float:
        """How late to fire for this time. It looks random, but is the same after a restart."""
        seed = hashlib.sha256(canonical([self.key, self.state.origin, at])).digest()
        return self.step.jitter * int.from_bytes(seed[:4]) / 2**32
