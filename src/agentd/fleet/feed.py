"""A replica's part in the feed that its fleet's listeners serve."""

import asyncio
from contextlib import suppress

from agentd.base.events import Abandoned, Record, Resolved
from agentd.base.values import Json
from agentd.journal.changes import Changes
from agentd.journal.store import Database, StoreUnavailable
from agentd.journal.summary import RunSummary
from agentd.runtime.control.ports import Engine, Fleet
from agentd.runtime.runs import feed_table
from agentd.runtime.runs.drafts import DraftNews, Drafts

_TRIMMED_EVERY = feed_table.MOST_KEPT // 10


class FeedPublisher:
    """Adds what this replica saves and hears to the feed's table. It is idle in a fleet that never had a listener."""

    def __init__(self, engine: Engine, fleet: Fleet) -> None:
        self._fleet = fleet
        self._journal = engine.instance.journal
        self._drafts = Drafts(engine.instance.log.redactor)
        self._writer = feed_table.FeedWriter()
        self._is_kept = False
        self._has_news = asyncio.Event()
        self._told = 0
        """The writer's count when the other replicas were last told."""
        self._journal.follow(feed_table.IS_KEPT, self._take_in)
        fleet.store.on_write.append(self._on_write)
        engine.observe(self._on_saved)
        engine.overhear(self._on_text)

    async def restore_table(self) -> None:
        """A copy of a store has the mark `IS_KEPT`, but not the table. Call it outside a turn."""
        store = self._fleet.store
        if await self._journal.get(feed_table.IS_KEPT) and await store.call(feed_table.is_missing):
            await store.add_tables(feed_table.SCHEMA)

    async def load(self) -> None:
        await self._take_in(await self._journal.items(feed_table.IS_KEPT))

    async def keep_telling(self) -> None:
        """Saves the pieces that have been heard, and tells every replica that the table has grown."""
        store, trim_at = self._fleet.store, 0
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            with suppress(StoreUnavailable):  # The loop reports that.
                if self._writer.has_pieces:
                    await store.call(self._writer.save_pieces)
                self._told = self._writer.written
                await self._fleet.presence.send(feed_table.TOPIC, "")
                if self._told >= trim_at:
                    await store.call(feed_table.trim)
                    trim_at = self._told + _TRIMMED_EVERY
            await asyncio.sleep(feed_table.GATHER)

    async def _take_in(self, saved: dict[str, Json]) -> None:
        self._is_kept |= any(saved.values())

    def _on_write(self, db: Database, changes: Changes) -> None:
        """It is called on the store's thread."""
        self._is_kept |= feed_table.IS_KEPT in changes.state
        if self._is_kept:
            self._writer.on_write(db, changes)

    def _on_saved(self, summaries: list[RunSummary], records: list[tuple[RunSummary, Record]]) -> None:
        for summary, record in records:
            if isinstance(record.event, Resolved | Abandoned):
                self._drafts.forget(summary.id, record.event.key)
        for summary in summaries:
            if summary.status != "running":  # Another replica may have recorded the end of its calls.
                self._drafts.forget_run(summary.id)
        if self._writer.written != self._told:
            self._has_news.set()

    def _on_text(self, run: str, key: str, news: DraftNews) -> None:
        if self._is_kept and (piece := self._drafts.hear(run, key, news)):
            self._writer.add(piece)
            self._has_news.set()
