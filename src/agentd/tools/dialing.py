"""Opening one session with a server, by starting its program or calling its URL, and saying why it ended."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentd.base.units import show_duration
from agentd.config.secrets import reveal
from agentd.process.child import Child, SpawnError
from agentd.process.kernel import Kernel, Program
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log
from agentd.tools.errors import Disconnected, HungUp
from agentd.tools.push import Push
from agentd.tools.settings import Mcp, Server

if TYPE_CHECKING:
    from agentd.tools.session import Session

_STDIN_PATIENCE = 0.5
"""How long a program has to exit by itself, once its stdin closes."""


@dataclass(frozen=True)
class Surroundings:
    """What every connection shares."""

    mcp: Mcp
    kernel: Kernel
    log: Log
    kill_grace: float
    tls_ca: str | None


@asynccontextmanager
async def dial(server: Server, around: Surroundings, log: Log) -> AsyncIterator["Session"]:
    """Any failure, on entry or in the block, comes out as `Disconnected` once the program is gone."""
    async with AsyncExitStack() as stack:
        try:
            session = await stack.enter_async_context(_Attempt(server, around, log).open(server.protocol))
        except HungUp:  # Some servers die of the probe for the newer protocol.
            if server.protocol != "auto":
                raise
            session = await stack.enter_async_context(_Attempt(server, around, log).open("legacy"))
        yield session


class _Attempt:
    def __init__(self, server: Server, around: Surroundings, log: Log) -> None:
        self._server = server
        self._around = around
        self._log = log
        self._patience = around.mcp.connect_timeout or (5 if server.endpoint else 60)
        self._child: Child | None = None
        self._stderr: deque[str] = deque(maxlen=5)
        self._lost = asyncio.Event()

    @asynccontextmanager
    async def open(self, mode: str) -> AsyncIterator["Session"]:
        try:
            async with AsyncExitStack() as stack:
                yield await self._connect(mode, stack)
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():  # Closing failed, and hid that.
                raise asyncio.CancelledError from error
            raise self._explained(error) from error

    async def _connect(self, mode: str, stack: AsyncExitStack) -> "Session":
        server, around, log = self._server, self._around, self._log
        if server.command:
            program = _program(server.command, server)
            self._child = around.kernel.spawn(program, patience=_STDIN_PATIENCE, grace=around.kill_grace)
        await asyncio.sleep(0)  # Every other program is spawned too, and they all boot during this import.
        from agentd.tools import http, session, stdio

        push = Push()
        if self._child is not None:
            push.open()
            await stack.enter_async_context(relay_stderr(self._child, log, "mcp.stderr", self._stderr))
            transport = stdio.transport(self._child, self._lost, log)
        else:
            assert server.endpoint is not None
            headers = reveal(server.headers)
            transport = http.transport(server.endpoint.value, headers, around.tls_ca, self._patience, push)
        timeouts = session.Timeouts(self._patience, server.timeout or around.mcp.default_timeout)
        return await stack.enter_async_context(
            session.open_session(server.name, transport, mode, timeouts, self._lost, push, log)
        )

    def _explained(self, error: Exception) -> Disconnected:
        from agentd.tools.session import describe, is_hang_up

        if isinstance(error, SpawnError):
            reason = f"cannot start {error}"
        elif isinstance(error, TimeoutError):
            reason = f"no answer within {show_duration(self._patience)}"
        elif self._child is not None and self._lost.is_set():
            reason = f"the program {self._child.fate}"
        else:
            reason = describe(error)
        if self._stderr:
            reason += "; its last output: " + " | ".join(self._stderr)
        return (HungUp if is_hang_up(error) else Disconnected)(reason)


def _program(command: str, server: Server) -> Program:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in ("PATH", "HOME", "LANG", "LANGUAGE") or name.startswith("LC_")
    }
    cwd = str(server.cwd) if server.cwd else None
    return Program([command, *server.args], inherited | reveal(server.env), cwd)
