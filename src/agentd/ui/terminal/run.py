"""One run: how it stands, its graph and its timeline."""

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from agentd.base.text import count
from agentd.runtime.control import ops
from agentd.runtime.runs.page_views import RunDetail, TimelineLine
from agentd.ui.terminal import graph, look
from agentd.ui.terminal.look import FAINT, MUTED, RED, YELLOW, beside, dotted, fitted, one_line, plain
from agentd.ui.terminal.pane import Refresher, Session
from agentd.ui.terminal.sheet import Block, Sheet, remark

_PAGE = 200
_WIDEST_KEY = 16


class RunView(Vertical):
    """The panel that shows one run."""

    BINDINGS = [Binding("tab", "app.focus_next", "Switch")]

    def __init__(self, session: Session) -> None:
        super().__init__(classes="detail")
        self.run = ""
        self.view: RunDetail | None = None
        self.graph = Sheet("graph")
        self._timeline = Sheet("timeline", follows=True)
        self._heading = Sheet("heading", can_focus=False)
        self._session = session
        self._lines: list[TimelineLine] = []
        self._earlier = 0
        self._wants_earlier = False
        self.reread = Refresher(self, self._read, rest=0.1)

    def compose(self) -> ComposeResult:
        self.graph.border_title, self._timeline.border_title = "Graph", "Timeline"
        yield from (self._heading, self.graph, self._timeline)

    def on_mount(self) -> None:
        self.set_interval(1, self._tick)

    def open(self, run: str) -> None:
        self.run, self.visible = run, bool(run)
        self.reread.hurry()

    def toggle_details(self) -> None:
        for sheet in (self.graph, self._timeline):
            sheet.toggle_details()

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if event.sheet is self._timeline and event.is_top and self._earlier:
            self._wants_earlier = True
            self.reread()

    def _tick(self) -> None:
        """A step's time goes on while nothing else happens."""
        if self.view and self.view.status == "running" and self.is_on_screen:
            self.reread()

    async def _read(self) -> None:
        if not (run := self.run):
            self.view = None
            return
        view = await self._session.client.command(ops.ViewRun(run, limit=_PAGE))
        is_new = not self.view or self.view.id != run
        if is_new or not self._lines or self._lines[-1].seq < view.earlier:
            self._lines, self._earlier = [], view.earlier
        self.view, self._lines = (
            view,
            [each for each in self._lines if each.seq < view.earlier] + view.timeline,
        )
        if self._wants_earlier and self._earlier:
            page = await self._session.client.command(ops.ViewRun(run, self._earlier, _PAGE))
            self._lines, self._earlier = page.timeline + self._lines, page.earlier
        self._wants_earlier = False
        self._heading.show([Block("heading", _heading, view)])
        self.graph.show(
            (steps := graph.blocks(view.graph, has_ended=bool(view.ended))) or [remark("Its records have been pruned.")]
        )
        self._timeline.show(self._blocks())
        if is_new:
            self.graph.rewind()
            self._timeline.rewind()
            if (notable := graph.most_notable(steps)) is not None:
                self.call_after_refresh(self.graph.reveal, notable)
        self.refresh_bindings()

    def _blocks(self) -> list[Block]:
        width = min(max((len(line.key) for line in self._lines), default=0), _WIDEST_KEY)
        lines = {(self.run, line.seq, line.text): line for line in self._lines}
        blocks = [remark(f"Fetching {count(self._earlier, 'earlier record')}…")] if self._earlier else []
        return blocks + [Block(key, _line, (line, width), _line_in_full) for key, line in lines.items()]


def _heading(run: RunDetail) -> RenderableType:
    sign, colour = look.mark(run.status)
    state = one_line((f"{sign} ", colour), (run.workflow, "bold"), ("  " + dotted(run.status, look.waits(run)), colour))
    about = dotted(f"#{run.id}", f"started {look.when(run.started)}", look.cost(run), run.owner)
    lines = [state, one_line(("  " + about, MUTED))]
    lines += [one_line((f"  Answer in Chat: {each.question}", YELLOW)) for each in run.requests[:1]]
    return Group(
        *lines, *([beside(Text("  "), plain(run.error, RED if colour == RED else MUTED))] if run.error else [])
    )


def _margin(line: TimelineLine, width: int) -> Text:
    key = line.key if len(line.key) <= width else "…" + line.key[1 - width :]
    return one_line((f"{look.local(line.ts):%H:%M:%S} ", FAINT), fitted(key, width, MUTED), "  ")


def _style(line: TimelineLine) -> str:
    return look.colour(line.status) if line.status else ""


def _line(value: tuple[TimelineLine, int]) -> RenderableType:
    """Why something failed is never cut."""
    line = value[0]
    if _style(line) == RED:
        return _line_in_full(value)
    what, colon, rest = look.squeezed(line.text).partition(": ")
    return one_line(_margin(*value), (what, _style(line)), (colon + rest, MUTED if line.status else ""))


def _line_in_full(value: tuple[TimelineLine, int]) -> RenderableType:
    return beside(_margin(*value), plain(value[0].text.rstrip(), _style(value[0])))
