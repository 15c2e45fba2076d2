"""Running a case: its run goes on in a simulated instance, and the case's script stands for all that is outside."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from agentd.app.cases.case import Case
from agentd.app.cases.requests import Outgoing, name_of_update, request_of
from agentd.app.cases.result import Call, Question, Result, StepResult, unmet
from agentd.app.cases.script import Script, Unscripted, outcome_from
from agentd.app.cases.servers import check_servers, gate_of
from agentd.app.cases.simulated import Pending, SimulatedInstance
from agentd.base import effects, events, outcomes
from agentd.base.authorized import Authorized
from agentd.base.errors import suggest
from agentd.base.provenance import TRUSTED
from agentd.journal.journal import Journal
from agentd.journal.reports import RunFilter
from agentd.journal.sqlite import SqliteStore
from agentd.journal.summary import Lineage
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.control.decisions import decision_for
from agentd.runtime.definitions.registry import Entry
from agentd.runtime.effects.authorize import authorize
from agentd.runtime.settings.root import Settings
from agentd.workflow.cel import DataError
from agentd.workflow.state import Run

Model = Callable[[Run, str, Authorized[effects.AskModel]], Awaitable[outcomes.Outcome]]
"""Answers in place of the case's turns."""
_BY = "test"


class Arrival(NamedTuple):
    """An event that is on its way to a run."""

    at: float
    run: Run
    key: str
    event: events.Resolved | events.Signalled


async def run_case(case: Case, settings: Settings, model: Model | None = None) -> Result:
    with closing(SqliteStore()) as store:
        return await Trial(case, settings, store, model).run()


class Trial:
    """One run of a case, with the runs that it starts. No other start fires."""

    def __init__(self, case: Case, settings: Settings, store: SqliteStore, model: Model | None = None) -> None:
        self.case = case
        self.gate = gate_of(case, settings)
        self.script = Script(case, self.gate, is_live=model is not None)
        self.result = Result(unjudged=case.rubrics)
        self.now = case.now
        self._settings = settings
        self._store = store
        self._model = model
        self._unstarted: list[Pending] = []
        self._arrivals: list[Arrival] = []
        self._seen_waits: dict[tuple[str, str], effects.Wait] = {}

    async def run(self) -> Result:
        await self.restart()
        return await self.finish()

    async def restart(self) -> None:
        """Starts a new instance on the store, as after a crash. What was in flight is lost."""
        self.simulated = SimulatedInstance(
            self._settings,
            self.gate,
            await Journal.open(self._store),
            self.now,
            can_ask=self.case.people is not None,
            hands_over=(effects.Notify, effects.AwaitTurn),
        )
        await self.simulated.instance.load()
        self.simulated.instance.triggers.armed.clear()
        self._unstarted, self._arrivals = [], []

    async def finish(self) -> Result:
        """Takes the run to its end, and judges it."""
        result = self.result
        try:
            check_servers(self.case, self._settings)
            if await self.simulated.journal.summary(self.case.run) is None:
                await self._start()
            await self._run_to_end()
        except (Unscripted, Denied, DataError) as error:
            result.problems.append(str(error))
        await self._read_journal()
        result.problems = result.problems or list(unmet(self.case, result))
        result.problems = result.problems or list(self.script.left_over())
        return result

    async def perform(self, run: Run, key: str, effect: effects.Effect) -> tuple[outcomes.Outcome, float]:
        """The outcome of a piece of work, and the seconds that it takes. Raises `Unscripted`."""
        if isinstance(effect, effects.AskModel):
            return await self._ask_model(run, key, effect), 0
        if isinstance(effect, effects.CallPeer) and effect.op != "send":
            return outcomes.Done(False), 0
        assert isinstance(effect, Outgoing), effect
        request = request_of(effect)
        answer = self.script.answer(request, is_alone=not self._has_more_under_way())
        outcome = outcome_from(answer, effect)
        if isinstance(effect, effects.ServerRequest) and isinstance(outcome, outcomes.ToolOutput):
            is_read_only = isinstance(effect, effects.CallTool) and self.gate.is_read_only(effect)
            outcome = replace(outcome, read_only=is_read_only, trusted=self.gate.is_trusted(effect))
        changes = self.script.changes(request.name)
        self.result.calls.append(Call(*request, _step_of(key), answer.result, answer.error or "", changes))
        if answer.takes and (step := run.node(key).parent) and answer.takes > (left := run.time_left(step)):
            return outcomes.Failure("deadline", f"the deadline passed during a call to {request.name}"), left
        return outcome, answer.takes

    async def _start(self) -> None:
        case, instance = self.case, self.simulated.instance
        for key, value in case.memory.items():
            await instance.use_memory(effects.UseMemory("set", key, value))
        entry = _entry_for(case, instance.registry.entries)
        await instance.runs.start(entry, _first_event(case, entry), Lineage(), case.run)

    async def _run_to_end(self) -> None:
        runs = self.simulated.runs
        while True:
            self._unstarted += await self.simulated.settle()
            self._unstarted = [each for each in self._unstarted if each.run.is_pending(each.key)]
            await self._answer_waits()
            self._arrivals = [each for each in self._arrivals if each.run.id in runs.live]
            alarms = [at for at in (runs.waiters.next_alarm, *(each.at for each in self._arrivals)) if at is not None]
            if arrival := next((each for each in self._arrivals if each.at <= self.now), None):
                self._arrivals.remove(arrival)
                await runs.post(arrival.run.id, arrival.event)
            elif self._unstarted:
                await self._begin(min(self._unstarted, key=self._rank))
            elif alarms and runs.live:
                self.now = runs.now = max(self.now, min(alarms))
            elif self.case.run in runs.live:
                raise Unscripted(self._why_stuck())
            else:
                return

    def _rank(self, pending: Pending) -> float:
        """Of work that could begin together, calls go in the order that the case lists them."""
        if not isinstance(pending.effect, Outgoing):
            return -1
        place = self.script.place_of(request_of(pending.effect))
        return -1 if place is None else place

    async def _begin(self, pending: Pending) -> None:
        self._unstarted.remove(pending)
        outcome, seconds = await self.perform(*pending)
        self._send(pending.run, pending.key, outcome, seconds)

    def _send(self, run: Run, key: str, outcome: outcomes.Outcome, seconds: float = 0) -> None:
        self._arrivals.append(Arrival(self.now + seconds, run, key, events.Resolved(key, outcome)))

    def _has_more_under_way(self) -> bool:
        waits = (wait for each in self.simulated.runs.live.values() for wait in each.waits.values())
        is_sleeping = any(isinstance(wait, effects.Sleep) and not wait.is_timeout for wait in waits)
        return bool(self._unstarted) or is_sleeping or any(each.run.is_pending(each.key) for each in self._arrivals)

    async def _ask_model(self, run: Run, key: str, ask: effects.AskModel) -> outcomes.Outcome:
        if self._model is None:
            return self.script.reply(_step_of(key))
        verdict = authorize(ask, self.gate.call_policy, budget=None, now=self.now)
        return await self._model(run, key, verdict) if isinstance(verdict, Authorized) else verdict

    async def _answer_waits(self) -> None:
        runs = self.simulated.runs
        for summary in list(runs.live.values()):
            for key, wait in summary.waits.items():
                if self._seen_waits.get((summary.id, key)) != wait:
                    self._seen_waits[summary.id, key] = wait
                    self._answer_wait(await runs.loaded(summary.id), key, wait)

    def _answer_wait(self, run: Run, key: str, wait: effects.Wait) -> None:
        match wait:
            case effects.AskPerson():
                self._ask_person(run, key, wait)
            case effects.AwaitTurn():
                self._send(run, key, outcomes.History())
            case effects.AwaitSignal(name) if answer := self.script.awaited(f"signal {name}"):
                signal = events.Signalled(name, _BY, answer.result)
                self._arrivals.append(Arrival(self.now + answer.takes, run, key, signal))
            case effects.AwaitResource() if answer := self.script.awaited(name_of_update(wait)):
                self._send(run, key, outcomes.Done(answer.result), answer.takes)

    def _ask_person(self, run: Run, key: str, request: effects.AskPerson) -> None:
        self.result.asked.append(Question(request.question, request.tool, request.arguments))
        if (person := self.script.person(request)).does == "ignore":
            return
        given = ops.DecideRequest(key, approve=person.does == "approve", value=person.answer, reason=person.reason)
        try:
            decision = decision_for(
                request, given, _BY, lambda call: self.simulated.inline_effects.objection(run, call)
            )
        except Denied as denial:
            why = str(denial).partition(". Use `agentd")[0]
            raise Unscripted(f"The case's answer to {request.question!r} is not taken: {why}") from None
        self._send(run, key, decision)

    def _why_stuck(self) -> str:
        for wait in (wait for each in self.simulated.runs.live.values() for wait in each.waits.values()):
            if isinstance(wait, effects.AwaitSignal | effects.AwaitResource):
                name = f"signal {wait.name}" if isinstance(wait, effects.AwaitSignal) else name_of_update(wait)
                return f"The run waits for ever. Add under calls:\n- {{ call: {name}, result: ... }}"
        return "The run waits for ever, for another run."

    async def _read_journal(self) -> None:
        result, journal = self.result, self.simulated.journal
        await self.simulated.save()
        for summary in reversed((await journal.page(RunFilter(), None)).runs):
            asked: dict[str, effects.Effect] = {}
            for record in await journal.read(summary.id):
                match record.event:
                    case events.Requested(key, effect):
                        asked[key] = effect
                    case events.Resolved(_, outcomes.Reply(usage=usage)):
                        result.usage, result.turns = result.usage + usage, result.turns + 1
                    case events.Resolved(key, outcomes.ToolOutput(text, error="refused")):
                        if isinstance(refused := asked[key], Outgoing):
                            result.refused.append(Call(*request_of(refused), _step_of(key), error=text))
                    case events.CallDropped(key, tool, reason):
                        result.refused.append(Call(tool.replace("__", ".", 1), {}, _step_of(key), error=reason))
                    case events.StepEnded(key, status, output, error) if summary.id == self.case.run:
                        result.steps[key] = StepResult(status, output, error)
                    case events.RunEnded(status, output, error) if summary.id == self.case.run:
                        result.status, result.output, result.error = status, output, error
                        result.seconds = record.at - self.case.now


def _step_of(key: str) -> str:
    return key.rpartition("/")[0]


def _entry_for(case: Case, entries: dict[str, Entry]) -> Entry:
    """Raises `Denied`."""
    if case.workflow is None:
        if len(entries) != 1:
            raise Denied(f"The case must name its workflow: one of {', '.join(entries)}.")
        return next(iter(entries.values()))
    if case.workflow not in entries:
        raise Denied(f"The settings have no workflow named {case.workflow!r}. {suggest(case.workflow, entries)}")
    return entries[case.workflow]


def _first_event(case: Case, entry: Entry) -> events.RunStarted:
    """Raises `Denied` or `DataError`."""
    workflow, starts = entry.workflow, dict(entry.workflow.starts())
    start = case.start or workflow.manual_start or next(iter(starts))
    if start not in starts:
        raise Denied(f"{workflow.name} has no start named {start!r}. {suggest(start, starts)}")
    if case.inputs is None:
        payload = {} if case.payload is None and start == workflow.manual_start else case.payload
        started = workflow.started(start, payload, _BY, entry.config.vars)
    elif (started := workflow.started_by_hand(case.inputs, _BY, entry.config.vars)).start != start:
        started = replace(started, start=start, stands_in=True)
    is_trusted = case.inputs is not None if case.trusted is None else case.trusted
    return replace(started, provenance=TRUSTED if is_trusted else None)
