"""The HTTP proxy through which a sandbox reaches its hosts, and no others. It never looks inside TLS."""

import asyncio
import ipaddress
import os
import re
import socket
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from agentd.process.sandbox.policy import Host

MAX_HEAD = 2**16
MAX_CONNECTIONS = 256
_TIMEOUT = 30
_END_OF_HEAD = b"\r\n\r\n"
_REQUEST_LINE = re.compile(
    r"CONNECT (?P<tunnel>[^ ]+) HTTP/1\.[01]"
    r"|(?P<method>[A-Z-]+) http://(?P<authority>[^ /?]+)(?P<path>[!-\xff]*) (?P<version>HTTP/1\.[01])"
)
_NOT_PASSED_ON = "host:", "connection:", "proxy-"

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refusal(Exception):
    """The proxy turns a request down, with this status."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Request(NamedTuple):
    """A request for a tunnel, or a plain HTTP request, with the `head` to send on."""

    name: str
    port: int
    head: bytes = b""

    @property
    def authority(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


class Proxy:
    """A proxy for `hosts`. It goes through the proxy that `env` names, if there is one."""

    def __init__(self, hosts: Sequence[Host], env: Mapping[str, str]) -> None:
        self._hosts = hosts
        self._env = {name.lower(): value for name, value in sorted(env.items())}  # So the lower case wins.
        self._open = 0

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._attend, sock=listener, limit=MAX_HEAD)
        await server.serve_forever()

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open += 1
        try:
            request = await _read_request(reader)
            far_reader, far_writer = await self._reach(request)
            with closing(far_writer):
                if request.head:
                    far_writer.write(request.head)
                else:
                    writer.write(b"HTTP/1.1 200 OK" + _END_OF_HEAD)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        except _Refusal as refusal:
            body, status = f"agentd's sandbox: {refusal}\n".encode(), refusal.status
            head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\nContent-Length: {len(body)}"
            with suppress(OSError):
                os.write(2, body)  # Few clients show the body of a proxy's answer.
            writer.write(head.encode() + _END_OF_HEAD + body)
        except (OSError, EOFError):
            pass  # One end has gone.
        finally:
            self._open -= 1
            writer.close()

    async def _reach(self, request: _Request) -> _Streams:
        if not any(host.admits(request.name, request.port) for host in self._hosts):
            raise _Refusal(HTTPStatus.FORBIDDEN, f"{request.authority} is not among the hosts of its network.")
        if self._open > MAX_CONNECTIONS:
            raise _Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"over the limit of {MAX_CONNECTIONS} connections.")
        try:
            async with asyncio.timeout(_TIMEOUT):
                upstream = self._upstream(request)
                return await (_through(upstream, request) if upstream else _directly(request))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise _Refusal(HTTPStatus.BAD_GATEWAY, f"cannot reach {request.authority}: {reason}.") from None

    def _upstream(self, request: _Request) -> str | None:
        exempt = (each.strip().lower().lstrip("*.") for each in self._env.get("no_proxy", "").split(","))
        is_exempt = any(each and f".{request.name}".endswith(f".{each}") for each in exempt)
        if is_exempt or self._env.get("no_proxy") == "*" or Host(request.name, None).is_loopback:
            return None
        return self._env.get("http_proxy" if request.head else "https_proxy") or self._env.get("all_proxy")


async def _read_request(reader: asyncio.StreamReader) -> _Request:
    try:
        head = await asyncio.wait_for(reader.readuntil(_END_OF_HEAD), _TIMEOUT)
        line, *headers = head.removesuffix(_END_OF_HEAD).decode("latin-1").split("\r\n")
        if not (found := _REQUEST_LINE.fullmatch(line)):
            raise ValueError(line)
        name, port = Host.parse(found["tunnel"] or found["authority"])
    except (ValueError, asyncio.LimitOverrunError):
        raise _Refusal(HTTPStatus.BAD_REQUEST, "that is not a request for an HTTP proxy, of up to 64 KiB.") from None
    if found["tunnel"]:
        return _Request(name, port or 443)
    kept = [header for header in headers if not header.lower().startswith(_NOT_PASSED_ON)]
    start = f"{found['method']} /{found['path'].removeprefix('/')} {found['version']}"
    # A connection leads to one host, so the client must not use it for its next request.
    lines = "\r\n".join([start, f"Host: {found['authority']}", "Connection: close", *kept])
    return _Request(name, port or 80, lines.encode("latin-1") + _END_OF_HEAD)


async def _directly(request: _Request) -> _Streams:
    found = await asyncio.get_running_loop().getaddrinfo(request.name, request.port, type=socket.SOCK_STREAM)
    addresses = [str(each[4][0]) for each in found]
    if request.name not in ("localhost", *addresses) and any(map(_is_local, addresses)):
        raise _Refusal(HTTPStatus.FORBIDDEN, f"{request.name} leads to a local address. List that address instead.")
    while True:
        try:
            return await asyncio.open_connection(addresses.pop(0), request.port)
        except OSError:
            if not addresses:
                raise


def _is_local(text: str) -> bool:
    """Whether it is of this machine or its link, where a cloud keeps its metadata."""
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


async def _through(upstream: str, request: _Request) -> _Streams:
    """Asks another proxy for a tunnel, even for a plain request: it would obey whatever followed one."""
    url = urlsplit(upstream if "://" in upstream else f"http://{upstream}")
    if url.scheme != "http":
        raise _Refusal(HTTPStatus.BAD_GATEWAY, "the proxy that the environment names must be an http:// one.")
    lines = [f"CONNECT {request.authority} HTTP/1.1", f"Host: {request.authority}"]
    if url.username:
        login = unquote(f"{url.username}:{url.password or ''}")
        lines.append(f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}")
    reader, writer = await asyncio.open_connection(url.hostname, url.port or 80)
    try:
        writer.write("\r\n".join(lines).encode() + _END_OF_HEAD)
        if not re.match(rb"HTTP/1\.[01] 2", await reader.readuntil(_END_OF_HEAD)):
            raise _Refusal(HTTPStatus.BAD_GATEWAY, f"the environment's proxy refused a tunnel to {request.authority}.")
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(2**16):
        writer.write(chunk)
        await writer.drain()
    writer.write_eof()
