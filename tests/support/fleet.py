"""`world.Supervisor` on a real Temporal and PostgreSQL: a real replica in this process, with a fake clock and work."""

import asyncio
import math
import secrets
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from unittest.mock import patch

from agentd.base.events import Resolved
from agentd.base.redaction import Redactor
from agentd.fleet.replica import Replica
from agentd.journal.shared_store import SharedStore
from agentd.journal.store import RetryingStore
from agentd.journal.summary import Lineage
from agentd.runtime.boot.setup import Configuration, Setup
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.executor import EffectExecutor
from agentd.runtime.effects.price_list import PriceList
from agentd.runtime.effects.worker_pool import WorkerPool
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.waiters import alarm_of
from agentd.runtime.settings.engine import EngineSettings
from agentd.telemetry.log import Log
from agentd.workflow.cel import wary_of
from agentd.workflow.computing import outcome_of
from tests.support.command import PATIENCE
from tests.support.world import EPOCH, gate_to_box

_CLOCKED = "runtime.loop", "runtime.runs.clock", "fleet.loop", "fleet.activity", "fleet.rescue"


def fleet_settings(settings, temporal_address, **engine):
    """These settings, for a fleet with a new name."""
    agent = settings.agent.model_copy(update={"name": f"flow{secrets.token_hex(6)}"})
    engine = EngineSettings(kind="temporal", address=temporal_address, **engine)
    return settings.model_copy(update={"agent": agent, "engine": engine})


class ScriptedReplica:
    """A replica whose work stays in `held` until a test gives its outcome."""

    def __init__(self):
        self.held, self.started, self.events = {}, [], []
        self._stack = ExitStack()

    async def join(self, settings, url):
        log = Log(self.events.append, level="debug")
        gate, registry = gate_to_box(settings), WorkflowRegistry(settings, "")
        configuration = Configuration(settings, settings.agent.name, Redactor(), {}, ())
        setup = Setup(configuration, gate, registry, Validator(gate, registry, log), None, PriceList(None, None, log))
        storage = SimpleNamespace(disk=None, control_socket=None, place="", is_down=lambda: False)
        await (store := self._stack.enter_context(closing(SharedStore(url, settings.agent.name)))).open()

        def new_executor(setup, configuration):
            workers = WorkerPool(None, None, settings, log)
            executor = EffectExecutor(setup.gate, setup.http, None, workers, setup.price_list, log)
            executor.perform = self._perform
            return executor

        retrying = RetryingStore(store, math.inf, log)
        self.engine = engine = await Replica.join(setup, retrying, storage, new_executor, None, Inbox(), log)
        engine.loop._computer.compute, engine.loop._computer.vet = _compute_at_once, _as_it_is
        engine.watches.reconcile = engine.watches.refresh = lambda *_: None  # `box` is no real server.
        engine.watches.try_out, engine.watches.are_established = lambda *_: asyncio.sleep(0), lambda: True
        engine.outages.watch = lambda *_: None
        self.runs = engine.runs
        await engine.load()
        return self

    def start(self):
        async def drive():
            async with self.engine.started():
                await self.engine.run()

        self._driving = asyncio.create_task(drive())

    async def change(self, make):
        """Returns once it is saved."""
        answer = self.engine.inbox.submit(make)
        await asyncio.wait([answer, self._driving], return_when=asyncio.FIRST_COMPLETED)
        assert answer.done(), self._driving.result()
        return answer.result()

    def check(self):
        """Raises what has ended it, if it has failed."""
        if self._driving.done() and not self._driving.cancelled():
            self._driving.result()

    def workflow_id(self, run):
        return f"{self.engine._temporal.queue}/{run}"

    def logged(self, name):
        return [event for event in self.events if event["event"] == name]

    async def stop(self):
        self._driving.cancel()
        await asyncio.wait([self._driving])
        await self.engine._worker.until_stopped()
        self._stack.close()

    async def _perform(self, run, key, effect, *_):
        self.started.append((run, key, effect))
        self.held[run.id, key] = outcome = asyncio.Future()
        try:
            return await outcome
        finally:
            if self.held.get((run.id, key)) is outcome:
                del self.held[run.id, key]


async def _compute_at_once(run, key):
    with wary_of(run.markers):
        return outcome_of(run.node(key).computation)


async def _as_it_is(run, outcome):
    return outcome


class FleetSupervisor:
    def __init__(self, settings, temporal_address, url):
        self._settings, self._url = fleet_settings(settings, temporal_address), url
        self.clock = EPOCH
        self._loop = asyncio.new_event_loop()
        self.result(self._boot())

    @property
    def runs(self):
        return self.replica.runs

    @property
    def instance(self):
        return self.replica.engine.instance

    @property
    def journal(self):
        return self.runs.journal

    @property
    def alarm(self):
        return self.runs.waiters.next_alarm

    def result(self, coroutine):
        clock = SimpleNamespace(time=lambda: self.clock, clock_gettime=lambda _: self.clock, monotonic=time.monotonic)
        with ExitStack() as stack:
            for module in _CLOCKED:
                stack.enter_context(patch(f"agentd.{module}.time", clock))
            stack.enter_context(patch("agentd.fleet.activity.SHORT_WAIT", 0))
            stack.enter_context(patch("agentd.fleet.rescue.OVERDUE", math.inf))  # Temporal must deliver every run.
            stack.enter_context(patch("agentd.fleet.rescue.LATE", math.inf))
            return self._loop.run_until_complete(asyncio.wait_for(coroutine, PATIENCE))

    def start(self, workflow, inputs):
        return self.result(self.replica.change(lambda: self.runs.start_by_hand(workflow, inputs, "test", Lineage())))

    def post(self, run_id, event):
        if isinstance(event, Resolved) and (run_id, event.key) in self.replica.held:
            self.replica.held.pop((run_id, event.key)).set_result(event.outcome)
        else:
            self.result(self.replica.change(lambda: self.runs.post(run_id, event)))
        self.result(self._come_to_rest())

    def settle(self):
        """Yields the new work in the order that the core asked for it."""
        if not self.runs.capacity:
            self.runs.capacity = math.inf
            self.replica.engine._waker.wake(self.runs.admission.executing)
        self.result(self._come_to_rest())
        started, self.replica.started = self.replica.started, []
        return [(run, key, effect) for run, key, effect in started if (run.id, key) in self.replica.held]

    def restarted(self, down):
        """Until it next settles, it has no room for any run."""
        self.result(self.replica.stop())
        self.clock += down
        self.result(self._boot())
        return self

    def close(self):
        self.result(self.replica.stop())
        self._loop.close()

    async def _boot(self):
        """Each life has a task queue of its own, since a worker that stops may take a task with it for some seconds."""
        engine = self._settings.engine.model_copy(update={"task_queue": secrets.token_hex(4)})
        self.replica = await ScriptedReplica().join(self._settings.model_copy(update={"engine": engine}), self._url)
        self.runs.capacity = 0
        self.replica.start()

    async def _come_to_rest(self):
        """Temporal's timers go by the real clock, so those that the fake one has passed are rung from here."""
        rung = {}
        while True:
            await self.replica.change(lambda: asyncio.sleep(0))
            due = {each.id: at for each in self.runs.live.values() if (at := alarm_of(each)) and at <= self.clock}
            if not self.runs.capacity or (not due and self._is_at_rest()):
                return
            self.replica.engine._waker.wake(run for run in due if rung.get(run) != due[run])
            rung = due
            await asyncio.sleep(0.005)

    def _is_at_rest(self):
        """Whether every run with a slot is here, and all the work that it waits for is in the test's hands."""
        runs = self.runs
        if runs.ready or not self.journal.is_saved or runs.executing.keys() != runs.admission.executing.keys():
            return False
        return {(run, key) for run in runs.executing for key in runs.here(run).work} == self.replica.held.keys()
