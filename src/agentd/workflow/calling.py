"""Seeing a call through: its approval, its server's questions, and the doubt that a crash leaves.

This is the one place that decides whether a call is made again.
"""

from collections.abc import Awaitable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import assert_never

from msgspec.structs import replace

from agentd.base.effects import AskPerson, CallTool, ListTools, only
from agentd.base.outcomes import CallOutcome, Catalogue, Failure, InDoubt, NeedsInput, ToolOutput
from agentd.base.values import Json, json_or_text
from agentd.workflow import people
from agentd.workflow.approvals import Approvals
from agentd.workflow.cel import DataError, Expression
from agentd.workflow.context import WORTH_RETRYING, Context, StepFailed, StepSkipped
from agentd.workflow.step import OnReplay
from agentd.workflow.templates import Scope, Template

MAX_ROUNDS = 25
_CRASHED = "agentd stopped during the call"
_ASKS_OF_DOUBT = "agentd stopped during a call to"


@dataclass(frozen=True)
class ReplayPolicy:
    """What a step says about a call in doubt. With no `on_replay`, its outcome is reported as unknown."""

    idempotent: bool
    on_replay: OnReplay | None

    @property
    def always_repeats(self) -> bool:
        return self.idempotent or self.on_replay == "retry"

    async def allows_repeat(self, cx: Context, name: str, what: str, arguments: Json) -> bool:
        if self.always_repeats:
            return True
        if self.on_replay is None:
            return False
        if self.on_replay == "skip":
            raise StepSkipped
        reason = "set idempotent or on_replay on the step to say what should happen"
        if self.on_replay == "ask":
            question = f"{_ASKS_OF_DOUBT} {what}, which may have run. Run it again?"
            decision = await people.approve(cx, name, question, what, arguments)
            if decision.verdict == "approved":
                return True
            reason = people.why_not_granted(decision)
        raise StepFailed(f"{_CRASHED} to {what}, so it is in doubt and was not repeated: {reason}", final=True)


def is_about_a_doubt(request: AskPerson) -> bool:
    """Whether it asks if a call that a crash left in doubt is to be made again."""
    return request.tool is not None and request.question.startswith(_ASKS_OF_DOUBT)


async def minding_doubt(cx: Context, body: Awaitable[Json]) -> Json:
    """Makes a failure final if a call below it may have run unseen, such as one that a timeout cut off."""
    try:
        return await body
    except DataError as error:
        failure = StepFailed(str(error))
    except StepFailed as error:
        failure = error
    if failure.status in WORTH_RETRYING and not failure.final and (what := await _unsafe_in_doubt(cx)):
        raise StepFailed(f"{failure}; {what} may have run", failure.status, failure.output, final=True)
    raise failure


async def _unsafe_in_doubt(cx: Context) -> str | None:
    below = f"{cx.node.key}/".removeprefix("/")
    calls = [call for key, call in cx.run.unanswered.values() if key.startswith(below) and not call.repeatable]
    for call, name in zip(calls, names_from("#hints"), strict=False):
        if not (isinstance(call, CallTool) and await _is_safe(cx, name, call)):
            return call.description
    return None


def names_from(name: str) -> Iterator[str]:
    """Names in the journal for each of the effects that one call takes."""
    yield name
    yield from (f"{name}+{number}" for number in count(1))


async def call_tool(
    cx: Context, name: str, call: CallTool, replay_policy: ReplayPolicy, approvals: Approvals | None = None
) -> ToolOutput:
    """Makes a call, and sees it through to its output. `approvals` are those of its turn, if a model made it."""
    approvals = approvals or Approvals(cx)
    names, tool, rounds = names_from(name), f"{call.server}.{call.tool}", 0
    call = replace(call, repeatable=replay_policy.always_repeats)
    while True:
        call, outcome = await approvals.attempt(names, call)
        assert isinstance(outcome, CallOutcome | NeedsInput), outcome
        match outcome:
            case NeedsInput(questions, state):
                if (rounds := rounds + 1) > MAX_ROUNDS:
                    return ToolOutput(f"The server still wanted input after {MAX_ROUNDS} rounds.", error="failed")
                answers = {
                    key: await people.ask(cx, next(names), f"{tool} asks: {each.text}", each.schema)
                    for key, each in questions.items()
                }
                if not questions:  # It only wants to be called again later.
                    await cx.sleep(next(names), min(0.05 * 2**rounds, 5))
                call = replace(call, answers=answers, state=state)
            case InDoubt():
                safe = await _is_safe(cx, next(names), call)
                if not (safe or await replay_policy.allows_repeat(cx, next(names), tool, call.arguments)):
                    return ToolOutput(_CRASHED, error="unknown")
            case ToolOutput():
                return outcome
            case Failure(status, message):
                raise StepFailed(message, status)
            case _:
                assert_never(outcome)


async def _is_safe(cx: Context, name: str, call: CallTool) -> bool:
    catalogue = await cx.attempt(name, ListTools((only(call.server, call.tool),)))
    return isinstance(catalogue, Catalogue) and any(tool.read_only or tool.idempotent for tool in catalogue.tools)


def rendered_once(cx: Context, name: str, template: Template, scope: Scope) -> Json:
    """Renders a template, and records the result if CEL had a part in it.

    CEL walks a map in another order in each process, and a repeat must send what was first sent.
    """
    if any(isinstance(hole, Expression) for hole in template.holes):
        return cx.remember(name, lambda: template.render(scope))
    return template.render(scope)


def arguments_from(cx: Context, name: str, args: Template, scope: Scope) -> dict[str, Json]:
    if not isinstance(arguments := rendered_once(cx, f"{name}+args", args, scope), dict):
        raise StepFailed("args must be a map")
    return arguments


def value_of(output: ToolOutput) -> Json:
    """A result as data: its structured content, or else its text, parsed if that is JSON."""
    return json_or_text(output.text) if output.structured is None else output.structured
