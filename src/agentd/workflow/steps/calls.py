"""Steps that call a tool, a resource or a URL directly, with no model."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from pydantic import AfterValidator, BeforeValidator

from agentd.base.attachments import as_file
from agentd.base.effects import CallTool, ListTools, ReadResource, Sealed, SendHttp, Signature, only_named
from agentd.base.outcomes import Catalogue, InDoubt, NeedsApproval, Tool, ToolOutput
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.config.fields import Section, Word, required, setting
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
from agentd.workflow.fields import AnyTemplate, Key, SealedTemplate, TextTemplate, expression
from agentd.workflow.step import Step, step_kind
from agentd.workflow.templates import Scope, Template

_SAFE_METHODS = "GET", "HEAD", "OPTIONS"
_OUR_KEY_HEADER = "idempotency-key"
HEADER_NAME = r"[\w!#$%&'*+.^`|~-]+"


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


class OwnKey(Section):
    """An idempotency key that means something to the application."""

    value: TextTemplate = required(
        "The key, such as `{{inputs.order}}`. Unlike agentd's own, it is the same in every run for that order."
    )


def _text_of_key(value: Template, scope: Scope) -> str:
    """A key that is missing must not become one that all such calls share."""
    if (key := value.render(scope)) is None or not as_text(key).strip():
        raise StepFailed("idempotency.value is empty")
    return as_text(key)


@step_kind("mcp.tool")
class McpTool(Calling):
    """Calls a tool. Outputs its `structuredContent`, or else its text, parsed if that is JSON.

    Images or PDFs alone are output as [file values](running.md#attachments).
    A result with `isError` fails the step. `retry` does not repeat a call that got no answer, unless it is safe to.
    """

    server: Word = required("The MCP server.")
    tool: str = required("The tool's own name.")
    args: AnyTemplate = setting({}, "Its arguments.")
    idempotency: OwnKey | None = setting(None, "Sent as `agent/idempotency_key`, in place of agentd's own.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        config, name = cx.run.config, f"{self.server}.{self.tool}"
        arguments = arguments_from(cx, "call", self.args, scope)
        own_key = _text_of_key(self.idempotency.value, scope) if self.idempotency else ""
        call = CallTool(
            self.server, self.tool, arguments, cx.idempotency_key, config.grant, config.by_model, own_key=own_key
        )
        output = self.succeeded(name, await call_tool(cx, "call", call, self.replay_policy))
        return await _as_data(cx, output, is_a_read=output.read_only)


@step_kind("tool")
class NamedTool(Calling):
    """As `mcp.tool`, for the one tool of this name on any server, or among [a program's functions](python.md)."""

    name: str = required("The tool's own name, or `server.tool` if two servers have it.")
    args: AnyTemplate = setting({}, "Its arguments.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        held = await cx.perform("find", ListTools((*cx.run.config.grant, only_named(self.name))), Catalogue)
        return await self.call_among(held.tools).run(cx, scope)

    def call_among(self, tools: Iterable[Tool]) -> McpTool:
        """The step that this one stands for. Raises `StepFailed` unless its name means exactly one of the tools."""
        meant = [it for it in tools if self.name in (it.name, f"{it.server}.{it.name}", f"{it.server}__{it.name}")]
        if not meant:
            raise StepFailed(f"no tool that may be used here is named {self.name!r}. `agentd tools` lists them")
        if len(meant) > 1:
            raise StepFailed(
                f"{self.name!r} could be {' or '.join(f'{it.server}.{it.name}' for it in meant)}. Name one"
            )
        fields = {name: value for name, value in self if name in McpTool.model_fields}
        return McpTool.model_construct(server=meant[0].server, tool=meant[0].name, **fields)


@step_kind("mcp.resource")
class McpResource(Step):
    """Outputs a resource's text, parsed if it is JSON, or the list of a server's resources.

    With `op: prompt`, it outputs one of the server's prompts, as `{description, messages}`. Each is `{role, content}`.
    """

    server: Word = required("The MCP server.")
    op: Literal["read", "list", "prompt"] = setting("read", "What to do.")
    uri: TextTemplate | None = setting(None, "The resource to read.")
    name: TextTemplate | None = setting(None, "The prompt.")
    arguments: dict[str, AnyTemplate] = setting({}, "The prompt's arguments, which are sent as text.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        uri, prompt = (each.text(scope) if each else None for each in (self.uri, self.name))
        if prompt == "":
            raise StepFailed("name is empty")
        arguments = {name: value.text(scope) for name, value in self.arguments.items()}
        output = await _read(cx, ReadResource(self.server, uri, cx.run.config.grant, prompt or "", arguments))
        return await _as_data(cx, output, is_a_read=True)

    def problems(self) -> Iterator[tuple[str, str]]:
        if (self.op == "read") != (self.uri is not None):
            yield "uri", f"read needs a uri, and {'prompt' if self.op == 'prompt' else 'list'} takes none."
        if (self.op == "prompt") != (self.name is not None) or (self.arguments and self.op != "prompt"):
            yield "op", "prompt needs a name, and only prompt takes that and arguments."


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
    return (await _read(cx, ReadResource(server, uri, cx.run.config.grant))).text


async def _read(cx: Context, read: ReadResource) -> ToolOutput:
    if read.uri == "":
        raise StepFailed("uri is empty")
    output = await cx.perform("read", read, ToolOutput)
    if output.error:
        raise StepFailed(f"{read.server}: {output.text}")
    return output


def _statuses(value: Json) -> Json:
    """A status, or a list of them, stands for the expression that allows only those."""
    statuses = value if isinstance(value, list) else [value]
    return f"result.status in {statuses}" if all(type(each) is int for each in statuses) else value


Method = Annotated[
    Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda value: str(value).upper()),
]


def _header_name(name: str) -> str:
    if not re.fullmatch(HEADER_NAME, name, re.ASCII):
        raise ValueError("is not a name for a header.")
    return name.lower()


HeaderName = Annotated[str, AfterValidator(_header_name)]


class RequestKey(Section):
    """The idempotency key of a request, and where it goes."""

    value: TextTemplate | None = setting(
        None, "A key of the application's own, such as `{{inputs.order}}`. By default, one for this step of this run."
    )
    header: HeaderName | None = setting(None, "The header that holds it. By default, `Idempotency-Key`.")
    query: str | None = setting(None, "Or the parameter that does.", min_length=1)

    def add_to(self, headers: dict[str, Sealed], query: dict[str, Sealed], ours: str, scope: Scope) -> None:
        """Outside its usual header, our key is sent as 32 hex digits, which any API takes."""
        header = None if self.query else self.header or _OUR_KEY_HEADER
        if self.value:
            key = _text_of_key(self.value, scope)
        else:
            key = ours if header == _OUR_KEY_HEADER else hashlib.sha256(ours.encode()).hexdigest()[:32]
        if self.query:
            query[self.query] = (key,)
        elif header:
            headers[header] = (key,)


class Signing(Section):
    """How a request's body is signed."""

    secret: Key = required("The shared key, as `{{secret:NAME}}`.")
    header: HeaderName = setting("X-Hub-Signature-256", "Gets the body's HMAC-SHA256, in hex.")
    prefix: str = setting("sha256=", "What comes before it there.", pattern=r"^[ -~]*$")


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
    idempotency: RequestKey | None = setting(None, "Another key than `Idempotency-Key`, or another place for it.")
    sign: Signing | None = setting(None, "Signs the body, as a `webhook` start's `auth.hmac` expects.")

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
        if self.idempotency:
            self.idempotency.add_to(headers, query, cx.idempotency_key, scope)
        signed = Signature(sign.secret.sealed(scope), sign.header, sign.prefix) if (sign := self.sign) else None
        return SendHttp(method, url, cx.idempotency_key, headers, query, body, self.allow_private, repeatable, signed)

    def sealed(self) -> Iterator[tuple[tuple[str, ...], Template]]:
        yield ("url",), self.url
        yield from ((("headers", name), value) for name, value in self.headers.items())
        yield from ((("query", name), value) for name, value in self.query.items())
        if self.sign:
            yield ("sign", "secret"), self.sign.secret

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.json_ and self.body:
            yield "body", "give this or json, not both."
        if self.idempotency and self.idempotency.header and self.idempotency.query:
            yield "idempotency", "takes header or query, not both."
        if not self.url.source.lower().startswith(("http://", "https://", "{{", "cel:")):
            yield "url", "must start with https:// or http://."
