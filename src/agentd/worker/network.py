"""The network under a worker's HTTP client: sockets, TLS and name lookups that wait on the hub, and never block."""

import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from selectors import EVENT_READ, EVENT_WRITE
from typing import Any, TypeVar

import httpcore2

from agentd.worker.hub import Hub

T = TypeVar("T")
Addresses = Sequence[tuple[Any, ...]]
"""As `getaddrinfo` gives them."""

_LOOKUP_STACK = 2**20
"""Whatever `ulimit -s` says, since a stack counts against `limits.memory`."""
_LOOKUP_CHECK = 0.002
_TLS_RECORD = 2**14


class Network(httpcore2.NetworkBackend):
    """Opens connections for greenlets."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._lookups: dict[tuple[str, int], Future[Addresses]] = {}

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[object] | None = None,
    ) -> httpcore2.NetworkStream:
        try:
            *others, last = self._addresses(host, port)
            for address in others:
                with suppress(OSError):
                    return self._connect(address, timeout)
            return self._connect(last, timeout)
        except OSError as error:
            raise _failure(error, httpcore2.ConnectTimeout, httpcore2.ConnectError) from error

    def _connect(self, address: tuple[Any, ...], timeout: float | None) -> "_Plain":
        family, kind, protocol, _, place = address
        connection = socket.socket(family, kind, protocol)
        try:
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(BlockingIOError):
                connection.connect(place)
            self._hub.wait_for(connection.fileno(), EVENT_WRITE, timeout)
            if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
        except BaseException:
            connection.close()
            raise
        return _Plain(connection, self._hub)

    def _addresses(self, host: str, port: int) -> Addresses:
        """The resolver can only block, so a name is looked up on a thread, once for all who want it meanwhile."""
        with suppress(socket.gaierror):
            return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
        if (lookup := self._lookups.get((host, port))) is None or lookup.done():
            lookup = self._lookups[host, port] = _look_up(host, port)
        began = time.monotonic()
        while not lookup.done():
            self._hub.sleep(max(_LOOKUP_CHECK, (time.monotonic() - began) / 4))
        return lookup.result()


def _look_up(host: str, port: int) -> Future[Addresses]:
    def resolve() -> None:
        try:
            lookup.set_result(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except Exception as error:
            lookup.set_exception(error)

    lookup = Future[Addresses]()
    threading.stack_size(_LOOKUP_STACK)
    try:
        threading.Thread(target=resolve, daemon=True).start()
    except RuntimeError:  # The machine has no thread to spare, so the other calls must wait.
        resolve()
    return lookup


class _Stream(httpcore2.NetworkStream):
    """A stream whose `receive` and `send` raise `OSError`, which `read` and `write` put in `httpcore`'s terms."""

    def receive(self, most: int, timeout: float | None) -> bytes:
        raise NotImplementedError

    def send(self, data: bytes, timeout: float | None) -> None:
        raise NotImplementedError

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            return self.receive(max_bytes, timeout)
        except OSError as error:
            raise _failure(error, httpcore2.ReadTimeout, httpcore2.ReadError) from error

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        try:
            self.send(buffer, timeout)
        except OSError as error:
            raise _failure(error, httpcore2.WriteTimeout, httpcore2.WriteError) from error

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.NetworkStream:
        try:
            return _Tls(self, ssl_context, server_hostname, timeout)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise _failure(error, httpcore2.ConnectTimeout, httpcore2.ConnectError) from error
            raise


class _Plain(_Stream):
    def __init__(self, connection: socket.socket, hub: Hub) -> None:
        self._socket = connection
        self._hub = hub

    def receive(self, most: int, timeout: float | None) -> bytes:
        while True:
            self._hub.wait_for(self._socket.fileno(), EVENT_READ, timeout)
            with suppress(BlockingIOError):
                return self._socket.recv(most)

    def send(self, data: bytes, timeout: float | None) -> None:
        unsent = memoryview(data)
        while unsent:
            with suppress(BlockingIOError):
                unsent = unsent[self._socket.send(unsent) :]
            if unsent:
                self._hub.wait_for(self._socket.fileno(), EVENT_WRITE, timeout)

    def close(self) -> None:
        self._socket.close()

    def get_extra_info(self, info: str) -> object:
        """An idle connection that `is_readable` has been closed by its server."""
        if info != "is_readable":
            return None
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True


class _Tls(_Stream):
    """TLS over another stream, which through a proxy may itself be TLS. Making it shakes hands."""

    def __init__(self, under: _Stream, context: ssl.SSLContext, hostname: str | None, timeout: float | None) -> None:
        self._under = under
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=hostname)
        self._drive(self._tls.do_handshake, timeout)

    def receive(self, most: int, timeout: float | None) -> bytes:
        try:
            return self._drive(lambda: self._tls.read(min(most, _TLS_RECORD)), timeout)
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError):  # HTTP itself tells whether that was too soon.
            return b""

    def send(self, data: bytes, timeout: float | None) -> None:
        """A record at a time, since the buffers never shrink."""
        for start in range(0, len(data), _TLS_RECORD):
            self._drive(partial(self._tls.write, data[start : start + _TLS_RECORD]), timeout)

    def close(self) -> None:
        self._under.close()

    def get_extra_info(self, info: str) -> object:
        return self._tls if info == "ssl_object" else self._under.get_extra_info(info)

    def _drive(self, operation: Callable[[], T], timeout: float | None) -> T:
        while True:
            try:
                result = operation()
            except ssl.SSLWantReadError:
                pass
            else:
                self._under.send(self._outgoing.read(), timeout)
                return result
            self._under.send(self._outgoing.read(), timeout)
            if data := self._under.receive(_TLS_RECORD, timeout):
                self._incoming.write(data)
            else:
                self._incoming.write_eof()


def _failure(error: OSError, if_timeout: type[Exception], otherwise: type[Exception]) -> Exception:
    return (if_timeout if isinstance(error, TimeoutError) else otherwise)(error)
