"""`world.Supervisor` on a real Temporal: a real replica in this process, with a fake clock, store and work."""

import asyncio
import math
import secrets
import time
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import patch

from agentd.base.events import Requested, Resolved
from agentd.base.redaction import Redactor
from agentd.fleet.advancing import Advancing
from agentd.fleet.messages import Plan, Visit
from agentd.fleet.replica import Replica
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.journal.summary import Lineage
from agentd.runtime.boot.setup import Configuration, Setup
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.executor import EffectExecutor
from agentd.runtime.effects.price_list import PriceList
from agentd.runtime.effects.worker_pool import WorkerPool
from agentd.runtime.local_engine import LocalEngine
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.settings.engine import EngineSettings
from agentd.telemetry.log import Log
from tests.support.command import PATIENCE
from tests.support.world import EPOCH, gate_to_box

_ADVANCE = Advancing.advance
_CLOCKED = "agentd.runtime.loop", "agentd.runtime.runs.clock", "agentd.fleet.errands", "agentd.fleet.advancing"


class StateServer:
    """The four `state.*` tools, on a dict."""

    def __init__(self):
        self.entries = {}

    async def call(self, tool, arguments):
        await asyncio.sleep(0)
        seq, state = self.entries.get(key := arguments.get("key"), (0, None))
        if tool == "state.list":
            return {"keys": [each for each in self.entries if each.startswith(arguments["prefix"])]}
        if tool == "state.delete":
            self.entries.pop(key, None)
        if ok := tool == "state.put" and arguments["seq"] > seq:
            self.entries[key] = arguments["seq"], arguments["state"]
        return {"ok": ok, "state": state}


class FleetSupervisor:
    def __init__(self, settings, address):
        agent = settings.agent.model_copy(update={"name": f"flow{secrets.token_hex(6)}"})
        self._settings = settings.model_copy(
            update={"agent": agent, "engine": EngineSettings(kind="temporal", address=address)}
        )
        self.clock, self.state, self.errors = EPOCH, StateServer(), []
        self._loop = asyncio.new_event_loop()
        self._held, self._unseen, self._plans = {}, [], {}
        self.result(self._boot())

    @property
    def runs(self):
        return self.replica.leader.roster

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
                stack.enter_context(patch(f"{module}.time", clock))
            stack.enter_context(patch("agentd.runtime.triggers.watches.Watches.reconcile"))  # `box` is no real server.
            return self._loop.run_until_complete(asyncio.wait_for(coroutine, PATIENCE))

    def start(self, workflow, inputs):
        return self.result(self._at_leader(lambda: self.runs.start_by_hand(workflow, inputs, "test", Lineage())))

    def post(self, run_id, event):
        if isinstance(event, Resolved) and (run_id, event.key) in self._held:
            self._held.pop((run_id, event.key)).set_result(event.outcome)
        elif run_id in self.runs.live:
            self.result(self._at_leader(lambda: self.runs.post(run_id, event)))
        self.result(self._come_to_rest())

    def settle(self):
        """Yields the new work in the order that the core asked for it."""
        self.result(self._pause(False))
        self.result(self._come_to_rest())
        unseen, self._unseen = sorted(self._unseen, key=lambda each: each[0]), []
        return [(run, key, effect) for _, run, key, effect in unseen if (run.id, key) in self._held]

    def restarted(self, down):
        """Until it next settles, no run is given a slot."""
        self.result(self._pause(True))
        self.result(self._stop())
        self.clock += down
        self.result(self._boot())
        return self

    def close(self):
        self.result(self._stop())
        self._loop.close()

    async def _boot(self):
        settings = self._settings
        log = Log(self.errors.append, level="error")
        gate, registry = gate_to_box(settings), WorkflowRegistry(settings, "")
        configuration = Configuration(settings, settings.agent.name, Redactor(), {}, ())
        setup = Setup(configuration, gate, registry, Validator(gate, registry, log), None, PriceList(None, None, log))
        storage = SimpleNamespace(remote=(self.state.call, "flow"), disk=None, control_socket=None, place="")

        def new_executor(setup, configuration):
            workers = WorkerPool(None, None, settings, log)
            executor = EffectExecutor(setup.gate, setup.http, None, workers, setup.price_list, log)
            executor.perform = self._perform
            return executor

        local = LocalEngine(setup, await Journal.open(SqliteStore()), storage, new_executor, None, Inbox(), log)

        async def advance(advancing, visit: Visit) -> Plan:
            self._plans[visit.memo.run] = visit, (plan := await _ADVANCE(advancing, visit))
            return plan

        with patch.object(Advancing, "advance", advance):
            self.replica = await Replica.join(local, storage, new_executor, log)
        self._driving = asyncio.create_task(self._drive())
        while not (self.replica.leader and self.replica.leader.engine.loop.admits):
            await self._breathe()

    async def _drive(self):
        async with self.replica.started():
            await self.replica.run()

    async def _stop(self):
        self._driving.cancel()
        while len(others := asyncio.all_tasks()) > 2:  # This one, and the one that times it.
            await asyncio.wait(others, timeout=0.01)

    async def _perform(self, run, key, effect, ask):
        with self.replica._copies.of(run.id) as copy:
            place, asked = next(
                (place, each.at)
                for place, each in enumerate(copy.records)
                if isinstance(each.event, Requested) and each.event.key == key
            )
        self._unseen.append(((asked, run.id, place), run, key, effect))
        self._held[run.id, key] = outcome = asyncio.Future()
        try:
            return await outcome
        finally:
            self._held.pop((run.id, key), None)

    async def _pause(self, paused):
        async def pause():
            self.replica.leader.engine.instance.pause(paused)

        await self._at_leader(pause)

    async def _at_leader(self, change):
        return await self.replica.leader.engine.inbox.submit(change)

    async def _come_to_rest(self):
        await self._at_leader(lambda: asyncio.sleep(0))
        while not (self.journal.is_saved and all(map(self._is_at_rest, self.runs.live.values()))):
            await self._breathe()

    def _is_at_rest(self, head):
        """Whether its workflow has said its last, and all the work that it waits for is in the test's hands."""
        is_due = any((wait.due_at or math.inf) <= self.clock for wait in head.waits.values())
        if is_due or self.runs.orders(head.id, ()).letters or head.id not in self._plans:
            return head.status == "queued" and not (is_due or self.runs.orders(head.id, ()).letters)
        visit, plan = self._plans[head.id]
        work = {(head.id, key) for key in (*visit.running, *plan.start) if key not in plan.stop}
        if not (work or visit.room):  # Its history is full, and it is about to go on in a new one.
            return False
        is_told = not (plan.report or plan.is_ready) and plan.memo.has_slot == (head.status == "running")
        return is_told and work == {each for each in self._held if each[0] == head.id}

    async def _breathe(self):
        assert not self.errors, self.errors
        assert not self._driving.done(), self._driving.result()
        await asyncio.sleep(0.005)
