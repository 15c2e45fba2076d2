"""Why a model call failed, and so what to do next."""

import time
from email.utils import parsedate_to_datetime
from typing import Literal

from agentd.base.text import well_formed
from agentd.base.values import Json, as_text
from agentd.models.lenient import encodable

Kind = Literal[
    "unreachable",  # Try again, for a short while.
    "transient",  # Try again.
    "unusable",  # Try another endpoint.
    "rejected",  # The request is at fault, though another endpoint may take it.
    "filtered",  # The provider refuses the content.
]

_KINDS: dict[int, Kind] = {
    400: "rejected",
    408: "transient",
    409: "transient",
    413: "rejected",
    422: "rejected",
    429: "transient",
}
_FOREVER = 365 * 86400.0
_FILTER_CODES = {"content_filter", "content_policy_violation"}


class ModelError(Exception):
    def __init__(self, kind: Kind, message: str, retry_after: float | None = None) -> None:
        super().__init__(well_formed(message))
        self.kind = kind
        self.retry_after = retry_after


def from_body(body: Json, status: int | None = None, retry_after: str | None = None) -> ModelError:
    """Classifies an error body. Inside a 200 there is no `status`, and the error's own code decides."""
    error = encodable(body[0] if isinstance(body, list) and body else body)
    if isinstance(error, dict):
        error = error.get("error") or error
    details = error if isinstance(error, dict) else {}
    code = str(details.get("code"))
    message = as_text(details.get("message") or error).strip()
    if code in _FILTER_CODES:
        return ModelError("filtered", message)
    label = f"HTTP {status}" if status else "an error in the reply"
    status = status or (int(code) if len(code) == 3 and code.isdecimal() else 500)
    kind = _KINDS.get(status, "transient" if status >= 500 else "unusable")
    return ModelError(kind, f"{label}: {message}" if message else label, _seconds(retry_after))


def _seconds(retry_after: str | None) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    if retry_after is None:
        return None
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return min(float(retry_after), _FOREVER)
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
