"""All that follows from one reading of the settings. A reload builds a new one, and swaps it in only if it is whole."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from agentd.base.errors import ConfigError
from agentd.base.redaction import Redactor
from agentd.journal.state_server import TOOLS
from agentd.process.kernel import Kernel
from agentd.runtime.boot import startup
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.billing import missing_prices
from agentd.runtime.effects.compute_pool import ComputePool
from agentd.runtime.effects.endpoints import endpoints_of
from agentd.runtime.effects.http import HttpSender
from agentd.runtime.effects.local_models import LocalModels
from agentd.runtime.effects.price_list import PriceList
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.connect import ConnectionDeps, OpenLocal
from agentd.tools.connection import Connection
from agentd.tools.gate import Gate


@dataclass(frozen=True)
class Configuration:
    """One reading of the settings, with the secrets that were resolved for it."""

    settings: Settings
    name: str
    redactor: Redactor
    secrets: Mapping[str, str]
    """The value of each reference that an `http` step holds."""
    files: tuple[Path, ...]
    """What it was read from."""


@dataclass(frozen=True)
class Setup:
    """A configuration made ready to use: its servers are connected, and its workflows are checked against them."""

    configuration: Configuration
    gate: Gate
    registry: WorkflowRegistry
    validator: Validator
    http: HttpSender
    price_list: PriceList

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def connections(self) -> set[Connection]:
        return set(self.gate.connections.values())


class Servers:
    """The MCP connections and the embedded models of a supervisor. It owns the task that keeps each one up."""

    def __init__(self, kernel: Kernel, owner: asyncio.TaskGroup, log: Log, open_local: OpenLocal | None) -> None:
        self._kernel = kernel
        self._open_local = open_local
        self._owner = owner
        self._log = log
        self._models = LocalModels(kernel, owner, log)
        self._price_list = PriceList(kernel, owner, log)
        self._readers = ComputePool(kernel)
        """For large answers. It is not the runs' own pool, so an answer never queues behind a data step."""
        self._tasks: dict[Connection, asyncio.Task[None]] = {}

    async def set_up(self, configuration: Configuration, current: Setup | None = None) -> Setup:
        """Connects the servers and builds the rest. Those that are as in `current` keep their connections.

        Raises `ConfigError`, `ServerDown` or `ModelDown`, with no new server running.
        """
        settings, log = configuration.settings, self._log
        self._models.start(settings)
        kept = _unchanged(current, settings) if current else {}
        grace = settings.limits.kill_grace
        deps = ConnectionDeps(
            settings.mcp, self._kernel, log, grace, settings.tls_ca, self._open_local, self._readers.call
        )
        new = {server.name: Connection(server, deps) for server in settings.mcp.servers if server.name not in kept}
        self._tasks |= {each: self._owner.create_task(each.keep()) for each in new.values()}
        try:
            await startup.connect(new, starting=None if current else settings)
            gate = gate_for(settings, {each.name: (kept | new)[each.name] for each in settings.mcp.servers}, log)
            read = startup.read_instruction if current else startup.await_instruction
            registry = WorkflowRegistry(settings, await read(settings, gate, log))
            validator = Validator(gate, registry, log)
            if problems := [*validator.settings_problems(settings), *await missing_prices(settings, self._price_list)]:
                raise ConfigError(*problems)
            configuration = replace(configuration, settings=await self._models.resolve(settings))
        except BaseException:
            self.close(new.values())
            raise
        self._price_list.prepare(endpoints_of(settings))
        http = HttpSender(configuration.secrets, settings.tls_ca)
        return Setup(configuration, gate, registry, validator, http, self._price_list)

    def retire(self, connection: Connection) -> None:
        """Closes it once the calls in flight on it have ended."""

        async def retire() -> None:
            await connection.settled()
            self.close([connection])

        retiring = self._owner.create_task(retire())
        self._tasks[connection].add_done_callback(lambda _: retiring.cancel())

    def close(self, connections: Iterable[Connection] | None = None) -> None:
        """Closes these connections. By default it closes all of them, and the models too."""
        if connections is None:
            self._models.close()
            self._price_list.close()
            self._readers.retire_idle()
        for connection in list(self._tasks if connections is None else connections):
            if self._tasks.pop(connection, None):
                connection.close()


def _unchanged(current: Setup, new: Settings) -> dict[str, Connection]:
    """The connections that the new settings can go on using."""
    has_same_default = current.settings.mcp.default_timeout == new.mcp.default_timeout
    return {
        name: each
        for name, each in current.gate.connections.items()
        if each.server in new.mcp.servers and (each.server.timeout is not None or has_same_default)
    }


def gate_for(settings: Settings, connections: Mapping[str, Connection], log: Log) -> Gate:
    policy = settings.agent.tools
    if settings.store.mcp.server:
        hidden = (f"{settings.store.mcp.server}.{tool}" for tool in TOOLS)
        policy = policy.model_copy(update={"deny": (*policy.deny, *hidden)})
    agent, security = settings.agent, settings.security
    return Gate(
        connections,
        policy,
        security.allow_trifecta,
        log.redactor,
        agent.approve,
        agent.rules,
        security.destinations,
        settings.observability.traceparent,
    )
