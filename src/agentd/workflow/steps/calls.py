"""Steps that call a tool, a resource or a URL directly, with no model."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from pydantic import BeforeValidator

from agentd.base.attachments import as_file
from agentd.base.effects import CallTool, ReadResource, SendHttp
from agentd.base.outcomes import InDoubt, NeedsApproval, ToolOutput
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.config.fields import Word, required, setting
from agentd.workflow import people
from agentd.workflow.approvals import proposal_of_request, refusal_of
from agentd.workflow.calling import (
    ReplayPolicy,
    arguments_from,
    call_tool,
    names_from,
    rendered_once,
)
from agentd.workflow.cel import Expression
from agentd.workflow.computing import holds, parsed
from agentd.workflow.context import Context, StepFailed, expect
from agentd.workflow.fields import AnyTemplate, SealedTemplate, TextTemplate, expression
from agentd.workflow.step import Step, step_kind
from agentd.workflow.templates import Scope, Template

_SAFE_METHODS = "GET", "HEAD", "OPTIONS"


class Calling(Step):
    """The base of the steps that make a call, which a crash can leave in doubt."""

    @property
    def replay_policy(self) -> ReplayPolicy:
        return ReplayPolicy(self.idempotent, self.on_replay or "fail")

    def succeeded(self, what: str, output: ToolOutput) -> ToolOutput:
        if output.error == "unknown":
            raise StepFailed(f"{what} gave no answer ({output.text})")
        if output.error:
            raise StepFailed(f"{what}: {output.text}")
        return output


@step_kind("mcp.tool")
class McpTool(Calling):
    """Calls a tool. Outputs its `structuredContent`, or else its text, parsed if that is JSON.

    Images or PDFs alone are output as [file values](running.md#attachments).
    A result with `isError` fails the step. `retry` does not repeat a call that got no answer, unless it is safe to.
    """

    server: Word = required("The MCP server.")
    tool: str = required("The tool's own name.")
    args: AnyTemplate = setting({}, "Its arguments.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        config, name = cx.run.config, f"{self.server}.{self.tool}"
        arguments = arguments_from(cx, "call", self.args, scope)
        call = CallTool(self.server, self.tool, arguments, cx.idempotency_key, config.grant, chosen=config.by_model)
        output = self.succeeded(name, await call_tool(cx, "call", call, self.replay_policy))
        return await _as_data(cx, output, is_a_read=output.read_only)


@step_kind("mcp.resource")
class McpResource(Step):
    """Outputs a resource's text, parsed if it is JSON, or the list of a server's resources."""

    server: Word = required("The MCP server.")
    op: Literal["read", "list"] = setting("read", "What to do.")
    uri: TextTemplate | None = setting(None, "The resource to read.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        output = await _read(cx, self.server, self.uri.text(scope) if self.uri else None)
        return await _as_data(cx, output, is_a_read=True)

    def problems(self) -> Iterator[tuple[str, str]]:
        if (self.op == "read") != (self.uri is not None):
            yield "uri", "read needs a uri, and list takes none."


async def _as_data(cx: Context, output: ToolOutput, is_a_read: bool) -> Json:
    """A change has been made whatever it answers, but a read that yields only notes has failed."""
    if output.structured is not None:
        return output.structured
    if is_a_read and output.left_out and len(output.text.splitlines()) == len(output.attachments + output.left_out):
        raise StepFailed(f"a step cannot output what it read: {clip(output.left_out[0], 200)}")
    if output.attachments and len(output.text.splitlines()) == len(output.attachments):  # Each line stands for one.
        files = list(map(as_file, output.attachments))
        return files[0] if len(files) == 1 else files
    return await parsed(cx, output.text)


async def read_resource(cx: Context, server: str, uri: str | None) -> str:
    return (await _read(cx, server, uri)).text


async def _read(cx: Context, server: str, uri: str | None) -> ToolOutput:
    if uri == "":
        raise StepFailed("uri is empty")
    output = await cx.perform("read", ReadResource(server, uri, cx.run.config.grant), ToolOutput)
    if output.error:
        raise StepFailed(f"{server}: {output.text}")
    return output


def _statuses(value: Json) -> Json:
    """A status, or a list of them, stands for the expression that allows only those."""
    statuses = value if isinstance(value, list) else [value]
    return f"result.status in {statuses}" if all(type(each) is int for each in statuses) else value


Method = Annotated[
    Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda value: str(value).upper()),
]


@step_kind("http")
class Http(Calling):
    """Sends an HTTP request. Outputs `{status, headers, body, json}`.

    Any method but `GET`, `HEAD` and `OPTIONS` gets an `Idempotency-Key` header, and is in doubt after a crash.
    """

    reaches_outside = True

    url: SealedTemplate = required("Values put into it are percent-encoded, but for a leading `{{config.NAME}}`.")
    method: Method | None = setting(None, "By default `POST` if there is a body, and else `GET`.")
    headers: dict[str, SealedTemplate] = setting({}, "These, `url` and `query` may hold `{{secret:NAME}}`.")
    query: dict[str, SealedTemplate] = setting({}, "Added to the URL.")
    json_: AnyTemplate | None = setting(None, "A body, sent as JSON.", alias="json")
    body: TextTemplate | None = setting(None, "Or a body, sent as it is.")
    expect: (
        Annotated[Expression, *expression("result", "status", "headers", "body", "json"), BeforeValidator(_statuses)]
        | None
    ) = setting(None, "What success is. It sees the output as `result`, and its fields by name. By default, any 2xx.")
    allow_private: bool = setting(False, "Allow private and loopback addresses.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        request, names = self._request(cx, scope), names_from("send")
        what = f"{request.method} {clip(self.url.source.partition('?')[0], 100)}"
        while isinstance(outcome := await cx.attempt(next(names), request), InDoubt | NeedsApproval):
            if isinstance(outcome, NeedsApproval):  # An approval makes its addresses known, so the next try passes.
                decision = await people.approve(cx, next(names), *proposal_of_request(request), outcome.reason)
                if decision.verdict != "approved":
                    raise StepFailed(f"{what}: {refusal_of(decision, outcome.reason).text}")
            elif not request.repeatable:
                await self.replay_policy.allows_repeat(cx, next(names), what, request.body)
        output = self.succeeded(what, expect(outcome, ToolOutput))
        data = await parsed(cx, output.text)
        result = output.structured | {"body": output.text, "json": None if data == output.text else data}
        seen = {**scope, **result, "result": result}
        if not (await holds(cx, "+expect", self.expect, seen) if self.expect else 200 <= result["status"] < 300):
            unmet = f", and {self.expect} is false" if self.expect else ""
            raise StepFailed(f"{what} gave HTTP {result['status']}{unmet}")
        return result

    def _request(self, cx: Context, scope: Scope) -> SendHttp:
        headers = {name.lower(): value.sealed(scope) for name, value in self.headers.items()}
        body = self.body.text(scope) if self.body else None
        if self.json_ is not None:
            body = msgspec.json.encode(rendered_once(cx, "json", self.json_, scope)).decode()
            headers.setdefault("content-type", ("application/json",))
        query = {name: value.sealed(scope) for name, value in self.query.items()}
        method = self.method or ("GET" if body is None else "POST")
        url = self.url.sealed(scope, in_url=True)
        repeatable = method in _SAFE_METHODS or self.is_repeatable
        return SendHttp(method, url, cx.idempotency_key, headers, query, body, self.allow_private, repeatable)

    def sealed(self) -> Iterator[tuple[tuple[str, ...], Template]]:
        yield ("url",), self.url
        yield from ((("headers", name), value) for name, value in self.headers.items())
        yield from ((("query", name), value) for name, value in self.query.items())

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.json_ and self.body:
            yield "body", "give this or json, not both."
        if not self.url.source.lower().startswith(("http://", "https://", "{{", "cel:")):
            yield "url", "must start with https:// or http://."
