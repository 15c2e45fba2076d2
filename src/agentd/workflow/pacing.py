"""Keeping the starts of a step's groups of items within a rate."""

from collections import deque

from agentd.config.fields import Rate
from agentd.workflow.context import Context
from agentd.workflow.node import AFRESH


class Pacer:
    """Gives each group its time to begin. They must ask in order."""

    def __init__(self, cx: Context, rate: Rate, at_once: int) -> None:
        self._cx = cx
        self._rate = rate
        self._longest_wait = rate.period * at_once  # Only a clock that was set back could ask for more.
        self._starts: deque[float] = deque(maxlen=rate.burst)

    async def wait(self, group: int, is_finished: bool) -> None:
        """A group that had finished before a retry does nothing, and so takes no turn."""
        cx, name = self._cx, f"{AFRESH}+pace{group}"
        if is_finished and cx.is_new(name):
            return
        start, delay = cx.remember_reading(name, self._next_start)
        self._starts.append(start)
        if delay:
            await cx.sleep(f"{name}+wait", delay)

    def _next_start(self) -> list[float]:
        """When the next group may begin, and how long that is from now."""
        now, is_full = self._cx.now, len(self._starts) == self._rate.burst
        delay = min(max(0, self._starts[0] + self._rate.period - now), self._longest_wait) if is_full else 0
        return [now + delay, delay]
