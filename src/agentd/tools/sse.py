"""MCP over HTTP+SSE, the transport of 2024-11-05: answers come on one standing stream, and requests are POSTed."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client

from agentd.base.errors import explain
from agentd.tools import http
from agentd.tools.busy import busy_of
from agentd.tools.errors import MAX_MESSAGE, NeverRan, Rejected, Unanswered
from agentd.tools.sdk_private import PerRequestError

_OPENING = re.compile(rb'"method":\s*"(initialize|server/discover)"')
_ENDPOINT_EVENT = re.compile(rb"^event: ?endpoint\s", re.MULTILINE)
_HEAD = 1024


class Clue:
    """Watches an attempt at Streamable HTTP for the signs of a server that speaks only this transport."""

    def __init__(self) -> None:
        self.is_found = False

    async def notice(self, response: httpx2.Response) -> None:
        if opening := _OPENING.search((await response.request.aread())[:100]):
            self.is_found = opening[1] == b"initialize" and response.status_code in (400, 404, 405)
            if http.is_event_stream(response):
                assert isinstance(response.stream, httpx2.AsyncByteStream)
                response.stream = _UntilEndpoint(response.stream, self)


class _UntilEndpoint(httpx2.AsyncByteStream):
    """Some of those servers take any request for the opening of their stream, and would never answer it."""

    def __init__(self, stream: httpx2.AsyncByteStream, clue: Clue) -> None:
        self._stream = stream
        self._clue = clue

    async def __aiter__(self) -> AsyncIterator[bytes]:
        head = b""
        async for chunk in self._stream:
            head = (head + chunk)[:_HEAD]
            if _ENDPOINT_EVENT.search(head):
                self._clue.is_found = True
                return
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Failed(PerRequestError):
    """The SDK hands such an error to the request's caller. Any other would stop its writer, unnoticed."""


class _NeverRan(NeverRan, _Failed): ...


class _Rejected(Rejected, _Failed): ...


class _Unanswered(Unanswered, _Failed): ...


class _Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise _NeverRan(f"cannot connect: {explain(error)}") from error
        except httpx2.HTTPError as error:
            raise _Unanswered(f"connection lost: {explain(error)}") from error
        if response.status_code == 404:
            raise _NeverRan("the server forgot the session")
        if response.is_error:
            failure = _Unanswered if response.is_server_error else _Rejected
            raise failure(http.status_of(response), busy_of(response.status_code, response.headers))
        return response


@asynccontextmanager
async def transport(link: http.Link, lost: asyncio.Event) -> AsyncIterator[Any]:
    """Sets `lost` when the stream ends, since no answer can come after that."""

    async def mourn() -> None:
        await link.push.closed.wait()
        lost.set()

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return _Client(**http.client_options(link))

    async with AsyncExitStack() as stack:
        try:
            opening = sse_client(link.url, httpx_client_factory=client, max_sse_event_size=MAX_MESSAGE)
            streams = await stack.enter_async_context(opening)
        except httpx2.HTTPStatusError as error:  # Its text holds the whole URL.
            raise Rejected(http.status_of(error.response)) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise Rejected(f"cannot connect: {explain(error)}") from None
        except ExceptionGroup:
            raise Rejected("it named no endpoint on a stream of events") from None
        stack.callback(asyncio.create_task(mourn()).cancel)
        yield streams
