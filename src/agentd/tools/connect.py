"""One attempt to connect to an MCP server: start its program, call its URL or both, and say why that ended."""

import asyncio
import os
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urlsplit

from agentd.base.errors import explain, innermost
from agentd.base.outages import Trouble
from agentd.base.redaction import Redactor
from agentd.base.retry_after import trouble_of
from agentd.base.tasks import is_cancelling
from agentd.base.units import show_duration
from agentd.config.secrets import reveal
from agentd.process.child import Child, SpawnError
from agentd.process.kernel import Kernel, Program
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log
from agentd.tools import environment
from agentd.tools.errors import Disconnected, HungUp, Rejected, Unresponsive
from agentd.tools.large_results import Beside, right_here
from agentd.tools.push import Push
from agentd.tools.sdk_import import import_client
from agentd.tools.settings import IN_THE_HOST, McpSettings, Server

if TYPE_CHECKING:
    from httpx2 import Response

    from agentd.tools.credentials import Credentials
    from agentd.tools.session import Session

_STDIN_PATIENCE = 0.5
"""How long a program has to exit by itself, once its stdin closes."""
_POLL_INTERVAL = 0.05

Authorise = Callable[[], "Credentials | None"]
Use = Callable[["Session"], Awaitable[NoReturn]]
"""Holds a session until it is lost, and raises `Disconnected`."""
OpenLocal = Callable[[], AbstractAsyncContextManager[object]]
"""Gives the SDK's `Server` for a host's functions, to be spoken to within this process."""


@dataclass(frozen=True)
class ConnectionDeps:
    """The settings and services that every connection to an MCP server shares."""

    mcp: McpSettings
    kernel: Kernel
    log: Log
    kill_grace: float
    tls_ca: str | None
    open_local: OpenLocal | None = None
    beside: Beside = right_here


async def live(server: Server, deps: ConnectionDeps, log: Log, credentials: Authorise, use: Use) -> NoReturn:
    """Connects to a server, and hands each session to `use`.

    Any failure is raised as `Disconnected`, once the server's program is gone.
    """
    attempt = _Attempt(server, deps, log, credentials, use)
    try:
        await attempt.run(server.protocol)
    except HungUp:  # Some servers die of the probe for the newer protocol.
        if server.protocol != "auto" or attempt.has_connected:
            raise
    await _Attempt(server, deps, log, credentials, use).run("legacy")


class _Attempt:
    """One attempt to connect: the server's program if it has one, and the sessions with it, until it fails."""

    def __init__(self, server: Server, deps: ConnectionDeps, log: Log, credentials: Authorise, use: Use) -> None:
        self.has_connected = False
        self._server = server
        self._deps = deps
        self._log = log
        self._credentials = credentials
        self._use = use
        self._connect_timeout = deps.mcp.connect_timeout or (60 if server.command else 5)
        self._open_local = deps.open_local if server.command == IN_THE_HOST else None
        self._child: Child | None = None
        self._has_died = False
        self._busy: Trouble | None = None
        self._stderr: deque[str] = deque(maxlen=5)
        self._lost = asyncio.Event()

    async def run(self, mode: str) -> NoReturn:
        try:
            async with AsyncExitStack() as stack:
                await self._start(stack)
                if self._child is not None and self._server.endpoint:
                    await self._drive(self._child, self._server.endpoint.value, mode)
                await self._converse(mode)
        except Exception as error:
            if is_cancelling():
                raise asyncio.CancelledError from error
            raise self._explained(error) from error
        raise AssertionError("an attempt ends only in a failure")

    async def _start(self, stack: AsyncExitStack) -> None:
        server, deps = self._server, self._deps
        if server.command and not self._open_local:
            patience = 0 if server.endpoint else _STDIN_PATIENCE
            program = _program(server.command, server, self._log.redactor)
            self._child = deps.kernel.spawn(program, patience=patience, grace=deps.kill_grace)
        await asyncio.sleep(0)  # Every other program is spawned too, and they all boot during this import.
        import_client()
        if self._child is not None:
            await stack.enter_async_context(relay_stderr(self._child, self._log, "mcp.stderr", self._stderr))

    async def _converse(self, mode: str) -> NoReturn:
        """Opens one session on the transport that the server speaks, and holds it until it is lost."""
        from agentd.tools import http, sse, stdio

        server, push = self._server, Push()
        if self._open_local:
            push.open()
            async with self._open_local() as local:
                await self._hold(local, "legacy", push)
        if not server.endpoint:
            assert self._child is not None
            push.open()
            await self._hold(stdio.transport(self._child, self._lost, self._log, self._deps.beside), mode, push)
        url, headers, auth = server.endpoint.value, reveal(server.headers), self._credentials()
        tls_ca, beside = self._deps.tls_ca, self._deps.beside
        link = http.Link(url, headers, auth, tls_ca, self._connect_timeout, push, self._note_busy, beside)
        clue = sse.Clue()
        if mode == "sse":
            await self._hold(sse.transport(link, self._lost), "legacy", push)
        try:
            await self._hold(http.transport(link, clue.notice), mode, push)
        except Exception as error:
            if not clue.is_found or server.protocol != "auto" or is_cancelling():
                raise
            try:
                await self._hold(sse.transport(link, self._lost), "legacy", push)
            except* (Rejected, TimeoutError):
                if push.has_opened:
                    raise
                raise error from None  # It speaks neither, and the first failure says more.
        raise AssertionError("a session ends only in a failure")

    async def _note_busy(self, response: "Response") -> None:
        self._busy = trouble_of(response.status_code, response.headers) or self._busy

    async def _hold(self, transport: object, mode: str, push: Push) -> NoReturn:
        from agentd.tools.opening import Timeouts, open_session

        server = self._server
        timeouts = Timeouts(self._connect_timeout, server.timeout or self._deps.mcp.default_timeout)
        async with open_session(
            server.name, transport, mode, timeouts, self._lost, push, self._log, self._deps.beside
        ) as opened:
            self.has_connected = True
            await self._use(opened)

    async def _drive(self, child: Child, url: str, mode: str) -> NoReturn:
        """Keeps a session with a driver, which is a server that has both a command and a URL.

        A lost session is opened again while the program runs. When the program exits, the session ends.
        """
        tasks = asyncio.create_task(self._watch_exit(child)), asyncio.create_task(_discard(child.stdout))
        try:
            while True:
                await self._await_listening(url)
                try:
                    await self._converse(mode)
                except* Disconnected as loss:
                    if not self._has_died:
                        self._log.warn("mcp.disconnect", error=explain(innermost(loss)))
                        self._lost = asyncio.Event()
        finally:
            for task in tasks:
                task.cancel()

    async def _watch_exit(self, child: Child) -> None:
        await child.exited.wait()
        self._has_died = True
        self._lost.set()

    async def _await_listening(self, url: str) -> None:
        async with asyncio.timeout(self._connect_timeout):
            while not self._has_died:
                if await _is_listening(url):
                    return
                await asyncio.sleep(_POLL_INTERVAL)
        raise Disconnected

    def _explained(self, error: Exception) -> Disconnected:
        from agentd.tools.failures import describe, is_hang_up

        has_ended = self._has_died if self._server.endpoint else self._lost.is_set()
        if isinstance(error, SpawnError):
            reason = f"cannot start {error}"
        elif isinstance(innermost(error), TimeoutError):
            reason = f"no answer within {show_duration(self._connect_timeout)}"
        elif self._child is not None and has_ended and not isinstance(innermost(error), Unresponsive):
            reason = f"the program {self._child.fate}"
        else:
            reason = describe(error)
        if self._stderr:
            reason += "; its last output: " + " | ".join(self._stderr)
        if isinstance(error, SpawnError):
            return Disconnected(reason, trouble=None)
        if self._busy and not self.has_connected:
            return Disconnected(reason, self._busy)
        return HungUp(reason) if is_hang_up(error) else Disconnected(reason)


async def _is_listening(url: str) -> bool:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        _, writer = await asyncio.open_connection(parts.hostname, port)
    except OSError:
        return False
    writer.close()
    return True


async def _discard(stream: asyncio.StreamReader) -> None:
    while await stream.read(2**16):
        pass


def _program(command: str, server: Server, redactor: Redactor) -> Program:
    own = reveal(server.env)
    inherited = environment.inherited(os.environ, own)
    if secrets := list(environment.proxy_secrets(inherited)):
        redactor.learn(Redactor(secrets))
    cwd, sandbox = str(server.cwd) if server.cwd else None, server.sandbox.policy() if server.sandbox else None
    return Program([command, *server.args], inherited | own, cwd, sandbox)
