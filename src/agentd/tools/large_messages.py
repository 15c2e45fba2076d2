"""Parsing one large message from a server, beside the supervisor's loop."""

import re
from contextlib import suppress

import mcp_types as types

from agentd.base.large import is_large
from agentd.base.values import Json, parse_json
from agentd.tools.content import rest_of
from agentd.tools.large_results import Beside, Structured, set_aside
from agentd.tools.mending import mended_result
from agentd.tools.surrogates import well_formed_json

LARGE_MESSAGE = 2**20
_DATA_FIELD = re.compile(rb"data: ?")


async def parse_beside(line: bytes, beside: Beside) -> types.JSONRPCMessage | None:
    """`None` if it has a flaw, which is then for the usual parser to judge."""
    parsed = await beside(_parse, line.decode(errors="replace"))
    message = parsed["message"]
    if "rest" in parsed:
        result = message["result"]
        result["structuredContent"] = set_aside(Structured(result["structuredContent"], parsed["rest"]))
    try:
        return types.jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValueError:
        return None


async def with_ticket(body: bytes, beside: Beside) -> bytes:
    """A message from over HTTP, where the SDK takes only bytes, with a ticket in place of a large result."""
    if len(body) > LARGE_MESSAGE and isinstance(message := await parse_beside(body, beside), types.JSONRPCResponse):
        light = types.JSONRPCResponse(jsonrpc="2.0", id=message.id, result=set_aside(message.result))
        return light.model_dump_json().encode()
    return body


async def events_with_ticket(lines: bytes, beside: Beside) -> bytes:
    """As `with_ticket`, for whole lines of a stream of events, of which only the first can be long."""
    if len(lines) <= LARGE_MESSAGE or not (field := _DATA_FIELD.match(lines)):
        return lines
    end = min((at for at in (lines.find(b"\r"), lines.find(b"\n")) if at >= 0), default=len(lines))
    return field[0] + await with_ticket(lines[field.end() : end], beside) + lines[end:]


def _parse(line: str) -> dict[str, Json]:
    """The `message`, and the `rest` of any large structured content in it."""
    parsed: dict[str, Json] = {"message": None}
    with suppress(ValueError):
        parsed["message"] = parse_json(well_formed_json(line.encode()))
        match parsed["message"]:
            case {"result": {"structuredContent": structured} as result} if is_large(structured):
                parsed["rest"] = rest_of(types.CallToolResult.model_validate(mended_result(result)))
    return parsed
