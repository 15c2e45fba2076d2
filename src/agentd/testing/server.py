"""The HTTP server that plays a script."""

import json
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from itertools import repeat
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import unquote

from agentd.testing import anthropic, chat, responses
from agentd.testing.script import Call, Hang, Raw, Reply, Request, Turn

_DIALECTS = {"POST /v1/chat/completions": "openai", "POST /v1/responses": "responses", "POST /v1/messages": "anthropic"}
_RENDER = {"openai": chat.render, "responses": responses.render, "anthropic": anthropic.render}


class ScriptedModel:
    """An endpoint at `url` that speaks every dialect, for the length of a `with` block.

    Each request takes the script's next turn. A function in place of a list decides every turn. If a function
    raises, the request fails and the error is raised again when the block ends.
    """

    def __init__(
        self,
        script: Iterable[Turn] | Callable[[Request], Turn],
        *,
        models: Sequence[str | Mapping[str, Any]] = ("scripted",),
        tls: ssl.SSLContext | None = None,
        port: int = 0,
    ) -> None:
        if isinstance(script, str):
            raise TypeError("a script is a list of turns: put the text in [brackets]")
        self.requests: list[Request] = []
        self._turns = repeat(script) if callable(script) else iter(script)
        self._models = [{"id": each} if isinstance(each, str) else dict(each) for each in models]
        self._arrived = threading.Condition()
        self._closed = threading.Event()
        self._errors: list[BaseException] = []
        self._server = _Server(("127.0.0.1", port), partial(_Handler, self._answer))
        if tls is not None:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_address[1]}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def wait_for(self, count: int = 1, timeout: float = 30) -> Request:
        """Waits until `count` requests have come, and returns that one."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"{len(self.requests)} of {count} requests came")
        return self.requests[count - 1]

    def _answer(self, route: str, body: bytes, headers: dict[str, str]) -> Raw | None:
        if listing := re.fullmatch("GET /v1/models(?:/(.+))?", route):
            return self._list(unquote(listing[1] or ""), "anthropic-version" in headers)
        if route not in _DIALECTS:
            return _error(404, f"no route for {route}")
        try:
            request = Request(json.loads(body), headers, _DIALECTS[route])
        except ValueError:
            return _error(400, "the request is not JSON")
        try:
            return self._play(self._take_turn(request), request)
        except BaseException as error:  # A test's failure need not be an `Exception`.
            self._errors.append(error)
            return _error(400, f"the script raised {error!r}")

    def _list(self, name: str, is_anthropic: bool) -> Raw:
        usual: dict[str, Any] = {"object": "model", "created": 0, "owned_by": "agentd"}
        if is_anthropic:
            usual = {"type": "model", "created_at": "1970-01-01T00:00:00Z", "display_name": "", "lifecycle": "active"}
        listed = {each["id"]: usual | each for each in self._models}
        if name:
            return Raw(listed[name]) if name in listed else _error(404, f"no model is named {name}")
        return Raw({"object": "list", "data": list(listed.values()), "has_more": False})

    def _take_turn(self, request: Request) -> Turn:
        with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
            return next(self._turns, _error(400, f"the script has no turn for request {len(self.requests)}"))

    def _play(self, turn: Turn, request: Request) -> Raw | None:
        match turn:
            case Raw():
                return turn
            case Hang():
                self._closed.wait()
                return None
            case Reply():
                return _RENDER[request.dialect](turn, request.body)
            case str():
                return self._play(Reply(turn), request)
            case Call():
                return self._play([turn], request)
            case list():
                return self._play(Reply(calls=turn), request)
        return self._play(turn(request), request)


def _error(status: int, message: str) -> Raw:
    return Raw({"error": {"message": message}}, status=status)


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) * bool(data)


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, answer: Callable[[str, bytes, dict[str, str]], Raw | None], *arguments: Any) -> None:
        self._answer = answer
        with suppress(OSError):  # Clients get killed: that is what many tests are about.
            super().__init__(*arguments)

    def do_POST(self) -> None:
        length = int(self.headers.get("content-length", 0))
        body, headers = self.rfile.read(length), {name.lower(): value for name, value in self.headers.items()}
        raw = len(body) == length and self._answer(f"{self.command} {self.path.partition('?')[0]}", body, headers)
        self.close_connection = not raw or raw.drop
        if raw:
            self._send(raw)

    do_GET = do_POST

    def _send(self, raw: Raw) -> None:
        body = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
        data = body.encode() if isinstance(body, str) else body
        given = {name.lower(): value for name, value in raw.headers.items()}
        self.send_response(raw.status)
        for name, value in ({"content-type": "application/json", "transfer-encoding": "chunked"} | given).items():
            self.send_header(name, value)
        self.end_headers()
        *early, last = re.split(rb"(?<=\n\n)", data) if raw.pace else [data]
        for piece in early:
            self.wfile.write(_chunk(piece))
            time.sleep(raw.pace)
        self.wfile.write(_chunk(last) if raw.drop else _chunk(last) + b"0\r\n\r\n")

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
