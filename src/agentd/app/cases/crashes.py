"""Running a case again and again: with a crash on each side of every write, and with each of its calls failing."""

import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agentd.app.cases.case import Case
from agentd.app.cases.requests import request_of
from agentd.app.cases.runner import Arrival, Trial
from agentd.app.cases.script import Unscripted
from agentd.base import effects, outcomes
from agentd.base.effects import Call, Effect
from agentd.base.outcomes import Outcome
from agentd.base.text import clip
from agentd.base.values import canonical
from agentd.journal.changes import Changes
from agentd.journal.reports import RunFilter
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.settings.root import Settings
from agentd.workflow.definition import recorded
from agentd.workflow.state import Run
from agentd.workflow.step import Step

_ANOTHER_TRY = re.compile(r"\+\d+$")
_IF_SAFE = "or set `idempotent: true` if making it twice does no harm"


class Crash(Exception):
    """The simulated supervisor dies here."""


class WatchedStore(SqliteStore):
    """A store in memory that says when it is at a moment at which a crash could come: each side of every write."""

    def __init__(self, on_moment: Callable[[str, bool], None]) -> None:
        """`on_moment` hears the moment in words, and whether all that was staged is saved. It may raise `Crash`."""
        super().__init__()
        self.written: tuple[Changes, ...] = ()
        self._on_moment = on_moment

    async def restore(self, written: Iterable[Changes]) -> None:
        """Takes on what another had written by some moment."""
        for changes in written:
            await super().write(changes)
            self.written += (changes,)

    async def write(self, changes: Changes) -> None:
        number = len(self.written) + 1
        self._on_moment(f"before write {number}", False)
        await self.restore([changes])
        self._on_moment(f"after write {number}", True)


class Finding(NamedTuple):
    """What a fault would leave behind, and the setting that mends it."""

    kind: Literal["in doubt", "repeated", "stuck"]
    what: str
    mend: str


@dataclass
class Survey:
    """What has come of a case's faults so far."""

    total: int
    crashes: int = 0
    failures: int = 0
    unscripted: int = 0
    """How many led the run to something that the case has no answer for, so that it was followed only that far."""
    findings: dict[Finding, str] = field(default_factory=dict)
    """Each with the first fault that led to it."""


async def survey(case: Case, settings: Settings) -> AsyncIterator[Survey]:
    """Yields after each fault. What the case leaves in doubt or repeats with no fault is its own business."""
    untroubled = await _FaultyTrial(case, settings).tried()
    so_far = Survey(untroubled.moments + untroubled.performed)
    plans = [(number, None) for number in range(untroubled.moments)]
    for crash_at, fail_at in [*plans, *((None, number) for number in range(untroubled.performed))]:
        trial = await _FaultyTrial(case, settings, crash_at, fail_at).tried()
        so_far.crashes += crash_at is not None
        so_far.failures += fail_at is not None
        so_far.unscripted += trial.is_unscripted
        for finding in trial.findings:
            if finding not in untroubled.findings:
                so_far.findings.setdefault(finding, trial.fault)
        yield so_far


class _Answered(NamedTuple):
    run: Run
    key: str
    outcome: tuple[Outcome, float]


class _FaultyTrial(Trial):
    """A run of a case with at most one fault. The outside outlives a crash, and answers a repeat as it did before."""

    def __init__(self, case: Case, settings: Settings, crash_at: int | None = None, fail_at: int | None = None) -> None:
        super().__init__(case, settings, WatchedStore(self._at_moment))
        self.moments = self.performed = 0
        self.fault = ""
        self.findings: list[Finding] = []
        self.is_unscripted = False
        self._crash_at, self._fail_at = crash_at, fail_at
        self._unsaved: dict[tuple[str, str], _Answered] = {}
        """The work that was done, and whose outcome is not yet in the store."""
        self._cut_off: dict[tuple[str, str], _Answered] = {}
        self._made: dict[bytes, tuple[Outcome, float]] = {}
        """The latest answer to each call, by its name and arguments."""
        self._awaited: dict[tuple[str, str], tuple[effects.Wait, list[Arrival]]] = {}

    async def tried(self) -> "_FaultyTrial":
        with closing(self._store):
            try:
                await self.run()
            except Crash:
                self._cut_off, self._unsaved, self._seen_waits = self._unsaved, {}, {}
                await self.run()
            await self._note_doubts()
        return self

    async def perform(self, run: Run, key: str, effect: Effect) -> tuple[Outcome, float]:
        place, number = (run.id, _ANOTHER_TRY.sub("", key)), self.performed
        self.performed += isinstance(effect, effects.Work)
        if number == self._fail_at and isinstance(effect, effects.Work):
            name = "the model" if isinstance(effect, effects.AskModel) else _name_of(effect)
            self.fault = f"a failure of {name} at {key}"
            if isinstance(effect, effects.AskModel):
                return outcomes.Failure("intelligence_unavailable", "it was made to fail"), 0
            return outcomes.ToolOutput("it was made to fail", error="failed"), 0
        if earlier := self._cut_off.pop(place, None):
            outcome = earlier.outcome
            if isinstance(effect, Call) and _step_at(run, key)[1].on_replay == "retry":
                self._note_repeat(run, key, effect, f"set `on_replay: ask` on {{step}}, {_IF_SAFE}")
        else:
            outcome = await self._scripted(run, key, effect)
        self._unsaved[place] = _Answered(run, key, outcome)
        return outcome

    async def _scripted(self, run: Run, key: str, effect: Effect) -> tuple[Outcome, float]:
        """A call that is made more often than the case lists it gets its last answer again."""
        request = canonical(list(request_of(effect))) if isinstance(effect, Call | effects.ReadResource) else None
        try:
            outcome = await super().perform(run, key, effect)
        except Unscripted:
            if request is None or request not in self._made:
                self.is_unscripted = True
                raise
            if isinstance(effect, Call):
                self._note_repeat(run, key, effect, f"take {{step}} out of the loop or `retry` around it, {_IF_SAFE}")
            return self._made[request]
        if request is not None:
            self._made[request] = outcome
        return outcome

    def _at_moment(self, moment: str, is_saved: bool) -> None:
        if is_saved:
            self._unsaved = {place: each for place, each in self._unsaved.items() if each.run.is_pending(each.key)}
        self.moments += 1
        if self.moments - 1 == self._crash_at:
            self.fault = f"a crash {moment}"
            raise Crash

    def _answer_wait(self, run: Run, key: str, wait: effects.Wait) -> None:
        """A person who is asked about a call in doubt has it made again. Any other answer outlives a crash."""
        earlier, arrivals = self._awaited.get((run.id, key), (None, []))
        if earlier == wait:
            self._arrivals += (each._replace(run=run) for each in arrivals)
        elif isinstance(wait, effects.AskPerson) and wait.question.endswith("Run it again?") and not wait.calls:
            self._send(run, key, outcomes.Decision("approved", True))
        else:
            before = len(self._arrivals)
            try:
                super()._answer_wait(run, key, wait)
            except Unscripted:
                self.is_unscripted = True
                raise
            self._awaited[run.id, key] = wait, self._arrivals[before:]

    def _why_stuck(self) -> str:
        for summary in self.simulated.runs.live.values():
            for key in summary.waits:
                step = f"{summary.workflow}'s step {key.rpartition('/')[0]}"
                self.findings.append(Finding("stuck", f"{step} waits for ever", "give that step a `timeout`"))
        return super()._why_stuck()

    def _note_repeat(self, run: Run, key: str, call: Call, mend: str) -> None:
        name, step = _step_at(run, key)
        is_declared_safe = step.idempotent or (
            isinstance(call, effects.CallTool) and self.gate.call_policy.tool(call).idempotent
        )
        if self.script.changes(request_of(call).name) and not is_declared_safe:
            self.findings.append(Finding("repeated", f"{_name_of(call)} is made twice", mend.format(step=name)))

    async def _note_doubts(self) -> None:
        """A step that has an `on_replay` has said what is to become of its doubt."""
        journal = self.simulated.journal
        for summary in (await journal.page(RunFilter(), None)).runs:
            run = Run.fold(summary.id, await journal.read(summary.id))
            for key, call in run.unanswered.values():
                name, step = _step_at(run, key)
                if self.script.changes(request_of(call).name) and not (step.on_replay or step.idempotent):
                    mend = f"set `on_replay: ask` on {name}, {_IF_SAFE}"
                    self.findings.append(Finding("in doubt", f"{_name_of(call)} may or may not have been made", mend))


def _name_of(effect: Effect) -> str:
    assert isinstance(effect, Call | effects.ReadResource), effect
    return clip(request_of(effect).name, 100)


def _step_at(run: Run, key: str) -> tuple[str, Step]:
    """The innermost step of the definition that a key lies in, and its name for a person."""
    workflow, names = recorded(run.defined.workflow), key.split("/")
    around = [(place, step) for place, step in workflow.walk() if place[1] == names[0] and place[-1] in names[:-1]]
    place, step = max(around, key=lambda each: len(each[0]))
    return f"{workflow.name}'s step {place[-1]}", step
