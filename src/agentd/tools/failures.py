"""Reading the SDK's errors: whether the server answered, and what to say of each."""

import httpx2
import mcp_types as types
from mcp import ConnectionClosedError, MCPError
from pydantic import ValidationError

from agentd.base.errors import explain, innermost
from agentd.base.values import as_text
from agentd.tools.busy import unwrap
from agentd.tools.errors import NO_ANSWER, CutOff, Rejected, RequestFailed, Unanswered, UnknownMethod

_STAND_INS = {
    types.CONNECTION_CLOSED: (
        *("SSE stream failed", "HTTP request failed"),
        *("Connection closed", "MCP error -32000: Connection closed"),  # Also from a server or gateway, in mid-call.
    ),
    types.PARSE_ERROR: ("Failed to parse JSON response", "Failed to parse SSE message"),
    types.INVALID_REQUEST: ("Unexpected content type", "server answered a request with 202"),
}
"""How the errors begin that the SDK makes up in place of an answer. Servers use the same codes for their own."""


def is_answer(error: MCPError) -> bool:
    """Whether the server said this of the request. If not, the request may have run."""
    if isinstance(error, ConnectionClosedError) or error.code == NO_ANSWER:
        return False
    return not error.message.startswith(_STAND_INS.get(error.code, ()))


def failure_of(error: MCPError) -> RequestFailed:
    """A server's own error is given with its `data`, which often holds the reason."""
    busy, data = unwrap(error.data)
    if not is_answer(error):
        is_cut_off = error.code == types.CONNECTION_CLOSED and not busy
        return CutOff(describe(error)) if is_cut_off else Unanswered(describe(error), busy)
    detail = as_text(data) if data else ""
    text = describe(error) if detail in error.message else f"{describe(error)}: {detail}"
    return (UnknownMethod if error.code == types.METHOD_NOT_FOUND else Rejected)(text, busy)


def describe(error: BaseException) -> str:
    error = innermost(error)
    unparsed = isinstance(error, MCPError) and error.code == types.PARSE_ERROR and "input_value" in error.message
    if unparsed or isinstance(error, ValidationError):  # Their text could quote half of a secret.
        return "the server's answer does not follow the protocol"
    if isinstance(error, MCPError) and isinstance(error.__cause__, httpx2.HTTPError):
        what = "cannot connect" if never_connected(error) else "connection lost"
        return f"{what}: {explain(error.__cause__)}"
    return explain(error)


def is_hang_up(error: BaseException) -> bool:
    """Whether the server was reached, and closed the connection."""
    error = innermost(error)
    return isinstance(error, ConnectionClosedError) and not never_connected(error)


def never_connected(error: MCPError) -> bool:
    """Resuming a broken stream can fail to connect too, but only a POST carries a request."""
    cause = error.__cause__
    return (
        isinstance(error, ConnectionClosedError)
        and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        and cause.request.method == "POST"
    )
