"""The one Python client of a running agent's listener: commands, pairing and the feed."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import msgspec

from agentd.base import tls
from agentd.base.errors import ConfigError, explain
from agentd.base.urls import UNIX, check_url, show_url
from agentd.base.values import Json

_TIMEOUT = httpx2.Timeout(60, connect=5)
_LONGEST_PAUSE = 2.0
_LARGEST_EVENT = 8 * 2**20
"""All that the feed keeps. An event that is refused as too large would be sent again at each reconnection."""


@dataclass(frozen=True)
class Address:
    endpoint: str
    token: str | None = field(default=None, repr=False)
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


class Refused(Exception):
    """The agent said no. With a `status` of 401, the client must sign in."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        self.is_passing = status >= 500 or status == 429


class Unreachable(Exception):
    """There was no answer."""


class Client:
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

    async def command(self, op: str, /, *, once: str | None = None, **arguments: Json) -> Json:
        """Raises `Refused` or `Unreachable`. To repeat a change safely, give it the same `once` each time."""
        return await self._post("command", {"op": op, **arguments}, {"idempotency-key": once} if once else {})

    async def pair(self, code: str) -> Json:
        """Signs in with a code that `/pair` showed."""
        session = await self._post("pair", {"code": code}, {})
        self._http.headers["authorization"] = f"Bearer {session['token']}"
        return session

    async def feed(self) -> AsyncGenerator[Json]:
        """Reconnects for ever. Raises `Refused` only if it is not, or no longer, let in.

        It begins with `reset`. An outage is `{type: offline, error}`, and its end `{type: online}`.
        """
        seen, pause, is_offline = dict[str, str](), 0.0, False
        while True:
            error = "the connection closed"
            try:
                async with self._http.stream("GET", "feed", params=seen) as response:
                    if not response.is_success:
                        await response.aread()
                        raise _refusal(response)
                    if is_offline:
                        yield {"type": "online"}
                    pause, is_offline = 0, False
                    async for each in httpx2.EventSource(response, max_event_size=_LARGEST_EVENT):
                        if each.data:
                            seen = {"after": each.id}
                            yield msgspec.json.decode(each.data)
            except (httpx2.HTTPError, msgspec.DecodeError, OSError) as trouble:
                error = explain(trouble)
            except Refused as refusal:
                if not refusal.is_passing:
                    raise
                error = str(refusal)
            if not is_offline:
                yield {"type": "offline", "error": error}
            is_offline = True
            await asyncio.sleep(pause := min(max(pause * 2, 0.1), _LONGEST_PAUSE))

    async def aclose(self) -> None:
        await self._http.aclose()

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
            raise Refused("an argument is not UTF-8 text", 400) from None
        except msgspec.DecodeError:
            raise Refused(f"{self.endpoint} is not agentd's listener", 502) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise Unreachable(f"cannot reach {self.endpoint}: {explain(error)}") from None
        except (httpx2.HTTPError, OSError) as error:
            raise Unreachable(
                f"{self.endpoint} did not answer ({explain(error)}), so it may or may not have acted"
            ) from None


def new_once() -> str:
    return secrets.token_hex(16)


def _refusal(response: httpx2.Response) -> Refused:
    with suppress(ValueError, TypeError, KeyError):
        return Refused(str(response.json()["error"]["message"]), response.status_code)
    return Refused(f"it answered HTTP {response.status_code}, and not as agentd would", response.status_code)
