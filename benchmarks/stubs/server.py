"""The HTTP under both stubs: JSON posted to one path on loopback, over kept-alive connections."""

import contextlib
import json
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    body: str = ""
    content_type: str = "application/json"
    status: HTTPStatus = HTTPStatus.OK

    def encode(self) -> bytes:
        body = self.body.encode()
        return (
            f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\n"
            f"Content-Type: {self.content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body


class Stub(ABC):
    """Serves on a free port, from threads, for the length of a `with` block."""

    path: str

    @abstractmethod
    def respond(self, request: Json) -> Reply | None:
        """Return None to leave the request unanswered and its connection open."""

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.1}).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def __init__(self, stub: Stub) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.stub = stub


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # With delayed ACKs, it can add 40 ms to a reply.

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # Contestants exit, or are killed, with connections open.
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != self.server.stub.path:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif reply := self.server.stub.respond(json.loads(body)):
            self.wfile.write(reply.encode())

    def log_request(self, *_: object) -> None:
        """Log only errors."""
