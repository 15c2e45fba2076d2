"""Reading how long an HTTP response asks its client to wait."""

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from agentd.base.outages import Trouble

_BUSY_STATUSES = 429, 500, 502, 503, 504, 529
"""Those by which a server, or the gateway before it, says that it cannot serve just now."""
LONGEST_HEEDED = 3600.0
"""Whatever is down is tried at least this often, in case it asked for an absurd wait."""
_FOREVER = 365 * 86400.0


def trouble_of(status: int, headers: Mapping[str, str]) -> Trouble | None:
    """What a response says of trying again later, if that may help."""
    return Trouble("busy", min(retry_after(headers) or 0, LONGEST_HEEDED)) if status in _BUSY_STATUSES else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds, from a number of milliseconds or of seconds, or from a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return min(float(headers[name]) * unit, _FOREVER)
    try:
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        return None
