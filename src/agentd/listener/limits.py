"""The limits on incoming requests, and the one form in which an error is answered."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import msgspec
from starlette.responses import Response
from starlette.types import Receive

from agentd.base.serving import MAX_BODY, read_body
from agentd.base.text import well_formed
from agentd.base.units import show_size
from agentd.base.values import Json
from agentd.listener.http import MOST_CONNECTIONS
from agentd.runtime.access import Conflict, Denied, Forbidden, NotFound, Overloaded, Stopping

MOST_REQUESTS = MOST_CONNECTIONS * 7 // 8
MOST_REQUESTS_EACH = MOST_REQUESTS * 3 // 4
MOST_BYTES = 64 * 2**20
_BODY_TIMEOUT = 60


class Unauthenticated(Denied):
    """The caller showed no credential that we know."""


class TooLarge(Denied):
    """The request's body is over the limit."""


_STATUSES = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    Overloaded: 429,
    Stopping: 503,
}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "5"}}


def answer(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """In the form of A2A's own errors over HTTP."""
    return answer({"error": {"code": status, "message": well_formed(message)}}, status, headers)


def refusal(denial: Denied) -> Response:
    status = _STATUSES.get(type(denial), 400)
    return failure(status, str(denial), _HEADERS.get(status))


class Intake:
    """The count of open requests and their bytes, which turns a request away if it would pass a limit."""

    def __init__(self, patience: float = 0) -> None:
        """A request waits this many seconds for room first."""
        self._patience = patience
        self._freed = asyncio.Event()
        self._requests: Counter[str] = Counter()
        self._bytes = 0

    @asynccontextmanager
    async def body(
        self, whose: str, headers: Mapping[str, str], receive: Receive, limit: int = MAX_BODY
    ) -> AsyncIterator[bytes]:
        """A request's body, which counts against the bounds until the block ends. Raises `Denied`."""
        too_large = TooLarge(f"the body is over the limit of {show_size(limit)}")
        held = limit if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        if held > limit:
            raise too_large
        if self._patience and self._lack(whose, held):
            await self._wait_for_room(whose, held)
        if lack := self._lack(whose, held):
            raise Overloaded(lack)
        self._requests[whose] += 1
        self._bytes += held
        try:
            if (body := await _read(receive, limit)) is None:
                raise too_large
            self._bytes, held = self._bytes - held + len(body), len(body)
            self._freed.set()
            yield body
        finally:
            self._requests -= Counter([whose])
            self._bytes -= held
            self._freed.set()

    def _lack(self, whose: str, size: int) -> str | None:
        """Why there is no room for another request, if there is none."""
        if self._requests.total() >= MOST_REQUESTS or self._requests[whose] >= MOST_REQUESTS_EACH:
            return "too many requests are open at once"
        return "too many large requests are open at once" if size and self._bytes + size > MOST_BYTES else None

    async def _wait_for_room(self, whose: str, size: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                while self._lack(whose, size):
                    self._freed.clear()
                    await self._freed.wait()


async def _read(receive: Receive, limit: int) -> bytes | None:
    try:
        async with asyncio.timeout(_BODY_TIMEOUT):
            return await read_body(receive, limit)
    except (TimeoutError, ConnectionError):
        raise Denied(f"the body did not arrive within {_BODY_TIMEOUT} seconds") from None
