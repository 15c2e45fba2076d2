"""The feed: what has just happened, as numbered server-sent events.

The latest are kept in one bounded ring, which each reader follows at its own pace. Nothing waits for a reader. One that
asks for events which are no longer kept is told to `reset`.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from itertools import islice

from agentd.base.effects import AskModel
from agentd.base.events import Abandoned, Noted, Record, Resolved
from agentd.journal.summary import RunSummary
from agentd.listener.api import feed_entries as entries
from agentd.listener.api.feed_entries import Entry, framed
from agentd.listener.api.holdups import pending
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control.ports import Engine
from agentd.runtime.runs.drafts import Draft, DraftNews, Drafts
from agentd.runtime.runs.feed_table import GATHER, MOST_KEPT
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.summaries import run_info
from agentd.runtime.runs.turn_transcripts import STOPPED
from agentd.runtime.runs.views import Reset

MOST_BYTES_KEPT = 8 * 2**20
_BATCH = 500
_PING_INTERVAL = 15


class Feed(ABC):
    """The latest events of an instance, and the replies that are still being written. A subclass fills the ring."""

    def __init__(self, seq: int) -> None:
        self.seq = seq
        """Of the latest event."""
        self._ring: deque[Entry] = deque()
        self._bytes = 0
        self._news = asyncio.Event()
        self._is_closed = False

    async def drafts(self, run: str, records: Sequence[Record]) -> dict[str, Draft]:
        """By key, for the model calls that these records of a run leave unanswered."""
        keys = [key for key, (_, effect) in pending(records).items() if isinstance(effect, AskModel)]
        return await self._drafts_at(run, keys) if keys else {}

    async def keep_drafts(self, runs: Runs, cancelled: RunSummary) -> None:
        """Notes in a task's journal what it had written of a reply, since a person may have read it."""
        if cancelled.lineage.is_task and cancelled.status == "running":
            records = await runs.journal.read_abridged(cancelled.id)
            for key, draft in (await self.drafts(cancelled.id, records)).items():
                if draft.text.strip():
                    await runs.post(cancelled.id, Noted(key + STOPPED, draft.text))

    async def follow(
        self, after: int | None, who_now: Callable[[], Principal], *, waits: bool = True
    ) -> AsyncGenerator[bytes]:
        """Unless it `waits` for more, it ends with the events that there are now."""
        seen, last = self.seq if after is None else after, self.seq
        yield b"retry: 1000\n\n" + (framed(Reset(seen)) if after is None else b"")
        with suppress(Denied):
            while not self._is_closed:
                who = who_now()
                if not waits and last <= seen <= self.seq:
                    return
                if seen == self.seq:
                    if not await self._has_news():
                        yield b": ping\n\n"
                elif batch := await self._after(seen):
                    seen += len(batch)
                    is_caught_up = seen == self.seq
                    yield entries.told_to(who, batch, seen)
                    await asyncio.sleep(GATHER if is_caught_up else 0)
                else:
                    seen = self.seq
                    yield framed(Reset(seen))

    def close(self) -> None:
        self._is_closed = True
        self._news.set()

    def wake(self) -> None:
        self._news.set()
        self._news.clear()

    @abstractmethod
    async def _drafts_at(self, run: str, keys: list[str]) -> dict[str, Draft]: ...

    async def _after(self, seq: int) -> list[Entry]:
        """Some of the entries that follow that one, or none if the next is not kept."""
        if not 0 <= (behind := self.seq - seq) <= len(self._ring):
            return []
        return list(islice(reversed(self._ring), max(0, behind - _BATCH), behind))[::-1]

    async def _has_news(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PING_INTERVAL):
                return await self._news.wait()
        return False

    def _add(self, entry: Entry) -> None:
        self.seq += 1
        self._ring.append(entry)
        self._bytes += len(entry.whole)
        while len(self._ring) > MOST_KEPT or self._bytes > MOST_BYTES_KEPT:
            self._bytes -= len(self._ring.popleft().whole)
        self.wake()

    def _skip_to(self, seq: int) -> None:
        self._ring.clear()
        self.seq, self._bytes = seq, 0
        self.wake()


class LocalFeed(Feed):
    """The feed of one machine, in memory. Its numbers start from the clock, so no two supervisors give out the same."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(time.time_ns() // 1000)
        self._runs = engine.instance.runs
        self._drafts = Drafts(engine.instance.log.redactor)
        self._asking = {summary.id for summary in self._runs.live.values() if entries.is_asking(summary)}
        """The runs that have an open request."""
        engine.observe(self._on_saved)
        engine.overhear(self._on_text)

    async def _drafts_at(self, run: str, keys: list[str]) -> dict[str, Draft]:
        return self._drafts.get(run, keys)

    def _on_saved(self, summaries: list[RunSummary], records: list[tuple[RunSummary, Record]]) -> None:
        for summary, record in records:
            if isinstance(record.event, Resolved | Abandoned):
                self._drafts.forget(summary.id, record.event.key)
            self._add(entries.of_record(self.seq + 1, summary, record))
        for summary in summaries:
            entry = entries.of_summary(self.seq + 1, summary, run_info(summary, self._runs))
            self._add(entry._replace(changes_requests=True) if summary.id in self._asking else entry)
            if entries.is_asking(summary):
                self._asking.add(summary.id)
            else:
                self._asking.discard(summary.id)

    def _on_text(self, run: str, key: str, news: DraftNews) -> None:
        if (summary := self._runs.live.get(run)) and (piece := self._drafts.hear(run, key, news)):
            self._add(entries.of_piece(self.seq + 1, summary, piece))
