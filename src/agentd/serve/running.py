"""Running a server until it is told to stop."""

import asyncio
import gc
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import uvicorn
from starlette.types import ASGIApp

from agentd.base.errors import ConfigError, innermost
from agentd.base.text import count
from agentd.serve.archive import Archive
from agentd.serve.functions import ModuleService
from agentd.serve.guard import Guard
from agentd.serve.loading import load_module
from agentd.serve.options import DEFAULT_PAUSE_TTL, Options
from agentd.serve.rest import rest_app
from agentd.serve.service import Service

Opener = Callable[[], AbstractAsyncContextManager[Service]]
"""Loads what is to be served, and gives the block in which it is."""

_DRAIN_TIMEOUT = 5


def module_opener(path: Path, options: Options, known_as: Path | None = None) -> Opener:
    @asynccontextmanager
    async def opened(service: Service, archive: Archive) -> AsyncIterator[Service]:
        with archive:
            yield service

    def open_service() -> AbstractAsyncContextManager[Service]:
        archive = Archive(options.folder(known_as or path), options.pause_ttl or DEFAULT_PAUSE_TTL)
        return opened(ModuleService(load_module(path), archive), archive)

    return open_service


def serve(open_service: Opener, options: Options) -> None:
    """Raises `ConfigError` if it cannot start."""
    key = options.resolved_key()
    pipes = _take_stdio() if options.protocol == "stdio" else None
    if options.protocol != "http":
        import agentd.serve.mcp_server  # noqa: F401 - before the user's module, while the collector is off
    gc.freeze()
    gc.enable()
    service = open_service()  # Before there is a loop, since a module may run one of its own as it is imported.
    # Not `asyncio.run`, whose clean-up would wait for any function that is still running on a thread.
    loop = asyncio.new_event_loop()
    try:
        loop.run_until_complete(_on_stdio(service, options, *pipes) if pipes else _on_http(service, options, key))
    except* (BrokenPipeError, ConfigError) as errors:
        if isinstance(error := innermost(errors), ConfigError):
            raise error from None


def _take_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Moves the protocol to private descriptors, where no `print` or subprocess of the user's can reach it."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    sys.stdout = sys.stderr
    return pipes


async def _on_stdio(
    opening: AbstractAsyncContextManager[Service], options: Options, incoming: BinaryIO, outgoing: BinaryIO
) -> None:
    from agentd.serve.mcp_server import mcp_server, serve_stdio

    async with opening as service, mcp_server(service, options.name) as server:
        serving = asyncio.create_task(serve_stdio(server, incoming, outgoing))
        await _until_stopped(serving, serving.cancel)


async def _on_http(opening: AbstractAsyncContextManager[Service], options: Options, key: str | None) -> None:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_bind(options))
        service = await stack.enter_async_context(opening)
        if options.protocol == "http":
            app: ASGIApp = rest_app(service, options.name, bool(key))
        else:
            from agentd.serve.mcp_server import http_app, mcp_server

            mcp = await stack.enter_async_context(mcp_server(service, options.name))
            app = await stack.enter_async_context(http_app(mcp, options.path))
        guarded = Guard(app, options.host, options.allowed_hosts, key)
        config = uvicorn.Config(
            guarded, lifespan="off", ws="none", log_level="error", proxy_headers=False, server_header=False
        )
        server = _Uvicorn(config)
        print(
            f"agentd: serving {_summary(service)} at {options.url(listener.getsockname()[1])}",
            file=sys.stderr,
            flush=True,
        )
        await _until_stopped(
            asyncio.create_task(server.serve([listener])), lambda: server.handle_exit(signal.SIGTERM, None)
        )


async def _until_stopped(serving: asyncio.Task[None], drain: Callable[[], object]) -> None:
    """After a signal, calls under way have a few seconds to finish. A second signal ends that."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Queue[None]()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signalled.put_nowait, None)
    for timeout in (None, _DRAIN_TIMEOUT):
        next_signal = asyncio.create_task(signalled.get())
        await asyncio.wait([serving, next_signal], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        next_signal.cancel()
        if serving.done():
            with suppress(asyncio.CancelledError):
                return serving.result()
            return None
        drain()
    return None


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are ours. Uvicorn would raise them again as it ends, before anything else is closed.


def _bind(options: Options) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    # Asyncio turns Nagle's algorithm off only on sockets that name TCP as their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((options.host, options.port))
        listener.listen(2048)
    except OSError as error:
        listener.close()
        raise ConfigError(
            f"cannot listen on {options.host} port {options.port}: {error.strerror}. See --port."
        ) from None
    return listener


def _summary(service: Service) -> str:
    nodes = sum(offer.marks.is_node for offer in service.offers.values())
    counts = {"function": len(service.offers) - nodes, "node": nodes, "resource": len(service.resources)}
    return ", ".join(count(number, noun) for noun, number in counts.items() if number)
