"""The dialog in which any conversation can be found and opened."""

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input

from agentd.runtime.control import ops
from agentd.runtime.runs.views import ConversationInfo
from agentd.ui.terminal import look
from agentd.ui.terminal.look import FAINT, MUTED, fitted, one_line
from agentd.ui.terminal.pane import Refresher, Session
from agentd.ui.terminal.sheet import Block, Picker, Sheet

_PAGE = 50


class ConversationList(ModalScreen[str]):
    """The conversations, latest first, with a search. It gives the id of the one that was picked."""

    BINDINGS = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("escape", "dismiss"),
    ]
    DEFAULT_CSS = """
    ConversationList { align: center middle; }
    ConversationList > Vertical { width: 90; max-width: 100%; height: 80%; padding: 0 1; }
    ConversationList > Vertical { border: round $primary; background: $background; }
    ConversationList Picker { height: 1fr; margin-top: 1; }
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._search = Input(placeholder="Type to search", compact=True)
        self._list = Picker("conversations", can_focus=False)
        self._found: dict[str, ConversationInfo] = {}
        self._sought: str | None = None
        self._has_more = False
        self._read_on = Refresher(self, self._read)

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title, frame.border_subtitle = "Conversations", "↑↓ and Enter to open, Esc to close"
            yield from (self._search, self._list)

    def action_move(self, steps: int) -> None:
        self._list.action_move(steps)

    def on_mount(self) -> None:
        self._read_on()

    def on_input_changed(self) -> None:
        self._read_on.hurry()

    def on_input_submitted(self) -> None:
        self._list.action_pick()

    def on_picker_picked(self) -> None:
        if self._list.chosen:
            self.dismiss(str(self._list.chosen.key))

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if self._has_more and not event.is_top:
            self._read_on()

    async def _read(self) -> None:
        words = self._search.value
        found = self._found if words == self._sought else {}
        page = await self._session.client.command(ops.ListConversations(_PAGE, len(found), words))
        self._found, self._sought = found | {each.id: each for each in page}, words
        self._has_more = len(page) == _PAGE
        self._list.show([Block(id, self._row, each) for id, each in self._found.items()], "There is none.")

    def _row(self, each: ConversationInfo) -> RenderableType:
        owner = "" if each.owner == self._session.about.principal else f"{each.owner}: "
        return one_line(fitted(look.when(each.updated), 14, FAINT), (owner, MUTED), each.title)
