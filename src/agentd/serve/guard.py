"""What every HTTP request must pass first: a host that we answer to, no foreign origin, the key, and a size."""

import secrets
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import msgspec
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentd.base.text import clip

MAX_BODY = 10 * 2**20
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


def failure(status: int, error: str, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode({"success": False, "error": error}), status, headers, "application/json")


def host_of(place: str) -> str | None:
    """The host in `host`, `host:port` or a URL."""
    with suppress(ValueError):
        return urlsplit(place if "://" in place else f"//{place}").hostname
    return None


class Guard:
    def __init__(self, app: ASGIApp, bound_to: str, allowed_hosts: Iterable[str], key: str | None) -> None:
        self._app = app
        self._key = key and key.encode()
        self._hosts = {*_LOOPBACK, bound_to.lower(), *(host_of(each) or each for each in allowed_hosts)}
        # Rebinding a name cannot make a browser send a bare address, so on every interface any address will do.
        self._any_address = bound_to in ("0.0.0.0", "::")
        if self._any_address:
            self._hosts.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Headers(scope=scope)):
            return await refusal(scope, receive, send)
        body, more = bytearray(), True
        while more:
            if (message := await receive())["type"] != "http.request":
                return None
            body += message["body"]
            more = message["more_body"]
            if len(body) > MAX_BODY:
                return await _too_large()(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body), "more_body": False}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app({**scope, "path": scope["path"].removesuffix("/") or "/"}, replay, send)

    def _refusal(self, headers: Headers) -> Response | None:
        host, origin = host_of(headers.get("host", "")), headers.get("origin")
        if host not in self._hosts and not (self._any_address and _is_address(host)):
            return failure(403, f"this server does not answer to the host {clip(str(host), 100)!r}. See --allow-host.")
        if origin is not None and host_of(origin) not in {*self._hosts, host}:
            return failure(403, f"the origin {clip(origin, 100)!r} is foreign. See --allow-host.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._key and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.encode("latin-1"), self._key)
        ):
            return failure(401, "send the key, as Authorization: Bearer KEY", {"www-authenticate": "Bearer"})
        return _too_large() if int(headers.get("content-length", 0)) > MAX_BODY else None


def _too_large() -> Response:
    return failure(413, "the body is over the limit of 10 MiB", {"connection": "close"})


def _is_address(host: str | None) -> bool:
    try:
        return bool(ip_address(host or ""))
    except ValueError:
        return False
