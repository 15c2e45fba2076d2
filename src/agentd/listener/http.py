"""An HTTP server inside the supervisor's loop. It knows who is at the other end of each connection, and never polls.

Only this module of the listener uses uvicorn's private parts: `H11Protocol` and `ServerState`. Its public server wakes
ten times a second, and tells an app nothing of a peer's certificate or user. So `pyproject.toml` caps its version, and
tests/listener/test_http.py names each part.
"""

import asyncio
import os
import resource
import socket
import stat
import struct
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from agentd.base.errors import ConfigError
from agentd.base.serving import bind
from agentd.listener.certificates import Certificates
from agentd.listener.loopback import End, is_own
from agentd.runtime.settings.network import Place

MOST_CONNECTIONS = min(2048, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 8)
"""The listener and the webhooks' server together leave a quarter of the process's descriptors for its work."""
_HANDSHAKE_TIMEOUT = 10
_KEEP_ALIVE = 75
_LAST_ANSWERS = 1.0


@dataclass
class Link:
    """What a connection shows of its other end."""

    address: str = ""
    uid: int | None = None
    names: tuple[str, ...] | None = None
    """Those in its certificate, if it showed one that the authority signed."""
    ends: tuple[End, End] | None = None
    """Theirs and ours, over TCP."""
    request: anyio.CancelScope | None = field(default=None, repr=False)

    @cached_property
    def is_own_user(self) -> bool:
        """Whether the other end is on this machine, and belongs to the user that agentd runs as."""
        if self.ends is None:
            return self.uid == os.geteuid()
        return ip_address(self.address).is_loopback and is_own(*self.ends)

    def __str__(self) -> str:
        return self.address or f"uid {self.uid}"


def link_of(scope: Scope) -> Link:
    link: Link = scope["state"]["link"]
    return link


@contextmanager
def listening(setting: str, place: Place, *, is_shared: bool = False) -> Iterator[tuple[socket.socket, Place]]:
    """The socket, and the place with its port filled in. Other users can open one that `is_shared`."""
    try:
        bound = bind_path(place.path, 0o666 if is_shared else 0o600) if place.path else bind(place.host, place.port)
    except OSError as error:
        raise ConfigError(f"{setting}: cannot listen on {place.url}: {error.strerror or error}.") from None
    try:
        with bound:
            yield bound, place if place.path else place._replace(port=bound.getsockname()[1])
    finally:
        if place.path:
            with suppress(OSError):
                place.path.unlink()


@asynccontextmanager
async def serving(app: ASGIApp, bound: socket.socket, tls: Certificates | None) -> AsyncIterator[None]:
    async def until_left(scope: Scope, receive: Receive, send: Send) -> None:
        with anyio.CancelScope() as link_of(scope).request:
            await app(scope, receive, send)

    options: dict[str, Any] = {"lifespan": "off", "ws": "none", "proxy_headers": False, "interface": "asgi3"}
    config = uvicorn.Config(until_left, log_config=None, access_log=False, timeout_keep_alive=_KEEP_ALIVE, **options)
    state, secure = ServerState(), {"ssl": tls.context, "ssl_handshake_timeout": _HANDSHAKE_TIMEOUT} if tls else {}
    loop: Any = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Protocol(config, state, {}), sock=bound, backlog=2048, **secure)
    try:
        yield
    finally:
        server.close()
        if state.tasks:  # The answer to `drain` may still be on its way.
            await asyncio.wait(state.tasks, timeout=_LAST_ANSWERS)
        for connection in list(state.connections):
            connection.transport.abort()


class _Protocol(H11Protocol):
    """One connection. It notes who is at the other end, and cancels their request if they leave."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._link = self.app_state["link"] = _link(transport)
        if len(self.connections) > MOST_CONNECTIONS:  # Or idle connections could shut everyone else out.
            others = (each for each in self.connections if isinstance(each, _Protocol) and each is not self)
            victim = next((each for each in others if each.cycle is None or each.cycle.response_complete), self)
            self.connections.discard(victim)
            victim.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._link.request:
            self._link.request.cancel()


def _link(transport: asyncio.Transport) -> Link:
    if (connection := transport.get_extra_info("socket")).family == socket.AF_UNIX:
        if sys.platform == "darwin":
            return Link(uid=struct.unpack_from("2I", connection.getsockopt(0, socket.LOCAL_PEERCRED, 76))[1])
        return Link(uid=struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])
    theirs, ours = (End.of(transport.get_extra_info(name) or ("0.0.0.0", 0)) for name in ("peername", "sockname"))
    names = None
    if certificate := transport.get_extra_info("peercert"):
        names = tuple(name for _, name in certificate.get("subjectAltName", ()) if isinstance(name, str))
    return Link(theirs.host, names=names, ends=(theirs, ours))


def bind_path(path: Path, mode: int) -> socket.socket:
    """A socket that nobody listens on was left by a crash. Anything else at the path is somebody's."""
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if not stat.S_ISSOCK(path.lstat().st_mode):
            raise OSError("a file that is not a socket is there")
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
    bound = socket.socket(socket.AF_UNIX)
    try:
        bound.bind(str(path))
        path.chmod(mode)  # Nobody can connect until it listens.
        bound.listen(2048)
    except OSError:
        bound.close()
        raise
    return bound
