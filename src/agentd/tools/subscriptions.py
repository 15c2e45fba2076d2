"""One session's subscriptions to resources, in both eras of the protocol."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

import mcp_types as types
from mcp import Client
from mcp.client.subscriptions import Subscription, SubscriptionLost
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentd.tools.errors import CannotSubscribe, Disconnected, NeverRan, Rejected, Unanswered
from agentd.tools.push import Push

_PUSH_TIMEOUT = 3.0
"""The SDK reopens a closed stream after a second, if it can."""

Notify = Callable[[], None]
Request = Callable[[], AbstractAsyncContextManager[object]]
"""Makes the block that a request is sent in, which bounds it and sorts its failures."""


def can_subscribe(client: Client) -> bool:
    resources = client.server_capabilities.resources
    return resources is not None and bool(resources.subscribe)


class Subscriptions:
    def __init__(self, push: Push) -> None:
        self._push = push
        self._listeners: list[tuple[str, Notify]] = []
        self._leaving: dict[str, asyncio.Task[None]] = {}

    def hear(self, message: object) -> None:
        """Takes an older server's notifications. One for a part of a resource counts for the whole."""
        if isinstance(message, types.ResourceUpdatedNotification):
            updated = f"{message.params.uri.rstrip('/')}/"
            for uri, notify in self._listeners:
                if updated.startswith(f"{uri.rstrip('/')}/"):
                    notify()

    @asynccontextmanager
    async def open(
        self, client: Client, uri: str, notify: Notify, request: Request
    ) -> AsyncIterator[Callable[[], Awaitable[object]]]:
        """Yields a function that returns once updates may have stopped coming."""
        if not can_subscribe(client):
            raise CannotSubscribe("it does not offer subscriptions")
        async with AsyncExitStack() as stack:
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                async with request():
                    stream = await stack.enter_async_context(client.listen(resource_subscriptions=[uri]))
                if uri not in (stream.honored.resource_subscriptions or ()):
                    raise CannotSubscribe("it will not send updates of that resource")
                yield lambda: _relay(stream, notify)
            else:
                while leaving := self._leaving.get(uri):  # Or it could arrive later, and undo this.
                    await asyncio.wait([leaving])
                self._listeners.append((uri, notify))
                stack.callback(self._forget, client, uri, notify, request)
                closed = await self._await_push()
                async with request():
                    await client.subscribe_resource(uri)
                yield closed.wait

    def close(self) -> None:
        for task in self._leaving.values():
            task.cancel()

    async def _await_push(self) -> asyncio.Event:
        try:
            async with asyncio.timeout(_PUSH_TIMEOUT):
                await self._push.opened.wait()
        except TimeoutError:
            if self._push.has_opened:
                raise Disconnected("its stream of updates closed") from None
            raise CannotSubscribe("it opens no stream to send updates on") from None
        return self._push.closed

    def _forget(self, client: Client, uri: str, notify: Notify, request: Request) -> None:
        async def unsubscribe() -> None:
            with suppress(NeverRan, Rejected, Unanswered):
                async with request():
                    await client.unsubscribe_resource(uri)

        self._listeners.remove((uri, notify))
        if self._push.opened.is_set() and all(uri != other for other, _ in self._listeners):
            self._leaving[uri] = asyncio.create_task(unsubscribe())
            self._leaving[uri].add_done_callback(lambda _: self._leaving.pop(uri))


async def _relay(stream: Subscription, notify: Notify) -> None:
    with suppress(SubscriptionLost):
        async for _ in stream:
            notify()
