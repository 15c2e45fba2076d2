"""Health checks: `/healthz`, `/readyz` and `/metrics` on a port, and a file whose age tells the same."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path

import h11
import msgspec

from agentd.base.errors import ConfigError
from agentd.base.outages import in_words
from agentd.base.serving import bind
from agentd.base.times import timestamp
from agentd.runtime.observe.vitals import Vitals
from agentd.telemetry.log import Log

REWRITE_INTERVAL = 5.0
_LIVENESS_TIMEOUT = 5.0
_REQUEST_TIMEOUT = 10.0
_MOST_CLIENTS = 64
_PLAIN = "text/plain; charset=utf-8"

Answer = tuple[int, str, bytes]


async def serve_health(address: tuple[str, int], log: Log, vitals: Vitals) -> None:
    from agentd.runtime.observe.metrics import CONTENT_TYPE, Metrics

    metrics, clients = Metrics(vitals), dict[asyncio.Task[None], asyncio.StreamWriter]()
    log.observe(metrics.count)

    async def answer(path: str) -> Answer:
        if path == "/metrics":
            return 200, CONTENT_TYPE, metrics.render()
        if path not in ("/healthz", "/readyz"):
            return 404, _PLAIN, b"Try /metrics, /healthz or /readyz.\n"
        if await vitals.is_stuck(_LIVENESS_TIMEOUT):
            return 503, _PLAIN, b"the supervisor's loop is stuck\n"
        if path == "/readyz" and (trouble := vitals.unreadiness()):
            return 503, _PLAIN, f"{trouble}\n".encode()
        outages = vitals.outages if path == "/readyz" else []  # With no cause, since this port needs no key.
        notes = (f"{in_words(each.dependency)} is down, since {timestamp(each.since)}\n" for each in outages)
        return 200, _PLAIN, "".join(["ok\n", *notes]).encode()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(clients) >= _MOST_CLIENTS:  # The oldest goes, or idle connections could fail a check.
            clients.pop(next(iter(clients))).close()
        clients[task := asyncio.create_task(_attend(reader, writer, answer))] = writer
        task.add_done_callback(lambda _: clients.pop(task, None))

    host, port = address
    try:
        sock = bind(host, port)
    except OSError as error:
        raise ConfigError(
            f"observability.metrics_addr: cannot listen on {host} port {port}: {error.strerror}."
        ) from None
    server = await asyncio.start_server(accept, sock=sock)
    log.info("metrics.listen", host=host, port=sock.getsockname()[1])
    try:
        await asyncio.Future()
    finally:
        server.close()
        for task in clients:
            task.cancel()


async def _attend(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, answer: Callable[[str], Awaitable[Answer]]
) -> None:
    """Answers one request and closes. A whole web server would cost more to load than all of this does to run."""
    http = h11.Connection(h11.SERVER)
    try:
        with suppress(h11.ProtocolError, OSError, TimeoutError):
            async with asyncio.timeout(_REQUEST_TIMEOUT):
                while (request := http.next_event()) is h11.NEED_DATA:
                    http.receive_data(await reader.read(4096))
                if not isinstance(request, h11.Request):
                    return
                status, kind, body = await answer(request.target.decode("latin-1").partition("?")[0])
                headers = [("content-type", kind), ("content-length", str(len(body))), ("connection", "close")]
                writer.write(
                    http.send(h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase))
                )
                if request.method != b"HEAD":
                    writer.write(body)
                await writer.drain()
    finally:
        writer.close()


async def keep_health_file(path: Path, log: Log, vitals: Vitals) -> None:
    """Rewrites a file while the loop is live, so that its age is a health check. It is removed on a clean end."""
    if os.path.exists(path) and not path.is_file():  # noqa: PTH110 - `Path.exists` can raise
        raise ConfigError(f"observability.health_file: cannot write {path}: it is not a plain file.")
    draft, is_first = path.with_name(f".{path.name}.new"), True
    try:
        while True:
            if not await vitals.is_stuck(_LIVENESS_TIMEOUT):
                try:
                    beat = {"ts": datetime.now(UTC), "ready": vitals.unreadiness() is None}
                    draft.write_bytes(msgspec.json.encode(beat) + b"\n")
                    draft.replace(path)
                except OSError as error:
                    problem = f"observability.health_file: cannot write {path}: {error.strerror}."
                    if is_first:
                        raise ConfigError(problem) from None
                    log.warn("config.warning", problem=problem)
            is_first = False
            await asyncio.sleep(REWRITE_INTERVAL if vitals.runs else REWRITE_INTERVAL / 25)
    finally:
        with suppress(OSError):
            path.unlink()
