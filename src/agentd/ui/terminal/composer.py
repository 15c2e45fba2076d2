"""The box that messages are typed in, and its completions."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import RenderableType
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widgets import TextArea

from agentd.base.text import printable
from agentd.ui.terminal.look import BLUE, MUTED, fitted, one_line, squeezed
from agentd.ui.terminal.sheet import Block, Picker
from agentd.ui.terminal.vocabulary import Completion, Vocabulary

_WIDEST_WORD = 32


class Composer(TextArea):
    """A text area that completes words, and recalls what was sent."""

    BINDINGS = [
        Binding("enter", "send", "Send", priority=True),
        Binding("ctrl+j,shift+enter,alt+enter", "new_line", "New line", key_display="^j"),
        Binding("tab", "complete", "Complete"),
        Binding("escape", "dismiss", show=False),
    ]

    @dataclass
    class Sent(Message):
        text: str
        is_pasted: bool

    def __init__(self, vocabulary: Callable[[], Vocabulary]) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self.completions = Picker("completions", can_focus=False)
        self.may_be_empty = False
        """Whether Enter sends it even so, since it has files."""
        self._is_pasted = False
        self._vocabulary = vocabulary
        self._word = ""
        self._sent: list[str] = []

    def put_back(self, sent: Sent) -> None:
        """What could not be sent goes before whatever was typed since."""
        self._is_pasted |= sent.is_pasted
        self._fill(f"{sent.text}\n{self.text}" if self.text else sent.text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.completions.chosen) or action not in ("complete", "dismiss")

    def action_send(self) -> None:
        self._offer()
        if (chosen := self.completions.chosen) and chosen.key != self._word:
            self.action_complete()
        elif (text := self.text).strip() or self.may_be_empty:
            self._sent = [*(each for each in self._sent[-100:] if each != text), *filter(None, [text])]
            self.post_message(self.Sent(text, self._is_pasted))
            self._is_pasted = False
            self._fill("")

    def action_new_line(self) -> None:
        self.insert("\n")

    def action_complete(self) -> None:
        self._offer()
        if chosen := self.completions.chosen:
            row, column = self.cursor_location
            self.replace(printable(f"{chosen.key} "), (row, column - len(self._word)), (row, column))
            self._offer()

    def action_dismiss(self) -> None:
        self._show([])

    def action_cursor_up(self, select: bool = False) -> None:
        if select or not self._step(-1):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if select or not self._step(1):
            super().action_cursor_down(select)

    def on_text_area_selection_changed(self) -> None:
        self._offer()

    def on_text_area_changed(self) -> None:
        self._is_pasted &= bool(self.text)

    def on_paste(self, event: events.Paste) -> None:
        self._is_pasted = True
        event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def _step(self, steps: int) -> bool:
        """Through the completions, or else through what was sent before."""
        if self.completions.chosen:
            self.completions.action_move(steps)
        elif self.text in (history := [*self._sent, ""]):
            self._fill(history[max(0, min(history.index(self.text) + steps, len(self._sent)))])
        else:
            return False
        return True

    def _fill(self, text: str) -> None:
        self.text = text
        self.move_cursor(self.document.end)
        self._offer()
        self._show([])

    def _offer(self) -> None:
        """They stay as they are, chosen or dismissed, until the word changes."""
        row, column = self.cursor_location
        before = self.document[row][max(0, column - 400) : column]
        word, found = self._vocabulary().complete(f"\n{before}" if row else before)  # `/` and `#` only begin a message.
        if word != self._word:
            self._word = word
            self._show([] if self._is_pasted and word.startswith("$") else found)

    def _show(self, found: list[Completion]) -> None:
        width = min(max((cell_len(each.word) for each in found), default=0), _WIDEST_WORD)
        self.completions.display = bool(found)
        self.completions.show([])
        self.completions.show([Block(each.word, _row, (each, width)) for each in found])
        self.refresh_bindings()


def _row(value: tuple[Completion, int]) -> RenderableType:
    completion, width = value
    return one_line(" ", fitted(completion.word, width, BLUE), "  ", (squeezed(completion.about), MUTED))
