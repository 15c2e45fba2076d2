"""What agentd's HTTP servers have in common: a socket, the hosts that they answer to, and a bounded body."""

import socket
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]

MAX_BODY = 10 * 2**20


def bind(host: str, port: int) -> socket.socket:
    """Raises `OSError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Asyncio turns Nagle's algorithm off only on sockets that name TCP as their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen(2048)
    except OSError:
        listener.close()
        raise
    return listener


def host_of(place: str) -> str | None:
    """The host in `host`, `host:port` or a URL."""
    with suppress(ValueError):
        return urlsplit(place if "://" in place else f"//{place}").hostname
    return None


class Hosts:
    """The host names that a server answers to.

    A page elsewhere can point a name of its own at our address, but its requests then bear that name.
    """

    def __init__(self, bound_to: str, others: Iterable[str] = ()) -> None:
        self.names = {"localhost", "127.0.0.1", "::1", bound_to.lower(), *(host_of(each) or each for each in others)}
        self._any_address = bound_to in ("0.0.0.0", "::")  # No name can make a browser send a bare address.
        if self._any_address:
            self.names.add(socket.gethostname().lower())

    def __contains__(self, host: str | None) -> bool:
        with suppress(ValueError):
            return bool(ip_address(host or "")) and (self._any_address or host in self.names)
        return host is not None and any(fnmatchcase(host, name) for name in self.names)


def bearer_of(headers: Mapping[str, str]) -> bytes | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip().encode("latin-1") if scheme.lower() == "bearer" else None


async def read_body(receive: Receive, limit: int = MAX_BODY) -> bytes | None:
    """`None` if it is over the limit. Raises `ConnectionError` if the client leaves."""
    body, more = bytearray(), True
    while more:
        if (message := await receive())["type"] != "http.request":
            raise ConnectionError
        body += message["body"]
        more = message["more_body"]
        if len(body) > limit:
            return None
    return bytes(body)


def replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> MutableMapping[str, Any]:
        return unread.pop() if unread else await receive()

    return replay
