"""Moments in time, as agentd writes them and as people do."""

import time
from datetime import UTC, datetime

from agentd.base.text import clip
from agentd.base.units import parse_duration


def timestamp(at: float) -> str:
    """In ISO 8601 and UTC, to the millisecond: the form of each time that a client or a log is given."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    """Seconds since the epoch, from a duration ago or from ISO 8601. Raises `ValueError`.

    A time with no zone is in this machine's.
    """
    text = clip(text.strip(), 100)
    if text[4:5] != "-":
        return max(time.time() - parse_duration(text), 0)
    try:
        return max(datetime.fromisoformat(text).timestamp(), 0)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} is not a time. Write it like 2027-01-31 or 2027-01-31T09:00Z.") from None
