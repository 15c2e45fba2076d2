"""The HTTP under both stubs: JSON posted to one path on loopback, over kept-alive connections.

Time spent here is added to every contestant's turn, and pulls each ratio towards 1. That is why this avoids
`http.server` and `json.loads`, which together took a millisecond a turn.
"""

import contextlib
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from http import HTTPStatus
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Any, Self

from pydantic_core import from_json

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    body: str = ""
    content_type: str = "application/json"
    status: HTTPStatus = HTTPStatus.OK
    headers: str = ""

    def encode(self) -> bytes:
        body = self.body.encode()
        return (
            f"HTTP/1.1 {self.status.value} {self.status.phrase}\r\n{self.headers}"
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
        self.origin = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.1}).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 4096  # A crowd connects all at once.

    def __init__(self, stub: Stub) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.stub = stub


class _Handler(StreamRequestHandler):
    server: _Server
    disable_nagle_algorithm = True  # With delayed ACKs, it can add 40 ms to a reply.

    def handle(self) -> None:
        stub = self.server.stub
        with contextlib.suppress(ConnectionError):  # Contestants exit, or are killed, with connections open.
            while request_line := self.rfile.readline():
                body = self._read_body()
                if not request_line.startswith(f"POST {stub.path} ".encode()):
                    is_ours = request_line.split()[1] == stub.path.encode()
                    self.wfile.write(Reply(status=HTTPStatus(405 if is_ours else 404)).encode())
                elif body and (reply := stub.respond(from_json(body))):
                    self.wfile.write(reply.encode())

    def _read_body(self) -> bytes:
        length = 0
        while header := self.rfile.readline().strip():
            name, _, value = header.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
        return self.rfile.read(length)
