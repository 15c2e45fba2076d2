"""What `agentd runs` shows a person. Everything that came from a model or a tool is made printable."""

import shutil
import sys
from collections.abc import Callable, Iterable
from datetime import date, datetime

import click
import msgspec
from rich.cells import cell_len, set_cell_size

from agentd.base.events import StepEnded
from agentd.base.exact import visible
from agentd.base.status import EXIT_CODES
from agentd.base.text import clip, count, printable
from agentd.base.units import show_cost, show_duration
from agentd.runtime.control import ops
from agentd.runtime.control.request_text import Row, correction_rows, has_draft, request_rows
from agentd.runtime.control.timeline import key_of, tell
from agentd.runtime.runs.views import Request, RunInfo, UsageInfo

_COLOURS = {"completed": "green", "running": "cyan", "queued": "cyan", "waiting": "yellow", "skipped": None}
_HEADINGS = "RUN", "WORKFLOW", "STATUS", "STARTED", "TOOK", "TOKENS", "CACHED", "COST", ""
_IF_ANY = "CACHED", "COST"
_PIPED_WIDTH = 200
_ROOM_FOR_A_NOTE = 50
_NARROWEST_KEY = 10
_LONGEST_KEY = "agentd.longest_key"
_MOST_LINES = 3
_WIDEST_NAME = 80


class Flowchart(msgspec.Struct):
    """The result of `agentd runs graph`."""

    workflow: str
    mermaid: str


def table(runs: list[RunInfo]) -> None:
    """A run's note goes beside it, or beneath it where there is no room."""
    if not runs:
        click.echo("No runs.")
        return
    has_costs = any(run.cost is not None for run in runs)
    columns = zip(_HEADINGS, *(_row(run, has_costs) for run in runs), strict=True)
    rows = list(zip(*(each for each in columns if each[0] not in _IF_ANY or any(each[1:])), strict=True))
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]) - 1)]
    room = _width() - sum(widths) - 2 * len(widths)
    beside = room >= min(_ROOM_FOR_A_NOTE, max(cell_len(row[-1]) for row in rows))
    for place, (*row, note) in enumerate(rows):
        cells = [cell.ljust(width) for cell, width in zip(row[:4], widths, strict=False)]
        cells += [cell.rjust(width) for cell, width in zip(row[4:], widths[4:], strict=True)]
        cells[2] = _coloured(cells[2], row[2])
        click.secho("  ".join([*cells, _cut(note, room) if note and beside else ""]).rstrip(), bold=not place or None)
        if note and not beside:
            click.secho(f"  {_cut(note, _width() - 2)}", dim=True)


def _row(run: RunInfo, has_costs: bool) -> tuple[str, ...]:
    started = datetime.fromisoformat(run.started).astimezone()
    when = f"{started:%H:%M:%S}" if started.date() == date.today() else f"{started:%Y-%m-%d}"
    took = show_duration((datetime.fromisoformat(run.ended) - started).total_seconds()) if run.ended else ""
    tokens = (f"{each:,}" if each else "" for each in (run.input_tokens + run.output_tokens, run.cached_tokens))
    if run.cost is not None:
        cost = show_cost(run.cost) + (" + unknown" if run.unpriced_tokens else "")
    else:
        cost = "unknown" if has_costs and run.input_tokens + run.output_tokens else ""
    note = run.error or run.waits_in_words()
    return run.id, run.workflow, run.status, when, took, *tokens, cost, _flat(note)


def usage(groups: list[UsageInfo]) -> None:
    """A row for each group, and their total beneath if there are several."""
    if not groups:
        click.echo("No model calls.")
        return
    rows = [("NAME", "CALLS", "INPUT", "OUTPUT", "CACHED", "COST")]
    rows += (_usage_row(_cut(_flat(group.name), _WIDEST_NAME) or "-", [group]) for group in groups)
    if len(groups) > 1:
        rows.append(_usage_row("TOTAL", groups))
    name_width, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    for place, (name, *figures) in enumerate(rows):
        cells = [figure.rjust(width) for figure, width in zip(figures, widths, strict=True)]
        is_group = 1 <= place <= len(groups)
        click.secho("  ".join([set_cell_size(name, name_width), *cells]), bold=None if is_group else True)


def _usage_row(name: str, groups: list[UsageInfo]) -> tuple[str, str, str, str, str, str]:
    costs = [group.cost for group in groups if group.cost is not None]
    cost_parts = [show_cost(sum(costs))] if costs else []
    if any(group.unpriced_calls for group in groups):
        cost_parts.append("unknown")
    return (
        name,
        f"{sum(group.calls for group in groups):,}",
        f"{sum(group.input_tokens for group in groups):,}",
        f"{sum(group.output_tokens for group in groups):,}",
        f"{sum(group.cached_tokens for group in groups):,}",
        " + ".join(cost_parts),
    )


def requests(pending: list[Request]) -> None:
    if not pending:
        click.echo("Nothing waits for a person.")
    for place, request in enumerate(pending):
        expires = datetime.fromisoformat(request.expires).astimezone()
        about = f"  {request.workflow}, run {request.run}, expires {expires:%Y-%m-%d %H:%M}"
        if place:
            click.echo()
        click.echo(click.style(request.id, bold=True) + about)
        _print(request_rows(request, _fold_width()))  # Never cut: it is what gets approved.
        if request.later:
            click.secho("  approve and reject decide the first call, or with --all each of them.", dim=True)
        elif has_draft(request):
            click.secho("  approve takes this draft, and --set NAME=TEXT corrects it.", dim=True)
        elif not request.tool:
            click.echo("  " + visible(request.hint).replace("\n", "\n  "))


def decision(done: str) -> Callable[[ops.Verdict], None]:
    def show(result: ops.Verdict) -> None:
        verb = "Rejected" if result.verdict == "rejected" else done
        click.echo(f"{verb} {result.id}, of run {result.run}.")
        _print(correction_rows(result.corrections, _fold_width()))
        for later in result.later:
            click.echo(f"{later.verdict.capitalize()} call {later.call} too, to {_flat(later.tool)}.")
            _print(correction_rows(later.corrections, _fold_width()))

    return show


def _print(rows: Iterable[Row]) -> None:
    for text, colour in rows:
        click.secho(f"  {text}", fg=colour)


def _fold_width() -> int | None:
    return _width() - 2 if sys.stdout.isatty() else None


def reached(result: ops.Reached) -> None:
    ids = f": {', '.join(result.runs)}" if result.runs else ""
    click.echo(f"Reached {count(len(result.runs), 'run')}{ids}.")


def flowchart(result: Flowchart) -> None:
    click.echo(result.mermaid)


def timeline(found: ops.RunRecords) -> None:
    told = [(record, line) for record in found.records for line in tell(found.run.id, record)]
    key_width = _key_width(key_of(record.event) for record, _ in told)
    for record, line in told:
        at = f"{datetime.fromtimestamp(record.at):%H:%M:%S.%f}"[:-3]
        key = _flat(key_of(record.event))
        margin = f"{at}  {key if len(key) <= key_width else '…' + key[1 - key_width :]:{key_width}}  "
        is_brief = not sys.stdout.isatty() or (isinstance(record.event, StepEnded) and line.status == "completed")
        for part in _wrapped(_flat(line.in_local_time()), _width() - len(margin), 1 if is_brief else _MOST_LINES):
            click.echo(click.style(margin, dim=True) + _coloured(part, line.status))
            margin = " " * len(margin)


def _key_width(keys: Iterable[str]) -> int:
    """A run that is followed comes in batches. The column widens for a longer key, and never narrows again."""
    kept = click.get_current_context().meta
    longest: int = max([kept.get(_LONGEST_KEY, _NARROWEST_KEY), *map(len, keys)])
    kept[_LONGEST_KEY] = longest
    return min(longest, _width() // 4)


def _coloured(text: str, status: str | None) -> str:
    colour = _COLOURS.get(status, "red" if status in EXIT_CODES else None) if status else None
    return click.style(text, fg=colour) if colour else text


def _flat(text: str) -> str:
    return printable(" ".join(clip(text, 5000).split()))


def _cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def _wrapped(text: str, width: int, most: int) -> list[str]:
    lines: list[str] = []
    while cell_len(text) > width and len(lines) < most - 1:
        fits = set_cell_size(text, width).rstrip()
        lines.append(fits.rpartition(" ")[0] if " " in fits[len(fits) // 2 :] else fits)
        text = text.removeprefix(lines[-1]).lstrip()
    return [*lines, _cut(text, width)]


def _width() -> int:
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() else _PIPED_WIDTH
