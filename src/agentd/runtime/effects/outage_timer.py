"""Counting how long each run has waited for a dependency, so that `limits.outage` holds across restarts."""

import math
from collections.abc import Callable

from agentd.journal.journal import Journal

PREFIX = "waited/"
SHARED_PREFIX = "parked/"
_SOONEST_SAVE = 1.0
LONGEST_UNSAVED = 60.0


class OutageTimer:
    """A stopwatch that runs while one dependency is down. It keeps what it read when each run began to wait.

    It does not run while there is no supervisor, so a machine that was off for days still gives its network time to
    come up. It is saved after a second, and then twice as late each time, so that even short lives add up.
    """

    def __init__(self, dependency: str, journal: Journal, clock: Callable[[], float]) -> None:
        self._key = f"{PREFIX}{dependency}/"
        self._journal = journal
        self._clock = clock
        self._before = 0.0
        """What it read when it was last started."""
        self._started_at: float | None = None
        self._saved_at = 0.0
        self._entered: dict[str, float] = {}

    def restore(self, run_id: str, reading: float) -> None:
        """Takes on a value that was saved under `PREFIX`. The one with no run is the stopwatch's own."""
        self._before = max(self._before, reading)
        if run_id:
            self._entered[run_id] = reading

    def start(self) -> None:
        self._started_at = self._saved_at = self._clock()

    def stop(self) -> None:
        self._before, self._started_at = self._reading, None

    def enter(self, run_id: str) -> None:
        if run_id not in self._entered:
            self._entered[run_id] = self._reading
            self._journal.put(self._key + run_id, self._entered[run_id])

    def leave(self, run_id: str) -> None:
        if self._entered.pop(run_id, None) is not None:
            self._journal.put(self._key + run_id, None)

    def waited(self, run_id: str) -> float:
        return self._reading - self._entered[run_id]

    @property
    def save_at(self) -> float:
        """By the clock. With nobody waiting, there is nothing to save."""
        if self._started_at is None or not self._entered:
            return math.inf
        return self._saved_at + min(max(self._saved_at - self._started_at, _SOONEST_SAVE), LONGEST_UNSAVED)

    def save_if_due(self) -> None:
        if self.save_at <= self._clock():
            self._saved_at = self._clock()
            self._journal.put(self._key, self._reading)

    @property
    def _reading(self) -> float:
        return self._before + (0 if self._started_at is None else self._clock() - self._started_at)


class SharedOutageTimer(OutageTimer):
    """The timer of a fleet, which reads the time of day and never stops. So each replica counts the same."""

    def __init__(self, dependency: str, journal: Journal, clock: Callable[[], float]) -> None:
        super().__init__(dependency, journal, clock)
        self._key = f"{SHARED_PREFIX}{dependency}/"

    def take_in(self, run_id: str, since: float | None) -> None:
        """Takes on a value that was saved under `SHARED_PREFIX`, or its removal."""
        if since is None:
            self._entered.pop(run_id, None)
        else:
            self._entered[run_id] = since

    @property
    def save_at(self) -> float:
        return math.inf

    @property
    def _reading(self) -> float:
        return self._clock()
