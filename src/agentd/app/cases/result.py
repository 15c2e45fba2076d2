"""What came of a case, and how that stands against its expectations."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from agentd.app.cases.case import Case, Check
from agentd.app.cases.difference import diff, is_same, shown
from agentd.base.messages import Usage
from agentd.base.text import count
from agentd.base.values import Json
from agentd.workflow.cel import DataError


class Call(msgspec.Struct, frozen=True):
    """A call that a run made, or that the gate refused with this `error`."""

    name: str
    args: dict[str, Json]
    step: str
    result: Json = None
    error: str = ""
    changes: bool = False


class Question(msgspec.Struct, frozen=True):
    """A request to a person. An approval has the name of its `call`, and its `args`."""

    question: str
    call: str | None
    args: Json


class StepResult(msgspec.Struct, frozen=True):
    """How one step ended."""

    status: str
    output: Json
    error: str


@dataclass
class Result:
    """A case's run. Its `status` is `unfinished` if the case could not take it to its end."""

    status: str = "unfinished"
    output: Json = None
    error: str = ""
    steps: dict[str, StepResult] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    refused: list[Call] = field(default_factory=list)
    asked: list[Question] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    turns: int = 0
    seconds: float = 0
    """On the case's clock."""
    problems: list[str] = field(default_factory=list)
    """Why the case fails."""
    unjudged: list[str] = field(default_factory=list)
    """Its rubrics, which only a model can judge."""

    @property
    def passed(self) -> bool:
        return not self.problems

    @property
    def facts(self) -> dict[str, Json]:
        """What an expectation sees."""
        return {
            "status": self.status,
            "output": self.output,
            "error": self.error,
            **msgspec.to_builtins({"steps": self.steps, "calls": self.calls, "refused": self.refused}),
            "asked": msgspec.to_builtins(self.asked),
            "turns": self.turns,
            "tokens": self.usage.total_tokens,
            "cost": float(self.usage.cost or 0),
            "seconds": float(self.seconds),
        }


def unmet(case: Case, result: Result) -> Iterator[str]:
    """A problem for each expectation that does not hold."""
    checks, facts = case.checks, result.facts
    if result.status != "completed" and not any("status" in each.expression.uses for each in checks):
        yield f"The run ended as {result.status}: {result.error}"
        return
    for check in checks:
        if "cost" in check.expression.uses and result.usage.unpriced:
            yield f"{check.expression} cannot be checked, since {count(result.usage.unpriced, 'token')} had no price."
        elif problem := _problem_with(check, facts):
            yield problem


def _problem_with(check: Check, facts: dict[str, Json]) -> str | None:
    expression = check.expression
    try:
        value = facts[expression.source] if expression.source in facts else expression.evaluate(facts)
    except DataError as error:
        return str(error)
    if is_same(value, check.value):
        return None
    if check.value is True and value is False:
        read = expression.read_of(facts)
        return "\n".join([f"{expression} is false.", *(f"{name} is {shown(each)}" for name, each in read.items())])
    why = f"\nThe run's error: {facts['error']}" if "status" in expression.uses and facts["error"] else ""
    return f"{expression} is not as expected:\n{diff(check.value, value)}{why}"
