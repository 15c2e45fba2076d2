"""Some open requests, shown one at a time. The Inbox, Chat and a run each have this panel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.timer import Timer
from textual.widgets import Button, Input

from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.request_views import RequestCard
from agentd.runtime.runs.typed import yes_or_no
from agentd.ui.client import ErrorResponse
from agentd.ui.terminal import look, request_card
from agentd.ui.terminal.confirm import button
from agentd.ui.terminal.form import Edits, Form, Section
from agentd.ui.terminal.look import MUTED, YELLOW, dotted, one_line
from agentd.ui.terminal.pane import Refresher, Session, warn
from agentd.ui.terminal.sheet import Sheet

_SETTLING = 0.5
"""For so long a request's buttons do nothing, since a click would have been meant for the one before."""


class _Work(Edits):
    """What a person has done to a request, which is kept while they look at another."""

    def __init__(self) -> None:
        super().__init__()
        self.line = ""
        self.changes: request_card.Changes = ()


class Requests(Vertical):
    """The panel that shows one open request, and takes its answer. `offer` gives it the ids to page through."""

    BINDINGS = [
        Binding("up", "read(-1)", "Scroll", key_display="↑↓"),
        Binding("down", "read(1)", show=False),
        Binding("pageup", "read(-5)", show=False),
        Binding("pagedown", "read(5)", show=False),
        Binding("ctrl+e", "edit", "Correct or fill in", priority=True),
        Binding("ctrl+n", "step(1)", "Next request"),
        Binding("ctrl+p", "step(-1)", show=False),
        Binding("escape", "leave", "Back"),
    ]

    class Changed(Message):
        """Another is shown, or none."""

    class Left(Message):
        """The focus should go back to where it came from."""

    @dataclass
    class Decided(Message):
        id: str

    def __init__(self, session: Session, *, has_background: bool = True, way_in: str = "Tab") -> None:
        """`way_in` is the key with which its screen gives it the focus."""
        super().__init__()
        self.ids: Sequence[str] = ()
        self.shown: RequestCard | None = None
        self.line = Input(compact=True, select_on_focus=False)
        self._session = session
        self._has_background = has_background
        self._way_in = way_in
        self._sheet = Sheet("request", can_focus=False)
        self._approve, self._reject = button("Approve", "approve"), button("Reject", "reject")
        self._buttons = Horizontal(self._approve, self._reject, id="verdicts")
        self._settling: Timer | None = None
        self._wanted = self._decided = ""
        self._work: dict[str, _Work] = {}
        self._fetch = Refresher(self, self._read)

    def compose(self) -> ComposeResult:
        yield self._sheet
        yield Horizontal(self.line, self._buttons, id="answer")

    def offer(self, ids: Sequence[str]) -> None:
        """The one that is shown stays, for as long as it is among them."""
        self.ids = ids
        if self._wanted not in ids and (ids or self._wanted):
            if self.line.has_focus and not (ids and self._wanted == self._decided):
                self.action_leave()  # What is typed next was not meant for another request.
            self._turn_to(ids[0] if ids else "")
        self._label()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        card = self.shown
        if action == "edit":
            return bool(card and card.may_decide and (card.calls > 1 or any(part.inputs for part in card.parts)))
        return action != "step" or len(self.ids) > 1

    def action_read(self, lines: int) -> None:
        self._sheet.scroll_relative(y=lines, immediate=True)

    def action_step(self, steps: int) -> None:
        if self._wanted in self.ids:
            self._turn_to(self.ids[(self.ids.index(self._wanted) + steps) % len(self.ids)])

    def action_leave(self) -> None:
        self.screen.set_focus(None)
        self.post_message(self.Left())

    def action_edit(self) -> None:
        """An open question's form answers it. Any other is closed first, so that the changes are read as diffs."""
        if (card := self.shown) is None:
            return
        work, is_open = self._work[card.id], card.kind == "open"

        async def answer() -> None:
            await self._send(card, self._submission(card, approve=True))

        async def review() -> None:
            """The changes are read as the form closes, however it does."""

        sections = [
            Section(part.question, part.inputs, number if card.calls > 1 else None)
            for number, part in enumerate(card.parts, 1)
        ]
        form = Form(card.title, "Answer" if is_open else "Review", sections, work, answer if is_open else review)
        self.app.push_screen(form, lambda _: self._fetch.hurry())

    def on_mount(self) -> None:
        for name in ("scroll_y", "virtual_size"):
            self.watch(self._sheet, name, self.on_resize)

    def on_resize(self) -> None:
        self.call_after_refresh(self._label)

    def on_descendant_focus(self) -> None:
        self._label()

    def on_descendant_blur(self) -> None:
        self._label()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._label()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if not (card := self.shown) or event.value != self.line.value:  # It was typed for a request that has gone.
            return
        if event.value.strip():
            self._decide(card, self._meaning(card, event.value))
        elif card.may_decide and request_card.is_a_form(card):
            self.action_edit()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        if (card := self.shown) is None:
            return
        if event.button.id == "reject":
            self._decide(card, ops.SubmitRequest(card.id, False, self.line.value))
        elif not self._is_answering(card):
            self._decide(card, self._submission(card, approve=True))
        elif self.line.value.strip():
            self._decide(card, self._meaning(card, self.line.value))
        elif request_card.is_a_form(card):
            self.action_edit()
        else:
            self.line.focus()

    def _is_answering(self, card: RequestCard) -> bool:
        """Whether the first button sends what was typed, where it would otherwise approve."""
        return card.kind == "open" or (card.kind == "confirmation" and bool(self.line.value.strip()))

    def _meaning(self, card: RequestCard, line: str) -> ops.Change[Any]:
        """The listener reads the line, unless it is for all the calls, or is a yes to what has been corrected."""
        word, _, reason = line.strip().partition(" ")
        work = self._work[card.id]
        if card.calls > 1 and word.lower() == "none":
            return ops.SubmitRequest(card.id, False, reason)
        if card.calls > 1 and line.strip().lower() == "all":
            return self._submission(card, approve=True)
        if card.kind != "open" and (work.typed or work.rejected) and yes_or_no(line):
            return self._submission(card, approve=True, alone=True)
        return ops.DecideRequest(card.id, text=line)

    def _submission(self, card: RequestCard, *, approve: bool, alone: bool = False) -> ops.SubmitRequest:
        work = self._work[card.id]
        return ops.SubmitRequest(card.id, approve, form=work.typed, rejected=sorted(work.rejected), alone=alone)

    def _decide(self, card: RequestCard, decision: ops.Change[Any]) -> None:
        async def send() -> None:
            try:
                await self._send(card, decision)
            except (ErrorResponse, Unreachable) as error:
                warn(self, error)

        if card.may_decide and self._sheet.is_drawn and self._decided != card.id:
            self._decided = card.id
            self.run_worker(send())

    async def _send(self, card: RequestCard, decision: ops.Change[Any]) -> None:
        self._decided = card.id
        try:
            await self._session.client.command(decision)
        except (ErrorResponse, Unreachable):
            self._decided = ""
            raise
        self.post_message(self.Decided(card.id))

    def _turn_to(self, id: str) -> None:
        """The old one can no longer be decided, although the new one has yet to arrive."""
        if self.shown and self.shown.id == self._decided:
            del self._work[self.shown.id]
        elif self.shown:
            self._work[self.shown.id].line = self.line.value
        self._wanted, self.shown, self._buttons.disabled = id, None, True
        self.line.clear()
        self._sheet.show([])
        self._fetch.hurry()

    async def _read(self) -> None:
        id = self._wanted
        card = self.shown or (await self._session.find(ops.ViewRequest(id)) if id else None)
        work = self._work.setdefault(id, _Work()) if card else None
        if card and work:
            is_corrected = work.typed and card.kind != "open"
            work.changes = (await self._session.find(ops.PreviewRequest(id, work.typed)) or ()) if is_corrected else ()
        if id != self._wanted:
            return
        if card and work:
            self._sheet.show(
                request_card.blocks(card, work.changes, work.rejected, has_background=self._has_background)
            )
        if card is not self.shown or card is None:
            self._arrive(card)

    def _arrive(self, card: RequestCard | None) -> None:
        self.shown, self.display = card, bool(card)
        if card:
            self.line.value = self._work[card.id].line  # Keys that came meanwhile were typed blind.
            self.line.action_end()
            self._sheet.rewind()
            self._buttons.display = card.may_decide
            if self._settling:
                self._settling.stop()
            self._settling = self.set_timer(_SETTLING, lambda: setattr(self._buttons, "disabled", not self.shown))
        self._label()
        self.refresh_bindings()
        self.post_message(self.Changed())

    def _label(self) -> None:
        if not (card := self.shown):
            return
        place = f", {self.ids.index(card.id) + 1} of {len(self.ids)}" if len(self.ids) > 1 else ""
        self.border_title = one_line((card.title + place, f"bold {YELLOW}"))
        about = dotted(f"#{card.run}", f"expires {look.when(card.expires)}")
        unread = self._sheet.max_scroll_y - self._sheet.scroll_offset.y
        self.border_subtitle = one_line((f"↓ {unread:,} more to read", f"bold {YELLOW}") if unread else (about, MUTED))
        self._approve.label = "Answer" if self._is_answering(card) else card.yes
        self._reject.label = card.no
        self.line.placeholder = self._prompt(card)

    def _prompt(self, card: RequestCard) -> str:
        if not card.may_decide:
            return "An operator must decide this."
        if not self.line.has_focus:
            return f"Press {self._way_in} to answer"
        if card.kind == "open":
            return "Enter opens the form" if request_card.is_a_form(card) else "Your answer"
        return "all, none, y for call 1" if card.calls > 1 else "y to approve, or n and a reason"
