"""The Temporal workflows. They are replayed from their histories, so a change to what one does needs a new name.

That is also why the core advances in a local activity, within the run's workflow task: its result is then recorded.
Replayed as workflow code, it could come out otherwise, since CEL walks a map in another order in each process.
"""

from contextlib import suppress
from datetime import timedelta
from itertools import count
from typing import Any

from msgspec.structs import replace
from temporalio import workflow
from temporalio.common import RetryPolicy

from agentd.fleet.messages import Errand, Memo, Parcel, Plan, Visit

ADVANCE, PERFORM, LEAD, ANSWER = "agentd.advance", "agentd.perform", "agentd.lead", "agentd.answer"
SILENCE = timedelta(seconds=10)
"""A replica that says nothing for this long is taken for dead."""
BRIEF_SILENCE = SILENCE / 2
"""A task that is harmless to repeat goes to another replica after only this long."""
MOST_AT_ONCE = 1000
LONG_HISTORY = 2000
"""Past this many events, or as many kilobytes, a run goes on in a new history once it has no work in flight."""
_TOO_LONG = 5
"""At this many times that, it starts no work until it has done so."""

_RETRY = RetryPolicy(initial_interval=timedelta(seconds=0.25), maximum_interval=timedelta(seconds=2))
_UNTIL_DONE: dict[str, Any] = {
    "heartbeat_timeout": SILENCE,
    "start_to_close_timeout": timedelta(days=3650),
    "retry_policy": _RETRY,
}
_UNTIL_ANSWERED: dict[str, Any] = _UNTIL_DONE | {"heartbeat_timeout": BRIEF_SILENCE}


def leader_queue(queue: str) -> str:
    return f"{queue}.leader"


def election_queue(queue: str) -> str:
    return f"{queue}.election"


async def _ask_leader(request: Parcel) -> Parcel:
    queue = leader_queue(workflow.info().task_queue)
    answer: Parcel = await workflow.execute_activity(
        ANSWER, request, task_queue=queue, result_type=Parcel, **_UNTIL_ANSWERED
    )
    return answer


@workflow.defn(name="agentd.run.1", sandboxed=False)
class RunWorkflow:
    """Advances one run, and does as the core says. A retry of its work never repeats a call: see `Errands`."""

    @workflow.init
    def __init__(self, memo: Memo) -> None:
        self._is_woken = memo.is_woken
        self._running: dict[str, workflow.ActivityHandle[int]] = {}

    @workflow.signal
    def wake(self) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, memo: Memo) -> None:
        orders = None
        for visits in count():
            memo, age = self._collect(memo), _age(visits)
            if age >= 1 and not (self._running or orders):
                workflow.continue_as_new(memo)
            room = 0 if age >= _TOO_LONG else MOST_AT_ONCE - len(self._running)
            plan: Plan = await workflow.execute_local_activity(
                ADVANCE,
                Visit(memo, tuple(self._running), room, orders),
                result_type=Plan,
                start_to_close_timeout=timedelta(minutes=5),
                retry_policy=_RETRY,
            )
            memo = plan.memo
            for key in plan.stop:
                self._running.pop(key).cancel()
            for key in plan.start:
                errand = Errand(memo.run, key, memo.length)
                self._running[key] = workflow.start_activity(PERFORM, errand, result_type=int, **_UNTIL_DONE)
            orders = plan.report and await _ask_leader(plan.report)
            if plan.is_over:
                return
            if not (orders or plan.is_ready or (not room and not self._running)):
                with suppress(TimeoutError):
                    await workflow.wait_condition(self._has_news, timeout=plan.wait)

    def _has_news(self) -> bool:
        return self._is_woken or any(handle.done() for handle in self._running.values())

    def _collect(self, memo: Memo) -> Memo:
        done = [key for key, handle in self._running.items() if handle.done()]
        length = max([memo.length, *(self._running.pop(key).result() for key in done)])
        is_woken, self._is_woken = self._is_woken, False
        return replace(memo, length=length, is_woken=is_woken)


def _age(visits: int) -> float:
    """Temporal's figures stand still within a workflow task, so the visits are counted too."""
    info = workflow.info()
    return max(visits, info.get_current_history_length(), info.get_current_history_size() / 1000) / LONG_HISTORY


@workflow.defn(name="agentd.ask.1", sandboxed=False)
class AskWorkflow:
    """Carries a command or a webhook to the leader."""

    @workflow.run
    async def run(self, request: Parcel) -> Parcel:
        return await _ask_leader(request)


@workflow.defn(name="agentd.election.1", sandboxed=False)
class ElectionWorkflow:
    """Whoever holds its one activity leads. Each retry is a new term, and adds nothing to the history."""

    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity(LEAD, task_queue=election_queue(workflow.info().task_queue), **_UNTIL_DONE)
