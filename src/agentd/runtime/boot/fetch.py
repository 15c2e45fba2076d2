"""Fetching an instruction over HTTP, within limits of time, size and where a redirect may lead."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

import httpx2

from agentd.base.errors import explain
from agentd.base.outages import UNREACHABLE, Trouble
from agentd.base.retry_after import trouble_of
from agentd.base.units import show_duration, show_size
from agentd.base.urls import check_url, is_loopback
from agentd.config.files import MAX_FILE
from agentd.runtime.effects.http import new_client

_TIMEOUT = 30
_MOST_REDIRECTS = 5


class PassingError(ValueError):
    """A fetch failed in a way that a later one may not."""

    def __init__(self, message: str, trouble: Trouble) -> None:
        super().__init__(message)
        self.trouble = trouble


class Fetched(NamedTuple):
    """An HTTP response, read to its end."""

    status: int
    headers: httpx2.Headers
    body: bytes

    def checked(self) -> "Fetched":
        if trouble := trouble_of(self.status, self.headers):
            raise PassingError(f"HTTP {self.status}", trouble)
        if not 200 <= self.status < 300:
            raise ValueError(f"HTTP {self.status}")
        return self


class Fetcher:
    """An HTTP client that refuses a body over the limit for a file."""

    def __init__(self, client: httpx2.AsyncClient) -> None:
        self._client = client

    async def get(self, url: str | httpx2.URL, headers: Mapping[str, str] | None = None) -> Fetched:
        body = bytearray()
        async with self._client.stream("GET", url, headers=headers) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_FILE:
                    raise ValueError(f"it is over the limit of {show_size(MAX_FILE)}")
        return Fetched(response.status_code, response.headers, bytes(body))


@asynccontextmanager
async def fetcher(origin: str, tls_ca: str | None) -> AsyncIterator[Fetcher]:
    """For requests that start from that URL. Any failure in the block comes out as `ValueError`."""

    async def check(request: httpx2.Request) -> None:
        check_url(str(request.url))
        if is_loopback(str(request.url)) and not is_loopback(origin):
            raise ValueError("it redirects to loopback")

    client = new_client(
        tls_ca,
        trust_env=not is_loopback(origin),
        timeout=None,
        follow_redirects=True,
        max_redirects=_MOST_REDIRECTS,
        event_hooks={"request": [check]},
    )
    try:
        async with asyncio.timeout(_TIMEOUT), client:
            yield Fetcher(client)
    except TimeoutError:
        raise PassingError(f"no answer within {show_duration(_TIMEOUT)}", UNREACHABLE) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        is_cut_off = isinstance(error, httpx2.NetworkError | httpx2.RemoteProtocolError)
        if is_cut_off and "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise PassingError(explain(error), UNREACHABLE) from None
        raise ValueError(explain(error)) from None
