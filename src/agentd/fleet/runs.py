"""The runs of a fleet as one replica has them: a mirror of all their summaries, and those that it executes."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Container, Iterable

from msgspec.structs import replace

from agentd.base.effects import AskModel
from agentd.base.events import Abandoned, Record, Refreshed, RunEnded, RunStarted
from agentd.base.redaction import Redactor
from agentd.base.values import Json
from agentd.fleet.charges import PendingCharges
from agentd.fleet.holds import Holds
from agentd.journal.shared import News, SharedJournal
from agentd.journal.summary import RunStatus, RunSummary
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.runs.admission import Admission
from agentd.runtime.runs.manager import Runs, starts_a_subagent
from agentd.runtime.runs.waiters import Waiters, alarm_of
from agentd.workflow.execution import Execution, Input
from agentd.workflow.state import Run

_HELD = "held/"
"""The prefix of the state that marks each run which is to begin with its resource's latest content."""


class SharedRuns(Runs):
    """The unfinished runs of a whole fleet, of which some execute here.

    Any replica gives out slots and posts to any run, in a turn. A run with a slot executes where it is delivered.
    """

    journal: SharedJournal

    def __init__(
        self,
        journal: SharedJournal,
        registry: WorkflowRegistry,
        redactor: Redactor,
        admission: Admission,
        charges: PendingCharges,
        holds: Holds,
        capacity: int | None,
    ) -> None:
        super().__init__(journal, registry, redactor, admission, charges.add, job="")
        self.executing = {}
        self.timers = Waiters()
        self.holds = holds
        self.capacity = capacity or math.inf
        self.is_leaving = False
        self.last_full_at = -math.inf
        """When it last had no room, by the monotonic clock."""
        self.attended = Counter[str]()
        """The runs for which an activity waits here, and how many do. They execute here once they have a slot."""
        self.in_flight = defaultdict[str, set[str]](set)
        """The keys of the work that was started here, and whose end is not saved, by run."""
        self.on_take: list[Callable[[str], Awaitable[None]]] = []
        self.on_departed: list[Callable[[Run], None]] = []
        """Each is told, after the save, of a run that no longer executes here."""
        self.on_need_of_temporal: list[Callable[[list[str]], None]] = []
        """Each is told, after the save, of the runs to be delivered, and those whose timers have changed."""
        self.stale: set[str] = set()
        """The runs whose executions here are not what the store holds."""
        self.heard: dict[str, RunSummary] = {}
        """Like `changed`, for what other replicas have saved."""
        self._charges = charges
        self._departed: dict[str, Run] = {}
        self._touched: set[str] = set()
        """The runs that this pass has posted to, or advanced."""
        self._received: set[str] = set()
        self._alarms_before: dict[str, float | None] = {}
        journal.mirrors.append(self)
        journal.follow(_HELD, self._take_in_held, is_urgent=False)
        journal.on_drop.append(self._drop_pass)

    @property
    def has_room(self) -> bool:
        return not self.is_leaving and len(self.executing) < self.capacity

    async def load(self) -> None:
        """After `adopt`. A supervisor that had the store alone meanwhile has left holds and marks as they were."""
        await self.holds.load()
        for run_id in self.holds.holders.keys() - self.admission.executing.keys():
            self.holds.release(run_id)
        await self._take_in_held(await self.journal.items(_HELD))
        for run_id in self.held.keys() - self.live.keys():
            del self.held[run_id]
            self.journal.put(_HELD + run_id, None)

    def adopt(self, summaries: Iterable[RunSummary]) -> None:
        """A run keeps its slot, whatever becomes of its replica."""
        super().adopt(summaries := list(summaries))
        for summary in summaries:
            if summary.status == "running":
                self.admission.give_slot(summary.id, summary.workflow)

    # Executing runs here.

    async def receive(self, run_id: str) -> bool:
        """Ends a run's waits that are due, and executes it here if it has a slot and no replica. False if neither."""
        self._received.add(run_id)
        alarm = alarm_of(self.live[run_id]) if run_id in self.live else None
        if is_due := alarm is not None and alarm <= self.now and run_id not in self.holds.holders:
            await self.post(run_id, None)
        return await self._take(run_id) or is_due

    async def admit(self) -> None:
        """A slot comes free, and a run queues, only in a turn."""
        while self.journal.has_turn and (run_id := self.admission.admit(self.now)):
            is_at_hand = run_id in self.attended or run_id in self._received or run_id in self._departed
            if is_at_hand or self._goes_past_capacity(run_id):
                await self._take(run_id)
            if run_id in self.admission.executing and run_id not in self.executing:
                self._keep(replace(self.live[run_id], status="running", updated_at=self.now))

    def stop_advancing(self) -> None:
        self.is_leaving = True
        self.ready.clear()

    async def hand_over(self) -> None:
        """Gives up the runs that have no work in flight here. They keep their slots, and go on at other replicas."""
        for run_id in list(self.executing):
            if self.in_flight.get(run_id, set()).isdisjoint(self._loaded[run_id].run.work):
                await self.journal.take_turn()
                self.holds.release(run_id)
                self._let_go(run_id)
                self._charges.pay(self.now)

    def here(self, run_id: str) -> Run | None:
        return self._loaded[run_id].run if run_id in self.executing else None

    def note_saved(self) -> list[Run]:
        """Returns the runs that have stopped executing here."""
        changed = self._alarms_before | dict.fromkeys(self._departed)
        departed = [run for run in self._departed.values() if run.id not in self.executing]
        for tell in self.on_need_of_temporal:
            tell([run_id for run_id, alarm in changed.items() if self._needs_temporal(run_id, alarm)])
        for run in departed:
            for react in self.on_departed:
                react(run)
        self._departed = {}
        self._charges.note_saved()
        self._begin_pass()
        return departed

    async def _take(self, run_id: str) -> bool:
        if run_id not in self.admission.executing or run_id in self.executing or self.is_leaving:
            return False
        if not ((self.has_room or self._goes_past_capacity(run_id)) and await self.holds.claim(run_id)):
            return False
        execution = await self._load(run_id)
        self.executing[run_id] = self.live[run_id].workflow
        self._touched.add(run_id)
        self._keep(replace(self.live[run_id], status="running", updated_at=self.now), execution.run)
        await self._resume(execution)
        for react in self.on_take:
            await react(run_id)
        return True

    def _goes_past_capacity(self, run_id: str) -> bool:
        """A `high` run must not wait in Temporal's queue, behind the runs for which no replica has room."""
        entry = self.registry.entries.get(self.live[run_id].workflow)
        return self.capacity < math.inf and entry is not None and entry.config.priority == "high"

    def _let_go(self, run_id: str) -> None:
        self._departed[run_id] = self._loaded[run_id].run
        if not self.has_room:
            self.last_full_at = time.monotonic()
        del self.executing[run_id]
        self.ready.pop(run_id, None)
        self._excused.pop(run_id, None)
        self.timers.set_alarm(run_id, None)
        self.journal.forget_totals(run_id)

    def _needs_temporal(self, run_id: str, alarm_before: float | None) -> bool:
        if run_id in self.attended or run_id in self.holds.holders:
            return False
        if run_id not in self.live:
            return alarm_before is not None
        return run_id in self.admission.executing or alarm_of(self.live[run_id]) not in (None, alarm_before)

    # Where a run may be elsewhere, or a change needs the turn.

    async def post(self, run_id: str, event: Input | None) -> None:
        if run_id not in self.executing:
            await self.journal.take_turn()
        if run_id in self.live:
            await super().post(run_id, event)

    async def loaded(self, run_id: str) -> Run:
        if run_id in self._loaded and (run_id in self.executing or run_id in self._touched):
            return await super().loaded(run_id)
        return Run.fold(run_id, await self.journal.read(run_id))

    def hold(self, run_id: str, *, is_stale: bool) -> None:
        """The mark is saved, so a start has none to put back."""
        if not is_stale:
            super().hold(run_id, is_stale=True)
            self.journal.put(_HELD + run_id, True)

    async def release(self, run_id: str, refreshed: Refreshed | None) -> None:
        self.journal.put(_HELD + run_id, None)
        await super().release(run_id, refreshed)

    async def _begin(self, execution: Execution, first: Record, started: RunStarted) -> None:
        self._touched.add(execution.run.id)
        await super()._begin(execution, first, started)

    async def _load(self, run_id: str) -> Execution:
        if run_id not in self.executing and run_id not in self._touched:
            await self.holds.detain_holder(run_id)
            if (kept := self._loaded.get(run_id)) and await self.journal.has_more(run_id, kept.run.length):
                self._unload(run_id)
        return await super()._load(run_id)

    async def _absorb(self, execution: Execution, records: list[Record]) -> None:
        self._touched.add(execution.run.id)
        if not self._only_steps(execution, records):
            await self.journal.take_turn()
        await super()._absorb(execution, records)
        if self.is_leaving:
            self.ready.clear()
        if self._charges.is_due or self.journal.has_turn:
            await self.journal.take_turn()
            self._charges.pay(self.now)

    def _only_steps(self, execution: Execution, records: list[Record]) -> bool:
        """Whether these records leave the run's summary as it is."""
        run, summary = execution.run, self.live[execution.run.id]
        is_as_before = (run.waits, run.root.is_held_up) == (summary.waits, summary.is_held_up)
        return bool(run.work or execution.is_ready) and is_as_before and not starts_a_subagent(records)

    def _charge(self, run: Run, records: list[Record]) -> None:
        """A model call that is cut off from here is billed, though it was made by another replica."""
        if run.id in self.holds.holders and run.id not in self.executing:
            for key in (each.event.key for each in records if isinstance(each.event, Abandoned)):
                if (node := run.find(key)) and isinstance(node.effect, AskModel):
                    self._model_calls.add((run.id, key))
        super()._charge(run, records)

    def _place(self, run_id: str, is_busy: bool, ended: RunEnded | None = None) -> RunStatus:
        if (status := super()._place(run_id, is_busy, ended)) != "running":
            self.holds.release(run_id)
            if run_id in self.executing:
                self._let_go(run_id)
        return status

    def _keep(self, summary: RunSummary, run: Run | None = None) -> None:
        self._alarms_before.setdefault(summary.id, alarm_of(self.live[summary.id]))
        super()._keep(summary, run)
        if summary.id in self.executing:
            self.timers.set_alarm(summary.id, alarm_of(summary))

    async def _end(self, run: Run, ended: RunEnded) -> None:
        """The runs that waited for it go on here, where there is now room. That spares each a delivery by Temporal."""
        self._received.update(waiter for waiter, _ in self.waiters.on("run", run.id))
        if run.id in self.held:
            self.journal.put(_HELD + run.id, None)
        await super()._end(run, ended)

    def _in_flight(self, run_id: str) -> Container[str]:
        return self.in_flight.get(run_id, ()) if run_id in self.executing else ()

    def _is_being_executed(self, run_id: str) -> bool:
        return not self.holds.seems_free(run_id)

    # Keeping in step with the other replicas.

    async def take_in(self, news: News) -> None:
        if news.is_whole:
            await self._mirror_all(news.summaries)
            ours = set(filter(self.holds.is_ours, self.holds.holders))
            self.stale |= ours ^ self.executing.keys()
            for run_id in ours - self.stale:
                if await self.journal.has_more(run_id, self._loaded[run_id].run.length):
                    self.stale.add(run_id)
        else:
            for summary in news.summaries:
                self._mirror(summary)
            self.stale |= news.touched & self.executing.keys()

    async def fold_again(self, run_id: str) -> None:
        """Takes a run that is `stale` from the store, and goes on executing it if it is ours. It needs the turn."""
        self.stale.remove(run_id)
        is_ours = self.holds.is_ours(run_id) and run_id in self.live
        if run_id in self.executing and not is_ours:
            self._let_go(run_id)
        self._unload(run_id)
        self._model_calls.difference_update((run_id, key) for key in self.in_flight.get(run_id, ()))
        if is_ours:
            self.executing[run_id] = self.live[run_id].workflow
            work = (await self._load(run_id)).run.work
            self._model_calls.update((run_id, key) for key in work if isinstance(work[key], AskModel))
            self.timers.set_alarm(run_id, alarm_of(self.live[run_id]))
            if not self.is_leaving:
                self.ready[run_id] = None

    def _mirror(self, new: RunSummary) -> None:
        old = self.live.get(new.id)
        if old and new.is_live and (new.key, new.place) == (old.key, old.place):
            self._forget_waits(old)
            self.waiters.update(None, new)
            self.live[new.id] = new
            self._mirror_slot(new)
        else:
            if old:
                self._forget(old)
            self.adopt([new] if new.is_live else [])
        if not new.is_live and new.id not in self.executing:
            self._unload(new.id)
        self._tell_of(old, new)

    async def _mirror_all(self, summaries: list[RunSummary]) -> None:
        before = dict(self.live)
        for summary in before.values():
            self._forget(summary)
        self.adopt(summaries)
        for run_id in before | self.live:
            if (new := self.live.get(run_id) or await self.journal.summary(run_id)) != before.get(run_id):
                self._tell_of(before.get(run_id), new)

    def _mirror_slot(self, summary: RunSummary) -> None:
        """Gives a run the slot or the place in the queue that its summary says. A queued run keeps its place."""
        if summary.status == "running":
            self.admission.give_slot(summary.id, summary.workflow)
            return
        if summary.status == "waiting" or summary.id in self.admission.executing:
            self.admission.leave(summary.id, summary.workflow)
        if summary.status == "queued":
            self.admission.enqueue(summary.id, summary.workflow)

    def _forget(self, summary: RunSummary) -> None:
        self.admission.leave(summary.id, summary.workflow)
        self._forget_waits(summary)
        self._remove(summary.id)

    def _forget_waits(self, summary: RunSummary) -> None:
        self.waiters.update(summary, replace(summary, waits={}))

    def _tell_of(self, old: RunSummary | None, new: RunSummary | None) -> None:
        if new:
            self.heard[new.id] = new
        for react in self.on_mirror:
            react(old, new if new and new.is_live else None)

    def _unload(self, run_id: str) -> None:
        if execution := self._loaded.pop(run_id, None):
            execution.close()

    async def _take_in_held(self, changed: dict[str, Json]) -> None:
        for run_id, is_held in changed.items():
            if is_held:
                self.held[run_id] = -math.inf
            else:
                self.held.pop(run_id, None)

    def _drop_pass(self) -> None:
        self.stale |= self._touched
        self.outbox, self.changed = [], {}
        self._charges.roll_back()
        self._begin_pass()

    def _begin_pass(self) -> None:
        self._touched, self._received, self._alarms_before = set(), set(), {}
