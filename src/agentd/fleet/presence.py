"""Which replicas are alive, and the notifications that they send each other. Both go through PostgreSQL."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import psycopg

from agentd.base.threads import on_a_thread
from agentd.journal.shared_store import LEFT, Beat, SharedStore
from agentd.journal.store import StoreUnavailable, StoreUnusable
from agentd.telemetry.log import Log

BEAT = 2.0
SILENCE = 8.0
"""A replica that has not beaten for this long is taken for dead."""
_TIDY_EVERY = 60.0
_LEAVING_PATIENCE = 2.0


class Presence:
    """Beats for this replica, and knows who else has beaten lately.

    A notification can be lost, so nothing depends on one: each beat also tells how far the store has got.
    """

    def __init__(self, store: SharedStore, log: Log) -> None:
        self.name = store.replica
        self.on_beat: list[Callable[[Beat], None]] = []
        self._store = store
        self._log = log
        self._present = {self.name}
        self._beaten_at = -math.inf
        self._back_at = -math.inf
        """When it last reached the store after it could not."""
        self._hearers = defaultdict[str, list[Callable[[str], None]]](list)
        self._beat_now = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self.listen(LEFT, lambda _: self._beat_now.set())

    @property
    def is_in_touch(self) -> bool:
        """If not, the others may be taking over what this replica holds."""
        return time.monotonic() - self._beaten_at < SILENCE

    @property
    def count(self) -> int:
        """How many replicas were present at the last beat."""
        return len(self._present)

    def is_present(self, replica: str) -> bool:
        """As of the last beat, which knows nothing of one that has joined since."""
        return replica in self._present

    def is_gone(self, silent_for: float | None) -> bool:
        """Judges a replica by its silence. After an outage of the store, each gets the time to show that it is back."""
        return silent_for is None or min(silent_for, time.monotonic() - self._back_at) >= SILENCE

    def listen(self, topic: str, hear: Callable[[str], None]) -> None:
        self._hearers[topic].append(hear)

    async def send(self, topic: str, text: str) -> None:
        """Tells all who listen, this replica too, if the store is up. A topic is a word. Keep to 7,900 bytes."""
        with suppress(StoreUnavailable):
            await self._store.call(lambda db: self._store.notify(db, topic, text))

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Entering raises `StoreUnavailable`."""
        await self._beat()
        try:
            async with asyncio.TaskGroup() as owner:
                self._tasks = [owner.create_task(self._keep_beating()), owner.create_task(self._keep_listening())]
                yield
                self.fall_silent()
        finally:
            with suppress(TimeoutError, StoreUnavailable, StoreUnusable):  # The others then find out by its silence.
                await asyncio.wait_for(self._store.leave(), _LEAVING_PATIENCE)

    def fall_silent(self) -> None:
        """For a replica whose loop has ended. If it then hangs, it must not keep its runs from the others."""
        for task in self._tasks:
            task.cancel()

    async def _beat(self) -> None:
        began = time.monotonic()
        beat = await self._store.beat(SILENCE)
        if math.isfinite(self._beaten_at) and time.monotonic() - self._beaten_at > SILENCE - BEAT:
            self._back_at = time.monotonic()
        self._present, self._beaten_at = beat.present, began
        for react in self.on_beat:
            react(beat)

    async def _keep_beating(self) -> None:
        tidied_at, is_down = time.monotonic(), False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT):
                    await self._beat_now.wait()
            self._beat_now.clear()
            try:
                await self._beat()
                if time.monotonic() - tidied_at > _TIDY_EVERY:
                    await self._store.tidy()
                    tidied_at = time.monotonic()
            except StoreUnavailable as error:
                if not is_down:
                    self._log.error("fleet.error", error=f"{error}. Other replicas that can will take over its runs.")
                is_down = True
            else:
                if is_down:
                    self._log.info("fleet.recovered", service="PostgreSQL")
                is_down = False

    async def _keep_listening(self) -> None:
        while True:
            with suppress(psycopg.Error), closing(await on_a_thread(self._store.listen)) as connection:
                self._beat_now.set()  # For what was sent while nothing listened.
                await self._hear_from(connection)
            await asyncio.sleep(BEAT)

    async def _hear_from(self, connection: psycopg.Connection[Any]) -> None:
        """psycopg's own `notifies` would wake ten times a second."""
        loop, descriptor, is_readable = asyncio.get_running_loop(), connection.fileno(), asyncio.Event()
        loop.add_reader(descriptor, is_readable.set)
        try:
            while True:
                await is_readable.wait()
                is_readable.clear()
                connection.pgconn.consume_input()
                while notification := connection.pgconn.notifies():
                    topic, _, text = notification.extra.decode().partition(" ")
                    for hear in self._hearers.get(topic, ()):
                        hear(text)
        finally:
            loop.remove_reader(descriptor)
