"""Reads the Overview's activity, and spares the store from counting the earlier days again at every event."""

import time
from collections.abc import Callable

from agentd.journal.activity import Activity, ReadActivity, Span
from agentd.journal.journal import Journal
from agentd.listener.api.overview.endings import RECENT
from agentd.listener.api.overview.workflows import STRIP

KEPT_FOR = 60
"""Seconds. An earlier day changes only when one of its runs is retried or pruned."""


class ActivityReader:
    """Reads today afresh each time, and remembers the days before it for a while."""

    def __init__(self, journal: Journal, clock: Callable[[], float] = time.monotonic) -> None:
        self._journal = journal
        self._clock = clock
        self._midnights: list[float] = []
        self._earlier: list[Span] = []
        self._expires_at = 0.0

    async def read(self, midnights: list[float], workflows: list[str], now: float) -> Activity:
        is_known = midnights == self._midnights and self._clock() < self._expires_at
        known = self._earlier if is_known else []
        query = ReadActivity(self._journal.generation, midnights[len(known) :], now - RECENT, workflows, STRIP)
        activity = await self._journal.report(query)
        if not is_known:
            self._midnights, self._earlier, self._expires_at = midnights, activity.spans[:-1], self._clock() + KEPT_FOR
        activity.spans[:0] = known
        return activity
