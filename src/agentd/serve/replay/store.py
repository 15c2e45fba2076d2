"""A served module's journal, which several servers may share. Each call in it is held by one at a time."""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec.structs import replace

from agentd.base.events import Record
from agentd.journal.folder import Folder
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Store, StoreUnavailable, StoreUnusable
from agentd.journal.summary import RunSummary

T = TypeVar("T")

_SWEEP_EVERY = 600
_SWEPT_AT_ONCE = 2000


class Busy(Exception):
    """Another request is running that call, here or in another server."""


class StoreFailed(Exception):
    """The store cannot be opened, read or written."""


class CheckpointStore(ExitStack):
    """The store of paused calls. It opens on first need. Its methods block, and any thread may call them.

    A call is forgotten once it has been untouched for `ttl`, and then for as long again.
    """

    def __init__(self, folder: Folder, ttl: float) -> None:
        super().__init__()
        self.ttl = ttl
        self._folder = folder
        self._mutex = threading.RLock()
        self._opened: tuple[BlockingPortal, Store, int] | None = None
        self._held: set[str] = set()
        self._sweep_at = 0.0

    @property
    def exists(self) -> bool:
        with self._translated_errors():
            return self._opened is not None or self._folder.database.exists()

    @contextmanager
    def holding(self, call_id: str) -> Iterator[None]:
        """Raises `Busy`. The hold is a lock on one byte of a file, which the kernel drops if we die."""
        byte = 1 + int.from_bytes(hashlib.sha256(call_id.encode()).digest()[:7])
        with self._mutex, self._translated_errors():
            locks = self._open()[2]
            if call_id in self._held:
                raise Busy
            try:
                fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except (BlockingIOError, PermissionError):
                raise Busy from None
            self._held.add(call_id)
        try:
            yield
        finally:
            with self._mutex:
                fcntl.lockf(locks, fcntl.LOCK_UN, 1, byte)
                self._held.remove(call_id)

    def read(self, call_id: str) -> list[Record]:
        return self._transact(lambda journal: journal.read(call_id))

    def append(self, summary: RunSummary, index: int, records: Sequence[Record]) -> None:
        async def write(journal: Journal) -> None:
            journal.append(summary.id, index, records)
            journal.save(summary)
            await journal.commit()
            if self._sweep_at <= time.time():
                await self._sweep(journal)

        self._transact(write)

    def _transact(self, operation: Callable[[Journal], Awaitable[T]]) -> T:
        async def run() -> T:
            return await operation(await Journal.open(store))

        with self._mutex, self._translated_errors():
            portal, store, locks = self._open()
            with _first_byte(locks):  # A write may rest on a read, as when a blob is known to be there.
                return portal.call(run)

    async def _sweep(self, journal: Journal) -> None:
        now = time.time()
        for summary in await journal.live():
            if summary.updated_at + self.ttl < now and summary.id not in self._held:
                journal.save(replace(summary, status="cancelled", updated_at=now, error="the pause expired"))
        is_done = await journal.prune(now - self.ttl, _SWEPT_AT_ONCE) < _SWEPT_AT_ONCE
        await journal.commit()
        self._sweep_at = now + _SWEEP_EVERY if is_done else now

    def _open(self) -> tuple[BlockingPortal, Store, int]:
        if self._opened is None:
            self._folder.create()
            with ExitStack() as stack:
                # Closing any descriptor of this file would drop every lock, so it is opened only once.
                locks = os.open(self._folder.path / "calls.lock", os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, locks)
                portal = stack.enter_context(start_blocking_portal())
                with _first_byte(locks):
                    store = portal.call(SqliteStore, self._folder.database)
                stack.callback(portal.call, store.close)
                self.push(stack.pop_all())
            self._opened = portal, store, locks
        return self._opened

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, StoreUnavailable, StoreUnusable) as error:
            raise StoreFailed(f"the store {self._folder.path} cannot be used (see --store): {error}") from error


@contextmanager
def _first_byte(locks: int) -> Iterator[None]:
    fcntl.lockf(locks, fcntl.LOCK_EX, 1, 0)
    try:
        yield
    finally:
        fcntl.lockf(locks, fcntl.LOCK_UN, 1, 0)
