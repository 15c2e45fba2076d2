"""The local activity that takes a run as far as it can go, and tells its workflow what to do next."""

import hashlib
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from agentd.base import effects, outcomes
from agentd.base.effects import Inline, Work
from agentd.base.events import Idled, Noted, Record, Resolved, Signalled, Steered
from agentd.base.redaction import Redactor
from agentd.base.values import canonical
from agentd.fleet.copies import Copies, Copy
from agentd.fleet.errands import STALL, is_claimed, now_for
from agentd.fleet.messages import Memo, Orders, Plan, Report, Standing, Visit
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.observe.run_log import RunLogger
from agentd.runtime.settings.root import Settings
from agentd.workflow.execution import Execution, Input
from agentd.workflow.state import Run

_RECORDS_PER_SAVE = 1000
_LONGEST_TIMER = 365 * 86400.0
_TAKEN = "+letters"
"""The key of a note that remembers the last signal or steer handled, so that a redelivery is ignored."""

Settled = list[tuple[str, Work | Inline, outcomes.Outcome]]


class Advancing:
    """The `advance` activity, which steps a run's core and settles the inline effects that need no leader."""

    def __init__(
        self,
        copies: Copies,
        inline_effects: InlineEffects,
        run_logger: RunLogger,
        redactor: Redactor,
        settings: Callable[[], Settings],
    ) -> None:
        self._copies = copies
        self._inline_effects = inline_effects
        self._run_logger = run_logger
        self._redactor = redactor
        self._settings = settings

    async def advance(self, visit: Visit) -> Plan:
        """Advances a run and plans its next move. Repeating a visit changes nothing that it has already changed."""
        memo, orders = visit.memo, Orders(visit.memo.has_slot)
        if visit.orders:
            if answered := await self._copies.shared.unwrap(visit.orders, Orders):
                orders = answered
            else:  # They were swept away, so the leader must be asked again.
                memo = replace(memo, is_woken=True)
        memo = replace(memo, has_slot=orders.has_slot, seen=max([memo.seen, *orders.letters]))
        with self._copies.of(memo.run) as copy:
            if not await copy.catch_up(None if memo.is_woken else memo.length):
                return Plan(memo, is_over=True)
            settled = Settled()
            await copy.change(partial(self._advance, copy, orders, {*visit.running}, settled))
            for each in settled:
                self._run_logger.settled(copy.run, *each)
            plan, report = self._plan(copy, memo, visit, orders)
        return replace(plan, report=report and await self._copies.shared.wrap(report))

    async def _advance(
        self, copy: Copy, orders: Orders, running: set[str], settled: Settled, execution: Execution
    ) -> list[Record]:
        run, now, passed = execution.run, now_for(execution.run), {*running, *orders.cleared}
        has_news = isinstance(copy.records[-1].event, Resolved | Noted)
        is_at_rest = run.root.is_waiting and not has_news
        is_stalled = now - run.updated_at > STALL and not (is_at_rest or running & run.work.keys())
        records = execution.accept(Idled(now - run.updated_at) if is_stalled else None, now)
        settled.clear()
        for event in self._unread(run, orders):
            records += execution.accept(event, now)
        while orders.has_slot:
            for key, effect in list(run.work.items()):
                if key in passed or key not in run.work or is_claimed(run, key):
                    continue
                passed.add(key)
                if not self._is_leaders(effect) and (outcome := await self._inline_effects.settle(run, effect)):
                    settled.append((key, effect, outcome))
                    records += execution.accept(self._redactor.with_markers(Resolved(key, outcome)), now)
            if not execution.is_ready or len(records) >= _RECORDS_PER_SAVE:
                break
            records += execution.advance(None, now).records
        return records

    def _unread(self, run: Run, orders: Orders) -> list[Input]:
        note = run.find(_TAKEN)
        taken = note.last.value if note and isinstance(note.last, Noted) else 0
        unread: list[Input] = []
        for number, letter in orders.letters.items():
            if isinstance(letter, Resolved) and isinstance(letter.outcome, outcomes.Catalogue):  # It is checked here.
                unread.append(
                    replace(letter, outcome=replace(letter.outcome, revision=self._inline_effects.revision()))
                )
            elif not isinstance(letter, Signalled | Steered):
                unread.append(letter)
            elif number > taken:
                unread += letter, Noted(_TAKEN, number)
        return unread

    def _is_leaders(self, effect: Work | Inline) -> bool:
        if isinstance(effect, effects.ListTools):  # Only it knows the workflows that a model has defined.
            return effect.workflows and "workflow_define" in self._settings().control_tools
        return isinstance(effect, Inline) and effect.uses_shared_state

    def _plan(self, copy: Copy, memo: Memo, visit: Visit, orders: Orders) -> tuple[Plan, Report | None]:
        run, is_ready, running = copy.run, copy.execution.is_ready, {*visit.running}
        budget = self._settings().intelligence.budget
        has_budget = bool(budget.lifetime_tokens or budget.windows)
        fresh = {key: each for key, each in run.work.items() if key not in running and memo.has_slot}
        asks: dict[str, Work | Inline] = {key: each for key, each in fresh.items() if isinstance(each, Inline)}
        work = [key for key in fresh if key not in asks][: visit.room]
        for key in work:
            if has_budget and isinstance(ask := run.work[key], effects.AskModel) and key not in orders.cleared:
                asks[key] = effects.AskModel((), model=ask.model)
        standing = Standing(bool(run.work or is_ready), dict(run.waits), memo.seen, run.ended)
        told = _digest(standing, copy.spent if has_budget else 0)
        is_due = asks or memo.is_woken or told != memo.told
        report = None
        if is_due:
            report = Report(
                run=run.id,
                length=len(copy.records),
                standing=standing,
                asks=asks,
                is_ready=is_ready,
                did_work=run.did_work,
                steps=run.root.steps,
                usage=run.root.usage,
                spent=copy.spent,
            )
        if not (standing.is_busy and memo.has_slot):
            copy.rest()
        alarm = min(filter(None, (wait.due_at for wait in run.waits.values())), default=None)
        plan = Plan(
            replace(memo, length=len(copy.records), is_woken=False, told=told),
            start=tuple(key for key in work if key not in asks),
            stop=tuple(key for key in visit.running if key not in run.work),
            is_ready=is_ready and memo.has_slot,
            is_over=run.ended is not None,
            wait=alarm and min(max(alarm - time.time(), 0.001), _LONGEST_TIMER),
        )
        return plan, report


def _digest(standing: Standing, spent: int) -> str:
    """Empty for a run that has only just been given its slot, which the leader need not be told."""
    return hashlib.sha256(canonical([standing, spent])).hexdigest()[:16] if spent or standing != Standing() else ""
