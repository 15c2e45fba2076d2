"""The Inbox screen: every open request as a row, beside the chosen one in full."""

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input

from agentd.base.text import count
from agentd.runtime.control import ops
from agentd.runtime.runs.request_views import RequestRow
from agentd.runtime.runs.views import Reset, RunChanged
from agentd.ui.client import News
from agentd.ui.terminal import look
from agentd.ui.terminal.browsing import Browsing
from agentd.ui.terminal.look import FAINT, MUTED, YELLOW, dotted, one_line, squeezed
from agentd.ui.terminal.pane import Refresher, Session
from agentd.ui.terminal.requests import Requests
from agentd.ui.terminal.sheet import Block, Sheet

_PAGE = 100
_MOST_ROWS = 1000


class Inbox(Browsing):
    """The screen on which requests are read and decided. It keeps count of them while it is hidden too."""

    TITLE = "Inbox"
    NEEDS = ops.GetInbox.op
    BINDINGS = [Binding("tab", "answer", "Answer"), Binding("slash", "search", "Search")]

    class Counted(Message):
        """There are more or fewer."""

    def __init__(self, session: Session) -> None:
        self.requests = Requests(session)
        super().__init__(session, self.requests.line)
        self.total = 0
        self._search = Input(placeholder="Search the requests", compact=True, id="search")
        self._limit, self._matching = _PAGE, 0
        self._runs: set[str] = set()
        self._reread = Refresher(self, self._read, rest=0.2)

    def compose(self) -> ComposeResult:
        yield Vertical(self._search, self.list, id="asks")
        yield Vertical(self.requests, classes="detail")

    def enter(self) -> None:
        self.action_back()
        self._reread.hurry()

    def go_to(self, path: str, query: dict[str, str]) -> None:
        """A request that a link names may be far down the list, so it is searched for, out of sight."""
        self._search.value, self._search.display = path, False
        self.set_class(bool(path), "opened")
        if path:
            self.requests.offer([path])

    def hear(self, event: News) -> None:
        """Beyond the rows that were read, any run that changes may have had one."""
        is_partial = self.total > len(self.list.blocks)
        if isinstance(event, Reset) or (
            isinstance(event, RunChanged)
            and ("person" in event.summary.waiting_for or event.run in self._runs or is_partial)
        ):
            self._reread()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("answer", "search"):
            return self.list.has_focus and (action == "search" or bool(self.list.chosen))
        return super().check_action(action, parameters) or self.has_class("opened") or self._search.display

    def action_answer(self) -> None:
        self.open_detail()

    def action_search(self) -> None:
        self.remove_class("opened")
        self._search.display = True
        self._search.focus()

    def action_back(self) -> None:
        if not (self.has_class("opened") and self._search.display):
            self._search.clear()
            self._search.display = False
        super().action_back()

    def on_input_changed(self) -> None:
        self._limit = _PAGE
        self._reread.hurry()

    def on_input_submitted(self) -> None:
        self.list.focus()

    def on_picker_moved(self) -> None:
        self.requests.offer([str(self.list.chosen.key)] if self.list.chosen else [])

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if event.sheet is self.list and not event.is_top and self._limit == len(self.list.blocks) < self._matching:
            self._limit = min(self._limit * 2, _MOST_ROWS)
            self._reread()

    def on_requests_changed(self) -> None:
        if self.display and self.has_class("opened") and self.requests.shown:
            self.requests.line.focus()

    def on_requests_left(self) -> None:
        self.action_back()

    def on_requests_decided(self) -> None:
        self._reread.hurry()

    async def _read(self) -> None:
        found = await self.ask(ops.GetInbox(search := self._search.value, limit=self._limit))
        if search != self._search.value:  # That change reads it again.
            return
        self._runs, self._matching = {each.run for each in found.requests}, found.matching
        nothing = (
            "No request matches." if found.total else "Nothing waits for you. Each request shows here as it opens."
        )
        self.list.show([Block(each.id, _row, each) for each in found.requests], nothing)
        self.set_class(not found.requests, "empty")
        if not found.requests and self.has_class("opened") and self.display:
            self.action_back()
        shown = f"{len(found.requests):,} of " if len(found.requests) < found.total else ""
        self.list.border_title = f"{shown}{found.total:,} open" if found.total else ""
        self.on_picker_moved()
        if found.total != self.total:
            self.total = found.total
            self.post_message(self.Counted())


def _row(row: RequestRow) -> RenderableType:
    about = dotted(count(row.calls, "call") if row.calls > 1 else "", row.asker, f"until {look.when(row.expires)}")
    head = one_line(
        ("? " if row.kind == "open" else "◆ ", YELLOW), (squeezed(row.question), "bold"), (f"  {row.gist}", MUTED)
    )
    return Group(head, one_line((f"  {about}", FAINT)))
