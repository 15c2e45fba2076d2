"""The supervisor's loop: wait, decide, save, and only then act."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from agentd.base.effects import AskPerson, AwaitResource, Compute, Work
from agentd.base.events import Abandoned, Noted, Record, Requested, Resolved, RunEnded, StepEnded
from agentd.base.outcomes import Decision, Outcome, Question
from agentd.runtime.control.ports import ABANDONED, Observer
from agentd.runtime.effects.computer import Computer
from agentd.runtime.effects.executor import EffectExecutor
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.effects.outages import Outages
from agentd.runtime.effects.outbound import QueueNote
from agentd.runtime.instance import Instance
from agentd.runtime.observe.run_log import RunLogger
from agentd.runtime.observe.troubles import Troubles
from agentd.runtime.runs.clock import read_clocks
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.pressure import RECHECK
from agentd.runtime.triggers.watches import Watches
from agentd.workflow.execution import Input
from agentd.workflow.node import QUEUED
from agentd.workflow.state import Run

_RECORDS_PER_SAVE = 1000
_LONGEST_NAP = 10.0
"""Timers are checked against the wall clock this often, since the loop's own clock stops during suspend."""
_STALL = 1.0
_LOW_SHARE = 0.002
"""Of a pass, in seconds. On a slow disk it is as long as a save, or low runs would hardly move."""


class Loop:
    """The only writer of an instance. Its engine calls `make_pass` and `wait` in turn, within `started`."""

    def __init__(
        self,
        instance: Instance,
        inbox: Inbox,
        inline_effects: InlineEffects,
        executor: EffectExecutor,
        computer: Computer,
        outages: Outages,
        watches: Watches,
        run_logger: RunLogger,
    ) -> None:
        self.fires_triggers = False
        self.admits = False
        self.observers: list[Observer] = []
        self._instance = instance
        self._runs = instance.runs
        self._inbox = inbox
        self._inline_effects = inline_effects
        self._executor = executor
        self._computer = computer
        self._outages = outages
        self._watches = watches
        self._troubles = Troubles(instance, watches)
        self._run_logger = run_logger
        self._tasks = asyncio.TaskGroup()
        self._last_save_took = 0.0
        self._decided_at = read_clocks()
        self._announced = 0
        """How many of this pass's records the announcer has seen."""
        self._to_start: list[tuple[Run, str, Work]] = []
        self._effects: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._questions: dict[tuple[str, str], asyncio.Future[Decision]] = {}

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Entering waits for the triggers' subscriptions. Leaving drops the work still in flight, unrecorded."""
        async with self._tasks:
            try:
                self._inbox.submit(self._instance.review_budget_waits)
                await self.make_pass()
                while not self._watches.are_established():
                    await self.wait()
                    await self.make_pass()
                self.fires_triggers = self.admits = True
                yield
            finally:
                for task in self._effects.values():
                    task.cancel()
                self._watches.close()
                self._outages.close()
                self._executor.release_all()
                await self._computer.close()

    async def make_pass(self) -> None:
        await self._decide()
        await self._save()
        self._act()

    async def wait(self) -> None:
        """Returns when there may be something to decide."""
        now = time.time()
        alarms = [self._runs.timers.next_alarm]
        if self.fires_triggers:
            alarms.append(self._instance.announcer.lasting.next_alarm)
        if self._is_firing:
            alarms.append(self._instance.triggers.next_alarm(now))
        if self._is_admitting and (seconds := self._outages.due_in()) is not None:
            alarms.append(now + seconds)
        if self._runs.admission.pressure.shed and self._runs.admission.queued:
            alarms.append(now + RECHECK)
        soonest = min([self._instance.prune_at, *(min(at, now + _LONGEST_NAP) for at in alarms if at is not None)])
        if self._runs.ready or soonest <= now:
            await asyncio.sleep(0)
        else:
            await self._inbox.wait(soonest - now)

    async def _decide(self) -> None:
        instance, runs = self._instance, self._runs
        self._decided_at = read_clocks()
        await instance.tick(self._decided_at)
        now = runs.now
        await self._inbox.work(runs.journal.take_turn)
        await self._outages.tend(may_wake=self._is_admitting)
        for run_id in runs.timers.due(now):
            await runs.post(run_id, None)
            if len(runs.outbox) > _RECORDS_PER_SAVE:
                break
        if self._is_firing:
            await instance.triggers.fire_due(now)
        if instance.prune_at <= now:
            await instance.prune()
        if self.fires_triggers:  # Before that, it is not yet known what is down.
            self._troubles.review(now)
        await self._advance_those_ready()

    async def _advance_those_ready(self) -> None:
        """Runs of low priority get only a little of each pass, so that a long loop in one holds up no other."""
        runs = self._runs
        enough, left_for_low = len(runs.outbox) + _RECORDS_PER_SAVE, max(_LOW_SHARE, self._last_save_took)
        while True:
            await self._announce()
            if self._is_admitting:
                await runs.admit()
            run_id = next((each for each in runs.ready if left_for_low > 0 or not runs.is_low(each)), None)
            if run_id is None or len(runs.outbox) >= enough:
                return
            is_low, began = runs.is_low(run_id), time.monotonic()
            await self._advance(run_id)
            if is_low:
                left_for_low -= time.monotonic() - began

    async def _announce(self) -> None:
        """What a person is to be told is staged beside its cause, so that the two are saved together."""
        records = self._runs.outbox[self._announced :]
        self._announced += len(records)
        await self._instance.announcer.catch_up(records, self._inline_effects.is_repeatable)

    async def _advance(self, run_id: str) -> None:
        run, (records, work) = await self._runs.advance(run_id)
        asked = {each.event.key: each.event.effect for each in records if isinstance(each.event, Requested)}
        for key, effect in (work | asked).items():
            if not run.is_pending(key):
                continue
            if outcome := self._outages.hold_back(run, key, effect) or await self._inline_effects.settle(run, effect):
                self._run_logger.settled(run, key, effect, outcome)
                await self._post(run, Resolved(key, outcome))
            elif isinstance(effect, Work):
                self._to_start.append((run, key, effect))

    async def _save(self) -> None:
        runs, clock = self._runs, self._instance.clock
        clock.stage()
        began = time.monotonic()
        await runs.journal.commit()
        self._last_save_took = time.monotonic() - began
        if abs(time.time() - runs.now) > _STALL:  # The store has stalled, or the clock has been set.
            await self._instance.tick(after := read_clocks())
            runs.excuse(after.uptime - self._decided_at.uptime)
            await runs.journal.commit()

    def _act(self) -> None:
        outbox, self._runs.outbox, self._announced = self._runs.outbox, [], 0
        for run, record in outbox:
            self._run_logger.tell(run, record)
            self._follow(run, record)
        for run in {run.id: run for run, _ in outbox}.values():
            if run.id not in self._runs.executing:
                self._executor.rest(run)
                self._computer.rest(run.id)
        for run, key, effect in self._to_start:
            if run.work.get(key) is effect:  # It may have been given up, and even asked for again by a retry.
                self._start(run, key, effect)
        self._to_start.clear()
        changed, self._runs.changed = self._runs.changed, {}
        saved = [(changed.get(run.id) or self._runs.live[run.id], record) for run, record in outbox]
        for observer in self.observers:
            observer(list(changed.values()), saved)
        self._watches.reconcile(self._tasks)
        self._outages.watch(self._tasks, self._inbox.wake)
        self._inbox.answer()

    @property
    def _is_firing(self) -> bool:
        return self.fires_triggers and not self._instance.is_paused

    @property
    def _is_admitting(self) -> bool:
        return self.admits and not self._instance.is_paused

    def _follow(self, run: Run, record: Record) -> None:
        """Brings the watches, the open questions and the work in flight in line with a saved record."""
        match event := record.event:
            case Requested(_, AwaitResource(server, uri)):
                self._watches.refresh(server, uri)
            case Resolved(key, Decision() as decision) if (run.id, key) in self._questions:
                self._questions.pop((run.id, key)).set_result(decision)
            case Abandoned(key) | Resolved(key) if (run.id, key) in self._questions:
                self._questions.pop((run.id, key)).set_result(Decision("expired"))
            case Abandoned(key) | Resolved(key) if (run.id, key) in self._effects:
                self._effects.pop((run.id, key)).cancel(ABANDONED)
            case StepEnded():
                self._executor.release(run, event.status, event.key)
            case RunEnded():
                self._executor.release(run, event.status)

    def _start(self, run: Run, key: str, effect: Work) -> None:
        self._effects[run.id, key] = self._tasks.create_task(self._perform(run, key, effect))

    def _is_awaited(self, run: Run, key: str, effect: Work) -> bool:
        """Whether its run still waits for some work that was started here."""
        return run.work.get(key) is effect

    async def _perform(self, run: Run, key: str, effect: Work) -> None:
        outcome: Outcome
        if isinstance(effect, Compute):
            outcome = await self._computer.compute(run, key)
        else:
            persistence = self._outages.persistence(run, key)
            note = QueueNote(key in run.queued, partial(self._note_queued, run, key, effect))
            outcome = await self._executor.perform(run, key, effect, partial(self._ask, run, key), persistence, note)
            outcome = await self._computer.vet(run, outcome)
        del self._effects[run.id, key]
        is_patient = run.config.priority != "high" and not run.waits  # A timeout must not overtake the outcome.
        self._inbox.submit(partial(self._resolve, run, key, effect, outcome), is_patient=is_patient, is_private=True)

    def _note_queued(self, run: Run, key: str, effect: Work, is_queued: bool) -> asyncio.Future[None]:
        async def record() -> None:
            if self._is_awaited(run, key, effect):
                await self._post(run, Noted(key + QUEUED, is_queued))

        return self._inbox.submit(record, is_private=True)

    async def _resolve(self, run: Run, key: str, effect: Work, outcome: Outcome) -> None:
        await self._post(run, Resolved(key, await self._outages.hear(run, key, effect, outcome)))
        self._runs.hurry_if_high(run.id)

    async def _ask(self, run: Run, call: str, question: Question) -> Decision:
        """Records a question that a server asks in the middle of a call, and waits for its answer."""
        answer = asyncio.Future[Decision]()

        async def record() -> Decision | None:
            latest = await self._runs.loaded(run.id) if run.id in self._runs.executing else None
            if latest is None or not latest.is_pending(call):
                return Decision("expired")
            request = AskPerson(question.text, self._runs.now + run.config.approval_timeout, question.schema)
            if isinstance(outcome := await self._inline_effects.settle(latest, request), Decision):
                return outcome
            key = f"{call}/ask{len(latest.node(call).children) + 1}"
            self._questions[run.id, key] = answer
            await self._post(latest, Requested(key, request))
            return None

        return await self._inbox.submit(record) or await asyncio.shield(answer)

    async def _post(self, run: Run, event: Input) -> None:
        if run.id in self._runs.live:
            await self._runs.post(run.id, event)
