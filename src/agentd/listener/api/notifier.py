"""Waking whoever waits on a run or a conversation, once a change to it is saved."""

import asyncio
from collections.abc import AsyncGenerator

from agentd.base.events import Record
from agentd.journal.summary import RunSummary
from agentd.runtime.control.ports import Engine


class Notifier:
    """Wakes those who wait on a topic, which is the id of a run or of a conversation."""

    def __init__(self, engine: Engine) -> None:
        self._journal = engine.instance.journal
        self._kept_current = engine.instance.kept_current
        self._inbox = engine.inbox
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self._is_closed = False
        engine.observe(self._on_saved)

    async def changes(self, topic: str) -> AsyncGenerator[None]:
        """Yields at once, and after any change. It ends when the supervisor does."""
        waiting, woken = self._waiting.setdefault(topic, set()), asyncio.Event()
        waiting.add(woken)
        try:
            with self._kept_current():
                while True:
                    is_last = self._is_closed
                    yield
                    if is_last:
                        return
                    await woken.wait()
                    woken.clear()
        finally:
            waiting.discard(woken)
            if not waiting:
                del self._waiting[topic]

    async def saved(self) -> None:
        """Returns once all that has been read so far would survive a crash."""
        if not (self._is_closed or self._journal.is_saved):
            await self._inbox.submit(lambda: asyncio.sleep(0))

    def close(self) -> None:
        self._is_closed = True
        self.wake_all()

    def wake_all(self) -> None:
        self._wake(*self._waiting)

    def _on_saved(self, summaries: list[RunSummary], _: list[tuple[RunSummary, Record]]) -> None:
        for summary in summaries:
            self._wake(summary.id, summary.lineage.conversation)

    def _wake(self, *topics: str) -> None:
        for topic in topics:
            for woken in self._waiting.get(topic, ()):
                woken.set()
