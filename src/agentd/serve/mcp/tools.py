"""Functions and nodes as MCP tools. An interrupt becomes an elicitation, in every version of the protocol."""

from collections.abc import Mapping
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentd.base.errors import suggest
from agentd.base.outcomes import Decision
from agentd.base.text import clip
from agentd.base.values import Json, as_text, parse_json
from agentd.runtime.runs.typed import refusal_in
from agentd.serve.http.openapi import rebased
from agentd.serve.service import BadRequest, CallFailed, Interrupt, Offer, Outcome, Paused, Service

Context = ServerRequestContext[Any, Any]

_FIELD_TYPES = "string", "number", "integer", "boolean"
_OPTIONAL = "optional"
_OPTIONAL_FIELD = {"type": "string", "description": "Optional. Accepting approves. To refuse, decline."}


class Tools:
    """The MCP handlers that list and call a service's functions and nodes."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._listing = types.ListToolsResult(tools=list(map(_tool, service.offers.values())))

    async def list(self, context: Context, params: object) -> types.ListToolsResult:
        return self._listing

    def input_schema(self, name: str) -> Mapping[str, Json] | None:
        offer = self._service.offers.get(name)
        return offer.input_schema if offer else None

    async def call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if (offer := self._service.offers.get(params.name)) is None:
            hint = suggest(params.name, self._service.offers)
            raise MCPError(types.INVALID_PARAMS, f"no tool is named {clip(params.name, 100)!r}. {hint}")
        try:
            outcome = await self._begin(params)
            while isinstance(outcome, Paused):
                if _can_elicit(context) and context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    requests = {each.id: types.ElicitRequest(params=_form(each)) for each in outcome.interrupts}
                    return types.InputRequiredResult(input_requests=dict(requests), request_state=_state(outcome))
                outcome = await self._service.resume(
                    {each.id: await _elicit(context, each) for each in outcome.interrupts}
                )
        except (BadRequest, CallFailed) as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return _result(offer, outcome.value)

    async def _begin(self, params: types.CallToolRequestParams) -> Outcome:
        key = _idempotency_key(params)
        if params.request_state is None:
            return await self._service.call(params.name, params.arguments or {}, key)
        answers = {
            name: each for name, each in (params.input_responses or {}).items() if isinstance(each, types.ElicitResult)
        }
        decisions = {
            name: _decision(answers[name], wrapping)
            for name, wrapping in _asked(params.request_state).items()
            if name in answers
        }
        if not decisions:
            raise BadRequest("inputResponses holds no answer to what was asked")
        if key is not None:  # This may be a repeat of a call that has since gone on.
            outcome = await self._service.call(params.name, params.arguments or {}, key)
            if not isinstance(outcome, Paused) or not decisions.keys() <= {each.id for each in outcome.interrupts}:
                return outcome
        return await self._service.resume(decisions)


def _idempotency_key(params: types.CallToolRequestParams) -> str | None:
    meta: Json = params.meta or {}
    key = meta.get("agent/idempotency_key")
    return key if isinstance(key, str) and key else None


def _tool(offer: Offer) -> types.Tool:
    marks, output = offer.marks, offer.output_schema
    hints = {
        "read_only_hint": marks.read_only,
        "idempotent_hint": marks.idempotent,
        "destructive_hint": marks.destructive,
    }
    given: dict[str, Any] = {name: value for name, value in hints.items() if value is not None}
    if output and not _is_object(output):  # Structured content is always an object.
        output = {
            "type": "object",
            "properties": {"result": rebased(output, "#/properties/result")},
            "required": ["result"],
        }
    return types.Tool(
        name=offer.name,
        description=offer.description or None,
        input_schema={**offer.input_schema, "type": "object"},
        output_schema=output,
        annotations=types.ToolAnnotations(**given) if given else None,
    )


def _result(offer: Offer, value: Json) -> types.CallToolResult:
    is_bare = _is_object(offer.output_schema) if offer.output_schema else isinstance(value, dict)
    return types.CallToolResult(
        content=[types.TextContent(text=as_text(value))], structured_content=value if is_bare else {"result": value}
    )


def _is_object(schema: Json) -> bool:
    return bool(schema.get("type") == "object")


def _can_elicit(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)


async def _elicit(context: Context, interrupt: Interrupt) -> Decision:
    if not _can_elicit(context):
        return Decision("rejected", reason="this client cannot ask a person")
    form = _form(interrupt)
    try:
        result = await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
    except MCPError as error:
        raise CallFailed(f"the client did not answer the request for {interrupt.effect}: {error}") from None
    return _decision(result, _wrapping(interrupt))


def _is_wrapped(interrupt: Interrupt) -> bool:
    """Whether the answer goes in a field named `value`. It does unless it is a flat object, as a form is."""
    schema = interrupt.schema
    return not (schema and _is_object(schema) and all(map(_is_field, schema.get("properties", {}).values())))


def _wrapping(interrupt: Interrupt) -> bool | str:
    """Whether the answer is in the field `value`, or `_OPTIONAL` for a confirmation, which need not have one."""
    return _is_wrapped(interrupt) if interrupt.schema else _OPTIONAL


def _is_field(schema: Json) -> bool:
    return isinstance(schema, dict) and schema.get("type") in _FIELD_TYPES


def _form(interrupt: Interrupt) -> types.ElicitRequestFormParams:
    details = f"[{interrupt.effect}]" if interrupt.data is None else f"[{interrupt.effect}] {as_text(interrupt.data)}"
    fields = _wrapper(interrupt.schema) if _is_wrapped(interrupt) else {"properties": {}} | interrupt.schema
    return types.ElicitRequestFormParams(message=f"{interrupt.message}\n{details}", requested_schema=fields)


def _wrapper(schema: Json) -> Json:
    if not schema:
        return {"type": "object", "properties": {} if schema is False else {"value": _OPTIONAL_FIELD}}
    field = schema if _is_field(schema) else {"type": "string", "description": f"JSON that fits {as_text(schema)}"}
    return {"type": "object", "properties": {"value": field}, "required": ["value"]}


def _decision(result: types.ElicitResult, wrapping: bool | str) -> Decision:
    if result.action != "accept":
        return Decision("rejected", reason="" if result.action == "decline" else "nobody answered")
    content = result.content or {}
    if not wrapping:
        return Decision("approved", content)
    value = content.get("value")
    if value in (None, ""):
        return Decision("approved", True)
    if wrapping == _OPTIONAL and (reason := refusal_in(as_text(value))) is not None:
        return Decision("rejected", reason=reason)  # The person wrote no in the form, and submitted it.
    return Decision("approved", value)


def _state(paused: Paused) -> str:
    return as_text({each.id: _wrapping(each) for each in paused.interrupts})


def _asked(state: str) -> dict[str, bool | str]:
    try:
        return dict(parse_json(state))
    except (ValueError, TypeError):
        raise MCPError(types.INVALID_PARAMS, "requestState is not one that this server gave out") from None
