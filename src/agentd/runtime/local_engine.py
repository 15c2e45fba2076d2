"""The engine that executes runs in this process: an instance, its loop, and all that carries out their effects."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import ClassVar

from agentd.base.effects import Approvable
from agentd.base.values import digest_of
from agentd.journal.journal import Journal
from agentd.process.kernel import Kernel
from agentd.runtime.boot.setup import Configuration, Setup
from agentd.runtime.boot.storage import Storage
from agentd.runtime.control.commands import Commands, Controls
from agentd.runtime.control.ports import Fleet, Observer
from agentd.runtime.effects.compute_pool import ComputePool
from agentd.runtime.effects.computer import Computer
from agentd.runtime.effects.executor import EffectExecutor, Overhearer
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.effects.outages import Outages
from agentd.runtime.instance import Instance
from agentd.runtime.lifecycle import Ending, Lifecycle
from agentd.runtime.loop import Loop
from agentd.runtime.notices.own_words import words_of_instance
from agentd.runtime.observe.dependencies import Dependency, endpoints, failing_channels, servers, subscriptions
from agentd.runtime.observe.run_log import RunLogger
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.job_starts import job_starts
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.old_fleet import take_over_old_fleet
from agentd.runtime.runs.pressure import Pressure, gauge
from agentd.runtime.triggers.watches import Watches
from agentd.telemetry.log import Log
from agentd.workflow.state import Run

NewExecutor = Callable[[Setup, Callable[[], Configuration]], EffectExecutor]
"""Makes an engine's executor, from its first setup and a way to read its latest configuration."""


class LocalEngine:
    """The `Engine` of a supervisor that works alone. It builds its parts, and hands each reload on to them."""

    _loop_kind: ClassVar = Loop
    _outages_kind: ClassVar[type[Outages]] = Outages

    def __init__(
        self,
        setup: Setup,
        journal: Journal,
        storage: Storage,
        new_executor: NewExecutor,
        kernel: Kernel,
        inbox: Inbox,
        log: Log,
        *,
        run_id: str = "",
        has_person: bool = False,
    ) -> None:
        """`run_id` and `has_person` matter only to a job: its id, and whether someone is at its terminal."""
        settings = setup.settings
        can_ask = settings.can_ask(has_person, has_socket=storage.control_socket is not None)
        self.setup = setup
        self.kernel = kernel
        self.inbox = inbox
        self._storage = storage
        self._log = log
        self.instance = self._new_instance(
            journal,
            job=run_id if job_starts(settings, setup.registry) else "",
            pressure=Pressure(gauge(storage.disk, settings.store.file.min_free), log),
            own_words=lambda: words_of_instance(self.setup.gate.call_policy),
        )
        self.lifecycle = Lifecycle(self.instance, settings, has_person, log)
        self.executor = new_executor(setup, self.configuration)
        inline_kind = InlineEffects
        if settings.invocation.dry_run:
            from agentd.runtime.effects.dry_run import DryInlineEffects

            inline_kind = DryInlineEffects
        self.inline_effects = inline_kind(self.instance, setup.gate, setup.validator, can_ask)
        self.outages = self._outages_kind(self.instance, settings, setup.gate, setup.validator, log)
        self.watches = Watches(
            self.instance.runs, self.instance.triggers, self.instance.duties, setup.gate.connections, inbox, log
        )
        self.run_logger = RunLogger(self.executor, self.instance.runs, log)
        computer = Computer(ComputePool(kernel), self.instance.runs, inbox)
        self.loop: Loop = self._loop_kind(
            self.instance,
            inbox,
            self.inline_effects,
            self.executor,
            computer,
            self.outages,
            self.watches,
            self.run_logger,
        )
        self.observe(self.lifecycle.count_usage)

    def _new_instance(
        self, journal: Journal, job: str, pressure: Pressure, own_words: Callable[[], set[str]]
    ) -> Instance:
        settings, log = self.setup.settings, self._log
        return Instance(
            journal,
            self.setup.registry,
            settings,
            log.redactor,
            log,
            job=job,
            pressure=pressure,
            fires_once=settings.is_daemon,
            own_words=own_words,
        )

    @property
    def fleet(self) -> Fleet | None:
        return None

    @property
    def runs(self) -> Runs:
        return self.instance.runs

    async def load(self) -> None:
        """Takes on what the store holds. Raises `ConfigError` or `Denied` if that is not ours to take."""
        journal, settings = self.instance.journal, self.setup.settings
        borrowed = settings.invocation.dry_run and settings.invocation.dry_run.state
        for key, value in (borrowed or {}).items():
            journal.put(key, value)
        await self.lifecycle.load()
        await self.outages.load()
        await self.instance.announcer.load(settings.notify)
        await take_over_old_fleet(self.runs)
        budget = settings.intelligence.budget
        if (
            settings.store_kind == "memory"
            and not settings.invocation.dry_run
            and (budget.lifetime_tokens or budget.windows)
        ):
            self._log.warn("config.warning", problem="intelligence.budget starts afresh each time, on a memory store.")
        if settings.store_kind == "memory" and not settings.is_daemon:
            return
        self._log.info(
            "store.open",
            kind=settings.store_kind,
            place=self._storage.place,
            new=journal.is_new,
            generation=journal.generation,
            unfinished=len(self.instance.runs.live),
        )
        fingerprint = _fingerprint(self.setup)
        if await journal.get("config") not in (None, fingerprint):
            self._log.warn("store.config_changed", unfinished=len(self.instance.runs.live))
        journal.put("config", fingerprint)
        if self.instance.is_paused:
            self._log.warn("proc.paused")

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        async with self.loop.started():
            await self.lifecycle.start_job()
            yield

    async def run(self) -> Ending:
        self.instance.announcer.mark_running()
        while True:
            await self.loop.make_pass()
            if ending := self.lifecycle.ending():
                return ending
            await self.loop.wait()

    def drain(self, deadline: float) -> None:
        self.instance.drain_by = deadline
        self.loop.fires_triggers = False
        self.loop.admits = self.lifecycle.has_job_left
        self.inbox.wake()

    async def adopt(self, setup: Setup) -> None:
        await self.watches.try_out(setup.settings.workflows, setup.gate.connections)
        await self.inbox.submit(partial(self.reconfigure, setup))

    async def reconfigure(self, setup: Setup) -> None:
        """Swaps a reloaded setup in. It changes the instance, so submit it to the inbox."""
        if self.loop.fires_triggers and not self.instance.is_paused:  # Armed again, a schedule would call it missed.
            await self.instance.triggers.fire_due(self.instance.runs.now)
        self.setup = setup
        observability = setup.settings.observability
        self._log.set_verbosity(observability.log_level, observability.log_content)
        self.executor.reconfigure(setup.gate, setup.http, setup.settings)
        self.inline_effects.reconfigure(setup.gate, setup.validator)
        self.outages.reconfigure(setup.settings, setup.gate, setup.validator)
        self.watches.reconfigure(setup.gate.connections)
        await self.instance.reconfigure(setup.registry, setup.settings)
        self.instance.journal.put("config", _fingerprint(setup))

    def configuration(self) -> Configuration:
        return self.setup.configuration

    def objection(self, run: Run, call: Approvable) -> str | None:
        return self.inline_effects.objection(run, call)

    def dependencies(self) -> list[Dependency]:
        outages = self.instance.outages
        return [
            *endpoints(self.setup.settings, self.executor.breakers, outages),
            *servers(self.setup.gate.connections, outages),
            *subscriptions(self.instance.triggers, self.watches),
            *failing_channels(self.instance.announcer.outbox),
        ]

    def commands(self, controls: Controls) -> Commands:
        return Commands(self.instance, self.inbox.submit, controls)

    def observe(self, observer: Observer) -> None:
        self.loop.observers.append(observer)

    def overhear(self, overhearer: Overhearer) -> None:
        self.executor.overhearers.append(overhearer)

    def unreadiness(self) -> str | None:
        if self._storage.is_down():
            return "the store is down"
        if self.instance.is_paused:
            return "paused"
        if self.instance.drain_by is not None:
            return "draining"
        if self.setup.settings.outage_limit:  # Work that comes during an outage is taken, and waits.
            return None
        for name, connection in self.setup.gate.connections.items():
            if connection.server.required and not connection.is_up:
                return f"the MCP server {name} is down"
        return None


def _fingerprint(setup: Setup) -> str:
    """A digest of the settings that decide how runs go. A secret prints as `***`, so a new key changes nothing."""
    settings = setup.settings
    sections = settings.mcp, settings.intelligence, settings.agent.tools, settings.agent.approve
    entries = [
        [each.workflow.source, each.config] for each in setup.registry.entries.values() if not each.config.by_model
    ]
    return digest_of([repr(sections), entries])
