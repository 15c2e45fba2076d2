"""The supervisor's life: claim the store, connect, check, run, drain, and leave nothing behind."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass

from agentd.base.errors import ConfigError, innermost
from agentd.base.values import canonical
from agentd.journal.journal import Journal
from agentd.journal.remote import TOOLS
from agentd.journal.store import StoreUnavailable, StoreUnusable
from agentd.process.kernel import Kernel
from agentd.runtime import control, startup, terminal
from agentd.runtime.chores import Chores
from agentd.runtime.commands import Commands, operator
from agentd.runtime.driver import Driver
from agentd.runtime.http import HttpSender
from agentd.runtime.inbox import Inbox
from agentd.runtime.instance import Instance
from agentd.runtime.library import Library
from agentd.runtime.lifecycle import Ending, Lifecycle
from agentd.runtime.narrator import Narrator
from agentd.runtime.performer import Performer
from agentd.runtime.runs import Denied
from agentd.runtime.settings import Settings
from agentd.runtime.storage import Storage
from agentd.runtime.vetting import Vetting
from agentd.runtime.watches import Watches
from agentd.runtime.workers import WARM_MODULE, Seat
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection, Surroundings
from agentd.tools.errors import ServerDown
from agentd.tools.gate import Gate


@dataclass(frozen=True)
class Launch:
    """What a supervisor is started with."""

    settings: Settings
    name: str
    run_id: str
    secrets: Mapping[str, str]
    fresh: bool
    log: Log


class Supervisor:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._settings = launch.settings
        self._log = launch.log
        self._kernel = Kernel(WARM_MODULE)
        self._inbox = Inbox()
        self._main: asyncio.Task[Ending] | None = None
        self._running: tuple[Lifecycle, Driver] | None = None
        self._cut = Ending("interrupted", "stopped during start-up")
        self._is_draining = False

    async def supervise(self, on_ready: Callable[[], None]) -> Ending:
        try:
            with Storage(self._settings, self._launch.name, self._log) as storage:
                await storage.claim()
                return await self._run_children(storage, on_ready)
        except Exception as failure:
            match error := innermost(failure):
                case ServerDown():
                    return Ending("mcp_unavailable", str(error))
                case ConfigError() | Denied():
                    return Ending("invalid_config", str(error))
                case StoreUnavailable() | StoreUnusable():
                    return Ending("failed", str(error))
            raise

    def stop(self) -> None:
        """The first call drains, and the second kills."""
        if self._is_draining:
            self._interrupt("killed by a second signal", killed=True)
            self._kernel.kill_all()
        self.drain()

    def drain(self) -> None:
        if self._is_draining:
            return
        self._is_draining, timeout = True, self._settings.lifecycle.drain_timeout
        self._log.info("proc.drain", timeout_ms=round(timeout * 1000))
        if self._running is None:
            self._interrupt("")
            return
        lifecycle, driver = self._running
        lifecycle.drain_by = time.time() + timeout
        driver.fires_triggers, driver.admits = False, lifecycle.has_job_left
        asyncio.get_running_loop().call_later(timeout, self._interrupt, "it was not done within the drain timeout")
        self._inbox.wake()

    def _interrupt(self, reason: str, killed: bool = False) -> None:
        if self._running is not None:
            self._cut = self._running[0].cut_short(reason, killed=killed)
        if self._main is not None:
            self._main.cancel()

    async def _run_children(self, storage: Storage, on_ready: Callable[[], None]) -> Ending:
        settings = self._settings
        if self._is_draining:
            return self._cut
        async with self._kernel, asyncio.TaskGroup() as owner:
            around = Surroundings(settings.mcp, self._kernel, self._log, settings.limits.kill_grace, settings.tls_ca)
            connections = {server.name: Connection(server, around) for server in settings.mcp.servers}
            keepers = [owner.create_task(connection.keep()) for connection in connections.values()]
            self._main = main = owner.create_task(self._work(storage, connections, owner, on_ready))
            await asyncio.wait([main])
            for task in keepers:
                task.cancel()
        return self._cut if main.cancelled() else main.result()

    async def _work(
        self,
        storage: Storage,
        connections: dict[str, Connection],
        owner: asyncio.TaskGroup,
        on_ready: Callable[[], None],
    ) -> Ending:
        settings, log, launch = self._settings, self._log, self._launch
        await startup.connect(connections)
        gate = _gate(settings, connections, log)
        library = Library(settings, await startup.read_instruction(settings, gate))
        vetting = Vetting(gate, library, log)
        if problems := list(vetting.settings_problems(settings)):
            raise ConfigError(*problems)

        journal = await Journal.open(await storage.open(connections), fresh=launch.fresh)
        instance = Instance(journal, library, settings, log.redactor, log)
        has_person = not settings.is_daemon and terminal.has_person()
        lifecycle = Lifecycle(instance, settings, launch.run_id, has_person, log)
        await lifecycle.load()
        await self._announce_store(instance, storage.place)

        def new_seat(number: int, log: Log) -> Seat:
            return Seat(number, self._kernel, owner, settings, log)

        performer = Performer(gate, HttpSender(launch.secrets, settings.tls_ca), new_seat, log)
        chores = Chores(instance, gate, vetting, can_ask=has_person or storage.listener is not None)
        watches = Watches(instance, connections, self._inbox, log)
        driver = Driver(instance, self._inbox, chores, performer, watches, Narrator(performer, log))
        commands = Commands(instance, self._inbox.submit, self.drain)
        person = terminal.Terminal(commands, operator(), log)

        async def ready() -> None:
            await lifecycle.start_job()
            self._running = lifecycle, driver
            on_ready()
            log.info("proc.ready")

        async def attend() -> None:
            await person.attend()
            lifecycle.has_person = False
            self._inbox.wake()

        def ending() -> Ending | None:
            person.notice()
            return lifecycle.ending()

        async with AsyncExitStack() as stack:
            stack.callback(lifecycle.report_losses)
            if storage.listener is not None:
                await stack.enter_async_context(control.serving(storage.listener, commands))
            if has_person:
                stack.callback(owner.create_task(attend()).cancel)
            return await driver.drive(ready, ending)

    async def _announce_store(self, instance: Instance, place: str) -> None:
        journal, kind = instance.journal, self._settings.store_kind
        if kind == "memory" and not self._settings.is_daemon:
            return
        live = len(instance.runs.live)
        self._log.info(
            "store.open", kind=kind, place=place, new=journal.is_new, generation=journal.generation, unfinished=live
        )
        digest = _fingerprint(self._settings, instance.library)
        if await journal.get("config") not in (None, digest):
            self._log.warn("store.config_changed")
        journal.put("config", digest)
        if instance.is_paused:
            self._log.warn("proc.paused")


def _gate(settings: Settings, connections: Mapping[str, Connection], log: Log) -> Gate:
    policy = settings.agent.tools
    if settings.store.mcp.server:
        hidden = (f"{settings.store.mcp.server}.{tool}" for tool in TOOLS)
        policy = policy.model_copy(update={"deny": (*policy.deny, *hidden)})
    return Gate(connections, policy, settings.security.allow_trifecta, log.redactor, settings.agent.approve)


def _fingerprint(settings: Settings, library: Library) -> str:
    """Of what decides how runs go. A secret prints as `***`, so a new key changes nothing."""
    sections = settings.mcp, settings.intelligence, settings.agent.tools, settings.agent.approve
    entries = [[each.workflow.source, each.rules] for each in library.entries.values() if not each.rules.by_model]
    return hashlib.sha256(canonical([repr(sections), entries])).hexdigest()
