"""A case's answers while its run goes on: which one fits each request, and which are left."""

from collections.abc import Iterator
from copy import copy
from fnmatch import fnmatchcase
from glob import escape

from agentd.app.cases.case import TOOL_NAME, Answer, Case, Person, Turn
from agentd.app.cases.difference import diff, is_same, shown
from agentd.app.cases.requests import Outgoing, Request
from agentd.base import effects, outcomes
from agentd.base.messages import Assistant, ToolCall, Usage
from agentd.base.text import clip, count
from agentd.base.values import as_text
from agentd.tools.gate import Gate
from agentd.workflow.agent.names import name_tools

_READING = "GET ", "HEAD ", "OPTIONS ", "read ", "list ", "prompt "
_AWAITED = "signal ", "update "


class Unscripted(Exception):
    """The run did something for which the case has no answer. That fails the case, and the run goes no further."""


class Script:
    """Hands out a case's answers, each once.

    If it `is_live`, the model is a real one, which may skip a recorded read or make it again.
    """

    def __init__(self, case: Case, gate: Gate, is_live: bool = False) -> None:
        self._tools = {
            f"{tool.server}.{tool.name}": tool for each in gate.connections.values() for tool in each.tools.values()
        }
        self._shown_as = {
            f"{tool.server}.{tool.name}": name for name, tool in name_tools(list(self._tools.values())).items()
        }
        self._answers = case.calls
        self._is_live = is_live
        self._unused = dict(enumerate(case.calls))
        self._people = list(case.people or ())
        self._turns = {} if is_live else dict(enumerate(case.model, 1))

    def __copy__(self) -> "Script":
        """One that has the same answers left, and hands them out by itself."""
        twin = object.__new__(Script)
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin

    def changes(self, name: str) -> bool:
        """Whether the call of this name may change the world."""
        if TOOL_NAME.fullmatch(name):
            return not (name in self._tools and self._tools[name].read_only)
        return not name.startswith(_READING + _AWAITED)

    def place_of(self, request: Request) -> int | None:
        """Where the answer to a request is among the case's calls, if it is there."""
        fitting = (place for place, answer in self._unused.items() if _fits(answer, request))
        repeated = (place for place, each in enumerate(self._answers) if self._repeats(each) and _fits(each, request))
        place = next(fitting, None)
        return next(repeated, None) if place is None else place

    def answer(self, request: Request, is_alone: bool = True) -> Answer:
        """Raises `Unscripted`. Order counts only if nothing else is under way, and never between two reads."""
        if (place := self.place_of(request)) is None:
            raise Unscripted(self._why_not(request))
        answer = self._answers[place]
        if is_alone and not self._repeats(answer) and (skipped := self._skipped_by(place, request)):
            raise Unscripted(f"{_in_words(request)} came before {_wanted(skipped)}, which the case lists first.")
        self._unused.pop(place, None)
        return answer

    def awaited(self, name: str) -> Answer | None:
        """The next signal or update of this name, if the case has one."""
        place = self.place_of(Request(name, {}))
        return None if place is None else self._unused.pop(place, None)

    def person(self, request: effects.AskPerson) -> Person:
        """Raises `Unscripted`."""
        for person in self._people:
            if person.about in request.question:
                self._people.remove(person)
                return person
        why = f"\n{request.reason}" if request.reason else ""
        raise Unscripted(
            f"A person was asked {shown(request.question)}, and the case has no answer.{why}\n"
            "Add `- approve`, `- reject` or `- answer: VALUE` under people."
        )

    def reply(self, step: str) -> outcomes.Reply | outcomes.Failure:
        """Raises `Unscripted`."""
        number = next((number for number, turn in self._turns.items() if turn.step in ("", step)), None)
        if number is None:
            raise Unscripted(f"The step {step} asked the model, and the case has no turn left. Add one under model.")
        return self._reply(number, self._turns.pop(number))

    def left_over(self) -> Iterator[str]:
        """A problem for each answer that nothing asked for."""
        yield from (f"{_wanted(each)} was never called." for each in self._unused.values() if not self._repeats(each))
        if self._people:
            yield f"Nobody was asked for the last {count(len(self._people), 'answer')} under people."
        if self._turns:
            yield f"The model was never asked for {count(len(self._turns), 'turn')}, from number {min(self._turns)}."

    def _repeats(self, answer: Answer) -> bool:
        return answer.repeats or (self._is_live and not self.changes(answer.call))

    def _skipped_by(self, place: int, request: Request) -> Answer | None:
        for earlier, answer in self._unused.items():
            if earlier >= place:
                break
            is_ordered = not (self._repeats(answer) or answer.call.startswith(_AWAITED))
            if is_ordered and (self.changes(answer.call) or self.changes(request.name)):
                return answer
        return None

    def _why_not(self, request: Request) -> str:
        if near := next((each for each in self._unused.values() if _is_named(each, request.name)), None):
            return f"{request.name} was called with other arguments:\n{diff(near.args, request.args)}"
        again = " once more" if any(_fits(each, request) for each in self._answers) else ""
        return (
            f"{request.name} was called{again}, and the case has no answer. Add under calls:\n"
            f"- {{ call: {shown(request.name, 2000)}, args: {shown(request.args, 2000)}, result: ... }}"
        )

    def _reply(self, number: int, turn: Turn) -> outcomes.Reply | outcomes.Failure:
        if turn.error is not None:
            return outcomes.Failure("failed", turn.error)
        calls = tuple(
            ToolCall(f"call_{number}_{place}", self._shown_as.get(each.call, each.call), as_text(each.args))
            for place, each in enumerate(turn.choices, 1)
        )
        return outcomes.Reply(Assistant(as_text(turn.text), calls), Usage(**turn.usage.model_dump()), turn.ending)


def outcome_from(answer: Answer, effect: Outgoing) -> outcomes.Outcome:
    """The answer, as the runtime would give it to the run."""
    if isinstance(effect, effects.Notify):
        if answer.error is not None:
            return outcomes.Failure("failed", answer.error)
        return outcomes.Done(answer.result or {"channels": 1})
    if answer.lost:
        return outcomes.ToolOutput("the answer was lost", error="unknown")
    if answer.error is not None:
        return outcomes.ToolOutput(answer.error, error="failed")
    text = as_text(answer.result) if answer.text is None else answer.text
    if isinstance(effect, effects.CallPeer):
        return outcomes.PeerTask("", "completed", answer.result)
    if isinstance(effect, effects.SendHttp):
        headers = {name.lower(): value for name, value in answer.headers.items()}
        return outcomes.ToolOutput(text, {"status": answer.status, "headers": headers})
    is_only_text = isinstance(answer.result, str) and answer.text is None
    return outcomes.ToolOutput(text, None if is_only_text else answer.result)


def _is_named(answer: Answer, name: str) -> bool:
    if "*" not in answer.call:
        return answer.call == name
    return fnmatchcase(name, "*".join(map(escape, answer.call.split("*"))))


def _fits(answer: Answer, request: Request) -> bool:
    return _is_named(answer, request.name) and (answer.args is None or is_same(answer.args, request.args))


def _in_words(request: Request) -> str:
    return clip(request.name, 200) + (f" {shown(request.args, 100)}" if request.args else "")


def _wanted(answer: Answer) -> str:
    return _in_words(Request(answer.call, answer.args or {}))
