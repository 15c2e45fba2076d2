"""Keeping one MCP server connected: reconnecting with backoff, and resending what never ran."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn, TypeVar

from agentd.base.outages import UNREACHABLE, Trouble
from agentd.base.outcomes import Tool
from agentd.base.text import clip
from agentd.base.units import show_duration
from agentd.process.restart_policy import RestartPolicy
from agentd.tools.connect import ConnectionDeps, live
from agentd.tools.errors import Disconnected, NeverRan, Rejected, ServerDown, Unanswered
from agentd.tools.settings import Server

if TYPE_CHECKING:
    from agentd.tools.credentials import Credentials
    from agentd.tools.session import Session


T = TypeVar("T")
NoteQueued = Callable[[bool], Awaitable[None]]
"""Saves whether a request waits to be sent, so that a crash meanwhile leaves it in no doubt. It need not be awaited."""

_LONGEST_WAIT = 1.0
"""How much of a backoff a request sits out, before it brings the next attempt forward."""
_MOST_NAMED = 100
LONGEST_INSTRUCTIONS = 8000


class Connection:
    """`keep` is the one task that opens and closes this server's sessions.

    A program that keeps dying trips a breaker. Until it connects again, requests fail at once and hurry nothing.
    So do they while a server's `Retry-After` lasts.
    """

    def __init__(self, server: Server, deps: ConnectionDeps, credentials: "Credentials | None" = None) -> None:
        self.server = server
        self.tools: dict[str, Tool] = {}
        self.instructions = ""
        self.has_resources = False
        self.can_subscribe = False
        self.has_connected = False
        self.down: ServerDown | None = None
        """Why the latest attempt to connect failed, if it did."""
        self._keeper: asyncio.Task[None] | None = None
        self._is_closing = False
        self._deps = deps
        self._credentials = credentials
        self._log = deps.log.bind(comp="mcp", server=server.name)
        self._session: Session | None = None
        self._attempt: asyncio.Future[Session | ServerDown] = asyncio.Future()
        self._wanted = asyncio.Event()
        self._up_since = 0.0
        self._resources: list[str] = []
        self._tripped_by: str | None = None
        self._requests: set[asyncio.Event] = set()

    @property
    def is_up(self) -> bool:
        return self._session is not None and self._session.is_open

    @property
    def have_tools_expired(self) -> bool:
        return self._session is not None and self._session.is_open and self._session.have_tools_expired

    async def renew_tools(self) -> bool:
        """Reads the tools again if their list has expired, and says whether they changed."""
        old = self.tools
        if self._session is not None and self.have_tools_expired:
            await self._session.renew_tools()
        return self.tools != old

    async def settled(self) -> None:
        """Returns once no request is in flight."""
        while self._requests:
            await next(iter(self._requests)).wait()

    async def session(self) -> "Session":
        """The open session, or else the outcome of the next attempt to connect. Raises `ServerDown`."""
        if self._session is not None and self._session.is_open:
            return self._session
        if self.down and (self._tripped_by or _asked_wait(self.down.trouble)):
            raise ServerDown(str(self.down), self.down.trouble)
        self._wanted.set()
        outcome = await asyncio.shield(self._attempt)
        if isinstance(outcome, ServerDown):
            raise ServerDown(str(outcome), outcome.trouble)
        return outcome

    async def until_up(self) -> None:
        """Returns once there is a session, and hurries nothing."""
        while not self.is_up:
            await self.next_attempt()

    async def next_attempt(self) -> None:
        """Returns once an attempt to connect has succeeded or failed, and hurries nothing."""
        await asyncio.shield(self._attempt)

    async def request(self, send: Callable[["Session"], Awaitable[T]], note_queued: NoteQueued | None = None) -> T:
        """Sends a request, and once more on a new session if it is sure not to have run."""
        self._requests.add(ended := asyncio.Event())
        try:
            with suppress(NeverRan):
                return await send(await self._session_noting_wait(note_queued))
            return await send(await self._session_noting_wait(note_queued))
        except NeverRan as error:
            raise self._down(str(error)) from error
        finally:
            self._requests.remove(ended)
            ended.set()

    async def _session_noting_wait(self, note_queued: NoteQueued | None) -> "Session":
        if note_queued is None or self.is_up:
            return await self.session()
        note_queued(True)
        session = await self.session()
        await note_queued(False)
        return session

    async def keep(self) -> None:
        """Until `close` cancels it."""
        self._keeper, restart_policy = asyncio.current_task(), RestartPolicy()
        self._stop_if_closing()
        while True:
            try:
                await live(self.server, self._deps, self._log, self._authorise, self._use)
            except Disconnected as error:
                reason, trouble = str(error), error.trouble
            self._stop_if_closing()
            self._log.warn("mcp.disconnect", error=reason)
            delay = restart_policy.died(time.monotonic() - self._up_since if self._session else 0)
            if restart_policy.tripped and self.server.command:
                self._trip(reason, restart_policy.deaths, delay := restart_policy.ceiling)
            elif self._session is None:
                self._conclude(self._down(reason, trouble))
            self._session = None
            await (asyncio.sleep(max(delay, asked)) if (asked := _asked_wait(trouble)) else self._back_off(delay))

    def close(self) -> None:
        self._is_closing = True
        if self._keeper:
            self._keeper.cancel()

    def _stop_if_closing(self) -> None:
        """An answer that arrives just as `keep` is cancelled can make the SDK lose the cancellation."""
        if self._is_closing:
            raise asyncio.CancelledError

    def _authorise(self) -> "Credentials | None":
        """They outlive a session, and so do their tokens."""
        from agentd.tools.credentials import Credentials

        if self._credentials is None and not self.server.has_key:
            self._credentials = Credentials(self.server, self._deps.tls_ca, self._log)
        return self._credentials

    async def _use(self, session: "Session") -> NoReturn:
        self._stop_if_closing()
        self._adopt(session)
        async with asyncio.TaskGroup() as inline_effects:
            inline_effects.create_task(self._survey(session))
            inline_effects.create_task(session.follow_tools(lambda: self._take_tools(session)))
            await session.hold()

    async def _survey(self, session: "Session") -> None:
        """Learns a program's resources while it is up, to name them if it is lost."""
        if self.server.command and session.has_resources:
            with suppress(NeverRan, Rejected, Unanswered):
                listing = await session.resources()
                self._resources = [each["uri"] for each in listing[:_MOST_NAMED]]

    def _trip(self, reason: str, deaths: int, delay: float) -> None:
        is_news = self._tripped_by is None
        self._tripped_by = f"it has failed {deaths} times in a row, and is tried every {show_duration(delay)}: {reason}"
        self._conclude(self._down(self._tripped_by))
        if is_news:
            self._log.error("mcp.breaker", error=self._tripped_by, tools=list(self.tools), resources=self._resources)

    async def _back_off(self, delay: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(delay):
                await asyncio.sleep(_LONGEST_WAIT)
                await self._wanted.wait()

    def _adopt(self, session: "Session") -> None:
        self._take_tools(session)
        self._take_instructions(session)
        self.has_resources = session.has_resources
        self.can_subscribe = session.can_subscribe
        self.has_connected = True
        if self._session is None:
            self._up_since = time.monotonic()
        self._session, self._tripped_by = session, None
        self._conclude(session)
        self._log.info("mcp.connect", protocol=session.protocol, tools=len(self.tools))

    def _take_instructions(self, session: "Session") -> None:
        # Redact before cutting, since a cut could halve a secret.
        whole = self._log.redactor.with_markers(session.instructions).strip()
        self.instructions = clip(whole, LONGEST_INSTRUCTIONS)
        if self.instructions != whole:
            self._log.warn("mcp.instructions_cut", length=len(whole), limit=LONGEST_INSTRUCTIONS)

    def _take_tools(self, session: "Session") -> None:
        offered = [tool for tool in session.tools if self.server.offers(tool.name)]
        old, self.tools = self.tools, {tool.name: self.server.annotated(tool) for tool in offered}
        if self.has_connected and old != self.tools:
            added, removed = sorted(self.tools.keys() - old.keys()), sorted(old.keys() - self.tools.keys())
            named = {"added": added[:_MOST_NAMED], "removed": removed[:_MOST_NAMED]}
            self._log.info("mcp.tools_changed", tools=len(self.tools), **named)

    def _conclude(self, outcome: "Session | ServerDown") -> None:
        self.down = outcome if isinstance(outcome, ServerDown) else None
        self._wanted.clear()
        self._attempt.set_result(outcome)
        self._attempt = asyncio.Future()

    def _down(self, reason: str, trouble: Trouble | None = UNREACHABLE) -> ServerDown:
        return ServerDown(f"the MCP server {self.server.name} is down: {reason}", trouble)


def _asked_wait(trouble: Trouble | None) -> float:
    return trouble.retry_after if trouble else 0
