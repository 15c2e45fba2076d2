"""Parsing one large line from a server on stdio, beside the supervisor's loop."""

from contextlib import suppress

import mcp_types as types

from agentd.base.large import is_large
from agentd.base.values import Json, parse_json
from agentd.tools.content import rest_of
from agentd.tools.large_results import Beside, Structured, set_aside
from agentd.tools.mending import mended_result
from agentd.tools.surrogates import well_formed_json

LARGE_MESSAGE = 2**20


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


def _parse(line: str) -> dict[str, Json]:
    """The `message`, and the `rest` of any large structured content in it."""
    parsed: dict[str, Json] = {"message": None}
    with suppress(ValueError):
        parsed["message"] = parse_json(well_formed_json(line.encode()))
        match parsed["message"]:
            case {"result": {"structuredContent": structured} as result} if is_large(structured):
                parsed["rest"] = rest_of(types.CallToolResult.model_validate(mended_result(result)))
    return parsed
