"""One session's list of tools, kept current: read again when the server announces a change, or once it is stale."""

import asyncio
import math
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, NoReturn

import mcp_types as types
from mcp import Client, MCPError
from mcp.client.subscriptions import SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentd.base.outcomes import Tool
from agentd.base.values import Json
from agentd.process.restart_policy import RestartPolicy
from agentd.telemetry.log import Log
from agentd.tools.errors import NeverRan, Rejected, Unanswered
from agentd.tools.failures import is_answer
from agentd.tools.mending import mended_tool
from agentd.tools.push import Push
from agentd.tools.subscriptions import Request
from agentd.tools.unauthorised import Unauthorised

MAX_PAGES = 1000
_MOST_REMEMBERED = 1000
_LONGEST_CATCH_UP = 2.0
_NO_TTL = 1.0
"""How long a list whose `ttlMs` is 0 counts as fresh, so that a burst of calls shares one reading."""


class Listing:
    def __init__(self, server: str, push: Push, log: Log) -> None:
        self.tools: list[Tool] = []
        self.announcements = 0
        self._server = server
        self._push = push
        self._log = log
        self._stream: asyncio.Event | None = None
        """Stands for the stream of announcements that was open at the last reading."""
        self._stale = asyncio.Event()
        self._current = asyncio.Event()
        self._current.set()
        self._awaited = asyncio.Event()
        self._read_at = 0.0
        self._ttl = math.inf
        self._shortest_ttl = math.inf
        """Among the pages of the reading that is under way."""
        self._is_listening = False
        self._renewing_until = 0.0
        """Until when those who need the list wait for the reading that its expiry began."""
        self._warned: set[str] = set()

    @property
    def has_expired(self) -> bool:
        """Whether its `ttlMs` has passed. A 0 is what SDKs send by default, so announcements overrule it."""
        ttl = self._ttl or (math.inf if self._is_listening else _NO_TTL)
        return time.monotonic() >= self._read_at + ttl

    def announce(self) -> None:
        """The list may have changed."""
        self.announcements += 1
        self._current.clear()
        self._stale.set()

    async def read(self, client: Client) -> None:
        self._stale.clear()
        self._stream = self._push.closed if self._push.opened.is_set() else None
        if client.server_capabilities.tools is not None:
            self._shortest_ttl = math.inf
            listed = await self.pages(client.list_tools)
            self.tools = [_tool(self._server, tool) for page in listed for tool in page.tools]
            self._read_at, self._ttl = time.monotonic(), self._shortest_ttl

    async def renew(self) -> None:
        """Has an expired list read again, and waits a little for that. A slow server holds up only the first to ask."""
        if not self.has_expired:
            return
        if self._current.is_set():
            self._renewing_until = time.monotonic() + _LONGEST_CATCH_UP
            self._current.clear()
            self._stale.set()
        if (patience := self._renewing_until - time.monotonic()) > 0:
            await self._await_current(patience)

    async def caught_up(self) -> None:
        """Waits a little for what was announced to be read, so that a tool which adds tools is followed by them."""
        await self._await_current(_LONGEST_CATCH_UP)

    async def follow(self, client: Client, request: Request, on_read: Callable[[], None]) -> None:
        """Reads the list again at each announcement, and after each gap in which one could have been missed."""
        offer = client.server_capabilities.tools
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read_on(client, request, on_read))
            if offer is not None and offer.list_changed:
                is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                group.create_task(self._listen(client, request) if is_modern else self._mind_gaps())

    def take_page(self, page: dict[str, Json]) -> dict[str, Json]:
        """Takes a page as it was sent, and gives it with its tools mended. One that is past mending is left out."""
        if isinstance(ttl := page.get("ttlMs"), int | float):  # The SDK would drop it before 2026-07-28.
            self._shortest_ttl = min(self._shortest_ttl, max(0, min(ttl, sys.maxsize)) / 1000)
        kept = []
        for tool in page["tools"]:
            try:
                kept.append(mended_tool(tool))
            except ValueError as error:
                name = tool.get("name") if isinstance(tool, dict) else None
                self._warn_once("mcp.tool_skipped", tool=name if isinstance(name, str) else None, error=str(error))
        return page | {"tools": kept}

    async def pages(self, fetch: Callable[..., Awaitable[Any]]) -> list[Any]:
        """The pages of any of the server's lists, up to a cursor that comes again. An item may be on two."""
        found, seen = [await fetch()], set()
        while (cursor := found[-1].next_cursor) is not None and cursor not in seen:
            if len(found) == MAX_PAGES:
                raise Rejected(f"the server's list runs to more than {MAX_PAGES} pages")
            seen.add(cursor)
            try:
                found.append(await fetch(cursor=cursor))
            except MCPError as error:
                if cursor or not is_answer(error):
                    raise
                break  # An empty cursor is a cursor, but this server meant that there is no more.
        if cursor and "" not in seen:  # After an empty one, such a server has only begun again.
            self._warn_once("mcp.cursor_repeated")
        return found

    def _warn_once(self, event: str, **fields: object) -> None:
        """A list that expires is read many times."""
        if (warning := f"{event} {fields}") not in self._warned:
            if len(self._warned) < _MOST_REMEMBERED:
                self._warned.add(warning)
            self._log.warn(event, **fields)

    async def _await_current(self, seconds: float) -> None:
        self._awaited.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._current.wait()

    async def _read_on(self, client: Client, request: Request, on_read: Callable[[], None]) -> NoReturn:
        restart_policy = RestartPolicy(ceiling=10, stable_after=1)
        while True:
            idle_since = time.monotonic()
            await self._stale.wait()
            delay = restart_policy.died(time.monotonic() - idle_since)
            try:
                async with request():
                    await self.read(client)
            except (NeverRan, Rejected, Unanswered) as error:
                self._log.warn("mcp.tools_stale", error=str(error))
                self._stale.set()
            else:
                on_read()
            if not self._stale.is_set():
                self._current.set()
            self._awaited.clear()
            with suppress(TimeoutError):  # A server that keeps announcing is read ever less often.
                async with asyncio.timeout(delay):
                    await self._awaited.wait()

    async def _listen(self, client: Client, request: Request) -> None:
        restart_policy = RestartPolicy()
        while True:
            began = time.monotonic()
            with suppress(NeverRan, Rejected, Unanswered, SubscriptionLost):
                async with AsyncExitStack() as stack:
                    async with request():
                        try:
                            stream = await stack.enter_async_context(client.listen(tools_list_changed=True))
                        except Unauthorised as error:  # Its tools may work all the same.
                            raise Rejected(str(error)) from error
                    if not stream.honored.tools_list_changed:
                        return
                    self._is_listening = True
                    self.announce()
                    async for _ in stream:
                        self.announce()
            self._is_listening = False
            await asyncio.sleep(restart_policy.died(time.monotonic() - began))

    async def _mind_gaps(self) -> NoReturn:
        while True:
            await self._push.opened.wait()
            if self._push.closed is not self._stream:
                self.announce()
            await self._push.closed.wait()


def _tool(server: str, tool: types.Tool) -> Tool:
    hints = tool.annotations or types.ToolAnnotations()
    return Tool(
        server,
        tool.name,
        tool.description or tool.title or hints.title or "",
        tool.input_schema,
        read_only=hints.read_only_hint is True,
        idempotent=hints.idempotent_hint is True,
        destructive=hints.destructive_hint is not False,
    )
