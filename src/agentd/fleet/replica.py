"""One replica of a fleet. All are alike: each takes commands, fires triggers, gives out slots and executes runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from agentd.fleet.activity import RunActivity
from agentd.fleet.feed import FeedPublisher
from agentd.fleet.instance import SharedInstance
from agentd.fleet.loop import SharedLoop
from agentd.fleet.lost import LostReplicas
from agentd.fleet.presence import Presence
from agentd.fleet.rescue import Rescuer
from agentd.fleet.temporal import RunWorker, Temporal
from agentd.fleet.waking import Waker
from agentd.journal.journal import Journal
from agentd.journal.queries import LatestGeneration
from agentd.journal.shared import SharedJournal
from agentd.journal.shared_store import NEWS, URGENT, Overtaken, SharedStore
from agentd.journal.store import RetryingStore, StoreUnavailable, StoreUnusable
from agentd.process.kernel import Kernel
from agentd.runtime.boot.setup import Setup
from agentd.runtime.boot.storage import Storage
from agentd.runtime.effects.fleet_outages import FleetOutages
from agentd.runtime.lifecycle import Ending
from agentd.runtime.local_engine import LocalEngine, NewExecutor
from agentd.runtime.observe.vitals import ReplicaLoad
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.pressure import Pressure
from agentd.telemetry.log import Log

_LEAVING_PATIENCE = 3.0
"""How long a replica that has drained goes on trying to tell Temporal so."""


class Replica(LocalEngine):
    """The engine of one machine, on an instance that it shares, with Temporal to bring it runs."""

    instance: SharedInstance
    _loop_kind = SharedLoop
    _outages_kind = FleetOutages

    def __init__(
        self,
        setup: Setup,
        journal: SharedJournal,
        storage: Storage,
        new_executor: NewExecutor,
        kernel: Kernel,
        inbox: Inbox,
        log: Log,
        temporal: Temporal,
    ) -> None:
        self.store = journal.shared
        self.presence = Presence(self.store, log)
        super().__init__(setup, journal, storage, new_executor, kernel, inbox, log)
        runs = self.instance.runs
        activity = RunActivity(runs, inbox, log)
        self._temporal = temporal
        self._waker = Waker(temporal, log)
        self._rescuer = Rescuer(self.instance, self.presence, activity, self._waker, log)
        self._worker = RunWorker(temporal, activity.execute, lambda: self.presence.is_in_touch, setup.settings)
        self._feed = FeedPublisher(self, self)
        self._lost = LostReplicas(self.instance, inbox, self.presence)
        runs.on_need_of_temporal.append(self._waker.wake)
        self.presence.listen(NEWS, self._on_news)

    @classmethod
    async def join(
        cls,
        setup: Setup,
        store: RetryingStore,
        storage: Storage,
        new_executor: NewExecutor,
        kernel: Kernel,
        inbox: Inbox,
        log: Log,
    ) -> "Replica":
        """Connects to Temporal. Raises `ConfigError` or `StoreUnavailable`."""
        assert isinstance(store.store, SharedStore)
        if (generation := await store.read(LatestGeneration())) < 0:
            raise StoreUnusable("a copy into this store did not finish. Copy it again.")
        temporal = await Temporal.connect(setup.settings)
        journal = SharedJournal(store, store.store, generation)
        return cls(setup, journal, storage, new_executor, kernel, inbox, log, temporal)

    @property
    def fleet(self) -> "Replica":
        return self

    async def load(self) -> None:
        """Another replica may hold a subscription, so each is tried here, as one machine would at its start."""
        journal = self.instance.journal
        await self.watches.try_out(self.setup.settings.workflows, self.setup.gate.connections)
        await self._feed.restore_table()
        await journal.take_first_turn()
        try:
            await self._feed.load()
            await super().load()
            await self._lost.load()
            await journal.commit()
        except Overtaken:
            raise StoreUnavailable("the fleet went on while this replica was loading it. Start it again") from None

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        namespace = self.setup.settings.engine.namespace
        try:
            async with self.presence.kept(), super().started(), asyncio.TaskGroup() as owner:
                tasks = [
                    owner.create_task(self._waker.keep_waking()),
                    owner.create_task(self._rescuer.keep_looking()),
                    owner.create_task(self._rescuer.keep_following_up()),
                    owner.create_task(self._feed.keep_telling()),
                ]
                self._log.info(
                    "fleet.join", replica=self.presence.name, namespace=namespace, task_queue=self._temporal.queue
                )
                try:
                    yield
                finally:
                    self.presence.fall_silent()
                for task in tasks:
                    task.cancel()
        finally:
            self.instance.has_stopped = True

    async def run(self) -> Ending:
        """To drain, it finishes its work in flight. Its runs go on at other replicas."""
        with self._worker.running(on_end=self.inbox.wake):
            while (ending := await self._make_pass()) is None:
                await self.loop.wait()
            leaving = asyncio.create_task(self._take_leave())
            leaving.add_done_callback(lambda _: self.inbox.wake())
            try:
                while not leaving.done():  # An activity that came at the last moment is still to be answered.
                    await self.loop.wait()
                    await self._make_pass()
            finally:
                leaving.cancel()
            return ending

    def drain(self, deadline: float) -> None:
        """The slots are the fleet's, so it goes on giving out those that come free."""
        super().drain(deadline)
        self.loop.admits = True
        self._worker.stop_polling()

    def unreadiness(self) -> str | None:
        return super().unreadiness() if self.presence.is_in_touch else "the store is down"

    def current_load(self) -> ReplicaLoad:
        return ReplicaLoad(len(self.runs.executing), self.store.turn_seconds, self.presence.count)

    def _new_instance(
        self, journal: Journal, job: str, pressure: Pressure, own_words: Callable[[], set[str]]
    ) -> SharedInstance:
        assert isinstance(journal, SharedJournal)
        registry, settings = self.setup.registry, self.setup.settings
        return SharedInstance(
            journal, self.presence, self.inbox, registry, settings, self._log, pressure=pressure, own_words=own_words
        )

    async def _make_pass(self) -> Ending | None:
        await self.loop.make_pass()
        self._worker.check()
        return self.lifecycle.ending()

    async def _take_leave(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVING_PATIENCE):
                await self._worker.until_stopped()
                await self._waker.until_idle()

    def _on_news(self, text: str) -> None:
        version, _, urgency = text.partition(" ")
        self.instance.hear_of(int(version), is_urgent=urgency == URGENT)
