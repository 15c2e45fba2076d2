"""Reads the arguments by which a command selects runs."""

import time
from datetime import datetime

from agentd.base.text import clip
from agentd.base.units import parse_duration
from agentd.journal.reports import RunFilter
from agentd.runtime.access import Denied
from agentd.runtime.control import ops


def filter_of(command: ops.ListRuns | ops.PageRuns | ops.RetryRuns) -> RunFilter:
    """Raises `Denied`."""
    since, until = time_in("since", command.since), time_in("until", command.until)
    if since is not None and until is not None and since > until:
        raise Denied("the range of time ends before it begins")
    return RunFilter(since, command.status, command.workflow, command.search, until)


def time_in(name: str, text: str | None) -> float | None:
    """The time that an argument names: a duration ago, or in ISO 8601. Raises `Denied`."""
    if text is None:
        return None
    try:
        return parse_time(text)
    except ValueError as error:
        raise Denied(f"{name}: {error}") from None


def parse_time(text: str) -> float:
    """One with no zone is in this machine's. Raises `ValueError`."""
    text = clip(text.strip(), 100)
    if text[4:5] != "-":
        return max(time.time() - parse_duration(text), 0)
    try:
        return max(datetime.fromisoformat(text).timestamp(), 0)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} is not a time. Write it like 2027-01-31 or 2027-01-31T09:00Z.") from None
