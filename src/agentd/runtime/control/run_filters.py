"""Reads the arguments by which a command selects runs."""

from agentd.base.times import parse_time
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
