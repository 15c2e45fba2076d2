"""An instance's servers, connected with no run and no store, so that a command can look at them."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from agentd.app import instances
from agentd.app.loading import Loaded
from agentd.process.kernel import Kernel
from agentd.process.privacy import keep_private
from agentd.runtime.access import Denied
from agentd.runtime.boot.setup import gate_for
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.effects.workers import WARM_MODULE
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log, capture_libraries
from agentd.tools.connect import ConnectionDeps
from agentd.tools.connection import Connection
from agentd.tools.errors import ServerDown
from agentd.tools.gate import Gate
from agentd.tools.settings import Server


@dataclass(frozen=True)
class Inspection:
    """What it takes to try an instance's parts. Each server has had one attempt to connect."""

    settings: Settings
    kernel: Kernel
    owner: asyncio.TaskGroup
    gate: Gate
    log: Log
    """It shows nothing, but it can be observed."""
    down: dict[str, str]
    """Why that attempt failed, by the server's name."""


def is_running(loaded: Loaded) -> bool:
    usual = folder_of(loaded.settings, loaded.name)
    with suppress(Denied):
        found = instances.placed_elsewhere(loaded.sources, usual) or instances.found_at(usual.path)
        return found is not None and found.is_running
    return instances.is_answering(usual)


@asynccontextmanager
async def inspecting(loaded: Loaded, beside_supervisor: bool) -> AsyncIterator[Inspection]:
    """Starts the servers, and tries once to connect to each. Nothing that it starts outlives the block."""
    keep_private()
    os.environ.update(loaded.dotenv)  # For the proxy and CA variables, as the agent would have them.
    settings, log = loaded.settings, Log(lambda _: None, loaded.redactor)
    capture_libraries(log)
    async with Kernel(WARM_MODULE) as kernel, asyncio.TaskGroup() as owner:
        deps = ConnectionDeps(settings.mcp, kernel, log, settings.limits.kill_grace, settings.tls_ca)
        servers = map(as_dialled, settings.mcp.servers) if beside_supervisor else settings.mcp.servers
        connections = {server.name: Connection(server, deps) for server in servers}
        down: dict[str, str] = {}

        async def try_once(connection: Connection) -> None:
            owner.create_task(connection.keep())
            try:
                await connection.session()
            except ServerDown as error:
                down[connection.server.name] = str(error)
                connection.close()

        try:
            await asyncio.gather(*map(try_once, connections.values()))
            yield Inspection(settings, kernel, owner, gate_for(settings, connections, log), log, down)
        finally:
            for connection in connections.values():
                connection.close()


def as_dialled(server: Server) -> Server:
    """The server, to be connected to and not started, if it is a driver: a running supervisor holds its port."""
    return server.model_copy(update={"command": None, "args": (), "sandbox": None}) if server.endpoint else server
