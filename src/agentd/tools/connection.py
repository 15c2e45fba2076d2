"""Keeping one MCP server connected: starting its program, reconnecting, and resending what never ran."""

import asyncio
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, TypeVar

import msgspec

from agentd.base.effects import Tool
from agentd.base.units import show_duration
from agentd.config.secrets import reveal
from agentd.process.child import Child, SpawnError
from agentd.process.governor import Governor
from agentd.process.kernel import Kernel, Program
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log
from agentd.tools.errors import NeverRan, ServerDown
from agentd.tools.settings import Mcp, Server

if TYPE_CHECKING:
    from agentd.tools.session import Session

T = TypeVar("T")

_STDIN_PATIENCE = 0.5
"""How long a program has to exit by itself, once its stdin closes."""
_SETTLE_TIMEOUT = 2.0
_LONGEST_PROBE = 10.0


@dataclass(frozen=True)
class Surroundings:
    """What every connection shares."""

    mcp: Mcp
    kernel: Kernel
    log: Log
    kill_grace: float
    tls_ca: str | None


class Connection:
    """`keep` is the one task that opens and closes this server's sessions."""

    def __init__(self, server: Server, around: Surroundings) -> None:
        self.server = server
        self.tools: dict[str, Tool] = {}
        self.has_resources = False
        self.has_connected = False
        self._around = around
        self._log = around.log.bind(comp="mcp", server=server.name)
        self._patience = around.mcp.connect_timeout or (5 if server.endpoint else 60)
        self._mode: str = server.protocol
        self._session: Session | None = None
        self._attempt: asyncio.Future[Session | str] = asyncio.get_running_loop().create_future()
        self._wanted = asyncio.Event()
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._requests = 0
        self._settled = asyncio.Event()
        self._stderr: deque[str] = deque(maxlen=5)

    async def session(self) -> "Session":
        """The open session, or else the outcome of the next attempt to connect. Raises `ServerDown`."""
        if self._session is not None:
            return self._session
        self._wanted.set()
        outcome = await asyncio.shield(self._attempt)
        if isinstance(outcome, str):
            raise ServerDown(f"the MCP server {self.server.name} is down: {outcome}")
        return outcome

    async def request(self, send: Callable[["Session"], Awaitable[T]]) -> T:
        """Sends a request, and once more on a new session if it is sure not to have run."""
        with suppress(NeverRan):
            return await self._request(send)
        try:
            return await self._request(send)
        except NeverRan as error:
            raise ServerDown(f"the MCP server {self.server.name} is down: {error}") from error

    async def _request(self, send: Callable[["Session"], Awaitable[T]]) -> T:
        session = await self.session()
        self._requests += 1
        self._settled.clear()
        try:
            return await send(session)
        except NeverRan as error:
            if session is self._session:
                self._lose(str(error))
            raise
        finally:
            self._requests -= 1
            if not self._requests:
                self._settled.set()

    async def keep(self) -> None:
        governor = Governor()
        while True:
            began = time.monotonic()
            reason = await self._connect_and_serve()
            self._log.warn("mcp.disconnect", error=reason)
            delay = governor.died(time.monotonic() - began)
            with suppress(TimeoutError):  # A call does not wait out a long delay, but neither does it spin.
                async with asyncio.timeout(delay):
                    await asyncio.sleep(min(delay, 1))
                    await self._wanted.wait()

    async def _connect_and_serve(self) -> str:
        """Returns why there is no session now."""
        self._lost = asyncio.get_running_loop().create_future()
        self._stderr.clear()
        try:
            async with self._open() as session:
                self._session = session
                self._conclude(session)
                self._log.info("mcp.connect", protocol=session.protocol, tools=len(self.tools))
                await asyncio.shield(self._lost)
                if self._requests:  # They are about to learn, each for itself, whether they ran.
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._settled.wait(), _SETTLE_TIMEOUT)
        except Exception as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from error
            return await self._after_failure(error)
        return self._lost.result() + self._last_words()

    async def _after_failure(self, error: Exception) -> str:
        from agentd.tools.session import describe, is_hang_up

        if self._session is not None:
            self._lose(describe(error))
            return self._lost.result()
        if self._mode == "auto" and is_hang_up(error):  # Some servers die of the probe.
            self._mode = "legacy"
            reason = await self._connect_and_serve()
            self._mode = self.server.protocol
            return reason
        if isinstance(error, SpawnError):
            reason = f"cannot start {error}"
        else:
            reason = (self._lost.result() if self._lost.done() else describe(error)) + self._last_words()
        self._conclude(reason)
        return reason

    @asynccontextmanager
    async def _open(self) -> AsyncIterator["Session"]:
        server, around = self.server, self._around
        child = self._spawn(server.command) if server.command else None
        await asyncio.sleep(0)  # Every other program is spawned too, and they all boot during this import.
        from agentd.tools import http, session, stdio

        async with AsyncExitStack() as stack:
            if child is not None:
                await stack.enter_async_context(self._supervised(child))
                transport = stdio.transport(child, self._log)
            else:
                assert server.endpoint is not None
                transport = http.transport(server.endpoint.value, reveal(server.headers), around.tls_ca)
            timeouts = server.timeout or around.mcp.default_timeout, min(self._patience / 2, _LONGEST_PROBE)
            try:
                async with asyncio.timeout(self._patience) as limit:
                    async with session.open_session(
                        server.name, transport, self._mode, *timeouts, self._log
                    ) as opened:
                        self._learn(await opened.list_tools(), opened.has_resources)
                        limit.reschedule(None)
                        yield opened
            except TimeoutError:
                raise TimeoutError(f"no answer within {show_duration(self._patience)}") from None

    def _spawn(self, command: str) -> Child:
        inherited = {name: value for name, value in os.environ.items() if _is_inherited(name)}
        cwd = str(self.server.cwd) if self.server.cwd else None
        program = Program([command, *self.server.args], inherited | reveal(self.server.env), cwd)
        return self._around.kernel.spawn(program, patience=_STDIN_PATIENCE, grace=self._around.kill_grace)

    @asynccontextmanager
    async def _supervised(self, child: Child) -> AsyncIterator[None]:
        async def watch() -> None:
            await child.exited.wait()
            self._lose(f"the program {child.fate}")

        async with relay_stderr(child, self._log, "mcp.stderr", self._stderr):
            watcher = asyncio.create_task(watch())
            try:
                yield
            except Exception:
                await asyncio.wait(
                    [watcher], timeout=_STDIN_PATIENCE
                )  # Its exit says more than a closed pipe.
                raise
            finally:
                watcher.cancel()

    def _learn(self, tools: list[Tool], has_resources: bool) -> None:
        self.tools = {tool.name: self._annotated(tool) for tool in tools}
        self.has_resources = has_resources
        self.has_connected = True

    def _annotated(self, tool: Tool) -> Tool:
        for pattern, annotations in self.server.annotations.items():
            if fnmatchcase(tool.name, pattern):
                tool = msgspec.structs.replace(tool, **annotations.model_dump(exclude_none=True))
        return tool

    def _conclude(self, outcome: "Session | str") -> None:
        self._wanted.clear()
        self._attempt.set_result(outcome)
        self._attempt = asyncio.get_running_loop().create_future()

    def _lose(self, reason: str) -> None:
        self._session = None
        if not self._lost.done():
            self._lost.set_result(reason)

    def _last_words(self) -> str:
        return "; its last output: " + " | ".join(self._stderr) if self._stderr else ""


def _is_inherited(variable: str) -> bool:
    return variable in ("PATH", "HOME", "LANG", "LANGUAGE") or variable.startswith("LC_")
