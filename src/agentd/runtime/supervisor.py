"""The supervisor's life: claim the store, connect, check, run, drain, and leave nothing behind."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from agentd.base.authorized import Authorized
from agentd.base.effects import CallPeer
from agentd.base.errors import ConfigError, explain, innermost
from agentd.base.outcomes import Outcome
from agentd.journal.journal import Journal
from agentd.journal.store import RetryingStore, StoreUnavailable, StoreUnusable
from agentd.process import descriptors
from agentd.process.cgroups import Leaves
from agentd.process.kernel import Kernel
from agentd.runtime.access import Denied, Principal
from agentd.runtime.boot.layers import Layers
from agentd.runtime.boot.reload import Reloader, stamps_of
from agentd.runtime.boot.setup import Configuration, Servers, Setup
from agentd.runtime.boot.startup import InstructionUnavailable
from agentd.runtime.boot.storage import Storage
from agentd.runtime.control import prompt
from agentd.runtime.control import socket as control_socket
from agentd.runtime.control.commands import Commands, Controls, operator
from agentd.runtime.control.ports import Engine, Host, Listener, Peers, Serve
from agentd.runtime.effects.endpoints import endpoints_of
from agentd.runtime.effects.executor import EffectExecutor
from agentd.runtime.effects.local_models import ModelDown
from agentd.runtime.effects.worker_pool import WorkerPool
from agentd.runtime.effects.workers import WARM_MODULE
from agentd.runtime.lifecycle import Ending
from agentd.runtime.local_engine import LocalEngine, NewExecutor
from agentd.runtime.notices.fleet_sender import FleetSender
from agentd.runtime.notices.rendering import Identity
from agentd.runtime.notices.sender import Sender, load_channels
from agentd.runtime.observe.heartbeat import keep_pinging
from agentd.runtime.observe.sign_off import sign_off
from agentd.runtime.observe.vitals import Companion, Vitals
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.errors import ServerDown

JoinFleet = Callable[[Setup, RetryingStore, Storage, NewExecutor, Kernel, Inbox, Log], Awaitable[LocalEngine]]
"""Makes the engine of a replica, which has yet to load."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What a supervisor is started with."""

    configuration: Configuration
    read_again: Callable[[], Configuration]
    identity: Identity
    run_id: str
    fresh: bool
    layers: Layers
    companions: Sequence[Companion]
    listeners: Sequence[Listener]
    peers: Peers
    join_fleet: JoinFleet | None
    host: Host | None
    log: Log


class Supervisor:
    """The owner of one process's store, children, listeners and engine. It starts them in order, and stops them."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._log = launch.log
        self._kernel = Kernel(WARM_MODULE, self._make_leaves)
        self._inbox = Inbox()
        self._executor_kind, sender_kind = EffectExecutor, Sender
        if launch.configuration.settings.invocation.dry_run:
            from agentd.runtime.effects.dry_run import DryExecutor, DrySender

            self._executor_kind, sender_kind = DryExecutor, DrySender
        self._sender = (
            FleetSender(launch.identity, self._inbox, launch.log)
            if launch.join_fleet
            else sender_kind(launch.identity, self._inbox.wake, launch.log)
        )
        self._has_signed_off = False
        self._main: asyncio.Task[Ending] | None = None
        self._claiming: asyncio.Task[None] | None = None
        self._engine: Engine | None = None
        """`None` until it is ready."""
        self._ending_if_cancelled = Ending("interrupted", "stopped during start-up")
        self._is_draining = False
        self._reload_wanted = asyncio.Event()
        self._stamps = stamps_of(launch.configuration.files)

    @property
    def settings(self) -> Settings:
        """The settings as they were last loaded."""
        return self._configuration.settings

    @property
    def _configuration(self) -> Configuration:
        return self._engine.configuration() if self._engine else self._launch.configuration

    async def supervise(self, on_ready: Callable[[], None]) -> Ending:
        """Runs the job or the daemon, and returns how it ended."""
        try:
            ending = await self._live(on_ready)
        except Exception as error:
            await self._sign_off(Ending("failed", f"internal error: {explain(error)}"), can_save=False)
            raise
        return await self._sign_off(ending, can_save=False)

    async def _live(self, on_ready: Callable[[], None]) -> Ending:
        try:
            await self._sender.open(self.settings.notify)
            with Storage(self.settings, self._launch.configuration.name, self._log) as storage:
                if self._launch.fresh and self.settings.engine.is_fleet:
                    raise ConfigError("--fresh cannot work on a fleet, whose replicas restart. Change agent.name.")
                await self._claim(storage)
                serves = [storage.enter_context(bind()) for bind in self._launch.listeners]
                return await self._run_children(storage, serves, on_ready)
        except Exception as failure:
            match error := innermost(failure):
                case ServerDown():
                    return Ending("mcp_unavailable", str(error))
                case ModelDown():
                    return Ending("intelligence_unavailable", str(error))
                case InstructionUnavailable():
                    return Ending("failed", str(error))
                case ConfigError() | Denied():
                    return Ending("invalid_config", str(error))
                case StoreUnavailable() | StoreUnusable():
                    return Ending("failed", str(error))
            raise

    def reload(self) -> None:
        self._reload_wanted.set()

    def stop(self) -> None:
        """The first call drains, and the second kills."""
        if self._is_draining:
            self._interrupt("killed by a second signal", killed=True)
            self._kernel.kill_all()
            self._sender.abandon()
        self.drain()

    def drain(self) -> None:
        if self._is_draining:
            return
        self._is_draining = True
        timeout = self.settings.lifecycle.drain_timeout
        self._log.info("proc.drain", timeout_ms=round(timeout * 1000))
        if self._engine is None:
            self._interrupt("")
            return
        self._engine.drain(time.time() + timeout)
        asyncio.get_running_loop().call_later(timeout, self._interrupt, "it was not done within the drain timeout")

    def _interrupt(self, reason: str, killed: bool = False) -> None:
        if self._engine is not None:
            self._ending_if_cancelled = self._engine.lifecycle.cut_short(reason, killed=killed)
        if task := self._main or self._claiming:
            task.cancel()

    async def _claim(self, storage: Storage) -> None:
        """Claims the store. A job may wait long for its turn there, so a signal ends that wait."""
        self._claiming = claiming = asyncio.create_task(storage.claim(self._launch.layers))
        await asyncio.wait([claiming])
        if not claiming.cancelled():
            claiming.result()

    async def _run_children(self, storage: Storage, serves: list[Serve], on_ready: Callable[[], None]) -> Ending:
        if self._is_draining:
            return self._ending_if_cancelled
        vitals = Vitals(self._inbox, awaits_store=storage.is_down)
        async with self._kernel, asyncio.TaskGroup() as owner:
            descriptors.raise_limit()  # The keeper has started, so servers keep the limit that we were given.
            if endpoints_of(self.settings):
                self._kernel.warm_up()
            companions = [owner.create_task(companion(vitals)) for companion in self._companions()]
            host = self._launch.host
            servers = Servers(self._kernel, owner, self._log, host.local_server if host else None)
            self._main = main = owner.create_task(self._work(storage, servers, serves, vitals, owner, on_ready))
            await asyncio.wait([main])
            ending = self._ending_if_cancelled
            if main.cancelled() or not main.exception():  # The store may be on a server, so this comes first.
                is_whole = not main.cancelled() or bool(self._engine and self._engine.instance.journal.is_saved)
                ending = await self._sign_off(ending if main.cancelled() else main.result(), can_save=is_whole)
            servers.close()
            for task in companions:
                task.cancel()
        return ending

    async def _sign_off(self, ending: Ending, can_save: bool) -> Ending:
        """Sends the last messages, once. Nothing can be saved after a pass that was cut short halfway."""
        if self._has_signed_off:
            return ending
        self._has_signed_off = True
        instance = self._engine.instance if self._engine and not self._engine.fleet else None
        return await sign_off(ending, self._configuration, self._sender, instance, can_save, self._log)

    async def _adopt(self, engine: Engine, setup: Setup) -> None:
        channels = await load_channels(setup.settings.notify)
        await engine.adopt(setup)
        self._sender.use(channels)

    async def _work(
        self,
        storage: Storage,
        servers: Servers,
        serves: list[Serve],
        vitals: Vitals,
        owner: asyncio.TaskGroup,
        on_ready: Callable[[], None],
    ) -> Ending:
        launch, log = self._launch, self._log
        setup = await servers.set_up(launch.configuration)
        has_person = launch.host.decides if launch.host else not self.settings.is_daemon and prompt.has_person()
        engine = await self._load_engine(setup, storage, owner, has_person)
        reloader = Reloader(setup, self._stamps, launch.read_again, servers, partial(self._adopt, engine), log)
        controls = Controls(self.drain, reloader.reload, engine.unreadiness, engine.objection)
        commands = engine.commands(controls)
        async with AsyncExitStack() as stack:  # What it holds outlasts the engine's work.
            stack.callback(engine.lifecycle.report_losses)
            stack.push_async_callback(launch.peers.aclose)
            if storage.control_socket is not None:
                await stack.enter_async_context(control_socket.serving(storage.control_socket, commands))
            if launch.host:
                await stack.enter_async_context(launch.host.attending(engine, commands))
            elif has_person:
                stack.callback(owner.create_task(self._attend_person(engine, commands)).cancel)
            async with engine.started():
                self._engine = engine
                vitals.watch(engine)
                stack.callback(owner.create_task(reloader.attend(self._reload_wanted)).cancel)
                for serve in serves:
                    await stack.enter_async_context(serve(engine, controls))
                on_ready()
                log.info("proc.ready")
                return await engine.run()

    async def _load_engine(self, setup: Setup, storage: Storage, owner: asyncio.TaskGroup, has_person: bool) -> Engine:
        launch = self._launch
        store = await storage.open(setup.gate.connections)
        parts = storage, partial(self._new_executor, owner), self._kernel, self._inbox, self._log
        if launch.join_fleet:
            engine = await launch.join_fleet(setup, store, *parts)
        else:
            await launch.layers.check(journal := await Journal.open(store, fresh=launch.fresh))
            engine = LocalEngine(setup, journal, *parts, run_id=launch.run_id, has_person=has_person)
        await engine.load()
        self._sender.attach(engine.instance.announcer, engine.instance.duties)
        engine.observe(lambda *_: self._sender.dispatch())
        return engine

    def _new_executor(
        self, owner: asyncio.TaskGroup, setup: Setup, configuration: Callable[[], Configuration]
    ) -> EffectExecutor:
        def call_peer(effect: Authorized[CallPeer], seconds: float) -> Awaitable[Outcome]:
            return self._launch.peers.call(effect, configuration(), seconds)

        workers = WorkerPool(self._kernel, owner, setup.settings, self._log)
        return self._executor_kind(setup.gate, setup.http, call_peer, workers, setup.price_list, self._log)

    async def _attend_person(self, engine: Engine, commands: Commands) -> None:
        """Puts a job's requests to the person at its terminal, until the input ends."""
        terminal = prompt.Terminal(commands, Principal(operator()), self._log)
        engine.observe(lambda *_: terminal.notice())
        await terminal.attend()
        engine.lifecycle.has_person = False
        engine.inbox.wake()

    def _companions(self) -> list[Companion]:
        companions, shown = list(self._launch.companions), self.settings.observability
        if shown.metrics_addr or shown.health_file:
            from agentd.runtime.observe.health import keep_health_file, serve_health

            if shown.metrics_addr:
                companions.append(partial(serve_health, shown.metrics_addr, self._log))
            if shown.health_file:
                companions.append(partial(keep_health_file, shown.health_file, self._log))
        if shown.heartbeat_url and self.settings.is_daemon:
            url, tls_ca = shown.heartbeat_url.value, self.settings.tls_ca
            companions.append(partial(keep_pinging, url, tls_ca, self._is_troubled, self._log))
        return companions

    def _is_troubled(self) -> bool:
        return self._sender.is_failing or bool(self._engine and self._engine.instance.announcer.lasting.told)

    def _make_leaves(self) -> Leaves | None:
        wanted = self.settings.security.cgroup
        if not (wanted.spec or wanted.memory_max or wanted.pids_max):
            return None
        try:
            leaves = Leaves(None if wanted.spec == "auto" else wanted.spec, wanted.memory_max, wanted.pids_max)
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
            self._log.warn("cgroup.unavailable", error=f"children get no cgroup, and so none of its limits: {cause}")
            return None
        self._log.info("cgroup.ready", path=str(leaves.parent))
        return leaves
