"""Keeping the starts of a step's groups of items within a rate."""

from collections import deque

from agentd.base.effects import Sleep
from agentd.base.outcomes import Done
from agentd.config.fields import Rate
from agentd.workflow.context import Context
from agentd.workflow.state import AFRESH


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
        self._starts.append(start := cx.remember(name, self._next_start))
        if start > cx.now or not cx.is_new(f"{name}+wait"):
            await cx.perform(f"{name}+wait", Sleep(start), Done)

    def _next_start(self) -> float:
        now = self._cx.now
        if len(self._starts) < self._rate.burst:
            return now
        return min(max(now, self._starts[0] + self._rate.period), now + self._longest_wait)
