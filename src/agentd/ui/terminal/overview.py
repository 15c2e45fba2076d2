"""The Overview screen: whether all is well, and what needs a person."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.strip import Strip

from agentd.runtime.control import ops
from agentd.runtime.runs.views import Reset, RunChanged
from agentd.ui.client import News, Offline, Online
from agentd.ui.terminal import overview_drawing as draw
from agentd.ui.terminal.form import run_workflow
from agentd.ui.terminal.pane import Go, Pane, Refresher, Session
from agentd.ui.terminal.sheet import Block, Picker, remark

_SHORTEST_REST = 1
_POLL_INTERVAL = 10
"""A pause, or an outage that holds up no run, is not in the feed."""
_OUT_OF_TOUCH = "calm", "Out of touch with the agent. This is how things last stood."


class _Row(NamedTuple):
    """A block's value. It is drawn again each minute, since it may say how long ago something was."""

    shown: Any
    link: ops.Address | None
    minute: int


class _Rows(Picker):
    """The whole page. Its cursor passes over the headings and the charts."""

    @property
    def row(self) -> _Row | None:
        """The one that the cursor is on."""
        return self.chosen.value if self.chosen and isinstance(self.chosen.value, _Row) else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "pick" or bool(self.row and self.row.link)

    def action_move(self, steps: int) -> None:
        at, direction = max(0, min(self._cursor + steps, len(self.blocks) - 1)), 1 if steps > 0 else -1
        while 0 < at < len(self.blocks) - 1 and not isinstance(self.blocks[at].value, _Row):
            at += direction
        super().action_move(at - self._cursor)

    def _on_block_clicked(self, at: int) -> None:
        if isinstance(self.blocks[at].value, _Row):
            super()._on_block_clicked(at)

    def _marked(self, strip: Strip, at: int) -> Strip:
        return super()._marked(strip, at) if isinstance(self.blocks[at].value, _Row) else strip


class Overview(Pane):
    """The screen on which a daemon with workflows opens."""

    TITLE = "Overview"
    BINDINGS = [
        Binding("r", "start", "Run"),
        Binding("l", "last_run", "Last run"),
        Binding("ctrl+o", "details", "Details"),
    ]
    DEFAULT_CSS = "Overview #glance { height: 1fr; padding: 1 0 0 1; }"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._rows = _Rows("glance")
        self._page: ops.OverviewPage | None = None
        self._is_online = True
        self._reread = Refresher(self, self._read, rest=_SHORTEST_REST)

    @property
    def is_allowed(self) -> bool:
        return self.session.may(ops.ViewOverview.op)

    def compose(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self.set_interval(_POLL_INTERVAL, self._reread_if_shown)

    def enter(self) -> None:
        self._rows.focus()
        self._reread.hurry()

    def hear(self, event: News) -> None:
        if isinstance(event, Online | Offline):
            self._is_online = isinstance(event, Online)
            self._draw()
        if isinstance(event, RunChanged | Reset | Online):
            self._reread_if_shown()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "start":
            return self._runnable() is not None
        workflow = self._chosen_workflow()
        return action != "last_run" or bool(workflow and workflow.strip)

    def action_start(self) -> None:
        async def start(workflow: ops.WorkflowInfo) -> None:
            if task := await run_workflow(self, self.session, workflow):
                self.post_message(Go("runs", task.id))

        if workflow := self._runnable():
            self.run_worker(start(workflow))

    def action_last_run(self) -> None:
        if workflow := self._chosen_workflow():
            self.post_message(Go("runs", workflow.strip[-1].id))

    def action_details(self) -> None:
        self._rows.toggle_details()

    def on_picker_moved(self) -> None:
        self.refresh_bindings()

    def on_picker_picked(self) -> None:
        if (row := self._rows.row) and row.link:
            self.post_message(Go(row.link.screen, row.link.path, row.link.query))

    def _chosen_workflow(self) -> ops.WorkflowRow | None:
        row = self._rows.row
        return row.shown if row and isinstance(row.shown, ops.WorkflowRow) else None

    def _runnable(self) -> ops.WorkflowInfo | None:
        row = self._chosen_workflow()
        return next(
            (each for each in self.session.about.workflows if row and row.can_run and each.name == row.name), None
        )

    def _reread_if_shown(self) -> None:
        if self.display and self._is_online:
            self._reread()

    async def _read(self) -> None:
        self._page = await self.ask(ops.ViewOverview(utc_offset=time.localtime().tm_gmtoff))
        self._draw()
        self.refresh_bindings()

    def _draw(self) -> None:
        if page := self._page:
            verdict = (page.tone, page.headline) if self._is_online else _OUT_OF_TOUCH
            self._rows.show([Block("verdict", draw.verdict, verdict), *_blocks(page)])


def _blocks(page: ops.OverviewPage) -> Iterator[Block]:
    yield from (_row(("concern", at), draw.concern, each, each.link) for at, each in enumerate(page.concerns))
    yield remark("")
    yield from (_row(("figure", each.name), draw.figure, each, each.link) for each in page.figures)
    sections = {
        "Workflows": [
            _row(("workflow", each.name), draw.workflow, each, each.link, draw.workflow_in_words)
            for each in page.workflows
        ],
        f"Requests · {page.open_requests:,}": [
            _row(each.link.path, draw.request, each, each.link) for each in page.requests
        ],
        "Health": [_row(("health", at), draw.health, each, each.link) for at, each in enumerate(page.health)],
        "Budget": [_row(("budget", at), draw.budget, each, None) for at, each in enumerate(page.budget)],
    }
    for title, rows in sections.items():
        if rows:
            yield from (Block(title, draw.heading, title), *rows)
    yield Block("charts", draw.charts, page.charts)
    every_day = zip(*(chart.bars for chart in page.charts), strict=True)
    if days := [bars for bars in every_day if any(map(draw.has_amounts, bars))]:
        yield Block("days", draw.heading, "Days")
    for bars in reversed(days):
        yield _row(bars[0].date, draw.day, list(zip(page.charts, bars, strict=True)), bars[0].link)


def _row(
    key: str | tuple[str, str | int],
    plainly: Callable[[Any], RenderableType],
    shown: object,
    link: ops.Address | None,
    in_detail: Callable[[Any], RenderableType] | None = None,
) -> Block:
    value = _Row(shown, link, int(time.time() // 60))
    return Block(key, lambda row: plainly(row.shown), value, (lambda row: in_detail(row.shown)) if in_detail else None)
