"""The one Python client of a running agent's listener: commands, pairing and the feed."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import msgspec

from agentd.base import tls
from agentd.base.errors import ConfigError, explain
from agentd.base.urls import UNIX, check_url, show_url
from agentd.base.values import Json
from agentd.runtime.access import Denied, Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.views import FeedEvent

_TIMEOUT = httpx2.Timeout(60, connect=5)
_LONGEST_PAUSE = 2.0
_LARGEST_EVENT = 8 * 2**20
"""All that the feed keeps. An event that is refused as too large would be sent again at each reconnection."""


@dataclass(frozen=True)
class Address:
    """Where a listener is, and the credentials to show it."""

    endpoint: str
    token: str | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class ErrorResponse(Denied):
    """The listener answered with an error. With a `status` of 401, the client must sign in."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.is_passing = status >= 500 or status == 429


class Offline(msgspec.Struct, tag="offline"):
    """The news that the feed was cut off."""

    error: str


class Online(msgspec.Struct, tag="online"):
    """The news that the feed is back."""


class SessionChanged(msgspec.Struct, tag="session"):
    """The news that the session was read again, and differs."""


News = FeedEvent | Offline | Online | SessionChanged
"""What a screen hears: the feed's events, and those that the client adds."""


class Client:
    """A connection to a listener, which sends commands and follows the feed."""

    def __init__(self, address: Address) -> None:
        """Raises `ConfigError`."""
        self.endpoint = show_url(address.endpoint)
        try:
            if not address.endpoint.startswith(UNIX):
                check_url(address.endpoint)
            if address.token and not (address.token.isascii() and address.token.isprintable()):
                raise ValueError("a token is printable ASCII, on one line.")
            ca = str(address.ca) if address.ca else None
            self._http = tls.async_client(address.endpoint, address.token, ca, address.cert, address.key)
        except ValueError as error:
            raise ConfigError(f"--endpoint: {error}") from None
        except OSError as error:
            raise ConfigError(f"a certificate or its key cannot be read: {error.strerror}.") from None
        self._http.timeout = _TIMEOUT

    async def command(self, command: ops.Command[ops.R], once: str | None = None) -> ops.R:
        """Raises `ErrorResponse` or `Unreachable`. To repeat a change safely, give it the same `once` each time."""
        if once and not (once.isascii() and once.isprintable() and once == once.strip()):
            raise ErrorResponse("a key is printable ASCII, with no space at either end", 400)
        body, headers = {"op": command.op, **command.arguments()}, {"idempotency-key": once} if once else {}
        route = "message" if isinstance(command, ops.SendMessage | ops.SendLine) and command.attachments else "command"
        return self._read(await self._post(route, body, headers), command.read_result)

    async def pair(self, code: str) -> ops.SignedIn:
        """Signs in with a code that `/pair` showed."""
        session = self._read(
            await self._post("pair", {"code": code}, {}), lambda answer: msgspec.convert(answer, ops.SignedIn)
        )
        self._http.headers["authorization"] = f"Bearer {session.token}"
        return session

    async def sign_out(self) -> None:
        """Ends the session that `pair` began. If the listener is away, that lasts for its ttl, unknown to anyone."""
        with suppress(ErrorResponse, Unreachable, TimeoutError):
            async with asyncio.timeout(_LONGEST_PAUSE):
                await self._post("signout", {}, {})

    async def feed(self) -> AsyncGenerator[News]:
        """Reconnects for ever. Raises `ErrorResponse` only if it is not, or no longer, let in.

        It begins with `Reset`. An outage is `Offline`, and its end `Online`.
        """
        seen, pause, is_offline = dict[str, str](), 0.0, False
        decoder = msgspec.json.Decoder(FeedEvent)
        while True:
            error = "the connection closed"
            try:
                async with self._http.stream("GET", "feed", params=seen) as response:
                    if not response.is_success:
                        await response.aread()
                        raise _refusal(response)
                    if is_offline:
                        yield Online()
                    pause, is_offline = 0, False
                    async for each in httpx2.EventSource(response, max_event_size=_LARGEST_EVENT):
                        if each.data:
                            seen = {"after": each.id}
                            yield decoder.decode(each.data)
            except (httpx2.HTTPError, msgspec.DecodeError, OSError) as trouble:
                error = explain(trouble)
            except ErrorResponse as refusal:
                if not refusal.is_passing:
                    raise
                error = str(refusal)
            if not is_offline:
                yield Offline(error)
            is_offline = True
            await asyncio.sleep(pause := min(max(pause * 2, 0.1), _LONGEST_PAUSE))

    async def aclose(self) -> None:
        await self._http.aclose()

    def _read(self, answer: Json, convert: Callable[[Json], ops.R]) -> ops.R:
        try:
            return convert(answer)
        except msgspec.ValidationError as error:
            raise ErrorResponse(
                f"{self.endpoint} is not the listener of this version of agentd: {error}", 502
            ) from None

    async def _post(self, path: str, body: Json, headers: dict[str, str]) -> Json:
        try:
            content = msgspec.json.encode(body)
            response = await self._http.post(
                path, content=content, headers=headers | {"content-type": "application/json"}
            )
            if not response.is_success:
                raise _refusal(response)
            return msgspec.json.decode(response.content)
        except UnicodeEncodeError:
            raise ErrorResponse("an argument is not UTF-8 text", 400) from None
        except msgspec.DecodeError:
            raise ErrorResponse(f"{self.endpoint} is not agentd's listener", 502) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise Unreachable(f"cannot reach {self.endpoint}: {explain(error)}") from None
        except (httpx2.HTTPError, OSError) as error:
            raise Unreachable(
                f"{self.endpoint} did not answer ({explain(error)}), so it may or may not have acted"
            ) from None


def new_once() -> str:
    return secrets.token_hex(16)


def _refusal(response: httpx2.Response) -> ErrorResponse:
    with suppress(ValueError, TypeError, KeyError):
        return ErrorResponse(str(response.json()["error"]["message"]), response.status_code)
    return ErrorResponse(f"it answered HTTP {response.status_code}, and not as agentd would", response.status_code)
