"""Resources over MCP, and waking their subscribers in either era of the protocol."""

import asyncio
import base64
import inspect
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import MCPError, ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated

from agentd.base.text import clip
from agentd.base.values import as_text
from agentd.serve.declare import Resource
from agentd.serve.functions import run_code
from agentd.serve.mcp_tools import Context
from agentd.serve.service import CallFailed
from agentd.serve.signature import as_json

_MOST_UNSENT = 1000


class Resources:
    """`announce` must be running for `changed()` to reach anyone."""

    def __init__(self, resources: Mapping[str, Resource[Any]]) -> None:
        self._resources = resources
        self._bus = InMemorySubscriptionBus()
        self._subscribers: dict[object, _Subscriber] = {}
        self.listen = ListenHandler(self._bus)

    async def announce(self) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Queue[str]()
        for uri, resource in self._resources.items():
            resource._listeners.append(partial(_from_any_thread, loop, changed, uri))
        while True:
            await self._bus.publish(ResourceUpdated(uri := await changed.get()))
            for subscriber in self._subscribers.values():
                subscriber.offer(uri)

    async def list(self, context: Context, params: object) -> types.ListResourcesResult:
        listed = [
            types.Resource(uri=uri, name=each.__wrapped__.__name__, description=inspect.getdoc(each.__wrapped__))
            for uri, each in self._resources.items()
        ]
        return types.ListResourcesResult(resources=listed)

    async def list_templates(self, context: Context, params: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read(self, context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        try:
            value = await run_code(self._find(uri := params.uri).__wrapped__)
            return types.ReadResourceResult(contents=[_contents(uri, value)])
        except (CallFailed, ValueError) as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    async def subscribe(self, context: Context, params: types.SubscribeRequestParams) -> types.EmptyResult:
        self._find(params.uri)
        self._subscriber(context.session).uris.add(params.uri)
        return types.EmptyResult()

    async def unsubscribe(self, context: Context, params: types.UnsubscribeRequestParams) -> types.EmptyResult:
        self._subscriber(context.session).uris.discard(params.uri)
        return types.EmptyResult()

    def _find(self, uri: str) -> Resource[Any]:
        if uri not in self._resources:
            raise MCPError(types.INVALID_PARAMS, f"no resource has the URI {clip(uri, 200)!r}", {"uri": uri})
        return self._resources[uri]

    def _subscriber(self, session: ServerSession) -> "_Subscriber":
        connection = session._connection  # The SDK gives a handler no other way to learn when a session ends.
        if connection not in self._subscribers:
            self._subscribers[connection] = subscriber = _Subscriber(session)
            connection.exit_stack.callback(asyncio.create_task(subscriber.send_on()).cancel)
            connection.exit_stack.callback(self._subscribers.pop, connection)
        return self._subscribers[connection]


class _Subscriber:
    """An older client's session. Each has its own queue, so that a slow one delays no other."""

    def __init__(self, session: ServerSession) -> None:
        self.uris: set[str] = set()
        self._session = session
        self._unsent: asyncio.Queue[str] = asyncio.Queue()
        self._owed: Counter[str] = Counter()

    def offer(self, uri: str) -> None:
        if uri in self.uris and self._owed[uri] < _MOST_UNSENT:
            self._owed[uri] += 1
            self._unsent.put_nowait(uri)

    async def send_on(self) -> None:
        while True:
            self._owed[uri := await self._unsent.get()] -= 1
            await self._session.send_resource_updated(uri)


def _from_any_thread(loop: asyncio.AbstractEventLoop, changed: asyncio.Queue[str], uri: str) -> None:
    with suppress(RuntimeError):  # The server has stopped.
        loop.call_soon_threadsafe(changed.put_nowait, uri)


def _contents(uri: str, value: object) -> types.TextResourceContents | types.BlobResourceContents:
    if isinstance(value, bytes):
        return types.BlobResourceContents(
            uri=uri, blob=base64.b64encode(value).decode(), mime_type="application/octet-stream"
        )
    kind = "text/plain" if isinstance(value, str) else "application/json"
    return types.TextResourceContents(uri=uri, text=as_text(as_json(value)), mime_type=kind)
