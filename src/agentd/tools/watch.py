"""Watching one resource for as long as it is wanted: subscribe, read at each update, and do both again after a gap."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from agentd.process.restart_policy import RestartPolicy
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.errors import CannotSubscribe, Disconnected, NeverRan, Rejected, ServerDown, Unanswered

if TYPE_CHECKING:
    from agentd.tools.session import Session

MOST_UNREAD = 1000
QUIET = 25.0
"""After this long with no update, the server is checked on."""
_REREADS = 0.25, 1.0, 2.0, 4.0, 4.0, 8.0
"""The delays before a read that failed is tried again. After these, it is tried every `QUIET` seconds."""
_ANNOUNCED_WITHIN = 2.0
_LIVELY = 3
"""This many updates in a row, each within `_ANNOUNCED_WITHIN` of the last, show a resource that is seldom still."""
_MISSED = "the resource changed, and no update came"

Deliver = Callable[[str | None, bool], Awaitable[object]]
"""Takes the resource's text, or `None` if it cannot be read, and whether the server announced it."""


@dataclass(frozen=True)
class Trouble:
    """Why there is no subscription."""

    reason: str
    is_refusal: bool
    """It has never worked, and the server says that it will not."""


Report = Callable[[Trouble | None], Awaitable[object]]
"""Hears of each attempt that fails, and with `None` of one that works at first or after that."""


class Watch:
    """One subscription, which `keep` renews whenever it is lost."""

    def __init__(self, connection: Connection, uri: str, deliver: Deliver, report: Report, log: Log) -> None:
        self._connection = connection
        self._uri = uri
        self._deliver = deliver
        self._report = report
        self._log = log.bind(comp="mcp", server=connection.server.name)
        self._unread: asyncio.Queue[bool] = asyncio.Queue()
        self._has_worked = False
        self._trouble = ""
        self._unreadable = ""
        self._is_announced = False
        """An update has been announced, and not yet read."""
        self._heard = asyncio.Event()
        self._heard_at = deque[float](maxlen=_LIVELY)
        self._last_read: int | None = None
        """The hash of the text."""
        self._readers: set[asyncio.Event] = set()

    def refresh(self) -> None:
        """Reads it again, unannounced."""
        if self._unread.empty():
            self._unread.put_nowait(False)

    async def catch_up(self) -> None:
        """Returns once a read that began after this call has been delivered, and no other is owed."""
        self._readers.add(is_read := asyncio.Event())
        self.refresh()
        try:
            await is_read.wait()
        finally:
            self._readers.remove(is_read)

    async def keep(self) -> None:
        restart_policy = RestartPolicy(ceiling=10)
        while True:
            began = time.monotonic()
            try:
                await self._follow(await self._connection.session())
            except (CannotSubscribe, Disconnected, NeverRan, Rejected, ServerDown, Unanswered) as error:
                if str(error) != self._trouble:
                    self._trouble = str(error)
                    self._log.warn("subscription.lost", uri=self._uri, error=self._trouble)
                is_final = isinstance(error, CannotSubscribe) or (isinstance(error, Rejected) and not error.busy)
                is_refusal = is_final and not self._has_worked
                await self._report(Trouble(self._trouble, is_refusal))
                delay = restart_policy.died(time.monotonic() - began)
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):
                        await (self._connection.until_up() if isinstance(error, ServerDown) else asyncio.Future())

    async def _follow(self, session: "Session") -> NoReturn:
        async with session.subscription(self._uri, self._announce) as ended:
            duties = self._read_on(session), self._check_on(session), ended(), session.closed()
            tasks = [asyncio.ensure_future(each) for each in duties]
            try:
                for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                    task.result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        raise Disconnected("its updates stopped")

    def _announce(self) -> None:
        self._heard.set()
        self._heard_at.append(time.monotonic())
        if self._unread.qsize() < MOST_UNREAD:  # The reads already owed will see this update too.
            self._unread.put_nowait(True)

    async def _read_on(self, session: "Session") -> NoReturn:
        await self._read(session)
        self._log.info("subscription.up", uri=self._uri)
        if self._trouble or not self._has_worked:
            self._trouble, self._has_worked = "", True
            await self._report(None)
        delays = iter(_REREADS)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(next(delays, QUIET) if self._unreadable else None):
                    self._is_announced |= await self._unread.get()
                    delays = iter(_REREADS)
            await self._read(session)

    async def _read(self, session: "Session") -> None:
        readers = set(self._readers)
        try:
            text = (await session.read(self._uri)).text
        except Rejected as error:
            if str(error) != self._unreadable:
                self._log.warn("subscription.unreadable", uri=self._uri, error=str(error))
            self._unreadable = str(error)
            await self._deliver(None, self._is_announced)
            return
        is_announced, self._is_announced, self._unreadable = self._is_announced, False, ""
        self._last_read = hash(text)
        await self._deliver(text, is_announced)
        if self._unread.empty():
            for reader in readers:
                reader.set()

    async def _check_on(self, session: "Session") -> NoReturn:
        """Tells a resource that has not changed from a server, a session or a stream that has died without a word."""
        while True:
            self._heard.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET):
                    await self._heard.wait()
                continue
            if not session.is_busy:  # Otherwise it is pinged if one of those requests times out.
                await session.check_alive()
            if self._connection.server.endpoint and await self._has_missed_an_update(session):
                session.give_up(_MISSED)
                raise Disconnected(_MISSED)

    async def _has_missed_an_update(self, session: "Session") -> bool:
        """Over HTTP, updates have a stream of their own, which a proxy can drop while requests still get through.

        A resource that differs at each read, as one with the time in it does, shows nothing, unless it was announcing
        changes that fast until the silence.
        """
        times = self._heard_at
        was_lively = len(times) == _LIVELY and times[-1] - times[0] <= (_LIVELY - 1) * _ANNOUNCED_WITHIN
        times.clear()
        with suppress(Rejected, Unanswered):
            text = (await session.read(self._uri)).text
            if not self._unreadable and self._last_read not in (None, hash(text)):
                await asyncio.sleep(_ANNOUNCED_WITHIN)
                return (was_lively or text == (await session.read(self._uri)).text) and not self._heard.is_set()
        return False
