"""What an error from a peer means: whether it may have acted, whether to try again, and what to say."""

from contextlib import suppress

import httpx2
from a2a.client.errors import A2AClientError
from a2a.utils.errors import A2AError, InternalError

from agentd.base.errors import explain, innermost
from agentd.base.text import clip
from agentd.base.values import as_text


class TooLarge(Exception):
    """A peer's answer is over the limit."""


def cause_of(error: BaseException) -> BaseException:
    while (error := innermost(error)).__cause__ and isinstance(error, A2AError):
        error = error.__cause__
    return error


def was_turned_away(error: Exception) -> bool:
    """Whether the peer is sure not to have acted."""
    match cause := cause_of(error):
        case httpx2.HTTPStatusError():
            return cause.response.status_code < 500 or cause.response.status_code == 503
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return True
    return isinstance(cause, A2AError) and not isinstance(cause, InternalError | A2AClientError)


def is_passing(error: Exception) -> bool:
    if isinstance(cause := cause_of(error), httpx2.HTTPStatusError):
        return cause.response.status_code in (408, 429, 500, 502, 503, 504)
    if isinstance(cause, InternalError):  # JSON-RPC's -32603, which is HTTP's 500.
        return True
    return isinstance(cause, httpx2.TransportError) and "CERTIFICATE" not in str(cause)


def explained(error: Exception) -> str:
    if isinstance(cause := cause_of(error), httpx2.HTTPStatusError):
        with suppress(ValueError, TypeError, KeyError, httpx2.StreamError):
            return f"HTTP {cause.response.status_code}: {clip(as_text(cause.response.json()['error']['message']), 500)}"
        return f"HTTP {cause.response.status_code}"
    return clip(explain(cause), 500)
