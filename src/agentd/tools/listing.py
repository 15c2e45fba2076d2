"""One session's list of tools, and keeping it current as the server announces changes, in both eras."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, NoReturn

import mcp_types as types
from mcp import Client
from mcp.client.subscriptions import SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentd.base.effects import Tool
from agentd.base.values import Json, check_depth
from agentd.process.governor import Governor
from agentd.telemetry.log import Log
from agentd.tools.credentials import Unauthorised
from agentd.tools.errors import NeverRan, Rejected, Unanswered
from agentd.tools.push import Push
from agentd.tools.subscriptions import Request

MAX_PAGES = 1000
_LONGEST_CATCH_UP = 2.0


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
        self._awaited = asyncio.Event()

    def announce(self) -> None:
        """The list may have changed."""
        self.announcements += 1
        self._current.clear()
        self._stale.set()

    async def read(self, client: Client) -> None:
        self._stale.clear()
        self._stream = self._push.closed if self._push.opened.is_set() else None
        if client.server_capabilities.tools is not None:
            self.tools = [_tool(self._server, tool) for page in await pages(client.list_tools) for tool in page.tools]

    async def caught_up(self) -> None:
        """Waits a little for what was announced to be read, so that a tool which adds tools is followed by them."""
        self._awaited.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._current.wait(), _LONGEST_CATCH_UP)

    async def follow(self, client: Client, request: Request, on_read: Callable[[], None]) -> None:
        """Reads the list again at each announcement, and after each gap in which one could have been missed."""
        offer = client.server_capabilities.tools
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read_on(client, request, on_read))
            if offer is not None and offer.list_changed:
                is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                group.create_task(self._listen(client, request) if is_modern else self._mind_gaps())

    def is_usable(self, tool: Json) -> bool:
        with suppress(ValueError):
            check_depth(tool)
            if types.Tool.model_validate(tool, by_name=False).input_schema.get("type") == "object":
                return True
        name = tool.get("name") if isinstance(tool, dict) else None
        self._log.warn("mcp.tool_skipped", tool=name, error="it is malformed, or its input schema is not an object")
        return False

    async def _read_on(self, client: Client, request: Request, on_read: Callable[[], None]) -> NoReturn:
        governor = Governor(ceiling=10, stable_after=1)
        while True:
            idle_since = time.monotonic()
            await self._stale.wait()
            delay = governor.died(time.monotonic() - idle_since)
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
                await asyncio.wait_for(self._awaited.wait(), delay)

    async def _listen(self, client: Client, request: Request) -> None:
        governor = Governor()
        while True:
            began = time.monotonic()
            with suppress(NeverRan, Rejected, Unanswered, SubscriptionLost):
                async with AsyncExitStack() as stack:
                    async with request():
                        try:
                            stream = await stack.enter_async_context(client.listen(tools_list_changed=True))
                        except Unauthorised as error:  # Its tools may work all the same.
                            raise Rejected from error
                    if not stream.honored.tools_list_changed:
                        return
                    self.announce()
                    async for _ in stream:
                        self.announce()
            await asyncio.sleep(governor.died(time.monotonic() - began))

    async def _mind_gaps(self) -> NoReturn:
        while True:
            await self._push.opened.wait()
            if self._push.closed is not self._stream:
                self.announce()
            await self._push.closed.wait()


async def pages(fetch: Callable[..., Awaitable[Any]]) -> list[Any]:
    found = [await fetch()]
    while cursor := found[-1].next_cursor:
        if len(found) == MAX_PAGES:
            raise Rejected(f"the server's list runs to more than {MAX_PAGES} pages")
        found.append(await fetch(cursor=cursor))
    return found


def _tool(server: str, tool: types.Tool) -> Tool:
    hints = tool.annotations or types.ToolAnnotations()
    return Tool(
        server,
        tool.name,
        tool.description or "",
        tool.input_schema,
        read_only=hints.read_only_hint is True,
        idempotent=hints.idempotent_hint is True,
        destructive=hints.destructive_hint is not False,
    )
