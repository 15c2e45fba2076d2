"""What the journal needs of a store: answers to its queries, and writes that are all or nothing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from agentd.journal.changes import Changes
from agentd.process.restart_policy import RestartPolicy
from agentd.telemetry.log import Log

T = TypeVar("T")
Row = Sequence[Any]

FORMAT = 2


class StoreUnavailable(Exception):
    """The store cannot be reached, or is full. The same operation may work later."""


class StoreUnusable(Exception):
    """The store is damaged, is of a newer format, or belongs to another supervisor."""


class Database(Protocol):
    """A connection to the tables. Its methods block, and its statements mark each parameter with `?`."""

    @property
    def dialect(self) -> Literal["sqlite", "postgres"]: ...

    def select(self, statement: str, *values: object) -> list[Any]: ...

    def change(self, statement: str, rows: Sequence[Row]) -> None:
        """Runs the statement once for each row of values."""


class Query(Generic[T]):
    """A question to a store. The store runs it beside the event loop, and so it also decodes its rows."""

    is_report: ClassVar[bool] = False
    """A report may take long, so it reads a snapshot on a connection of its own, and holds up no write."""

    def run(self, db: Database) -> T:
        raise NotImplementedError


class Store(Protocol):
    """A place that keeps the tables. Its methods raise `StoreUnavailable` or `StoreUnusable`."""

    async def read(self, query: Query[T]) -> T: ...

    async def write(self, changes: Changes) -> None:
        """Returns once all of the changes would survive a power cut. After a failure, call it with the same."""


def check_format(found: int, place: str) -> None:
    if not 1 <= found <= FORMAT:
        raise StoreUnusable(f"{place} has format {found}, and this agentd reads only up to {FORMAT}. Upgrade agentd.")


def damaged(place: str, problem: Exception | str) -> StoreUnusable:
    return StoreUnusable(f"the store is damaged at {place}: {problem}.")


class Retrier:
    """Repeats operations that raise `StoreUnavailable`, each for up to `patience` seconds."""

    def __init__(self, patience: float, log: Log) -> None:
        self._waiting: set[object] = set()
        self._patience = patience
        self._log = log

    @property
    def is_waiting(self) -> bool:
        """A read can succeed while a write still waits."""
        return bool(self._waiting)

    async def retry(self, operation: Callable[[], Awaitable[T]]) -> T:
        restart_policy, began = RestartPolicy(ceiling=5), time.monotonic()
        try:
            while True:
                try:
                    result = await operation()
                    break
                except StoreUnavailable as error:
                    if time.monotonic() - began >= self._patience:
                        raise
                    if restart_policy.deaths % 12 == 0:  # At once, and then about once a minute.
                        self._log.error("store.error", error=f"{error}. Nothing new starts until it is back.")
                    self._waiting.add(operation)
                    await asyncio.sleep(restart_policy.died(uptime=0))
        finally:
            self._waiting.discard(operation)
        if restart_policy.deaths:
            self._log.info("store.recovered", duration_ms=round((time.monotonic() - began) * 1000))
        return result


class RetryingStore(Retrier):
    """A store that waits out the outages of another."""

    def __init__(self, store: Store, patience: float, log: Log) -> None:
        super().__init__(patience, log)
        self.store = store

    async def read(self, query: Query[T]) -> T:
        return await self.retry(lambda: self.store.read(query))

    async def write(self, changes: Changes) -> None:
        await self.retry(lambda: self.store.write(changes))
