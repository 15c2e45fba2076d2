"""One replica of a fleet. It advances runs, performs their work, and leads if it is chosen."""

import asyncio
import math
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial

import msgspec
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from agentd.base.effects import Approvable
from agentd.base.errors import ConfigError
from agentd.base.events import RunEnded
from agentd.base.values import Json
from agentd.fleet.advancing import Advancing
from agentd.fleet.copies import Copies
from agentd.fleet.errands import Errands
from agentd.fleet.leader import Leader
from agentd.fleet.messages import Command, Hook, Memo, Result
from agentd.fleet.roster import Roster
from agentd.fleet.shared import Shared
from agentd.fleet.temporal import Activity, Temporal
from agentd.fleet.workflows import ADVANCE, LEAD, PERFORM, SILENCE
from agentd.journal.journal import Journal
from agentd.journal.remote import McpStore
from agentd.journal.state_server import StateClient
from agentd.journal.store import Retrier, RetryingStore, StoreUnusable
from agentd.runtime import access
from agentd.runtime.access import Denied, Principal, Stopping
from agentd.runtime.boot.setup import Configuration, Setup
from agentd.runtime.boot.storage import Storage
from agentd.runtime.control.commands import Commands, Controls
from agentd.runtime.control.ports import Observer
from agentd.runtime.control.webhooks import Delivery, Fired
from agentd.runtime.effects.executor import Overhearer
from agentd.runtime.lifecycle import Ending
from agentd.runtime.local_engine import LocalEngine, NewExecutor, check_store
from agentd.runtime.observe.dependencies import Dependency
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.manager import Runs
from agentd.telemetry.log import Log
from agentd.workflow.state import Run

_OUR_OWN = "drain", "reload"


class Replica:
    """The `Engine` of a supervisor in a fleet. Temporal, and not a loop of its own, tells it which runs to advance.

    It keeps a local engine for the executor and the settings. That one's instance is in memory, holds only the
    workflows and their routes, and starts no run.
    """

    def __init__(
        self,
        local: LocalEngine,
        storage: Storage,
        new_executor: NewExecutor,
        log: Log,
        *,
        temporal: Temporal,
        generation: int,
    ) -> None:
        self.instance = local.instance
        self.inbox = local.inbox
        self.lifecycle = local.lifecycle
        self.temporal = temporal
        self.leader: Leader | None = None
        self._local = local
        self._storage = storage
        self._new_executor = new_executor
        self._log = log
        self._name = f"{os.getpid()}@{socket.gethostname()}"
        self._retrier = Retrier(math.inf, log)
        shared = Shared(StateClient(*storage.remote), generation, self._retrier)
        self._copies = Copies(shared, local.executor, local.run_logger, log.redactor)
        self._errands = Errands(self._copies, local.executor, log.redactor, self._name, self._wake)
        advancing = Advancing(
            self._copies, local.inline_effects, local.run_logger, log.redactor, lambda: local.setup.settings
        )
        activities: dict[str, Activity] = {ADVANCE: advancing.advance, PERFORM: self._errands.perform}
        self._temporal_workers = (
            temporal.replica_worker(activities, local.setup.settings.lifecycle.drain_timeout),
            temporal.election_worker({LEAD: self._stand}),
        )
        self._term: asyncio.Task[None] | None = None
        self._reaches_temporal = True
        self._stopping = asyncio.Event()

    @classmethod
    async def join(cls, local: LocalEngine, storage: Storage, new_executor: NewExecutor, log: Log) -> "Replica":
        """Checks the shared store, and connects to Temporal. Raises `ConfigError` or `StoreUnavailable`."""
        settings = local.setup.settings
        await local.instance.load(fire_once=False)
        await local.watches.try_out(settings.workflows, local.setup.gate.connections)
        try:
            with closing(McpStore(*storage.remote)) as store:
                await store.peek()
                await check_store(journal := await Journal.open(store), settings)
        except StoreUnusable as error:
            raise ConfigError(str(error)) from None
        temporal = await Temporal.connect(settings, log)
        return cls(local, storage, new_executor, log, temporal=temporal, generation=journal.generation)

    @property
    def fleet(self) -> "Replica":
        return self

    @property
    def runs(self) -> Runs:
        """Only the leader knows of any."""
        return self.leader.roster if self.leader else self.instance.runs

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        namespace = self._local.setup.settings.engine.namespace
        self._log.info("fleet.join", replica=self._name, namespace=namespace, task_queue=self.temporal.queue)
        try:
            yield
        finally:
            self._stopping.set()
            if self._term:
                self._term.cancel()
            if flights := self._copies.flights():
                self._log.warn("drain.cut", calls=len(flights))
            for flight in flights:
                flight.cancel()
            self._local.executor.release_all()

    async def run(self) -> Ending:
        """To drain, it takes nothing new and finishes its work in flight. The runs go on at other replicas."""
        working = [asyncio.create_task(worker.run()) for worker in self._temporal_workers]
        campaign = asyncio.create_task(self._keep_campaigning())
        for task in working:
            task.add_done_callback(lambda _: self.inbox.wake())
        try:
            while not _have_ended(working):
                await self.inbox.work()
                self.inbox.answer()
                if self.lifecycle.ending() and not self._stopping.is_set():
                    self._stopping.set()
                    for task in working:
                        task.cancel()  # It then shuts down, in good order.
                await self.inbox.wait(None)
            await asyncio.gather(*self._copies.flights(), return_exceptions=True)
            return replace(self.lifecycle.ending() or Ending("drained"), usage=self._errands.usage)
        finally:
            for task in (*working, campaign):
                task.cancel()

    def drain(self, deadline: float) -> None:
        self._local.drain(deadline)

    async def adopt(self, setup: Setup) -> None:
        await self._local.adopt(setup)
        if self.leader:
            self.leader.follow(setup)

    def configuration(self) -> Configuration:
        return self._local.configuration()

    def objection(self, run: Run, call: Approvable) -> str | None:
        return self._local.objection(run, call)

    def dependencies(self) -> list[Dependency]:
        return self._local.dependencies()

    def commands(self, controls: Controls) -> Commands:
        return _Forwarded(self, self._local.commands(controls))

    def observe(self, observer: Observer) -> None:
        self._local.observe(observer)

    def overhear(self, overhearer: Overhearer) -> None:
        self._local.overhear(overhearer)

    def unreadiness(self) -> str | None:
        if self._retrier.is_waiting:
            return "the store is down"
        if trouble := self._local.unreadiness():
            return trouble
        return None if self._reaches_temporal else "Temporal is down"

    async def ask(self, request: Command | Hook) -> Json:
        """Has the leader carry out a command or fire a webhook. Raises `Denied`."""
        if self._stopping.is_set():
            raise Stopping("this replica is stopping")
        shared = self._copies.shared
        answer = await self.temporal.ask(await shared.wrap(self._log.redactor.with_markers(request)))
        result: Result = await shared.unwrap(answer, Result)
        if result.denial:
            raise getattr(access, result.denial, Denied)(result.value)
        return result.value

    async def fire(self, delivery: Delivery) -> Fired:
        """Temporal may deliver it twice, so it always has a key."""
        id = delivery.id
        named = id.key or secrets.token_hex(16), id.fingerprint, id.signed, id.event
        hook = Hook(delivery.start, delivery.payload, *named, delivery.size, delivery.may_wait)
        return msgspec.convert(await self.ask(hook), Fired)

    async def until_ended(self, run_id: str) -> None:
        await _first(self.temporal.until_closed(run_id), self._stopping.wait())

    async def outcome_of(self, run_id: str) -> RunEnded | None:
        with self._copies.of(run_id) as copy:
            last = copy.records[-1].event if await copy.catch_up() else None
        return last if isinstance(last, RunEnded) else None

    async def _wake(self, run_id: str) -> None:
        while True:
            with suppress(RPCError):
                return await self.temporal.wake(Memo(run_id, is_woken=True))
            await asyncio.sleep(1)

    async def _keep_campaigning(self) -> None:
        """Someone may have ended the election's workflow. This is also how an outage of Temporal is noticed."""
        while True:
            try:
                await self.temporal.call_election()
                if not self._reaches_temporal:
                    self._log.info("fleet.recovered")
                self._reaches_temporal = True
            except RPCError as error:
                if self._reaches_temporal:
                    self._log.error(
                        "fleet.error", error=f"Temporal is down: {error}. No run advances until it is back."
                    )
                self._reaches_temporal = False
            await asyncio.sleep(SILENCE.total_seconds())

    async def _stand(self) -> None:
        """The activity that makes this replica the leader. It always fails in the end, so that another is chosen."""
        while self._term and not self._term.done():  # Temporal gave up on it, and has chosen this replica again.
            self._term.cancel()
            await asyncio.wait([self._term])
        self._term = term = asyncio.create_task(self._lead(activity.info().attempt))
        try:
            await _first(asyncio.wait([term]), self._stopping.wait())
        finally:
            term.cancel()
        if term.done() and not term.cancelled():
            term.result()
        raise ApplicationError("the leader stepped down")

    async def _lead(self, term: int) -> None:
        with closing(McpStore(*self._storage.remote, is_fleet=True)) as store:
            await store.open()
            await self._lead_on(store, term)

    async def _lead_on(self, store: McpStore, term: int) -> None:
        journal = await Journal.open(RetryingStore(store, SILENCE.total_seconds(), self._log))
        engine = LocalEngine(
            self._local.setup,
            journal,
            self._storage,
            self._new_executor,
            self._local.kernel,
            Inbox(),
            self._log,
            new_runs=partial(Roster, self._copies),
        )
        self.leader = leader = Leader(engine, self._copies.shared, self.temporal, self._log)
        try:
            await leader.lead(store, term)
        finally:
            self.leader = None
            self._log.info("fleet.resign", term=term)


class _Forwarded(Commands):
    """Commands that go to the leader, but for those that concern this replica alone."""

    def __init__(self, replica: Replica, own: Commands) -> None:
        self._replica = replica
        self._own = own

    async def execute(self, op: str, arguments: dict[str, Json], who: Principal, message: str = "") -> Json:
        if op in _OUR_OWN:
            return await self._own.execute(op, arguments, who, message)
        return await self._replica.ask(Command(op, arguments, who.name, message or secrets.token_hex(16)))


def _have_ended(tasks: list[asyncio.Task[None]]) -> bool:
    """Raises the error of any that has failed."""
    for task in tasks:
        if task.done() and not task.cancelled():
            task.result()
    return all(task.done() for task in tasks)


async def _first(*waits: Awaitable[object]) -> None:
    tasks = list(map(asyncio.ensure_future, waits))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
