"""Durations and times, as the dev tools write and read them."""

import time
from datetime import datetime

from agentd.base.text import clip
from agentd.base.units import parse_duration
from agentd.dev.protocol import Refusal


def show_span(seconds: float) -> str:
    """Like `2h 15m 30s`."""
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes}m {rest}s".removeprefix("0h ").removeprefix("0m ")


def parse_since(text: str) -> float:
    """The Unix time that the text names: a duration before now, such as `5m`, or an RFC 3339 time."""
    try:
        return time.time() - parse_duration(text)
    except ValueError:
        try:
            return datetime.fromisoformat(text).timestamp()
        except (ValueError, OverflowError):
            raise Refusal(f"{clip(text, 100)!r} is not a time. Write it like 5m or 2026-01-31T12:00:00Z.") from None
