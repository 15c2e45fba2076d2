"""The probe of a dependency that is down: when it is next tried, and which call tries it."""

import random
from collections.abc import Container

from agentd.workflow.state import Run

_FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 30.0


def backoff(failures: int) -> float:
    """Seconds until the next try, with jitter so that instances which share a provider do not try together."""
    return min(_FIRST_BACKOFF * 2.0 ** min(failures, 32), LONGEST_BACKOFF) * random.uniform(0.75, 1)


class Probe:
    """Lets one call at a time through to a dependency, with a longer pause after each that fails.

    A model is probed by a parked call, as nothing cheaper shows that a rate limit has lifted. So is a server that is
    connected but turns calls away. For one that has gone, the probe is its connection's own attempt to reconnect.
    """

    def __init__(self, executing: Container[str], is_by_calls: bool) -> None:
        """`executing` has the runs that execute in this process. On a fleet, one can leave with its call unanswered."""
        self._executing = executing
        self.is_by_calls = is_by_calls
        self.due_at = 0.0
        self._failures = 0
        self._call: tuple[Run, str] | None = None
        """The latest call that was let through: its run and its key."""

    @property
    def needs_a_call(self) -> bool:
        if self._call is None or not self.is_by_calls:
            return self.is_by_calls
        run, key = self._call
        return not (run.id in self._executing and run.is_pending(key))

    def begin(self, now: float) -> None:
        """For a new outage."""
        self._call = None
        self.reset(now + backoff(0))

    def reset(self, due_at: float) -> None:
        self._failures, self.due_at = 0, due_at

    def put_off(self, until: float) -> None:
        self.due_at = max(self.due_at, until)

    def let_through(self, run: Run, key: str, now: float) -> bool:
        """Makes this call the probe, if one is due."""
        if is_due := self.needs_a_call and self.due_at <= now:
            self._call = run, key
        return is_due

    def is_call(self, run: Run, key: str) -> bool:
        return self._call is not None and (self._call[0].id, self._call[1]) == (run.id, key)

    def fail(self, now: float) -> None:
        self._failures += 1
        self.due_at = now + backoff(self._failures)
