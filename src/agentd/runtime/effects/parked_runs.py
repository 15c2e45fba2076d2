"""The runs that one dependency holds up: how long each has waited, and the order and pace in which they are woken."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from agentd.base.events import Resolved
from agentd.base.outcomes import Done, Failure
from agentd.runtime.effects.outage_timer import OutageTimer
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.waiters import Waiter, topic_of

_PROBE_PATIENCE = 5.0
"""If the run that was woken as a probe has made no call after this long, another is woken."""
_WAKE_INTERVAL = 0.25
_EXPIRED_AT_ONCE = 200


@dataclass
class Attempts:
    """What has come of one run's calls to a dependency, since that last answered it."""

    last_at: float = 0
    outages_begun: int = 0


class ParkedRuns:
    """A run is parked from when the dependency fails it until it is answered, even while it is awake to try again."""

    def __init__(self, dependency: str, runs: Runs, timer: OutageTimer, clock: Callable[[], float]) -> None:
        self.timer = timer
        self.wake_at = 0.0
        """When the next run is woken, unless an answer wakes it sooner."""
        self._dependency = dependency
        self._runs = runs
        self._clock = clock
        self._attempts: dict[str, Attempts] = {}
        """By run, in the order in which they parked."""
        self._to_wake: deque[Waiter] = deque()

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._attempts

    @property
    def is_empty(self) -> bool:
        return not self._attempts

    @property
    def has_waiters(self) -> bool:
        return (self._dependency,) in self._runs.waiters.topics("outage")

    @property
    def is_waking(self) -> bool:
        """Whether some have yet to be woken, now that the dependency is back."""
        return bool(self._to_wake)

    def add(self, run_id: str) -> Attempts:
        self.timer.enter(run_id)
        return self._attempts.setdefault(run_id, Attempts())

    def remove(self, run_id: str) -> None:
        self.timer.leave(run_id)
        self._attempts.pop(run_id, None)

    def longest_wait(self) -> float | None:
        """In seconds, of the runs that are not awake."""
        return next((self.timer.waited(run_id) for run_id in self._attempts if self._waits_of(run_id)), None)

    def on_outage_start(self) -> None:
        self._to_wake.clear()
        self.timer.start()

    def on_outage_end(self) -> int:
        """Returns how many runs are still to be woken."""
        self.line_up()
        waiting = {run_id for run_id, _ in self._to_wake}
        for run_id in self._attempts.keys() - waiting:
            self.remove(run_id)
        self.timer.stop()
        return len(waiting)

    def line_up(self) -> None:
        """Has the waiting runs woken, oldest first."""
        waiters, live = self._runs.waiters.on("outage", self._dependency), self._runs.live
        self._to_wake = deque(sorted(waiters, key=lambda each: (live[each[0]].started_at, each[0])))
        self.wake_at = 0

    async def wake(self, count: int) -> None:
        """Runs are woken at a slow, steady rate, and faster as answers come. So a relapse finds most still parked."""
        while count and self._to_wake:
            run_id, key = self._to_wake.popleft()
            if run_id in self._runs.live and key in self._runs.live[run_id].waits:
                await self._runs.post(run_id, Resolved(key, Done()))
                count -= 1
                self.wake_at = self._clock() + _WAKE_INTERVAL

    async def wake_to_probe(self) -> None:
        """Runs take turns at it, so that one bad request cannot hold up the rest."""

        def turn(waiter: Waiter) -> tuple[float, float]:
            run_id, _ = waiter
            return self._attempts.get(run_id, Attempts()).last_at, self._runs.live[run_id].started_at

        run_id, key = min(self._runs.waiters.on("outage", self._dependency), key=turn)
        self.wake_at = self._clock() + _PROBE_PATIENCE
        if self._runs.journal.is_shared:  # Its call may be made at another replica.
            self.add(run_id).last_at = self._clock()
        await self._runs.post(run_id, Resolved(key, Done()))

    async def expire(self, limit: float, failure: Failure) -> None:
        """Ends the waits that have lasted `limit` seconds."""
        due: list[Waiter] = []
        for run_id in self._attempts:
            if self.timer.waited(run_id) < limit or len(due) >= _EXPIRED_AT_ONCE:
                break
            due += ((run_id, key) for key in self._waits_of(run_id))
        for run_id, key in due:
            await self._runs.post(run_id, Resolved(key, failure))

    def _waits_of(self, run_id: str) -> list[str]:
        waits = self._runs.live[run_id].waits if run_id in self._runs.live else {}
        return [key for key, wait in waits.items() if topic_of(run_id, key, wait) == ("outage", self._dependency)]
