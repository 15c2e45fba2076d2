"""A replica's loop. It is that of one machine, with a pass that another replica can overtake."""

import time
from collections.abc import Coroutine

from agentd.base.effects import Work
from agentd.base.events import Abandoned, Record, Resolved
from agentd.base.outcomes import Decision, Outcome
from agentd.fleet.instance import SharedInstance
from agentd.fleet.presence import SILENCE
from agentd.fleet.runs import SharedRuns
from agentd.journal.shared_store import Overtaken
from agentd.runtime.control.ports import ABANDONED
from agentd.runtime.loop import Loop
from agentd.runtime.runs.clock import Reading, read_clocks
from agentd.workflow.state import Run

_FRESH_FOR = SILENCE / 2
"""Work that is older than this when it starts may be of a run that another replica has since taken over."""


class SharedLoop(Loop):
    """The loop of a replica, which takes in what the others have done before each pass.

    Nothing is acted on before it is saved, so a pass that is overtaken is simply dropped and made again.
    """

    _instance: SharedInstance
    _runs: SharedRuns

    async def make_pass(self) -> None:
        is_again = False
        while True:
            try:
                await self._catch_up(takes_turn=is_again or self._needs_turn())
                return await super().make_pass()
            except Overtaken:
                self._instance.log.debug("fleet.overtaken")
                self._drop_pass()
                is_again = True

    async def wait(self) -> None:
        """What came up while a pass was fetching the news has woken nothing but that pass."""
        if self._instance.is_behind or (self._instance.drain_by is not None and not self._runs.is_leaving):
            self._inbox.wake()
        await super().wait()

    def _needs_turn(self) -> bool:
        """Whether that is known already. A pass that finds out later takes the turn then."""
        now = time.time()
        alarm = self._instance.triggers.next_alarm(now) if self._is_firing else None
        return self._inbox.needs_turn or (alarm is not None and alarm <= now)

    async def _catch_up(self, *, takes_turn: bool) -> None:
        instance, runs = self._instance, self._runs
        if instance.drain_by is not None:
            runs.stop_advancing()
        if takes_turn or instance.is_behind:
            readers, instance.readers, instance.is_behind = instance.readers, [], False
            await instance.journal.catch_up(takes_turn=takes_turn)
            for reader in readers:
                reader.set_result(None)
        if runs.stale and not instance.journal.has_turn:
            await instance.journal.catch_up(takes_turn=True)
        for run_id in list(runs.stale):
            await runs.fold_again(run_id)
            self._follow_others(run_id)

    def _drop_pass(self) -> None:
        self._instance.journal.drop()
        self._inbox.take_back()
        self._to_start.clear()
        self._announced = 0

    def _follow_others(self, run_id: str) -> None:
        """Brings the work in flight and the open questions in line with what other replicas have done to a run."""
        run, in_flight = self._runs.here(run_id), self._runs.in_flight.get(run_id, set())
        for key in [key for key in in_flight if run is None or key not in run.work]:
            self._note_landed(run_id, key)
            if task := self._effects.pop((run_id, key), None):
                task.cancel(ABANDONED)
        for key in [key for asker, key in self._questions if asker == run_id]:
            node = run.find(key) if run else None
            if run is None or key.rpartition("/")[0] not in run.work or (node and node.last and key not in run.waits):
                decision = node.outcome if node and isinstance(node.outcome, Decision) else Decision("expired")
                if not (answer := self._questions.pop((run_id, key))).done():
                    answer.set_result(decision)

    async def _decide(self) -> None:
        await super()._decide()
        if self._runs.is_leaving:
            await self._runs.hand_over()
        await self._instance.duties.review(is_leaving=self._runs.is_leaving)

    def _act(self) -> None:
        runs = self._runs
        runs.changed, runs.heard = runs.heard | runs.changed, {}
        super()._act()
        for run in runs.note_saved():  # Each may go on at another replica, so nothing is kept for it.
            self._executor.release(run, "waiting")
            self._computer.rest(run.id)

    def _follow(self, run: Run, record: Record) -> None:
        if isinstance(record.event, Resolved | Abandoned):
            self._note_landed(run.id, record.event.key)
        super()._follow(run, record)

    def _note_landed(self, run_id: str, key: str) -> None:
        if keys := self._runs.in_flight.get(run_id):
            keys.discard(key)
            if not keys:
                del self._runs.in_flight[run_id]

    def _start(self, run: Run, key: str, effect: Work) -> None:
        """A run that was folded again asks once more for a computation that is under way."""
        if key not in self._runs.in_flight[run.id]:
            self._runs.in_flight[run.id].add(key)
            super()._start(run, key, effect)

    def _perform(self, run: Run, key: str, effect: Work) -> Coroutine[None, None, None]:
        return self._perform_if_ours(self._decided_at, run, key, effect)

    async def _perform_if_ours(self, decided_at: Reading, run: Run, key: str, effect: Work) -> None:
        """A call may have been claimed before a freeze or an outage, and since been reported as in doubt."""
        if read_clocks().uptime - decided_at.uptime > _FRESH_FOR:
            await self._instance.have_a_turn()  # That pass cancels this task if the run no longer waits for it.
        await super()._perform(run, key, effect)

    def _is_awaited(self, run: Run, key: str, effect: Work) -> bool:
        """`run` is as it was when the work started, and may since have been folded again, or taken over."""
        latest = self._runs.here(run.id)
        return latest is not None and key in latest.work and key in self._runs.in_flight.get(run.id, ())

    async def _resolve(self, run: Run, key: str, effect: Work, outcome: Outcome) -> None:
        if self._is_awaited(run, key, effect):
            await super()._resolve(run, key, effect, outcome)
