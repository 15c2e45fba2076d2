"""The outside of a case's run: its script stands for the tools, the model and the people."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, Self

from msgspec.structs import replace

from agentd.app.cases.case import Case
from agentd.app.cases.requests import Outgoing, name_of_update, request_of
from agentd.app.cases.result import Call, Question
from agentd.app.cases.script import Script, Unscripted, outcome_from
from agentd.app.cases.servers import gate_of
from agentd.app.simulator.instance import Pending, SimulatedInstance
from agentd.app.simulator.life import Happening, Life, Outside
from agentd.base import effects, events, outcomes
from agentd.base.authorized import Authorized
from agentd.journal.journal import Journal
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.control.decisions import decision_for
from agentd.runtime.effects.authorize import authorize
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.root import Settings
from agentd.workflow.state import Run

Model = Callable[[Run, str, Authorized[effects.AskModel]], Awaitable[outcomes.Outcome]]
"""Answers in place of the case's turns."""
BY = "test"


class Response(NamedTuple):
    """What a person or another program says to a wait. It is on its way until the run has saved it."""

    at: float
    run_id: str
    event: events.Resolved | events.Signalled


class ScriptedOutside(Outside):
    """Answers a run, and the runs that it starts, as the case says. Raises `Unscripted` where the case is silent."""

    def __init__(self, case: Case, settings: Settings, model: Model | None = None) -> None:
        super().__init__(case.now)
        self.case = case
        self.settings = settings
        self.gate = gate_of(case, settings)
        self.script = Script(case, self.gate, is_live=model is not None)
        self.calls: list[Call] = []
        self.asked: list[Question] = []
        self._model = model
        self._responses: list[Response] = []
        self._seen_waits: dict[tuple[str, str], effects.Wait] = {}

    def new_instance(self, journal: Journal) -> SimulatedInstance:
        return SimulatedInstance(
            self.settings,
            self.gate,
            journal,
            self.now,
            can_ask=self.case.people is not None,
            fires_triggers=False,
            hands_over=(effects.Notify, effects.AwaitTurn),
        )

    def first_to_begin(self, unstarted: list[Pending]) -> Pending:
        """Of work that could begin together, calls go in the order that the case lists them."""

        def rank(work: Pending) -> int:
            place = self.script.place_of(request_of(work.effect)) if isinstance(work.effect, Outgoing) else None
            return -1 if place is None else place

        return min(unstarted, key=rank)

    async def perform(self, life: Life[Self], work: Pending) -> tuple[outcomes.Outcome, float]:
        run, key, effect = work
        if isinstance(effect, effects.AskModel):
            return await self._ask_model(run, key, effect), self.now
        if isinstance(effect, effects.CallPeer) and effect.op != "send":
            return outcomes.Done(False), self.now
        assert isinstance(effect, Outgoing), effect
        request = request_of(effect)
        answer = self.script.answer(request, is_alone=not self._has_more_under_way(life))
        outcome = outcome_from(answer, effect)
        if isinstance(effect, effects.ServerRequest) and isinstance(outcome, outcomes.ToolOutput):
            is_read_only = isinstance(effect, effects.CallTool) and self.gate.is_read_only(effect)
            outcome = replace(outcome, read_only=is_read_only, trusted=self.gate.is_trusted(effect))
        changes = self.script.changes(request.name)
        self.calls.append(Call(*request, step_of(key), answer.result, answer.error or "", changes))
        if answer.takes and (step := run.node(key).parent) and answer.takes > (left := run.time_left(step)):
            failure = outcomes.Failure("deadline", f"the deadline passed during a call to {request.name}")
            return failure, self.now + left
        return outcome, self.now + answer.takes

    async def happenings(self, life: Life[Self]) -> list[Happening]:
        for summary in list(life.runs.live.values()):
            for key, wait in summary.waits.items():
                if self._seen_waits.get((summary.id, key)) != wait:
                    self._seen_waits[summary.id, key] = wait
                    self._answer_wait(life, await life.runs.loaded(summary.id), key, wait)
        self._responses = [each for each in self._responses if _can_reach(each, life.runs)]
        return [Happening(each.at, partial(self._deliver, life, each)) for each in self._responses]

    async def _deliver(self, life: Life[Self], response: Response) -> None:
        await life.runs.post(response.run_id, response.event)
        life.store.once_saved(lambda: self._responses.remove(response))

    def _has_more_under_way(self, life: Life[Self]) -> bool:
        waits = (wait for each in life.runs.live.values() for wait in each.waits.values())
        is_sleeping = any(isinstance(wait, effects.Sleep) and not wait.is_timeout for wait in waits)
        return life.has_work or is_sleeping or bool(self._responses)

    async def _ask_model(self, run: Run, key: str, ask: effects.AskModel) -> outcomes.Outcome:
        if self._model is None:
            return self.script.reply(step_of(key))
        verdict = authorize(ask, self.gate.call_policy, budget=None, now=self.now)
        return await self._model(run, key, verdict) if isinstance(verdict, Authorized) else verdict

    def _answer_wait(self, life: Life[Self], run: Run, key: str, wait: effects.Wait) -> None:
        match wait:
            case effects.AskPerson() if decision := self.decide(life, run, key, wait):
                self._responses.append(Response(self.now, run.id, events.Resolved(key, decision)))
            case effects.AwaitTurn():
                self._responses.append(Response(self.now, run.id, events.Resolved(key, outcomes.History())))
            case effects.AwaitSignal(name) if answer := self.script.awaited(f"signal {name}"):
                signal = events.Signalled(name, BY, answer.result)
                self._responses.append(Response(self.now + answer.takes, run.id, signal))
            case effects.AwaitResource() if answer := self.script.awaited(name_of_update(wait)):
                update = events.Resolved(key, outcomes.Done(answer.result))
                self._responses.append(Response(self.now + answer.takes, run.id, update))

    def decide(self, life: Life[Self], run: Run, key: str, request: effects.AskPerson) -> outcomes.Decision | None:
        """It is `None` if the case has the person ignore the request."""
        self.asked.append(Question(request.question, request.tool, request.arguments))
        if (person := self.script.person(request)).does == "ignore":
            return None
        given = ops.DecideRequest(key, approve=person.does == "approve", value=person.answer, reason=person.reason)
        try:
            return decision_for(request, given, BY, partial(life.simulated.inline_effects.objection, run))
        except Denied as denial:
            why = str(denial).partition(". Use `agentd")[0]
            raise Unscripted(f"The case's answer to {request.question!r} is not taken: {why}") from None


def _can_reach(response: Response, runs: Runs) -> bool:
    """A signal is kept for a later wait. Any other answer is of use only to its own."""
    summary = runs.live.get(response.run_id)
    return summary is not None and (isinstance(response.event, events.Signalled) or response.event.key in summary.waits)


def step_of(key: str) -> str:
    return key.rpartition("/")[0]
