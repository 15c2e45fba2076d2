"""One run: how it stands, and then its graph and its timeline, one of its steps, a transcript, or its artifacts."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Self, assert_never

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from agentd.base.artifacts import Artifact, save
from agentd.base.text import abridge, count, printable
from agentd.runtime.access import Unreachable
from agentd.runtime.control import ops
from agentd.runtime.runs.page_views import RunDetail, StepDetail, TextPlace, TimelineLine, TranscriptPage
from agentd.ui.client import ErrorResponse
from agentd.ui.terminal import graph, look, run_rows
from agentd.ui.terminal.look import FAINT, MUTED, RED, beside, dotted, fitted, one_line, plain
from agentd.ui.terminal.outline import Download, Fold, Outline, RetryFrom, ShowRun, ShowStep, ShowTranscript
from agentd.ui.terminal.pane import Go, Refresher, Session, warn
from agentd.ui.terminal.requests import Requests
from agentd.ui.terminal.retry import retry
from agentd.ui.terminal.sheet import Block, Picker, Sheet, remark

_PAGE = 200
_WIDEST_KEY = 16
_LONGEST_ERROR = 240
"""In the heading. The step that failed has all of it."""


@dataclass(frozen=True)
class ShowGraph:
    """The graph, above the timeline."""


@dataclass(frozen=True)
class ShowArtifacts:
    """The files that the run made."""


Part = ShowGraph | ShowStep | ShowTranscript | ShowArtifacts


class RunView(Vertical):
    """The panel that shows one run."""

    DEFAULT_CSS = """
    RunView #outline { height: 1fr; border: round $border-blurred; padding-left: 1; }
    RunView #outline:focus { border: round $primary; }
    """
    BINDINGS = [
        Binding("escape", "close", "Back"),
        Binding("tab", "app.focus_next", "Switch"),
        Binding("d", "decide", "Decide"),
        Binding("v", "transcript", "Transcript"),
        Binding("g", "graph", "Graph"),
        Binding("a", "artifacts", "Artifacts"),
        Binding("p", "parent", "Parent"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(classes="detail")
        self.run = ""
        self._view: RunDetail | None = None
        self._heading = Sheet("heading", can_focus=False)
        self._requests = Requests(session, has_background=False, way_in="d")
        self._graph = Picker("graph")
        self._timeline = Sheet("timeline", follows=True)
        self._outline = Outline("outline")
        self._session = session
        self._wanted: Part | None = None
        """With `None`, the run says which part it opens on."""
        self._part: Part = ShowGraph()
        self._opened: StepDetail | TranscriptPage | None = None
        self._artifacts: list[Artifact] = []
        self._lines: list[TimelineLine] = []
        self._earlier = 0
        self._wants_earlier = False
        self.reread = Refresher(self, self._read, rest=0.1)

    @property
    def shown(self) -> RunDetail | None:
        """It is `None` until the run that was last opened has been read."""
        return self._view if self._view and self._view.id == self.run else None

    def compose(self) -> ComposeResult:
        self._graph.border_title, self._timeline.border_title = "Graph", "Timeline"
        self._outline.display = False
        yield from (self._heading, self._requests, self._graph, self._timeline, self._outline)

    def on_mount(self) -> None:
        self.set_interval(1, self._tick)

    def focus(self, scroll_visible: bool = True) -> Self:
        (self._outline if self._outline.display else self._graph).focus()
        return self

    def open(self, run: str, agent: str | None = None) -> None:
        if run != self.run or agent:
            self._wanted = ShowTranscript(agent) if agent else None
        if run != self.run:
            self._requests.offer([])
        self.run, self.visible = run, bool(run)
        self.reread.hurry()

    def show_cause(self) -> None:
        if self.shown and (cause := self.shown.cause):
            self._turn_to(ShowTranscript(cause.subagent) if cause.subagent else ShowStep(cause.step))

    def toggle_details(self) -> None:
        if self._outline.display:
            self._outline.fold_all()
            self._draw_outline()
        else:
            self._graph.toggle_details()
            self._timeline.toggle_details()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        view, part = self.shown, self._part
        match action:
            case "close":
                return view is not None and type(self._wanted or _opening(view)) is not type(_opening(view))
            case "decide":
                return self._requests.shown is not None
            case "transcript":
                return view is not None and bool(view.agents) and not isinstance(part, ShowTranscript)
            case "graph":
                return not isinstance(part, ShowGraph)
            case "artifacts":
                return bool(self._artifacts) and not isinstance(part, ShowArtifacts)
            case "parent":
                return view is not None and view.parent is not None
        return True

    def action_close(self) -> None:
        self._turn_to(ShowGraph() if isinstance(self._part, ShowStep) else None)

    def action_decide(self) -> None:
        self._requests.line.focus()

    def on_requests_changed(self) -> None:
        self.set_class(self._requests.shown is not None, "asking")
        self.refresh_bindings()

    def on_requests_left(self) -> None:
        self.focus()

    def on_requests_decided(self) -> None:
        self.reread.hurry()

    def action_transcript(self) -> None:
        self._turn_to(ShowTranscript())

    def action_graph(self) -> None:
        self._turn_to(ShowGraph())

    def action_artifacts(self) -> None:
        self._turn_to(ShowArtifacts())

    def action_parent(self) -> None:
        if self.shown and self.shown.parent:
            self.post_message(Go("runs", self.shown.parent))

    def on_picker_moved(self, event: Picker.Moved) -> None:
        event.stop()

    def on_picker_picked(self, event: Picker.Picked) -> None:
        event.stop()
        if self._graph.chosen and (step := graph.step_of(self._graph.chosen)):
            self._turn_to(ShowStep(step.key))

    def on_outline_chosen(self, event: Outline.Chosen) -> None:
        match action := event.action:
            case Fold(key):
                self._outline.fold(key)
                self._draw_outline()
            case TextPlace():
                self.run_worker(self._fetch_text(self.run, action))
            case ShowRun(run):
                self.post_message(Go("runs", run))
            case ShowStep() | ShowTranscript():
                self._turn_to(action)
            case RetryFrom(step):
                self.run_worker(retry(self, self._session.client, ops.RetryRuns(self.run, step)))
            case Download(artifact):
                self.run_worker(self._download(artifact))
            case _:
                assert_never(action)

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if event.sheet is self._timeline and event.is_top and self._earlier:
            self._wants_earlier = True
            self.reread()

    def _turn_to(self, part: Part | None) -> None:
        self._wanted = part
        self.reread.hurry()

    def _tick(self) -> None:
        """A step's time goes on while nothing else happens."""
        if self._view and self._view.status == "running" and self.is_on_screen and isinstance(self._part, ShowGraph):
            self.reread()

    async def _fetch_text(self, run: str, place: TextPlace) -> None:
        offset = self._outline.fetched_of(place)
        try:
            page = await self._session.client.command(ops.ReadText(run, place.seq, place.part, offset))
        except (ErrorResponse, Unreachable) as error:
            warn(self, error)
        else:
            if run == self.run:
                self._outline.add_text(place, offset, page)
                self._draw_outline()

    async def _download(self, artifact: str) -> None:
        try:
            file = await self._session.client.command(ops.GetArtifact(artifact))
            path = await asyncio.to_thread(save, Path.cwd(), file.artifact, file.data)
        except (ErrorResponse, Unreachable, OSError) as error:
            warn(self, error)
        else:
            self.notify(printable(f"Saved {path}"), markup=False)

    async def _read(self) -> None:
        if not (run := self.run):
            self._view = None
            return
        view = await self._session.client.command(ops.ViewRun(run, limit=_PAGE))
        artifacts = await self._session.client.command(ops.ListArtifacts(run, 1000))
        part = self._wanted or _opening(view)
        opened = await self._read_part(run, part)
        is_new = not self._view or self._view.id != run
        await self._read_lines(view, is_new)
        has_turned = is_new or part != self._part
        self._view, self._artifacts, self._part, self._opened = view, artifacts, part, opened
        self._draw(view, is_new, has_turned)

    async def _read_part(self, run: str, part: Part) -> StepDetail | TranscriptPage | None:
        match part:
            case ShowStep(key, state, offset):
                return await self._session.find(ops.ViewStep(run, key, state, offset, run_rows.PASSES))
            case ShowTranscript(key, offset):
                return await self._session.find(ops.ViewTranscript(run, key, offset, run_rows.ENTRIES))
        return None

    async def _read_lines(self, view: RunDetail, is_new: bool) -> None:
        if is_new or not self._lines or self._lines[-1].seq < view.earlier:
            self._lines, self._earlier = [], view.earlier
        self._lines = [each for each in self._lines if each.seq < view.earlier] + view.timeline
        if self._wants_earlier and self._earlier:
            page = await self._session.client.command(ops.ViewRun(view.id, self._earlier, _PAGE))
            self._lines, self._earlier = page.timeline + self._lines, page.earlier
        self._wants_earlier = False

    def _draw(self, view: RunDetail, is_new: bool, has_turned: bool) -> None:
        steps = graph.blocks(view.graph, has_ended=bool(view.ended))
        self._heading.show([Block("heading", _heading, (view, len(self._artifacts)))])
        self._requests.offer([each.id for each in view.requests])
        self._graph.show(steps, "Its records have been pruned.")
        self._timeline.show(self._blocks())
        if is_new:
            self._outline.forget()
            self._timeline.rewind()
            self._graph.start_at(graph.most_notable(steps))
        self._draw_outline()
        if has_turned:
            had_focus, is_graph = self.has_focus_within, isinstance(self._part, ShowGraph)
            self._graph.display = self._timeline.display = is_graph
            self._outline.display = not is_graph
            self._outline.start_at(len(self._outline.blocks) if self._opens_at_end else 0)
            if had_focus:
                self.focus()
        self.refresh_bindings()

    @property
    def _opens_at_end(self) -> bool:
        """A transcript does if its agent is still at work, or went wrong."""
        is_first_look = isinstance(self._part, ShowTranscript) and self._part.offset is None
        return is_first_look and self._opened is not None and self._opened.state != "completed"

    def _draw_outline(self) -> None:
        outline, view = self._outline, self._view
        assert view is not None
        match self._part, self._opened:
            case ShowStep() as part, StepDetail() as step:
                outline.border_title = "Step"
                may_retry = view.can_retry and self._session.may(ops.RetryRuns.op)
                outline.show_rows(run_rows.step(outline, step, part, may_retry))
            case ShowTranscript(), TranscriptPage() as page:
                outline.border_title = one_line(dotted(f"Transcript of {page.key}", page.state, run_rows.spent(page)))
                outline.show_rows(run_rows.transcript(outline, page, view.agents))
            case ShowArtifacts(), _:
                outline.border_title = "Artifacts · Enter saves one in this folder"
                outline.show_rows(run_rows.artifacts(self._artifacts))
            case _:
                outline.border_title = ""
                outline.show([], "The run has no such step or agent.")

    def _blocks(self) -> list[Block]:
        width = min(max((len(line.key) for line in self._lines), default=0), _WIDEST_KEY)
        lines = {(self.run, line.seq, line.text): line for line in self._lines}
        blocks = [remark(f"Fetching {count(self._earlier, 'earlier record')}…")] if self._earlier else []
        return blocks + [Block(key, _line, (line, width), _line_in_full) for key, line in lines.items()]


def _opening(view: RunDetail) -> Part:
    return ShowTranscript() if view.is_one_agent and view.agents else ShowGraph()


def _heading(value: tuple[RunDetail, int]) -> RenderableType:
    run, artifacts = value
    sign, colour = look.mark(run.status)
    standing = Text.assemble(plain(run.workflow, "bold"), "  ", plain(dotted(run.status, look.waits(run)), colour))
    state = beside(Text(f"{sign} ", colour), standing)
    started = f"started {look.local(run.started):%b %d %H:%M:%S %Z}"
    calls, made = (count(*each) if each[0] else "" for each in ((run.steps, "model call"), (artifacts, "artifact")))
    spent = dotted(look.cost(run), calls, run_rows.priced(run.cost), made)
    lines: list[RenderableType] = [state, one_line(("  " + dotted(f"#{run.id}", started, run.owner), MUTED))]
    lines += [one_line((f"  {spent}", MUTED))] if spent else []
    if run.error:
        error = abridge(" ".join(run.error.split()), _LONGEST_ERROR)
        lines.append(beside(Text("  "), plain(error, RED if colour == RED else MUTED)))
    return Group(*lines)


def _margin(line: TimelineLine, width: int) -> Text:
    key = line.key if len(line.key) <= width else "…" + line.key[1 - width :]
    return one_line((f"{look.local(line.ts):%H:%M:%S} ", FAINT), fitted(key, width, MUTED), "  ")


def _words(line: TimelineLine) -> str:
    moment = f" {look.local(line.moment):%b %d %H:%M:%S}" if line.moment else ""
    return line.text.rstrip() + ("…" if line.whole else "") + moment


def _style(line: TimelineLine) -> str:
    return look.colour(line.status) if line.status else ""


def _line(value: tuple[TimelineLine, int]) -> RenderableType:
    """Why something failed is never cut."""
    line = value[0]
    if _style(line) == RED:
        return _line_in_full(value)
    what, colon, rest = look.squeezed(_words(line)).partition(": ")
    return one_line(_margin(*value), (what, _style(line)), (colon + rest, MUTED if line.status else ""))


def _line_in_full(value: tuple[TimelineLine, int]) -> RenderableType:
    return beside(_margin(*value), plain(_words(value[0]), _style(value[0])))
