"""Steps that wait. A waiting run holds no slot and no process, and its wait outlasts a restart."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Literal

from agentd.base.effects import AskPerson, AwaitResource, AwaitRun, AwaitSignal
from agentd.base.outcomes import Decision, Done, Joined
from agentd.base.units import parse_duration
from agentd.base.values import Json, as_text
from agentd.config.fields import Word, required, setting
from agentd.workflow import people
from agentd.workflow.ambient import milliseconds
from agentd.workflow.cel import Expression
from agentd.workflow.computing import holds_now
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, DurationTemplate, Schema, TextTemplate, expression
from agentd.workflow.node import AFRESH
from agentd.workflow.step import Step, step_kind
from agentd.workflow.steps.calls import read_resource
from agentd.workflow.templates import Scope, Template

_TYPES = {str: "string", int: "number", float: "number", list: "array", dict: "object"}
_FIELDS = {
    "signal": ["signal"],
    "resource": ["server", "uri"],
    "run": ["run_"],
    "message": ["conversation"],
    "condition": ["condition"],
}
_WAITS_OF_THEIR_OWN = {"runs": "run", "subagents": "run", "signals": "signal"}
_LONGEST_REST = 300


def seconds_of(duration: Template, scope: Scope) -> float:
    try:
        return parse_duration(duration.render(scope))
    except ValueError as error:
        raise StepFailed(str(error)) from None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@step_kind("sleep")
class Sleep(Step):
    """Pauses its branch."""

    only_waits = True

    duration: DurationTemplate = required("For how long.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        await cx.sleep("timer", seconds_of(self.duration, scope))


def message_signal(conversation: str) -> str:
    """The name of the signal as which a message in that conversation reaches the runs that wait for it."""
    return f"message:{conversation}"


@step_kind("wait")
class Wait(Step):
    """Waits until something happens.

    | `on` | Waits for | Outputs |
    |---|---|---|
    | `signal` | A signal. One that is sent to a run before it waits is kept, in order. | Its payload |
    | `resource` | An update | `{uri, content}` |
    | `run` | The end of a run or a subagent, even a bad one, which would fail a `join` | `{status, output, error}` |
    | `message` | [The next message](a2a.md#waiting-for-a-message) in a conversation | `{text, files, principal}` |
    | `condition` | A condition, checked after 1 s and then ever more rarely, down to every 5 minutes | `true` |
    """

    only_waits = True

    on: Literal["signal", "resource", "run", "message", "condition"] = required("What to wait for.")
    signal: TextTemplate | None = setting(None, "The signal's name.")
    server: Word | None = setting(None, "The resource's server.")
    uri: TextTemplate | None = setting(None, "The resource.")
    run_: TextTemplate | None = setting(None, "The id of the run, or of an `async` subagent.", alias="run")
    conversation: TextTemplate | None = setting(None, "The conversation's id. By default, the run's own.")
    condition: Annotated[Expression, *expression("now_ms")] | None = setting(
        None, "What must become true of `memory`, `vars` or `now_ms`, the time."
    )

    async def run(self, cx: Context, scope: Scope) -> Json:
        if self.signal:
            return (await cx.perform("signal", AwaitSignal(self.signal.text(scope)), Done)).value
        if self.run_:
            return await _end_of(cx, self.run_.text(scope))
        if self.condition:
            return await _until_it_holds(cx, self.condition, scope)
        if self.on == "message":
            conversation = self.conversation.text(scope) if self.conversation else cx.run.started.conversation
            if not conversation:
                raise StepFailed("it has no conversation to wait in. Give one, or start the run with a message")
            return (await cx.perform("message", AwaitSignal(message_signal(conversation)), Done)).value
        assert self.server and self.uri
        uri = self.uri.text(scope)
        seen = digest(await read_resource(cx, self.server, uri))  # So that a change during downtime shows.
        return (await cx.perform("update", AwaitResource(self.server, uri, seen), Done)).value

    def problems(self) -> Iterator[tuple[str, str]]:
        given = [field for fields in _FIELDS.values() for field in fields if getattr(self, field)]
        if given != _FIELDS[self.on] and (given or self.on != "message"):
            needed = " and ".join(field.removesuffix("_") for field in _FIELDS[self.on])
            yield "on", f"a wait on a {self.on} takes {needed}, and nothing else."
        for name, on in _WAITS_OF_THEIR_OWN.items():
            if self.condition and name in self.condition.uses:
                yield "condition", f"cannot read {name}. Use a wait with on: {on}."


async def _end_of(cx: Context, run: str) -> Json:
    if subagent := cx.frame.subagents.members.get(run):
        try:
            return {"status": "completed", "output": await subagent.join(cx), "error": None}
        except StepFailed as failure:
            return {"status": failure.status, "output": failure.output, "error": str(failure)}
    end = await cx.perform("run", AwaitRun(run), Joined)
    return {"status": end.status, "output": end.output, "error": end.error or None}


async def _until_it_holds(cx: Context, condition: Expression, scope: Scope) -> bool:
    """Each rest is a tenth longer than the last, so that a long wait adds little to the journal."""
    checks, rest = 0, 1.0
    while True:
        seen = {**scope, "now_ms": milliseconds(cx, f"+now{checks}")} if "now_ms" in condition.uses else scope
        if await holds_now(cx, f"{AFRESH}+check{checks}", condition, seen):
            return True
        await cx.sleep(f"{AFRESH}+rest{checks}", rest)
        checks, rest = checks + 1, min(rest * 1.1, _LONGEST_REST)


@step_kind("human")
class Human(Step):
    """Asks a person. A rejection or an expiry fails it.

    With no `schema` it is a confirmation: only a clear yes lets the run go on, and the output is `true`. With one, such
    as `{type: string}`, it is an open question, and the output is the answer. If the schema's defaults leave nothing to
    fill in, it is still a confirmation, and a yes outputs them.

    With a `draft`, the person approves it as it is or corrects it, and the output is what they approved.

    The request expires after the step's `timeout`, or else `agent.approval_timeout`.
    """

    only_waits = True

    question: TextTemplate = required("What to ask.")
    schema_: Schema | None = setting(None, "What the answer must fit. Templates in it are filled in.", alias="schema")
    draft: AnyTemplate | None = setting(None, "The answer to start from: text, a number, a list or a map.")
    to: Word | None = setting(None, "The `name` of the only channel under `notify` that is told of the request.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        until = cx.now + (self.timeout or cx.run.config.approval_timeout)
        schema = self.schema_ or self.output_schema
        if self.draft is not None:
            schema = _with_draft(schema, self.draft.render(scope))
        request = AskPerson(self.question.text(scope), until, schema, to=self.to or "")
        if (decision := await cx.perform("ask", request, Decision)).verdict != "approved":
            raise StepFailed(people.why_not_granted(decision))
        return decision.value


def _with_draft(schema: Json, draft: Json) -> Json:
    """A draft is the schema's default. With no schema, the answer must be of the draft's own type."""
    if draft is None or isinstance(draft, bool):
        raise StepFailed(f"draft is {as_text(draft)}. It must be text, a number, a list or a map")
    return (schema or {"type": _TYPES[type(draft)]}) | {"default": draft}
