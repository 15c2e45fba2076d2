"""The open requests, one at a time, above the composer. The listener reads what is typed here."""

import re

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.timer import Timer
from textual.widgets import Button, Input

from agentd.base.exact import visible
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.views import Request, Reset, RunChanged
from agentd.ui.client import ErrorResponse, News
from agentd.ui.terminal import look
from agentd.ui.terminal.confirm import button
from agentd.ui.terminal.look import BLUE, MUTED, YELLOW, dotted, one_line, plain
from agentd.ui.terminal.pane import Refresher, Session, warn
from agentd.ui.terminal.sheet import Block, Sheet, remark

_SETTLING = 0.5
"""For so long a request's buttons do nothing, since a click would have been meant for the one before."""

_TITLES = {"approval": "Approval", "confirmation": "Confirmation", "open": "Question"}


class Requests(Vertical):
    """The panel that shows one open request, and takes its answer."""

    BINDINGS = [
        Binding("up", "read(-1)", "Scroll", key_display="↑↓"),
        Binding("down", "read(1)", show=False),
        Binding("pageup", "read(-5)", show=False),
        Binding("pagedown", "read(5)", show=False),
        Binding("ctrl+n", "step(1)", "Next request"),
        Binding("ctrl+p", "step(-1)", show=False),
        Binding("escape", "app.focus_next", "Back"),
    ]

    class Changed(Message):
        """There are more or fewer."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.open: list[Request] = []
        self.shown: Request | None = None
        self.line = Input(compact=True, select_on_focus=False)
        self._session = session
        self._sheet = Sheet("request", can_focus=False)
        self._buttons = Horizontal(button("Approve", "approve"), button("Reject", "reject"), id="verdicts")
        self._settling: Timer | None = None
        self._decided = ""
        self._refresh = Refresher(self, self._read)

    def compose(self) -> ComposeResult:
        yield self._sheet
        yield Horizontal(self.line, self._buttons, id="answer")

    @property
    def may_decide(self) -> bool:
        if self.shown is None:
            return False
        return self._session.may(ops.APPROVE_TOOL.op if self.shown.tool else ops.DecideRequest.op)

    @property
    def _kind(self) -> str | None:
        return self.shown.kind if self.shown else None

    @property
    def _is_answering(self) -> bool:
        """Whether the first button sends what was typed, where it would otherwise approve."""
        return self._kind == "open" or (self._kind == "confirmation" and bool(self.line.value.strip()))

    def hear(self, event: News) -> None:
        if isinstance(event, Reset) or (
            isinstance(event, RunChanged)
            and ("person" in event.summary.waiting_for or any(each.run == event.run for each in self.open))
        ):
            self._refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "step" or len(self.open) > 1

    def action_read(self, lines: int) -> None:
        self._sheet.scroll_relative(y=lines, immediate=True)

    def action_step(self, steps: int) -> None:
        if self.shown:
            self._show(self.open[(self.open.index(self.shown) + steps) % len(self.open)])

    def on_mount(self) -> None:
        for name in ("scroll_y", "virtual_size"):
            self.watch(self._sheet, name, self.on_resize)

    def on_resize(self) -> None:
        self.call_after_refresh(self._label)

    def on_descendant_focus(self) -> None:
        self._label()

    def on_descendant_blur(self) -> None:
        self._label()

    def on_input_changed(self) -> None:
        self.query_one("#approve", Button).label = "Answer" if self._is_answering else "Approve"
        self.query_one("#reject", Button).label = "Decline" if self._kind == "open" else "Reject"

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip() and event.value == self.line.value:  # Or it was typed for a request that has gone.
            self._decide(text=event.value)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.id == "reject":
            self._decide(approve=False, reason=self.line.value.strip())
        elif not self._is_answering:
            self._decide(approve=True)
        elif self.line.value.strip():
            self._decide(text=self.line.value)
        else:
            self.line.focus()

    def _decide(self, *, approve: bool | None = None, reason: str = "", text: str = "") -> None:
        async def send(id: str) -> None:
            try:
                await self._session.client.command(ops.DecideRequest(id, approve, reason=reason, text=text))
            except (ErrorResponse, Unreachable) as error:
                self._decided = ""
                warn(self, error)
            self._refresh()

        if self.shown and self.may_decide and self._decided != self.shown.id:
            self._decided = self.shown.id
            self.run_worker(send(self._decided))

    async def _read(self) -> None:
        self.open = await self._session.client.command(ops.ListRequests())
        still = next((each for each in self.open if self.shown and each.id == self.shown.id), None)
        was_answered_here = self.shown and self.shown.id == self._decided
        if self.line.has_focus and not still and not (self.open and was_answered_here):
            self.screen.focus_next()  # What is typed next was not meant for another request.
        self._show(still or next(iter(self.open), None))
        self.post_message(self.Changed())

    def _show(self, request: Request | None) -> None:
        is_new, self.shown = request != self.shown, request
        self.display = bool(request)
        if is_new:
            self.line.clear()
        if is_new and request:
            self.on_input_changed()
            self._sheet.show(_blocks(request))
            self._sheet.rewind()
            self._buttons.display, self._buttons.disabled = self.may_decide, True
            if self._settling:
                self._settling.stop()
            self._settling = self.set_timer(_SETTLING, lambda: setattr(self._buttons, "disabled", False))
        self._label()
        self.refresh_bindings()

    def _label(self) -> None:
        if not (request := self.shown):
            return
        place = f" {self.open.index(request) + 1} of {len(self.open)}" if len(self.open) > 1 else ""
        self.border_title = one_line((_TITLES[request.kind] + place, f"bold {YELLOW}"))
        about = dotted(request.workflow, f"#{request.run}", f"expires {look.when(request.expires)}")
        unread = self._sheet.max_scroll_y - self._sheet.scroll_offset.y
        self.border_subtitle = one_line((f"↓ {unread:,} more to read", f"bold {YELLOW}") if unread else (about, MUTED))
        if not self.may_decide:
            self.line.placeholder = "An operator must decide this."
        elif not self.line.has_focus:
            self.line.placeholder = "Press Tab to answer"
        elif request.kind == "open":
            self.line.placeholder = "Your answer"
        else:
            self.line.placeholder = "y to approve, or n and a reason"


def _blocks(request: Request) -> list[Block]:
    blocks = [Block("question", lambda text: plain(text, "bold"), request.question)]
    if request.reason:
        blocks.append(Block("reason", lambda text: plain(visible(text), YELLOW), request.reason))
    if request.tool:
        blocks.append(Block("arguments", exactly, look.indented(request.arguments)))
    else:
        blocks.append(remark(request.hint))
    return blocks


def exactly(json: str) -> RenderableType:
    """JSON in which nothing is cut or invisible. A string goes on to the next line after each `\\n`."""
    visible = re.sub(r"[^\n -~]", lambda match: match[0] if match[0].isprintable() else _escaped(match[0]), json)
    return Text("\n", overflow="fold").join(map(_line, visible.split("\n")))


def _line(line: str) -> Text:
    margin = " " * (len(line) - len(line.lstrip()) + 2)
    key = match[0] if (match := re.match(r' *"(?:[^"\\]|\\.)*+": ', line)) else ""
    value = re.sub(r'\\n(?!",?$)|(\\.)', lambda escape: escape[1] or f"\\n\n{margin}", line[len(key) :])
    return Text.assemble((key, BLUE), value)


def _escaped(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
