"""MCP over Streamable HTTP: the SDK's transport, on a client that bounds replies and explains errors."""

import socket
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp_types import INVALID_REQUEST, ErrorData, JSONRPCError

from agentd.base import tls
from agentd.base.urls import is_loopback
from agentd.tools.busy import busy_of, wrap
from agentd.tools.errors import MAX_MESSAGE, NO_ANSWER, TOO_LARGE
from agentd.tools.large_messages import events_with_ticket, with_ticket
from agentd.tools.large_results import Beside
from agentd.tools.push import Push
from agentd.tools.surrogates import well_formed_body, well_formed_json

_GOODBYE_TIMEOUT = 1.0
_MOST_IDLE = 20
"""Connections. The rest are closed after a burst, to leave descriptors for other servers."""
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


Hook = Callable[[httpx2.Response], Awaitable[None]]


@dataclass(frozen=True)
class Link:
    """How one session reaches a URL."""

    url: str
    headers: dict[str, str]
    auth: httpx2.Auth | None
    tls_ca: str | None
    patience: float
    push: Push
    on_response: Hook
    beside: Beside


@asynccontextmanager
async def transport(link: Link, watcher: Hook) -> AsyncIterator[Any]:
    client = httpx2.AsyncClient(**client_options(link, watcher))
    options: dict[str, Any] = {"max_sse_event_size": MAX_MESSAGE, "keep_open_on_network_error": True}
    async with client, streamable_http_client(link.url, http_client=client, **options) as streams:
        yield streams


def client_options(link: Link, *hooks: Hook) -> dict[str, Any]:
    return {
        "headers": {"accept-encoding": "identity", **link.headers},
        "auth": link.auth,
        "timeout": httpx2.Timeout(None, connect=link.patience),  # Each call has a timeout of its own.
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=_MOST_IDLE, keepalive_expiry=4),
        "verify": tls.context_for(link.url, link.tls_ca),
        "trust_env": not is_loopback(link.url),
        "event_hooks": {
            "request": [_hurry_goodbye],
            "response": [
                partial(_take_body, link.beside),
                _clarify,
                partial(_track, link.push),
                link.on_response,
                *hooks,
            ],
        },
    }


def is_event_stream(response: httpx2.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("content-type", "").lower()


def status_of(response: httpx2.Response) -> str:
    return f"HTTP {response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"


async def _hurry_goodbye(request: httpx2.Request) -> None:
    """Ending a session is a courtesy, which a hung server must not turn into a wait."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_GOODBYE_TIMEOUT).as_dict()


class _Body(httpx2.AsyncByteStream):
    """A response's body, mended, and counted after decompression: a server may compress it though asked not to."""

    def __init__(self, response: httpx2.Response, beside: Beside) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream
        self._chunks: AsyncIterable[bytes] = response.stream
        if "content-encoding" in response.headers:
            encoded = httpx2.Response(response.status_code, headers=response.headers, stream=response.stream)
            self._chunks = encoded.aiter_bytes()
        self._is_events = is_event_stream(response)
        self._beside = beside

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._is_events:  # The SDK bounds each event.
            async for lines in well_formed_body(self._chunks, MAX_MESSAGE):
                yield lines if len(lines) > MAX_MESSAGE else await events_with_ticket(lines, self._beside)
        else:
            yield well_formed_json(await with_ticket(await self._whole(), self._beside))

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _whole(self) -> bytes:
        body = bytearray()
        async for chunk in self._chunks:
            body += chunk
            if len(body) > MAX_MESSAGE:
                raise httpx2.StreamError(TOO_LARGE)
        return bytes(body)


async def _take_body(beside: Beside, response: httpx2.Response) -> None:
    response.stream = _Body(response, beside)
    response.headers.pop("content-encoding", None)


async def _clarify(response: httpx2.Response) -> None:
    """Makes an HTTP error one that the SDK reports faithfully."""
    if not response.is_error or response.request.method != "POST":
        return
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    body = b""
    with suppress(httpx2.StreamError, httpx2.DecodingError):
        body = b"".join([chunk async for chunk in response.stream])
    await response.stream.aclose()
    status = response.status_code
    has_session = "mcp-session-id" in response.request.headers or b"session" in response.request.url.query.lower()
    if status == 400 and has_session and b"session" in body.lower():
        response.status_code = 404  # Older servers say 400 for a session that they do not know.
    try:
        answer = JSONRPCError.model_validate_json(body)
    except ValueError:
        # After a gateway's 5xx, the server behind it may still have acted.
        code = NO_ANSWER if status >= 500 else INVALID_REQUEST
        answer = JSONRPCError(jsonrpc="2.0", id=None, error=ErrorData(code=code, message=status_of(response)))
    if busy := busy_of(status, response.headers):
        answer.error.data = wrap(busy, answer.error.data)
    response.headers["content-type"] = "application/json"
    response.stream = httpx2.ByteStream(answer.model_dump_json().encode())


class _Standing(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, push: Push) -> None:
        self._stream = stream
        self._push = push

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._stream.__aiter__()

    async def aclose(self) -> None:
        self._push.close()
        await self._stream.aclose()


async def _track(push: Push, response: httpx2.Response) -> None:
    """Has the kernel notice a stream whose peer has vanished, and tells `push` about the standing one."""
    if not is_event_stream(response):
        return
    with suppress(OSError):  # It may have closed already.
        connection = response.extensions["network_stream"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name in _KEEPALIVE.keys() & vars(socket).keys():
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
    if response.request.method == "GET" and not push.opened.is_set():
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Standing(response.stream, push)
        push.open()
