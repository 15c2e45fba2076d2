"""What `agentd ps` and `agentd status` show a person."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from agentd.app.standing import Standing
from agentd.base.text import clip, count
from agentd.base.units import show_cost, show_duration
from agentd.cli.columns import columns
from agentd.runtime.control.ops import Overview
from agentd.runtime.runs.views import RunInfo

_HEADINGS = "NAME", "STATE", "NEXT DUE", "LAST RESULT", "REQUESTS", "TODAY", "CONFIG"
_MOST_DUE = 5
_LONGEST_REASON = 300


def table(standings: list[Standing]) -> str:
    if not standings:
        return "No instances. agentd new writes one, and agentd start starts it."
    notes = (f"{each.name}: {_flat(each.reason)}" for each in standings if each.reason)
    return "\n".join([columns([_HEADINGS, *map(_row, standings)]), *notes])


def _row(standing: Standing) -> list[str | None]:
    cells: list[str | None] = [None] * 4
    if seen := standing.overview:
        last = _result(seen.last) if seen.last else None
        cells = [_relative(seen.due[0].at) if seen.due else None, last, str(seen.requests), _spent(seen)]
    return [standing.name, standing.state, *cells, _short(standing.files[0]) if standing.files else None]


def details(standing: Standing) -> str:
    since = f" since {datetime.fromisoformat(standing.since).astimezone():%Y-%m-%d %H:%M:%S}" if standing.since else ""
    pid = f", as pid {standing.pid}" if standing.pid else ""
    rows = ("  " + line for line in columns(_facts(standing)).splitlines())
    return "\n".join([f"{standing.name}: {standing.state}{since}{pid}", *rows])


def _facts(standing: Standing) -> Iterator[tuple[str, str]]:
    troubles = dict.fromkeys([standing.reason, *(each.in_words() for each in standing.outages)])
    yield from (("Trouble", _flat(each)) for each in troubles if each)
    if seen := standing.overview:
        for due in seen.due[:_MOST_DUE]:
            at = datetime.fromisoformat(due.at).astimezone()
            yield "Next due", f"{due.workflow}, {_relative(due.at)} ({at:%Y-%m-%d %H:%M %Z})"
        if last := seen.last:
            error = f": {_flat(last.error)}" if last.error else ""
            yield "Last result", f"{last.workflow} {_result(last)} (run {last.id}){error}"
        if seen.unfinished:
            yield "Unfinished", f"{count(seen.unfinished, 'run')}. See agentd runs list."
        if seen.requests:
            yield "Requests", f"{seen.requests:,} open. See agentd runs pending."
        yield "Today", count(seen.tokens, "token") + ("" if seen.cost is None else f", cost {_spent(seen)}")
    if standing.files:
        yield "Config", shlex.join(standing.files)
    yield "Folder", standing.folder


def _result(run: RunInfo) -> str:
    return f"{run.status} {_relative(run.ended or run.started)}"


def _spent(overview: Overview) -> str:
    """Without prices, tokens are all that is known of the cost."""
    if overview.cost is None:
        return count(overview.tokens, "token")
    return show_cost(overview.cost) + (" + unknown" if overview.unpriced_calls else "")


def _relative(timestamp: str) -> str:
    seconds = (datetime.fromisoformat(timestamp) - datetime.now(UTC)).total_seconds()
    unit = 3600 if abs(seconds) >= 86400 else 60 if abs(seconds) >= 60 else 1
    span = show_duration(max(1, abs(seconds) // unit * unit))
    return f"in {span}" if seconds > 0 else f"{span} ago"


def _short(file: str) -> str:
    with suppress(ValueError, RuntimeError):
        return f"~/{Path(file).relative_to(Path.home())}"
    return file


def _flat(text: str) -> str:
    return clip(" ".join(text.split()), _LONGEST_REASON)
