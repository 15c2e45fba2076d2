"""The activity by which Temporal has a run executed. It lasts for as long as the run executes on this replica."""

import asyncio
import time
from functools import partial

from agentd.fleet.runs import SharedRuns
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.waiters import alarm_of
from agentd.telemetry.log import Log
from agentd.workflow.state import Run

SHORT_WAIT = 1.0
"""A wait that ends sooner than this is kept by the replica, since Temporal's timers are no finer."""
_LONGEST_TIMER = 365 * 86400.0
_WHILE_ELSEWHERE = 5.0
_WHILE_FULL = 0.5


class RunActivity:
    """Hands each run that is delivered here to the loop. Only the store says where a run executes.

    So a retry finds a run with its holder and leaves it there, and a run goes on if Temporal gives up on its activity.
    """

    def __init__(self, runs: SharedRuns, inbox: Inbox, log: Log) -> None:
        self._runs = runs
        self._inbox = inbox
        self._log = log
        self._departures: dict[str, asyncio.Event] = {}
        runs.on_departed.append(self._on_departed)

    async def execute(self, run_id: str) -> float | None:
        """Returns the seconds after which the run next needs it, if it does without being woken."""
        runs = self._runs
        runs.attended[run_id] += 1
        try:
            while True:
                await self.receive([run_id])
                while run_id in runs.executing:
                    await self._departures.setdefault(run_id, asyncio.Event()).wait()
                if run_id in runs.admission.executing:
                    return self._until_another_try(run_id)
                if (seconds := self._until_alarm(run_id)) is None or seconds >= SHORT_WAIT or runs.is_leaving:
                    return seconds
                await asyncio.sleep(seconds)
        finally:
            runs.attended[run_id] -= 1
            if not runs.attended[run_id]:
                del runs.attended[run_id]

    async def receive(self, run_ids: list[str]) -> list[str]:
        """Takes on those of these runs that need a replica, and returns them."""
        taken = await self._inbox.submit(partial(self._receive, run_ids))
        for run_id, last_holder in taken.items():
            if last_holder:
                self._log.bind(run_id=run_id).warn("fleet.takeover", replica=last_holder)
        return list(taken)

    async def _receive(self, run_ids: list[str]) -> dict[str, str | None]:
        holders = {run_id: self._runs.holds.holders.get(run_id) for run_id in run_ids}
        return {run_id: holder for run_id, holder in holders.items() if await self._runs.receive(run_id)}

    def _until_another_try(self, run_id: str) -> float:
        if run_id in self._runs.holds.holders:
            return _WHILE_ELSEWHERE
        return 0 if self._runs.is_leaving else _WHILE_FULL

    def _until_alarm(self, run_id: str) -> float | None:
        summary = self._runs.live.get(run_id)
        if (alarm := alarm_of(summary) if summary else None) is None:
            return None
        return min(max(alarm - time.time(), 0), _LONGEST_TIMER)

    def _on_departed(self, run: Run) -> None:
        if departure := self._departures.pop(run.id, None):
            departure.set()
