"""One term of the fleet's leader: the supervisor's own loop, with its triggers, slots, memory, budget and commands.

Temporal chooses the leader, and the store fences out the one before. It advances no run, and performs no work.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import islice

from temporalio.service import RPCError

from agentd.base.effects import AwaitResource, Work
from agentd.base.events import Resolved
from agentd.base.values import Json
from agentd.fleet.messages import Command, Hook, Memo, Orders, Parcel, Report, Request, Result
from agentd.fleet.roster import Roster
from agentd.fleet.shared import Shared
from agentd.fleet.temporal import Temporal
from agentd.fleet.workflows import ANSWER
from agentd.journal.remote import McpStore
from agentd.journal.store import StoreUnavailable
from agentd.runtime.access import Denied, Principal
from agentd.runtime.boot.setup import Setup
from agentd.runtime.control.commands import Commands, Controls
from agentd.runtime.control.webhooks import Delivery, DeliveryId, Hooks
from agentd.runtime.local_engine import LocalEngine
from agentd.telemetry.log import Log

_WAKES_AT_ONCE = 64
_SWEEP = 120.0
_CONFIRM = 5.0
_DELIVERY = 5.0
"""How long a command waits for the runs that it posted to, so that its effect shows in the next."""


class Leader:
    """A replica's term as leader. It runs a local engine whose runs are a `Roster`, and answers the other replicas."""

    def __init__(self, engine: LocalEngine, shared: Shared, temporal: Temporal, log: Log) -> None:
        assert isinstance(engine.runs, Roster)
        self.engine = engine
        self.roster = engine.runs
        self.waking: dict[str, Memo] = {}
        self._inbox = engine.inbox
        self._shared = shared
        self._temporal = temporal
        self._log = log
        controls = Controls(lambda: None, partial(asyncio.sleep, 0), engine.unreadiness, engine.objection)
        self._commands = Commands(engine.instance, self._write, controls)
        self._hooks = Hooks(engine.instance, engine.inbox)
        self._reporters: list[tuple[str, tuple[str, ...], asyncio.Future[Orders]]] = []
        self._saved = asyncio.Event()
        engine.observe(lambda *_: self._on_saved())

    async def lead(self, store: McpStore, term: int) -> None:
        """Leads until it is cancelled, or finds that another has taken the store over."""
        await self.engine.load()
        await self.roster.load()
        async with asyncio.TaskGroup() as owner:
            owner.create_task(_keep_confirming(store))
            async with self.engine.started():
                for duty in (self._keep_answering(), self._keep_waking(), self._keep_sweeping()):
                    owner.create_task(duty)
                self._log.info("fleet.lead", term=term)
                await self.engine.run()  # Nobody drains this engine, so it does not return.

    def follow(self, setup: Setup) -> None:
        """Takes on what its replica has reloaded, before any command that comes later."""
        self._inbox.submit(partial(self.engine.reconfigure, setup))

    async def _keep_answering(self) -> None:
        await self._temporal.leader_worker({ANSWER: self._answer}).run()

    async def _answer(self, parcel: Parcel) -> Parcel:
        match await self._shared.unwrap(parcel, Request):
            case Report() as report:
                return await self._shared.wrap(await (await self._inbox.submit(partial(self._hear, report))))
            case Command(op, arguments, by, message):
                answer = self._commands.execute(op, arguments, Principal(by), message)
            case Hook(start, payload, key, fingerprint, signed, event, size, may_wait):
                id = DeliveryId(key, fingerprint, signed, event)
                answer = self._hooks.fire(Delivery(start, payload, id, size, may_wait))
            case _:
                return Parcel()
        try:
            result = Result(await answer)
        except Denied as denial:
            result = Result(str(denial), type(denial).__name__)
        return await self._shared.wrap(result)

    async def _hear(self, report: Report) -> asyncio.Future[Orders]:
        """An outcome is saved as a letter, in the same write as its inline effect, so none is done twice."""
        roster, cleared = self.roster, []
        if roster.is_news(report):
            known = roster.live[report.run].waits
            new_waits = {key: wait for key, wait in report.standing.waits.items() if key not in known}
            await roster.hear(report)
            run = await roster.opening(report.run) if report.asks or new_waits else None
            for key, effect in (report.asks | new_waits).items():
                if not run or run.id not in roster.live or key in roster.answered(run.id):
                    continue
                if outcome := await self.engine.inline_effects.settle(run, effect):
                    self.engine.run_logger.settled(run, key, effect, outcome)
                    roster.own(run.id, effect, outcome)
                    await roster.post(run.id, Resolved(key, outcome))
                elif isinstance(effect, Work):
                    cleared.append(key)
                elif isinstance(effect, AwaitResource):
                    self.engine.watches.refresh(effect.server, effect.uri)
        self._reporters.append((report.run, tuple(cleared), orders := asyncio.Future[Orders]()))
        return orders

    def _on_saved(self) -> None:
        """Only now is all that the roster holds safe to tell."""
        roster = self.roster
        for run_id, cleared, orders in self._reporters:
            if not orders.cancelled():
                orders.set_result(roster.orders(run_id, cleared))
        self.waking |= roster.to_wake
        for run_id, _, _ in self._reporters:
            self.waking.pop(run_id, None)
        self._reporters, roster.to_wake = [], {}
        self._saved.set()
        self._saved = asyncio.Event()

    async def _write(self, change: Callable[[], Awaitable[Json]]) -> Json:
        async def noting() -> tuple[Json, dict[str, int]]:
            result = await change()
            return result, {run_id: dockets[run_id].sent for run_id in self.roster.to_wake if run_id in dockets}

        dockets = self.roster.dockets
        result, posted = await self._inbox.submit(noting)
        with suppress(TimeoutError):
            async with asyncio.timeout(_DELIVERY):
                while any(run_id in dockets and last in dockets[run_id].letters for run_id, last in posted.items()):
                    await self._saved.wait()
        return result

    async def _keep_waking(self) -> None:
        while True:
            while not self.waking:
                await self._saved.wait()
            batch = list(islice(self.waking.values(), _WAKES_AT_ONCE))
            if not all(await asyncio.gather(*map(self._wake, batch))):
                await asyncio.sleep(1)

    async def _wake(self, memo: Memo) -> bool:
        try:
            await self._temporal.wake(memo)
        except RPCError as error:
            self._log.debug("fleet.error", run=memo.run, error=str(error))
            return False
        if self.waking.get(memo.run) is memo:
            del self.waking[memo.run]
        return True

    async def _keep_sweeping(self) -> None:
        async def sweep() -> None:
            self.roster.wake_busy(silent_since=self.roster.now - _SWEEP)

        while True:
            await asyncio.sleep(_SWEEP)
            await self._inbox.submit(sweep)
            await self._shared.sweep_parcels()


async def _keep_confirming(store: McpStore) -> None:
    """A replica that slept through its term takes the store over on waking, and starts runs that this leader never
    hears of. With nothing to write, it would not find out, and the fleet would stand still."""
    while True:
        await asyncio.sleep(_CONFIRM)
        with suppress(StoreUnavailable):
            await store.confirm()
