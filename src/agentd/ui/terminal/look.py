"""The colours and marks that the screens share, and the one way in which outside text gets onto them."""

from datetime import date, datetime

import msgspec
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from agentd.base.text import clip, count, printable
from agentd.base.units import show_duration
from agentd.base.values import Json
from agentd.runtime.runs.views import RunInfo

# Each names a place in the palette, which `themes` fills in as a line is drawn. So nothing drawn belongs to one theme.
BLUE, GREEN, YELLOW, RED, VIOLET = "blue", "green", "yellow", "red", "magenta"
MUTED, FAINT, RULE = "white", "bright_black", "bright_yellow"
SURFACE, RAISED = "black", "bright_white"

_STATES = {
    "completed": ("✓", GREEN),
    "running": ("●", BLUE),
    "idle": ("◌", BLUE),
    "queued": ("○", BLUE),
    "waiting": ("◆", YELLOW),
    "unknown": ("?", YELLOW),
    "pending": ("○", FAINT),
    "not run": ("○", FAINT),
    "skipped": ("»", MUTED),
    "pruned": ("⊘", FAINT),
    "cancelled": ("■", MUTED),
}
_LONGEST_LINE = 1000


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text).expandtabs(4), style, overflow="fold")


def one_line(*parts: str | Text | tuple[str, str]) -> Text:
    """It is cut where it does not fit. In a pair, the second is a style."""
    line = Text(no_wrap=True, overflow="ellipsis")
    for part in parts:
        if isinstance(part, Text):
            line.append_text(part)
        else:
            text, style = (part, "") if isinstance(part, str) else part
            line.append(printable(clip(text, _LONGEST_LINE)).replace("\n", " ").replace("\t", " "), style)
    return line


def squeezed(text: str) -> str:
    return " ".join(clip(text, _LONGEST_LINE).split())


def beside(margin: Text, body: RenderableType, end: Text | None = None) -> Table:
    """The body takes whatever room the others leave."""
    grid = Table.grid(expand=True)
    grid.add_column(width=margin.cell_len, no_wrap=True)
    grid.add_column(ratio=1, overflow="fold")
    if end:
        grid.add_column(width=end.cell_len, no_wrap=True)
    grid.add_row(margin, body, *([end] if end else []))
    return grid


def fitted(text: str, width: int, style: str = "") -> Text:
    cell = one_line((text, style))
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell


def colour(state: str) -> str:
    return _STATES.get(state, ("", RED))[1]


def mark(state: str) -> tuple[str, str]:
    return _STATES.get(state, ("✗", RED))


def indented(value: Json) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def local(timestamp: str) -> datetime:
    return datetime.fromisoformat(timestamp).astimezone()


def when(timestamp: str) -> str:
    at = local(timestamp)
    return f"{at:%H:%M:%S}" if at.date() == date.today() else f"{at:%b %d %H:%M}"


def took(run: RunInfo) -> str:
    return show_duration((local(run.ended) - local(run.started)).total_seconds()) if run.ended else ""


def tokens(run: RunInfo) -> int:
    return run.input_tokens + run.output_tokens


def cost(run: RunInfo) -> str:
    return dotted(took(run), count(tokens(run), "token") if tokens(run) else "")


def waits(run: RunInfo) -> str:
    return squeezed(run.waits_in_words())


def dotted(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))
