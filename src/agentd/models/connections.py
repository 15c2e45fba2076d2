"""A worker's connections to its endpoints, and the line by which one agent uses them.

Each call blocks a thread of its own. So it is stopped from another thread, by shutting its socket down.
"""

import socket
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx2


class HungUp(BaseException):
    """The call is no longer wanted. It is not an `Exception`, so that no retry can swallow it."""


class Connection:
    """A client that makes one request at a time, so that it has one socket, which is known."""

    def __init__(self, http: httpx2.Client) -> None:
        self.http = http
        self.socket: socket.socket | None = None


class Connections:
    """The idle connections, which any agent may take up."""

    def __init__(self, most_idle: int = 8) -> None:
        self._most_idle = most_idle
        self._idle: dict[Hashable, list[Connection]] = {}
        self._lock = threading.Lock()

    def take(self, key: Hashable) -> Connection | None:
        with self._lock:
            return idle.pop() if (idle := self._idle.get(key)) else None

    def give_back(self, key: Hashable, connection: Connection) -> None:
        with self._lock:
            self._idle.setdefault(key, []).append(connection)
            if sum(map(len, self._idle.values())) > self._most_idle:
                max(self._idle.values(), key=len).pop(0).http.close()


class Line:
    """One agent's use of the connections. After `hang_up`, from any thread, all that it does raises `HungUp`."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._connection: Connection | None = None
        self._is_exchanging = False
        """Only meanwhile is the socket sure to stay open, so that its descriptor cannot be another call's."""
        self._is_hung_up = False
        self._changed = threading.Condition(threading.Lock())

    def hang_up(self) -> None:
        with self._changed:
            self._is_hung_up = True
            self._changed.notify()
            if self._is_exchanging and self._connection and self._connection.socket:
                with suppress(OSError):  # Not TLS's own `shutdown`, which would unwrap it under its reader.
                    socket.socket.shutdown(self._connection.socket, socket.SHUT_RDWR)

    def sleep(self, seconds: float) -> None:
        with self._changed:
            if self._changed.wait_for(lambda: self._is_hung_up, seconds):
                raise HungUp

    @contextmanager
    def client(self, key: Hashable, new_client: Callable[[], httpx2.Client]) -> Iterator[httpx2.Client]:
        """Lends a client for one request, which must have `trace` as its extension of that name."""
        connection = self._connection = self._connections.take(key) or Connection(new_client())
        try:
            yield connection.http
        finally:
            with self._changed:
                self._connection, self._is_exchanging = None, False
            if self._is_hung_up:
                connection.http.close()
                raise HungUp
            self._connections.give_back(key, connection)

    def trace(self, event: str, details: Mapping[str, Any]) -> None:
        """Follows a request through `httpcore`. A call that is hung up while it connects sends nothing."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            assert self._connection is not None
            self._connection.socket = details["return_value"].get_extra_info("socket")
        elif event.endswith(".send_request_headers.started"):
            with self._changed:
                if self._is_hung_up:
                    raise HungUp
                self._is_exchanging = True
        elif event.endswith(".response_closed.started"):
            with self._changed:
                self._is_exchanging = False
