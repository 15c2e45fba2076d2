"""The leader's view of the runs: their summaries and their slots, and the letters that they have yet to take.

A run advances elsewhere, so whatever is posted to it becomes a letter. That is saved with the change that posted it,
and kept until the run reports that it has it.
"""

import math

import msgspec
from msgspec.structs import replace

from agentd.base.effects import StartRun
from agentd.base.events import Cancelled, Record, Resolved, RunStarted
from agentd.base.messages import Usage
from agentd.base.outcomes import Done
from agentd.base.redaction import Redactor
from agentd.base.text import clip
from agentd.fleet.copies import Copies
from agentd.fleet.messages import Memo, Orders, Report
from agentd.journal.journal import Journal
from agentd.journal.summary import RunSummary
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.runs.admission import Admission
from agentd.runtime.runs.clock import ClockStep
from agentd.runtime.runs.manager import OnSpend, Runs
from agentd.workflow.execution import Execution, Input
from agentd.workflow.state import Run


class Docket(msgspec.Struct, omit_defaults=True):
    """What the leader keeps on a live run, beside its summary. It is stored."""

    length: int = 0
    """Of the run's journal, at its latest report."""
    spent: int = 0
    sent: int = 0
    letters: dict[int, Input] = {}
    owned: list[str] = []
    """The runs that are cancelled once it no longer waits for them."""


class Roster(Runs):
    """The `Runs` of a leader, which admits runs and posts letters to them, but advances none."""

    def __init__(
        self,
        copies: Copies,
        journal: Journal,
        registry: WorkflowRegistry,
        redactor: Redactor,
        admission: Admission,
        on_spend: OnSpend,
        job: str,
    ) -> None:
        super().__init__(journal, registry, redactor, admission, on_spend, job)
        self.dockets: dict[str, Docket] = {}
        self.to_wake: dict[str, Memo] = {}
        """Like `outbox`, for once it is saved."""
        self._copies = copies

    async def load(self) -> None:
        """After `adopt`. A run keeps its slot from one leader to the next, and the last may have owed it a signal."""
        self.dockets = msgspec.convert(await self.journal.items("docket/"), dict[str, Docket], str_keys=True)
        for summary in self.live.values():
            if summary.status == "running":
                self.admission.give_slot(summary.id, summary.workflow)
            if any(isinstance(letter, Cancelled) for letter in self._docket(summary.id).letters.values()):
                del self._unfinished[summary.workflow][summary.id]
        self.wake_busy(silent_since=math.inf)

    def wake_busy(self, silent_since: float) -> None:
        """A run's workflow may have been ended by hand, or lost with Temporal's data. Then this starts another."""
        for summary in self.live.values():
            if summary.updated_at < silent_since and (summary.status == "running" or self._docket(summary.id).letters):
                self._wake(summary.id)

    async def post(self, run_id: str, event: Input | None) -> None:
        self._wake(run_id)
        if event is not None:
            docket = self._docket(run_id)
            docket.sent += 1
            docket.letters[docket.sent] = self.redactor.with_markers(event)
            self._file(self.live[run_id], is_busy=True)

    def hold(self, run_id: str, *, is_stale: bool) -> None:
        """A fleet's run keeps the payload that it was started with."""

    async def follow_clock(self, step: ClockStep) -> None:
        """A fleet's runs go by the clocks of the replicas that advance them."""

    async def admit(self) -> None:
        while run_id := self.admission.admit(self.now):
            self._keep(replace(self.live[run_id], status="running", updated_at=self.now))
            self._wake(run_id)
            if self._docket(run_id) == Docket():
                self.to_wake[run_id] = Memo(run_id, has_slot=True)

    async def cancel(self, run_id: str, reason: str) -> bool:
        """At once, it no longer counts against its workflow's `max_runs`."""
        summary = self.live.get(run_id)
        if summary is None or run_id not in self._unfinished[summary.workflow]:
            return False
        del self._unfinished[summary.workflow][run_id]
        return await super().cancel(run_id, reason)

    async def loaded(self, run_id: str) -> Run:
        with self._copies.of(run_id) as copy:
            await copy.catch_up()
            return copy.run

    async def opening(self, run_id: str) -> Run:
        """The run as it began. Its id and its config are all that an inline effect reads."""
        return Run.fold(run_id, await self._copies.shared.chunk(run_id, 0))

    def is_news(self, report: Report) -> bool:
        return report.run in self.live and report.length >= self._docket(report.run).length

    def answered(self, run_id: str) -> set[str]:
        """The keys of the run's effects whose outcomes are on their way to it."""
        return {letter.key for letter in self._docket(run_id).letters.values() if isinstance(letter, Resolved)}

    def own(self, run_id: str, effect: object, outcome: object) -> None:
        if isinstance(effect, StartRun) and effect.owned and isinstance(outcome, Done):
            self._docket(run_id).owned.append(outcome.value)

    async def hear(self, report: Report) -> None:
        docket, standing, ended = self._docket(report.run), report.standing, report.standing.ended
        if report.spent > docket.spent:
            self.on_spend(self.live[report.run].workflow, Usage(report.spent - docket.spent), self.now)
        docket.length, docket.spent = report.length, report.spent
        docket.letters = {number: each for number, each in docket.letters.items() if number > standing.seen}
        unwanted = []
        if ended or not (docket.letters or report.is_ready):
            awaited = {getattr(wait, "run", None) for wait in standing.waits.values()}
            unwanted = [each for each in docket.owned if each not in awaited]
            docket.owned = [each for each in docket.owned if each in awaited]
        summary = replace(self.live[report.run], waits=standing.waits, steps=report.steps, usage=report.usage)
        if ended is None:
            self._file(summary, standing.is_busy or bool(docket.letters))
        else:
            status, error = self._place(summary.id, False, ended), clip(ended.error, 500)
            self._keep(replace(summary, status=status, updated_at=self.now, error=error))
            self.journal.put(f"docket/{summary.id}", None)
            del self.dockets[summary.id]
            run = await self.opening(summary.id)
            run.ended, run.did_work = ended, report.did_work
            await self._end(run, ended)
        for each in unwanted:
            await self._disown(each, summary.id)

    def orders(self, run_id: str, cleared: tuple[str, ...]) -> Orders:
        letters = self.dockets[run_id].letters if run_id in self.dockets else {}
        return Orders(run_id in self.admission.executing, dict(letters), cleared)

    async def _begin(self, execution: Execution, first: Record, started: RunStarted) -> None:
        """The records are written at once, for any replica to read. There is no run until its summary is saved."""
        run = execution.run
        records = [first, *execution.accept(self.redactor.with_markers(started), self.now)]
        await self._copies.shared.append(run.id, 0, records)
        self.outbox += ((run, record) for record in records)
        self._keep(replace(self.live[run.id], updated_at=self.now))

    def _docket(self, run_id: str) -> Docket:
        return self.dockets.setdefault(run_id, Docket())

    def _wake(self, run_id: str) -> None:
        self.to_wake[run_id] = Memo(run_id, is_woken=True)

    def _file(self, summary: RunSummary, is_busy: bool) -> None:
        """A wait that has been answered is over at once, so that nobody answers it again."""
        answered = self.answered(summary.id)
        waits = {key: wait for key, wait in summary.waits.items() if key not in answered}
        self._keep(replace(summary, status=self._place(summary.id, is_busy), updated_at=self.now, waits=waits))
        self.journal.put(f"docket/{summary.id}", self._docket(summary.id))
