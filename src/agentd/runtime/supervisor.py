"""The supervisor's life: connect, check, run, drain, and leave nothing behind."""

import asyncio
from collections.abc import Callable

from agentd.base.errors import ConfigError
from agentd.base.events import Cancelled, Defined, Limits, Rules, RunEnded
from agentd.process.kernel import Kernel
from agentd.runtime import startup
from agentd.runtime.driver import Driver
from agentd.runtime.performer import Performer
from agentd.runtime.settings import Settings
from agentd.runtime.workers import WARM_MODULE, Seat
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection, Surroundings
from agentd.tools.errors import ServerDown
from agentd.tools.gate import Gate
from agentd.workflow.definition import job


class Supervisor:
    def __init__(self, settings: Settings, run_id: str, log: Log) -> None:
        self._settings = settings
        self._run_id = run_id
        self._log = log
        self._kernel = Kernel(WARM_MODULE)
        self._stopping = asyncio.Event()
        self._driver: Driver | None = None

    async def supervise(self, on_ready: Callable[[], None]) -> RunEnded:
        settings, log = self._settings, self._log
        async with self._kernel, asyncio.TaskGroup() as owner:
            around = Surroundings(
                settings.mcp, self._kernel, log, settings.limits.kill_grace, settings.tls_ca
            )
            connections = {server.name: Connection(server, around) for server in settings.mcp.servers}
            keepers = [owner.create_task(connection.keep()) for connection in connections.values()]
            self._main = owner.create_task(self._work(connections, owner, on_ready))
            await asyncio.wait([self._main])
            for task in keepers:
                task.cancel()
        return (
            RunEnded("interrupted", error="stopped during start-up")
            if self._main.cancelled()
            else self._main.result()
        )

    def stop(self) -> None:
        """The first call drains, and the second kills."""
        if self._stopping.is_set():
            self._kernel.kill_all()
            self._interrupt("killed by a second signal")
            return
        self._stopping.set()
        timeout = self._settings.lifecycle.drain_timeout
        self._log.info("proc.drain", timeout_ms=round(timeout * 1000))
        if self._driver is None:
            self._main.cancel()
        else:
            asyncio.get_running_loop().call_later(
                timeout, self._interrupt, "not done within the drain timeout"
            )

    def _interrupt(self, reason: str) -> None:
        if self._driver is not None:
            self._driver.inbox.put_nowait(Cancelled("interrupted", reason))

    async def _work(
        self, connections: dict[str, Connection], owner: asyncio.TaskGroup, on_ready: Callable[[], None]
    ) -> RunEnded:
        settings, log = self._settings, self._log
        gate = Gate(connections, settings.agent.tools, settings.security.allow_trifecta, log.redactor)
        assert settings.agent.instruction is not None
        try:
            await startup.connect(connections)
            startup.check_tools(settings, gate, log)
            instruction = await startup.read_instruction(
                settings.agent.instruction, gate, connections, settings.tls_ca
            )
        except ServerDown as error:
            return RunEnded("mcp_unavailable", error=str(error))
        except ConfigError as error:
            return RunEnded("invalid_config", error=str(error))
        on_ready()
        log.info("proc.ready")
        performer = Performer(gate, lambda number, log: Seat(number, self._kernel, owner, settings, log), log)
        limits = Limits(**settings.limits.run.model_dump())
        rules = Rules(limits, settings.limits.tool_result_bytes, settings.agent.tools.internal)
        self._driver = Driver(
            self._run_id, Defined(job(log.redactor.mark(instruction)), rules), performer, log
        )
        ended = await self._driver.drive()
        if settings.lifecycle.run_until != "drained":
            return ended
        await self._stopping.wait()
        return RunEnded("drained", usage=ended.usage)
