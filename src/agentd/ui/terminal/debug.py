"""The Debug screen: the feed as it comes."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import msgspec
from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.widgets import Input

from agentd.base.values import as_text
from agentd.runtime.runs.views import Delta
from agentd.ui.client import News, SessionChanged
from agentd.ui.terminal import look
from agentd.ui.terminal.look import BLUE, FAINT, GREEN, MUTED, VIOLET, YELLOW, fitted, one_line
from agentd.ui.terminal.markdown import code
from agentd.ui.terminal.pane import Pane, Refresher, Session
from agentd.ui.terminal.sheet import Block, Sheet

_MOST_KEPT = 2000
_LEFT_OUT = "seq", "ts", "type", "id", "run", "conversation"
_COLOURS = {"event": BLUE, "run": GREEN, "delta": VIOLET}


class Opened(Message):
    """An event was clicked."""


class _Feed(Sheet):
    """The sheet of events, which says when one is opened."""

    def _on_block_clicked(self, at: int) -> None:
        super()._on_block_clicked(at)
        self.post_message(Opened())


@dataclass
class _Heard:
    """An event of the feed."""

    news: News

    @cached_property
    def text(self) -> str:
        """What a filter searches: its row as it reads, and the whole event."""
        return f"{_line(self).plain}\n{as_text(self.news)}".casefold()


class Debug(Pane):
    """The screen that lists the feed's events."""

    TITLE = "Debug"
    DEFAULT_CSS = "Debug Input { dock: top; display: none; padding: 0 2; }"
    BINDINGS = [
        Binding("slash", "filter", "Filter"),
        Binding("h", "hold", "Hold"),
        Binding("escape", "leave_filter", show=False),
        Binding("ctrl+o", "details", "Details"),
        Binding("d", "deltas", "Deltas"),
        Binding("c", "clear", "Clear"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._sheet = _Feed("feed", follows=True)
        self._filter = Input(placeholder="Filter", compact=True, select_on_focus=False)
        self._held: list[Block] | None = None
        """The events as they were when the feed was held."""
        self._events: deque[Block] = deque(maxlen=_MOST_KEPT)
        self._takes_deltas = False
        self._redraw = Refresher(self, self._draw, rest=0.1)

    @property
    def is_allowed(self) -> bool:
        return self.session.about.debug

    def compose(self) -> ComposeResult:
        yield from (self._filter, self._sheet)

    def enter(self) -> None:
        self._sheet.focus()
        self._redraw()

    def hear(self, event: News) -> None:
        if not isinstance(event, SessionChanged) and (self._takes_deltas or not isinstance(event, Delta)):
            self._events.append(Block(object(), _line, _Heard(event), _in_full))
            if self.display and self._held is None:
                self._redraw()

    def action_filter(self) -> None:
        self._filter.display = True
        self._filter.focus()

    def action_leave_filter(self) -> None:
        self._filter.display = bool(self._filter.value)
        self._sheet.focus()

    def on_input_submitted(self) -> None:
        self.action_leave_filter()

    def on_input_changed(self) -> None:
        self._redraw.hurry()

    def action_hold(self) -> None:
        self._held = list(self._events) if self._held is None else None
        self._redraw.hurry()

    def on_opened(self) -> None:
        """An event that is opened must stay where it is."""
        if self._held is None:
            self._held = list(self._events)
            self._redraw.hurry()

    def action_details(self) -> None:
        self._sheet.toggle_details()

    def action_deltas(self) -> None:
        self._takes_deltas = not self._takes_deltas
        self._redraw()

    def action_clear(self) -> None:
        self._events.clear()
        self._held = None
        self._redraw()

    async def _draw(self) -> None:
        deltas = f"{'with' if self._takes_deltas else 'without'} token deltas"
        self._sheet.border_title = look.dotted("Feed", deltas, "" if self._held is None else "held")
        events, sought = self._events if self._held is None else self._held, self._filter.value.casefold()
        self._sheet.show([each for each in events if not sought or sought in each.value.text])


def _line(heard: _Heard) -> Text:
    event = msgspec.to_builtins(heard.news)
    inner = event.get("event") or event.get("summary") or event
    rest = {name: each for name, each in inner.items() if each and name not in _LEFT_OUT}
    return one_line(
        (f"{str(event.get('seq', ''))[-5:]:>5} ", FAINT),
        fitted(inner.get("type", event["type"]), 17, _COLOURS.get(event["type"], YELLOW)),
        (f"{event.get('run', '')[-6:]:6}  ", MUTED),
        *(part for name, each in rest.items() for part in ((f"{name}=", MUTED), f"{look.squeezed(as_text(each))} ")),
    )


def _in_full(heard: _Heard) -> RenderableType:
    return Group(_line(heard), code(look.indented(heard.news), "json"))
