"""A workflow as a graph that runs down the screen: a step on each row, and rails from parents to their children."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.text import Text

from agentd.base.text import count
from agentd.base.units import show_duration
from agentd.runtime.runs.page_views import StepView
from agentd.ui.terminal import look
from agentd.ui.terminal.look import FAINT, MUTED, RED, YELLOW, beside, dotted, fitted, one_line, plain
from agentd.ui.terminal.sheet import Block

_MOST_RAILS = 12
_WIDEST_NAME = 24
_UNRUN = "pending", "not run", "pruned", "skipped"
_JOINTS = dict(zip(("uld", "urd", "ulrd", "ul", "ur", "ulr", "ld", "rd", "lrd"), "┤├┼╯╰┴╮╭┬", strict=True))
"""By the ways that they lead: up, left, right and down."""

Rails = list[frozenset[str]]
"""For each column, the steps that its rail has yet to reach."""


class Row(NamedTuple):
    """One line of the graph, with the rails around it."""

    path: tuple[str, ...]
    step: StepView | None
    """`None` for the heading of a body."""
    rails: str
    """With `*` for the step itself."""
    joins: str
    """The line beneath it."""
    passing: str
    """Any further lines."""


def rows(steps: list[StepView], path: tuple[str, ...] = (), margin: str = "") -> Iterator[Row]:
    """A rail leaves each step, and its children branch off it. Rails that lead to the same steps become one."""
    children: dict[str, set[str]] = {step.id: set() for step in steps}
    for step in steps:
        for parent in step.parents:
            children[parent.id].add(step.id)
    rails: Rails = []
    for step in steps:
        above, rails = rails, [rail - {step.id} for rail in rails] + [frozenset()]
        arriving = [at for at, rail in enumerate(above) if step.id in rail]
        column = next((at for at in arriving if not rails[at]), rails.index(frozenset()))
        own = rails[column] = frozenset(children[step.id])
        line = _line(above, rails, {*arriving, column}, column)
        same = [at for at, rail in enumerate(rails) if own and rail == own]
        above, rails = rails, [frozenset() if at in same[1:] else rail for at, rail in enumerate(rails)]
        joins, passing = _line(above, rails, set(same)), _line(rails, rails, set())
        yield Row((*path, step.id), step, margin + line, margin + joins, margin + passing)
        for body in step.bodies:
            inner, place = f"{margin}{passing:1} ┊ ", (*path, step.id, body.name)
            if len(step.bodies) > 1 or body.name != "body":
                yield Row(place, None, inner, "", "")
            yield from rows(body.steps, place, inner)
        while rails and not rails[-1]:
            rails.pop()


def _line(above: Rails, below: Rails, joined: set[int], step: int | None = None) -> str:
    first, last, cells = min(joined, default=0), max(joined, default=0), ""
    for at, rail in enumerate(below):
        is_up = at < len(above) and bool(above[at])
        if at == step:
            cells += "*"
        elif at in joined and first < last:
            cells += _JOINTS["".join(compress("ulrd", (is_up, at > first, at < last, rail)))]
        else:
            cells += "│" if rail else "─" if first < at < last else " "
        cells += "─" if first <= at < last else " "
    return cells.rstrip()


def blocks(steps: list[StepView], *, has_ended: bool) -> list[Block]:
    """A graph too tangled for rails is a list, in which each step names its parents."""
    found = [
        row._replace(step=replace(row.step, state="not run"))
        if has_ended and row.step and _state(row) == "pending"
        else row
        for row in rows(steps)
    ]
    if is_tangled := any(len(row.rails) > 2 * _MOST_RAILS for row in found):
        found = [
            row._replace(rails=" " * (len(row.path) - 1) + ("*" if row.step else ""), joins="", passing="")
            for row in found
        ]
    indent = max((len(line) for row in found for line in (row.rails, row.joins)), default=0) + 2
    name = min(max((cell_len(row.path[-1]) for row in found), default=0), _WIDEST_NAME)
    return [Block(row.path, _brief, (row, indent, name, is_tangled), _in_full) for row in found]


def most_notable(drawn: list[Block]) -> int:
    """The place of the first step that has failed or is under way, or else 0."""
    states = enumerate(_state(block.value[0]) for block in drawn)
    return next((at for at, state in states if state not in (*_UNRUN, "completed", "cancelled")), 0)


def step_of(block: Block) -> StepView | None:
    row: Row = block.value[0]
    return row.step


def _tally(step: StepView) -> str:
    """How many of its passes are in each state, if it has had several."""
    counts = (f"{amount:,} {state}" for state, amount in step.outcomes.items())
    return ", ".join(counts) if sum(step.outcomes.values()) > 1 else ""


def _state(row: Row) -> str:
    return row.step.state if row.step else "skipped"


def _brief(value: tuple[Row, int, int, bool]) -> RenderableType:
    row, indent, *_ = value
    if (step := row.step) is None:
        return _head(*value)
    said = (step.error, RED) if step.error else (step.output or step.description, MUTED)
    return Group(_head(*value), one_line((row.joins.ljust(indent), FAINT), (look.squeezed(said[0]), said[1])))


def _in_full(value: tuple[Row, int, int, bool]) -> RenderableType:
    row, indent, *_ = value
    if (step := row.step) is None:
        return _head(*value)
    said = (step.description, MUTED), (step.error, RED), (step.output, "")
    return Group(
        _head(*value), _Railed(row, indent, Text("\n").join(plain(text, style) for text, style in said if text))
    )


def _head(row: Row, indent: int, name: int, is_tangled: bool) -> RenderableType:
    if (step := row.step) is None:
        return one_line((row.rails.ljust(indent), FAINT), (row.path[-1], f"italic {MUTED}"))
    state, (before, _, after) = step.state, row.rails.ljust(indent).partition("*")
    labels = dict.fromkeys(parent.label for parent in step.parents if parent.label)
    parents = "after " + ", ".join(parent.id for parent in step.parents) if is_tangled and step.parents else ""
    about = one_line(
        fitted(step.id, name, MUTED if state in _UNRUN else "bold"),
        ("  " + dotted(step.kind, _tally(step), parents), MUTED),
        (f"  [{', '.join(labels)}]" if labels else "", MUTED if state in _UNRUN else YELLOW),
    )
    seconds = "" if state in _UNRUN else show_duration(step.seconds)
    figures = one_line(
        (f" {state:>9}", look.colour(state)),
        (f" {seconds:>6} {count(step.tokens, 'token') if step.tokens else '':>12}", MUTED),
    )
    return beside(one_line((before, FAINT), look.mark(state), (after, FAINT)), about, figures)


class _Railed(NamedTuple):
    """Text with the rails going on beside it."""

    row: Row
    indent: int
    text: Text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(self.text, options.update_width(max(10, options.max_width - self.indent)))
        for at, line in enumerate(lines or [[]]):
            yield Segment((self.row.passing if at else self.row.joins).ljust(self.indent), console.get_style(FAINT))
            yield from (*line, Segment.line())
