"""Running a case again and again: with a crash on each side of every write, and with each of its calls failing."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from agentd.app.cases.case import Case
from agentd.app.cases.outside import ScriptedOutside
from agentd.app.cases.requests import request_of
from agentd.app.cases.runner import start
from agentd.app.cases.script import Unscripted
from agentd.app.simulator.instance import Pending
from agentd.app.simulator.life import CrashPoint, Life, begin_life
from agentd.base import effects, outcomes
from agentd.base.effects import Call, Effect
from agentd.base.outcomes import Outcome
from agentd.base.text import clip
from agentd.base.values import canonical
from agentd.journal.journal import Journal
from agentd.journal.reports import RunFilter
from agentd.runtime.access import Denied
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.root import Settings
from agentd.workflow.calling import is_about_a_doubt
from agentd.workflow.cel import DataError
from agentd.workflow.definition import recorded
from agentd.workflow.state import Run
from agentd.workflow.step import Step

_ANOTHER_TRY = re.compile(r"\+\d+$")
_IF_SAFE = "or set `idempotent: true` if making it twice does no harm"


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
    """Runs the case under each fault, and yields the findings so far after each.

    What the case leaves in doubt or repeats with no fault at all is not a finding.
    """
    crash_points: list[CrashPoint[_WatchfulOutside]] = []
    untroubled = await _followed(begin_life(_WatchfulOutside(case, settings), crash_points=crash_points))
    so_far = Survey(len(crash_points) + untroubled.performed)

    def add(outside: _WatchfulOutside, fault: str) -> Survey:
        so_far.unscripted += outside.is_unscripted
        for finding in outside.findings:
            if finding not in untroubled.findings:
                so_far.findings.setdefault(finding, fault)
        return so_far

    for crash_point in crash_points:
        so_far.crashes += 1
        yield add(await _followed(crash_point.restart()), f"a crash {crash_point.moment}")
    for number in range(untroubled.performed):
        so_far.failures += 1
        outside = await _followed(begin_life(_WatchfulOutside(case, settings, fail_at=number)))
        yield add(outside, outside.failure)


async def _followed(beginning: AbstractAsyncContextManager[Life["_WatchfulOutside"]]) -> "_WatchfulOutside":
    """Follows a life as far as the case's answers go. Gives its outside, which holds the findings."""
    async with beginning as life:
        outside = life.outside
        await outside.note_what_was_cut_off(life.runs)
        try:
            await start(outside.case, life.simulated.instance)
            await life.live()
            outside.note_endless_waits(life.runs)
        except (Unscripted, Denied, DataError):
            outside.is_unscripted = True
        await life.simulated.save()
        await outside.note_doubts(life.simulated.journal)
    return outside


class _Performed(NamedTuple):
    """Work that was done, known by the place of its request in the journal."""

    requested_at: int
    outcome: Outcome
    seconds: float


class _WatchfulOutside(ScriptedOutside):
    """A case's outside that notes what a fault leaves behind. It answers a repeat as it did before.

    It fails the piece of work whose number is `fail_at`.
    """

    def __init__(self, case: Case, settings: Settings, fail_at: int | None = None) -> None:
        super().__init__(case, settings)
        self.performed = 0
        self.failure = ""
        self.findings: list[Finding] = []
        self.is_unscripted = False
        self._fail_at = fail_at
        self._done: dict[tuple[str, str], _Performed] = {}
        """The latest work at each key of a run."""
        self._cut_off: dict[tuple[str, str], _Performed] = {}
        """The work that was done, and whose outcome a crash lost."""
        self._made: dict[bytes, tuple[Outcome, float]] = {}
        """The latest answer to each call, and the seconds that it took, by its name and arguments."""

    async def perform(self, life: Life[Self], work: Pending) -> tuple[Outcome, float]:
        run, key, effect = work
        if isinstance(effect, effects.Work):
            self.performed += 1
            if self.performed - 1 == self._fail_at:
                return self._fail(key, effect), self.now
        if earlier := self._cut_off.pop((run.id, _ANOTHER_TRY.sub("", key)), None):
            outcome, seconds = earlier.outcome, earlier.seconds
            if isinstance(effect, Call) and _step_at(run, key)[1].on_replay == "retry":
                self._note_repeat(run, key, effect, f"set `on_replay: ask` on {{step}}, {_IF_SAFE}")
        else:
            outcome, seconds = await self._scripted(life, work)
        self._done[run.id, key] = _Performed(run.node(key).requested_at, outcome, seconds)
        return outcome, self.now + seconds

    def decide(self, life: Life[Self], run: Run, key: str, request: effects.AskPerson) -> outcomes.Decision | None:
        """A person who is asked about a call in doubt has it made again."""
        if is_about_a_doubt(request):
            return outcomes.Decision("approved", True)
        return super().decide(life, run, key, request)

    async def note_what_was_cut_off(self, runs: Runs) -> None:
        for (run_id, key), done in self._done.items():
            if run_id in runs.live:
                run = await runs.loaded(run_id)
                if run.is_pending(key) and run.node(key).requested_at == done.requested_at:
                    self._cut_off[run_id, _ANOTHER_TRY.sub("", key)] = done

    def note_endless_waits(self, runs: Runs) -> None:
        for summary in runs.live.values() if self.case.run in runs.live else ():
            for key in summary.waits:
                step = f"{summary.workflow}'s step {key.rpartition('/')[0]}"
                self.findings.append(Finding("stuck", f"{step} waits for ever", "give that step a `timeout`"))

    async def note_doubts(self, journal: Journal) -> None:
        """A step that has an `on_replay` has said what is to become of its doubt."""
        for summary in (await journal.page(RunFilter(), None)).runs:
            run = Run.fold(summary.id, await journal.read(summary.id))
            for key, call in run.unanswered.values():
                name, step = _step_at(run, key)
                if self.script.changes(request_of(call).name) and not (step.on_replay or step.idempotent):
                    what = f"{_name_of(call)} may or may not have been made"
                    self.findings.append(Finding("in doubt", what, _mend_for_doubt(run, name)))

    def _fail(self, key: str, work: effects.Work) -> Outcome:
        if isinstance(work, effects.AskModel):
            self.failure = f"a failure of the model at {key}"
            return outcomes.Failure("intelligence_unavailable", "it was made to fail")
        self.failure = f"a failure of {_name_of(work)} at {key}"
        return outcomes.ToolOutput("it was made to fail", error="failed")

    async def _scripted(self, life: Life[Self], work: Pending) -> tuple[Outcome, float]:
        """A call that is made more often than the case lists it gets its last answer again."""
        run, key, effect = work
        request = canonical(list(request_of(effect))) if isinstance(effect, Call | effects.ReadResource) else None
        try:
            outcome, at = await super().perform(life, work)
        except Unscripted:
            if request is None or request not in self._made:
                raise
            if isinstance(effect, Call):
                self._note_repeat(run, key, effect, f"take {{step}} out of the loop or `retry` around it, {_IF_SAFE}")
            return self._made[request]
        if request is not None:
            self._made[request] = outcome, at - self.now
        return outcome, at - self.now

    def _note_repeat(self, run: Run, key: str, call: Call, mend: str) -> None:
        name, step = _step_at(run, key)
        is_declared_safe = step.idempotent or (
            isinstance(call, effects.CallTool) and self.gate.call_policy.tool(call).idempotent
        )
        if self.script.changes(request_of(call).name) and not is_declared_safe:
            self.findings.append(Finding("repeated", f"{_name_of(call)} is made twice", mend.format(step=name)))


def _mend_for_doubt(run: Run, step: str) -> str:
    """A conversation and a bare instruction have no step in the settings, so only the tool can be given a policy."""
    if not (run.config.converses or run.config.is_bare):
        return f"set `on_replay: ask` on {step}, {_IF_SAFE}"
    return (
        "make the call from a workflow's step with `on_replay: ask`, or mark the tool `idempotent: true` "
        "in its server's `annotations` if making it twice does no harm"
    )


def _name_of(effect: Effect) -> str:
    assert isinstance(effect, Call | effects.ReadResource), effect
    return clip(request_of(effect).name, 100)


def _step_at(run: Run, key: str) -> tuple[str, Step]:
    """The innermost step of the definition that a key lies in, and its name for a person."""
    workflow, names = recorded(run.defined.workflow), key.split("/")
    around = [(place, step) for place, step in workflow.walk() if place[1] == names[0] and place[-1] in names[:-1]]
    place, step = max(around, key=lambda each: len(each[0]))
    return f"{workflow.name}'s step {place[-1]}", step
