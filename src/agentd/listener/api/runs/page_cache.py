"""Keeps the pages of the runs that were last looked at, so that paging through one does not read it all again."""

import asyncio
from typing import NamedTuple

from agentd.journal.journal import Journal
from agentd.journal.summary import RunSummary
from agentd.listener.api.runs.page import RunPage

MOST_KEPT = 4
KEPT_FOR = 60
"""Seconds, so that a daemon that nobody looks at holds no run in memory."""


class _Kept(NamedTuple):
    """A page, and the timer that drops it."""

    page: RunPage
    expiry: asyncio.TimerHandle


class PageCache:
    """Gives the page of a run, and reads the run again only if it has changed."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._kept: dict[str, _Kept] = {}
        """By run, oldest first."""

    async def page_of(self, summary: RunSummary) -> RunPage:
        if (kept := self._kept.get(summary.id)) and await self._is_current(kept.page, summary):
            return kept.page
        page = await asyncio.to_thread(RunPage, summary, await self._journal.read_abridged(summary.id))
        self._drop(summary.id)
        self._kept[summary.id] = _Kept(page, asyncio.get_running_loop().call_later(KEPT_FOR, self._drop, summary.id))
        if len(self._kept) > MOST_KEPT:
            self._drop(next(iter(self._kept)))
        return page

    async def _is_current(self, page: RunPage, summary: RunSummary) -> bool:
        """A step adds records to an unfinished run, and may leave its summary as it was."""
        history = page.history
        if history.summary != summary:
            return False
        return not (summary.is_live and await self._has_record(summary.id, len(history.records)))

    async def _has_record(self, run: str, seq: int) -> bool:
        try:
            await self._journal.read_one(run, seq)
        except IndexError:
            return False
        return True

    def _drop(self, run: str) -> None:
        if kept := self._kept.pop(run, None):
            kept.expiry.cancel()
