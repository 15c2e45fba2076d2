"""The activity that carries out a piece of work, and records its outcome.

Temporal retries it until it returns. A call is still sent at most once: the replica that is about to send it first
claims it in the run's journal, and whoever finds a claim with no outcome records that the call is in doubt.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from temporalio import activity

from agentd.base.effects import AskPerson, Work
from agentd.base.events import Idled, Noted, Record, Requested, Resolved
from agentd.base.messages import Usage
from agentd.base.outcomes import Decision, InDoubt, Question, Reply
from agentd.base.redaction import Redactor
from agentd.fleet.copies import Copies, Copy
from agentd.fleet.messages import Errand
from agentd.runtime.effects.executor import EffectExecutor
from agentd.workflow.execution import Execution, Input
from agentd.workflow.state import Run

STALL = 1.0
"""A longer delay is not charged to a run's deadline."""
_CLAIM = "+sent"
_LOOK_AGAIN = 0.5


def is_claimed(run: Run, key: str) -> bool:
    return run.find(f"{key}/{_CLAIM}") is not None


def now_for(run: Run) -> float:
    """Replicas' clocks differ, and a journal's never goes back."""
    return max(time.time(), run.updated_at)


class Errands:
    """The `perform` activity, and the total of the tokens that it has used on this replica."""

    def __init__(
        self,
        copies: Copies,
        executor: EffectExecutor,
        redactor: Redactor,
        replica: str,
        wake: Callable[[str], Awaitable[None]],
    ) -> None:
        self.usage = Usage()
        self._copies = copies
        self._executor = executor
        self._redactor = redactor
        self._replica = replica
        self._wake = wake

    async def perform(self, errand: Errand) -> int:
        """Returns the journal's length. Work that is still wanted outlasts an attempt that Temporal gives up on."""
        with self._copies.of(errand.run) as copy:
            if errand.key not in copy.flights:
                length = errand.length if activity.info().attempt == 1 else None
                copy.fly(errand.key, self._fly(errand, length))
            flight = copy.flights[errand.key]
            try:
                await asyncio.wait([flight])
            except asyncio.CancelledError:
                if not activity.is_worker_shutdown():
                    await copy.catch_up()
                raise
            if not flight.cancelled():
                flight.result()
            return len(copy.records)

    async def _fly(self, errand: Errand, length: int | None) -> None:
        with self._copies.of(errand.run) as copy:
            if not await copy.catch_up(length):
                return
            await copy.change(partial(self._claim, errand.key))
            if isinstance(work := copy.run.work.get(errand.key), Work):
                ask = partial(self._ask, copy, errand.key)
                outcome = await self._executor.perform(copy.run, errand.key, work, ask)
                if isinstance(outcome, Reply):
                    self.usage += outcome.usage
                await self._post(copy, Resolved(errand.key, outcome))

    async def _claim(self, key: str, execution: Execution) -> list[Record]:
        run, now, records = execution.run, now_for(execution.run), list[Record]()
        if key in run.work and (idle := now - run.updated_at) > STALL:
            records += execution.accept(Idled(idle), now)
        if key in run.work and run.work[key].leaves_doubt:
            event = Resolved(key, InDoubt()) if is_claimed(run, key) else Noted(f"{key}/{_CLAIM}", self._replica)
            records += execution.accept(event, now)
        return records

    async def _post(self, copy: Copy, event: Input) -> None:
        async def accept(execution: Execution) -> list[Record]:
            return execution.accept(marked, now_for(execution.run))

        marked = self._redactor.with_markers(event)
        await copy.change(accept)

    async def _ask(self, copy: Copy, call: str, question: Question) -> Decision:
        """A server's question in the middle of a call. Its answer may be recorded by any replica."""
        key, until = f"{call}/ask{len(copy.run.node(call).children)}", time.time() + copy.run.config.approval_timeout
        copy.run.node(key)  # Another question may come before this one is saved.
        await self._post(copy, Requested(key, AskPerson(question.text, until, question.schema)))
        await self._wake(copy.id)
        while key in copy.run.waits:
            await asyncio.sleep(_LOOK_AGAIN)
            await copy.catch_up()
        last = copy.run.node(key).last
        return (
            last.outcome if isinstance(last, Resolved) and isinstance(last.outcome, Decision) else Decision("expired")
        )
