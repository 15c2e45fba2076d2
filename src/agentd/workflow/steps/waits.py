"""Steps that wait. A waiting run holds no slot and no process, and its wait outlasts a restart."""

import hashlib
from collections.abc import Iterator
from typing import Literal

from agentd.base.effects import AskPerson, AwaitResource, AwaitSignal
from agentd.base.outcomes import Decision, Done
from agentd.base.units import parse_duration
from agentd.base.values import Json, as_text
from agentd.config.fields import Word, required, setting
from agentd.workflow import people
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, DurationTemplate, Schema, TextTemplate
from agentd.workflow.step import Step, step_kind
from agentd.workflow.steps.calls import read_resource
from agentd.workflow.templates import Scope, Template

_TYPES = {str: "string", int: "number", float: "number", list: "array", dict: "object"}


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


@step_kind("wait")
class Wait(Step):
    """Waits for a signal and outputs its payload, or for a resource's update and outputs `{uri, content}`.

    A signal sent to a run before it waits is kept, in order.
    """

    only_waits = True

    on: Literal["signal", "resource"] = required("What to wait for.")
    signal: TextTemplate | None = setting(None, "The signal's name.")
    server: Word | None = setting(None, "The resource's server.")
    uri: TextTemplate | None = setting(None, "The resource.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        if self.signal:
            return (await cx.perform("signal", AwaitSignal(self.signal.text(scope)), Done)).value
        assert self.server and self.uri
        uri = self.uri.text(scope)
        seen = digest(await read_resource(cx, self.server, uri))  # So that a change during downtime shows.
        return (await cx.perform("update", AwaitResource(self.server, uri, seen), Done)).value

    def problems(self) -> Iterator[tuple[str, str]]:
        needed = ["signal"] if self.on == "signal" else ["server", "uri"]
        if [field for field in ("signal", "server", "uri") if getattr(self, field)] != needed:
            yield "on", f"a wait on a {self.on} takes {' and '.join(needed)}, and nothing else."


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

    async def run(self, cx: Context, scope: Scope) -> Json:
        until = cx.now + (self.timeout or cx.run.config.approval_timeout)
        schema = self.schema_ or self.output_schema
        if self.draft is not None:
            schema = _with_draft(schema, self.draft.render(scope))
        request = AskPerson(self.question.text(scope), until, schema)
        if (decision := await cx.perform("ask", request, Decision)).verdict != "approved":
            raise StepFailed(people.why_not_granted(decision))
        return decision.value


def _with_draft(schema: Json, draft: Json) -> Json:
    """A draft is the schema's default. With no schema, the answer must be of the draft's own type."""
    if draft is None or isinstance(draft, bool):
        raise StepFailed(f"draft is {as_text(draft)}. It must be text, a number, a list or a map")
    return (schema or {"type": _TYPES[type(draft)]}) | {"default": draft}
