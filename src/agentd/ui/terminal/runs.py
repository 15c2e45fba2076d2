"""The Runs screen. Its list is fetched a page at a time, and its first page again whenever a run changes."""

from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderResult
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from agentd.runtime.control import ops
from agentd.runtime.runs.views import Delta, Recorded, Reset, RunChanged, RunInfo, RunNews
from agentd.ui.client import ErrorResponse, News
from agentd.ui.terminal import look
from agentd.ui.terminal.browsing import Browsing
from agentd.ui.terminal.look import BLUE, MUTED, fitted, one_line
from agentd.ui.terminal.pane import Refresher, Session, sentence
from agentd.ui.terminal.retry import retry
from agentd.ui.terminal.run import RunView
from agentd.ui.terminal.run_filter import Filters
from agentd.ui.terminal.sheet import Block, Sheet

_PAGE = 200
_USUAL_STATUS = len("completed")
_NARROW = 60
_EXAMPLE = "Words, workflow:NAME, status:unsuccessful, since:12h, until:2027-01-31T09:00"
_OF_THE_LIST = "search", "next_status", "next_range", "mark", "retry_all"


class Runs(Browsing):
    """The screen that lists runs, beside the chosen one."""

    TITLE = "Runs"
    NEEDS = ops.PageRuns.op
    DEFAULT_CSS = "Runs #filters { dock: top; display: none; padding: 0 2; }"
    BINDINGS = [
        Binding("slash", "search", "Search"),
        Binding("f", "next_status", "Status"),
        Binding("t", "next_range", "Time"),
        Binding("w", "why", "Why"),
        Binding("r", "retry", "Retry"),
        Binding("R", "retry_all", "Retry all"),
        Binding("c", "cancel", "Cancel run"),
        Binding("space", "mark", "Mark"),
        Binding("ctrl+o", "details", "Details"),
    ]

    def __init__(self, session: Session) -> None:
        self.detail = RunView(session)
        super().__init__(session, self.detail)
        self._line = Input(placeholder=_EXAMPLE, id="filters", compact=True, select_on_focus=False)
        self._filters = Filters()
        self._runs: list[RunInfo] = []
        self._cursor: str | None = None
        """Leads to the runs after those."""
        self._marked: set[str] = set()
        self._has_changed, self._wants_more = True, False
        self._is_pinned = False
        """The run that is shown was asked for by its id, and need not be the list's."""
        self._refresh = Refresher(self, self._read, rest=0.3)

    def compose(self) -> ComposeResult:
        yield from (self._line, self.list, self.detail)

    def enter(self) -> None:
        super().enter()
        self._refresh()
        self.detail.reread()

    def go_to(self, path: str, query: dict[str, str]) -> None:
        if path:
            self.open(path, query.get("agent"))
        else:
            self._filter_by(Filters.of_link(query))

    def open(self, run: str, agent: str | None = None) -> None:
        self._is_pinned = True
        self.remove_class("empty")
        self.detail.open(run, agent)
        self.open_detail()
        self.list.point_at(run)

    def hear(self, event: News) -> None:
        if isinstance(event, Reset | RunChanged) or _is_a_reply(event):
            self._has_changed = True
            if self.display:
                self._refresh()
        is_about_another = isinstance(event, RunNews) and event.run != self.detail.run
        waits_for_a_run = self.detail.shown is not None and "run" in self.detail.shown.waiting_for
        if isinstance(event, RunChanged) and waits_for_a_run:  # That one's requests hold this one up.
            is_about_another = False
        if self.display and not isinstance(event, Delta) and not is_about_another:
            self.detail.reread()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        view, may_retry = self.detail.shown, self.session.may(ops.RetryRuns.op)
        if action in _OF_THE_LIST and not self.list.has_focus:
            return False
        match action:
            case "cancel":
                return view is not None and not view.ended and self.session.may(ops.CancelRun.op)
            case "why":
                return view is not None and view.cause is not None
            case "retry":
                has_gone_wrong = view is not None and view.can_retry and view.status != "completed"
                return may_retry and (has_gone_wrong or (bool(self._marked) and self.list.has_focus))
            case "retry_all":
                return may_retry and self._filters != Filters() and bool(self._runs)
            case "mark":
                return may_retry and bool(self._runs)
            case "details":
                return not self.list.has_focus
        return super().check_action(action, parameters)

    def action_search(self) -> None:
        self._line.display = True
        self._line.focus().action_end()

    def action_next_status(self) -> None:
        self._filter_by(self._filters.with_next_status())

    def action_next_range(self) -> None:
        self._filter_by(self._filters.with_next_range())

    def action_why(self) -> None:
        self.open_detail()
        self.detail.show_cause()

    def action_mark(self) -> None:
        if self.list.chosen:
            self._marked ^= {str(self.list.chosen.key)}
            self._show()
            self.list.action_move(1)

    def action_retry(self) -> None:
        marked = [run.id for run in reversed(self._runs) if run.id in self._marked and self.list.has_focus]
        self._retry(ops.RetryRuns(runs=marked) if marked else ops.RetryRuns(self.detail.run))

    def action_retry_all(self) -> None:
        self._retry(self._filters.retry())

    def action_cancel(self) -> None:
        if run := self.detail.shown:
            self.confirm(f"Cancel the run #{run.id} of {run.workflow}?", "Cancel it", ops.CancelRun(run.id))

    def action_details(self) -> None:
        self.detail.toggle_details()

    def action_back(self) -> None:
        super().action_back()
        self._line.value = str(self._filters)
        self._line.display = bool(self._line.value)
        self._is_pinned = False
        self.on_picker_moved()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._line:
            self._filter_by(Filters.read(event.value))

    def on_picker_moved(self) -> None:
        self.app.call_later(self._follow_cursor)  # After any change of focus that has been asked for.

    def _follow_cursor(self) -> None:
        self._is_pinned &= self.screen.focused is not self.list
        if not self._is_pinned:
            self.set_class(not self._runs, "empty")
            self.detail.open(str(self.list.chosen.key) if self.list.chosen else "")
            self.list.point_at(self.detail.run)

    def on_sheet_near_edge(self, event: Sheet.NearEdge) -> None:
        if event.sheet is self.list and not event.is_top and self._cursor:
            self._wants_more = True
            self._refresh.hurry()

    def _retry(self, wanted: ops.RetryRuns) -> None:
        self.run_worker(retry(self, self.session.client, wanted), group="retry", exclusive=True)

    def _filter_by(self, filters: Filters) -> None:
        self._filters, self._runs, self._cursor, self._marked, self._has_changed = filters, [], None, set(), True
        self._show("Fetching…")
        self.action_back()
        self._refresh.hurry()

    async def _read(self) -> None:
        filters, has_changed, self._has_changed = self._filters, self._has_changed, False
        try:
            first = await self.ask(filters.page(_PAGE)) if has_changed else None
            if first and filters == self._filters:
                self._replace_first_page(first)
            more = await self.ask(filters.page(_PAGE, self._cursor)) if self._wants_more and self._cursor else None
        except Exception as error:
            self._has_changed |= has_changed
            if not isinstance(error, ErrorResponse) or error.is_passing:
                raise
            self._show(sentence(error))
            return
        if more and filters == self._filters:
            self._runs, self._cursor = list({run.id: run for run in self._runs + more.runs}.values()), more.cursor
        self._wants_more = False
        nothing = "No runs yet. A message or a workflow starts one." if filters == Filters() else "No run matches."
        self._show(nothing)

    def _replace_first_page(self, page: ops.RunList) -> None:
        """The later pages are kept while the cursor is on one of them, or is about to be."""
        ids, listed = [run.id for run in self._runs], {run.id for run in page.runs}
        at = ids.index(str(self.list.chosen.key)) if self.list.chosen and self.list.chosen.key in ids else 0
        if page.cursor and at >= _PAGE // 2 and page.runs[-1].id in ids:
            later = self._runs[ids.index(page.runs[-1].id) :]
            self._runs = page.runs + [run for run in later if run.id not in listed]
        else:
            self._runs, self._cursor = page.runs, page.cursor

    def _show(self, if_none: str = "") -> None:
        self._marked &= {run.id for run in self._runs if run.ended}
        title = "All runs" if self._filters == Filters() else "Matching runs"
        marked = f"{len(self._marked):,} marked" if self._marked else ""
        self.list.border_title = look.dotted(title, f"{len(self._runs):,}{'+' if self._cursor else ''}", marked)
        self.set_class(not self._runs and not self._is_pinned, "empty")
        widest = max([_USUAL_STATUS, *(len(run.status) for run in self._runs)])
        rows = [_Row(run, run.id in self._marked, widest) for run in self._runs]
        self.list.show([Block(row.run.id, _as_it_is, row) for row in rows], if_none)
        if self._is_pinned and not self.list.has_focus:
            self.list.point_at(self.detail.run)
        self.refresh_bindings()


def _is_a_reply(event: News) -> bool:
    """It adds to the totals of its run."""
    return isinstance(event, Recorded) and event.event.get("outcome", {}).get("type") == "reply"


class _Row(NamedTuple):
    """A run in the list, drawn to fit its width. Its status is never cut: in a narrow list, a long one has a line."""

    run: RunInfo
    is_marked: bool
    widest_status: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        run, colour, width = self.run, look.colour(self.run.status), options.max_width
        sign = one_line(("» ", f"bold {BLUE}") if self.is_marked else "", look.mark(run.status), " ")
        started = (f" {look.local(run.started):%b %d %H:%M:%S}", MUTED)
        if width >= _NARROW:
            name, status = fitted(run.workflow, width // 4 - len(sign)), fitted(run.status, self.widest_status, colour)
            note = look.squeezed(run.error or "") or look.waits(run) or look.cost(run)
            yield one_line(sign, name, " ", status, started, (f"  {note}", MUTED))
            return
        is_long = len(run.status) > _USUAL_STATUS
        figures = one_line(started) if is_long else one_line(" ", fitted(run.status, _USUAL_STATUS, colour), started)
        yield one_line(sign, fitted(run.workflow, max(1, width - len(sign) - len(figures))), figures)
        if is_long:
            yield one_line(" " * len(sign), (run.status, colour))


def _as_it_is(row: _Row) -> _Row:
    return row
