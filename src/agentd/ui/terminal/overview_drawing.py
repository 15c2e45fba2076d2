"""Draws the parts of the Overview. Each state has a mark of its own as well as a colour."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from agentd.base.units import show_duration
from agentd.runtime.control import ops
from agentd.ui.terminal.look import (
    BLUE,
    FAINT,
    GREEN,
    MUTED,
    RED,
    RULE,
    YELLOW,
    beside,
    dotted,
    fitted,
    local,
    one_line,
    plain,
)

_MARKS: dict[ops.Tone, tuple[str, str]] = {
    "good": ("✓", GREEN),
    "busy": ("●", BLUE),
    "waiting": ("◆", YELLOW),
    "bad": ("✗", RED),
    "calm": ("○", FAINT),
}
_STRIP_MARKS = _MARKS | {"good": ("▪", GREEN), "calm": ("_", MUTED)}
_KINDS = {"endpoint": "model endpoint", "server": "MCP server", "subscription": "subscription", "channel": "channel"}
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_STRIP, _METER, _CHART_HEIGHT, _WIDEST_BAR = 30, 30, 5, 5
_NAME = 18


def heading(title: str) -> RenderableType:
    return Group("", one_line((title, f"bold {MUTED}")))


def verdict(headline: tuple[ops.Tone, str]) -> RenderableType:
    sign, colour = _MARKS[headline[0]]
    return one_line((f"{sign} {headline[1]}", f"bold {colour}"))


def concern(each: ops.Concern) -> RenderableType:
    since = Text(f" {relative(each.since)} ", MUTED) if each.since else None
    return beside(_margin(each.tone), Text.assemble(plain(each.title, "bold"), "  ", plain(each.detail, MUTED)), since)


def figure(each: ops.Figure) -> RenderableType:
    style = f"bold {RED}" if each.tone == "bad" else "bold"
    return one_line("    ", fitted(each.name, _NAME), (each.value, style), "  ", (each.note, MUTED))


def workflow(row: ops.WorkflowRow) -> RenderableType:
    strip = one_line(("·" * (_STRIP - len(row.strip)), RULE), *(_STRIP_MARKS[mark.tone] for mark in row.strip))
    plan = dotted(row.due and f"next {relative(row.due)}", row.starts)
    if not row.strip:
        return one_line(_margin("calm"), fitted(row.name, _NAME - 1, "bold"), " ", strip, "  ", (plan, MUTED))
    last = row.strip[-1]
    lately = f"{last.status.replace('_', ' ')} {relative(last.at)}"
    words = dotted(plan, lately) if row.due else dotted(lately, plan)
    return one_line(_margin(last.tone), fitted(row.name, _NAME - 1, "bold"), " ", strip, "  ", (words, MUTED))


def workflow_in_words(row: ops.WorkflowRow) -> RenderableType:
    recent = row.recent and f"In 24 hours: {row.recent}"
    words = dotted(row.description, row.strip_in_words, recent, f"Starts {row.starts}")
    return Group(workflow(row), beside(Text("    "), plain(words, MUTED)))


def request(row: ops.RequestLink) -> RenderableType:
    end = Text(f" expires {relative(row.expires)} ", MUTED)
    return beside(_margin("waiting"), one_line(fitted(row.workflow, _NAME - 1), " ", row.question), end)


def health(row: ops.HealthRow) -> RenderableType:
    state = "not tried yet" if row.state == "untried" else row.state
    about = dotted(_KINDS[row.kind], row.place, row.cause)
    return one_line(
        _margin(row.tone), fitted(row.name, _NAME - 1), " ", (state, _MARKS[row.tone][1]), "  ", (about, MUTED)
    )


def budget(row: ops.BudgetRow) -> RenderableType:
    filled = round(min(row.share, 1) * _METER)
    meter = one_line(("━" * filled, _MARKS[row.tone][1]), ("─" * (_METER - filled), RULE))
    words = dotted(row.used, row.renews and f"renews {relative(row.renews)}")
    return one_line("    ", (f"{row.name} ".ljust(_NAME), ""), meter, f"  {int(row.share * 100)}% ", (words, MUTED))


def day(bars: list[tuple[ops.Chart, ops.Bar]]) -> RenderableType:
    """One day of every chart, in text."""
    amounts = (
        f"{series.name} {amount.text}"
        for chart, bar in bars
        for series, amount in reversed(list(zip(chart.series, bar.amounts, strict=True)))
        if amount.value
    )
    when = f"{date.fromisoformat(bars[0][1].date):%a %b %d}"
    return one_line("    ", fitted(when, _NAME), (dotted(*amounts), MUTED))


def has_amounts(bar: ops.Bar) -> bool:
    return any(amount.value for amount in bar.amounts)


def charts(all_of_them: list[ops.Chart]) -> RenderableType:
    grid = Table.grid(expand=True, padding=(0, 2))
    for _ in all_of_them:
        grid.add_column(ratio=1)
    grid.add_row(*map(_Chart, all_of_them))
    return Group("", grid)


class _Chart:
    """Bars of each day's total, as wide as there is room for. A mark under a bar says that it has failures."""

    def __init__(self, chart: ops.Chart) -> None:
        self._chart = chart
        self._margin = len(chart.top.text) + 1

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        chart = self._chart
        width = max(1, min((options.max_width - self._margin) // len(chart.bars), _WIDEST_BAR))
        yield one_line((chart.title, f"bold {MUTED}"))
        if any(map(has_amounts, chart.bars)):
            yield from self._plot(width)
        yield plain(dotted(chart.summary, f"╌ daily budget {chart.limit.text}" if chart.limit else None), MUTED)

    def _plot(self, width: int) -> Iterator[Text]:
        chart = self._chart
        for level in reversed(range(_CHART_HEIGHT)):
            scale = {_CHART_HEIGHT - 1: chart.top.text, 0: "0"}.get(level, "")
            yield one_line((f"{scale} ".rjust(self._margin), FAINT), *self._level(level, width))
        failures = ("✗" if self._failed(bar) else "" for bar in chart.bars)
        yield one_line(" " * self._margin, *((each.center(width - 1).ljust(width), RED) for each in failures))
        first = f"{date.fromisoformat(chart.bars[0].date):%b %d}"
        yield one_line(" " * self._margin, (first + "today".rjust(width * len(chart.bars) - len(first) - 1), FAINT))

    def _level(self, level: int, width: int) -> Iterator[tuple[str, str]]:
        chart = self._chart
        is_limit = chart.limit is not None and (self._eighths(chart.limit.value) - 1) // 8 == level
        blank = "╌" if is_limit else " "
        for bar in chart.bars:
            total = sum(amount.value for amount in bar.amounts)
            height = min(max(self._eighths(total) - level * 8, 0), 8)
            is_failure = self._eighths(self._failed(bar)) - level * 8 >= height / 2
            colour = RED if is_failure else _MARKS[chart.series[-1].tone][1]
            yield (_EIGHTHS[height] * max(1, width - 1), colour) if height else (blank * max(1, width - 1), YELLOW)
            yield blank * (width > 1), YELLOW

    def _eighths(self, value: float) -> int:
        return max(1, round(value / self._chart.top.value * _CHART_HEIGHT * 8)) if value else 0

    def _failed(self, bar: ops.Bar) -> float:
        parts = zip(self._chart.series, bar.amounts, strict=True)
        return sum(amount.value for series, amount in parts if series.tone == "bad")


def relative(timestamp: str) -> str:
    seconds = (datetime.fromisoformat(timestamp) - datetime.now(UTC)).total_seconds()
    if abs(seconds) > 7 * 86400:
        return f"on {local(timestamp):%Y-%m-%d}"
    if abs(seconds) < 60:
        return "within a minute" if seconds > 0 else "just now"
    unit = 86400 if abs(seconds) >= 86400 else 3600 if abs(seconds) >= 3600 else 60
    span = show_duration(round(abs(seconds) / unit) * unit)
    return f"in {span}" if seconds > 0 else f"{span} ago"


def _margin(tone: ops.Tone) -> Text:
    sign, colour = _MARKS[tone]
    return Text.assemble("  ", (sign, colour), " ")
