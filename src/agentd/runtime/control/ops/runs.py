"""The commands that read, start and steer runs."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from agentd.base.events import Record
from agentd.base.values import Json
from agentd.journal.summary import Grouping
from agentd.runtime.access import (
    CALLERS,
    OPERATORS,
    READERS,
    TASK_READERS,
)
from agentd.runtime.control.ops.command import Change, PageSize, Query, Whole
from agentd.runtime.runs import page_views, views


class ListRuns(Query[list[views.RunInfo]]):
    """List runs: the unfinished ones, then the latest to end."""

    op = "run.list"
    roles = READERS
    limit: Whole = 50
    offset: Whole = 0
    workflow: str | None = None
    status: str | None = None
    generation: int | None = None
    since: str | None = None
    search: str = ""
    until: str | None = None


class RunList(Struct):
    runs: list[views.RunInfo]
    cursor: str | None
    """Leads to the next page, if there is one."""


class PageRuns(Query[RunList]):
    """List runs a page at a time. A `cursor` keeps its place while other runs begin and end."""

    op = "run.page"
    roles = READERS
    limit: PageSize = 50
    cursor: str | None = None
    workflow: str | None = None
    status: str | None = None
    since: str | None = None
    until: str | None = None
    search: str = ""


class SumUsage(Query[list[views.UsageInfo]]):
    """Total tokens and cost, by workflow, model or day."""

    op = "run.usage"
    roles = READERS
    by: Grouping = "workflow"
    since: str | None = None
    generation: int | None = None


class RunRecords(Struct):
    run: views.RunInfo
    records: list[Record]


class GetRun(Query[RunRecords]):
    """Get a run's records as the journal holds them, without the first `after` of them.

    If they are `abridged`, a long value is only its beginning, and a conversation's earlier turns are left out.
    """

    op = "run.get"
    roles = READERS
    run: str
    after: Whole = 0
    generation: int | None = None
    abridged: bool = False


class GetProgress(Query[views.Progress]):
    """Show what holds a run up, or what it gave."""

    op = "run.progress"
    roles = TASK_READERS
    run: str


class Started(Struct):
    id: str
    conversation: str | UnsetType = UNSET
    """Only a run that was started over the listener has one."""


class StartRun(Change[Started]):
    """Start a run, and print its id."""

    op = "workflow.run"
    roles = CALLERS
    name: str
    inputs: Json = None


class StartRunOnce(Change[Started]):
    """Start a run under the caller's own id, unless there is one already."""

    op = "run.start_once"
    roles = OPERATORS
    name: str
    inputs: dict[str, Json] | None
    id: str
    attachments: list[Json] = []
    untrusted: bool = False
    """The inputs hold text from outside, and not only the caller's own words."""


class Reached(Struct):
    runs: list[str]


class SendSignal(Change[Reached]):
    """Send a signal to the waits and starts of that name."""

    op = "workflow.signal"
    roles = OPERATORS
    name: str
    run: str | None = None
    payload: Json = None


class Cancelled(Struct):
    id: str
    status: str = "cancelled"


class CancelRun(Change[Cancelled]):
    """Cancel a run."""

    op = "workflow.cancel"
    roles = CALLERS
    run: str


class Repeat(Struct):
    """A change that a retry makes again. It finished, or it is `in_doubt`."""

    run: str
    key: str
    call: str
    in_doubt: bool


RetryOutcome = Literal["retried", "planned", "unconfirmed", "refused", "skipped"]


class RetryResult(Struct):
    """What became of one run that had ended with this `status`. `runs` are those that go on with it."""

    id: str
    workflow: str
    status: str
    job: str | None
    outcome: RetryOutcome
    reason: str | None = None
    steps: list[str] = []
    outdated: list[str] = []
    runs: list[str] = []
    repeats: list[Repeat] = []
    plan: str | None = None
    """A digest of all that, and of the ending that it goes on from."""
    details: list[str] = []
    """The `runs`, `outdated` and `repeats` in words, a sentence each. They are not yet safe to print."""


class Retries(Struct):
    """What became of each run. With `more`, other runs match too.

    A client shows a dry run under its `question` and `notes`, and a real one by its `report`.
    """

    runs: list[RetryResult]
    more: bool = False
    question: str = ""
    notes: list[str] = []
    report: str = ""


class RetryRuns(Change[Retries]):
    """Have a run that ended badly go on from where it failed, under today's settings.

    Finished steps, items and turns are kept. In place of a run, filters select many.
    """

    op = "run.retry"
    roles = OPERATORS
    run: str | None = None
    from_step: str | None = None
    workflow: str | None = None
    status: str | None = None
    since: str | None = None
    search: str = ""
    limit: PageSize = 1000
    dry_run: bool = False
    repeat_calls: bool = False
    until: str | None = None
    runs: Annotated[list[str], Meta(max_length=1000)] = []
    """Exactly these, in this order."""
    plans: dict[str, str] = {}
    """The `plan` that a person agreed to, by each run's id. A run whose plan is now another is refused."""

    @classmethod
    def as_planned(cls, shown: list[RetryResult], *, repeat_calls: bool) -> "RetryRuns":
        """The command that does what a person was shown, and nothing else."""
        plans = {each.id: each.plan or "" for each in shown}
        return cls(runs=list(plans), plans=plans, repeat_calls=repeat_calls)

    @property
    def only_reads(self) -> bool:
        return self.dry_run


class ViewRun(Query[page_views.RunDetail]):
    """Show a run's graph, and the timeline of its latest records before that one."""

    op = "run.view"
    roles = READERS
    run: str
    before: Whole | None = None
    limit: PageSize = 500


class ViewStep(Query[page_views.StepDetail]):
    """Show the pass of a step that has this `key`, and a page of that step's passes, or of those in one `state`."""

    op = "run.step"
    roles = READERS
    run: str
    key: str
    state: str | None = None
    offset: Whole = 0
    limit: PageSize = 50


class ViewTranscript(Query[page_views.TranscriptPage]):
    """Show a page of the transcript of the agent at `key`, or else of the run's first.

    With no `offset`, it is the first page if the agent completed, and else the last.
    """

    op = "run.transcript"
    roles = READERS
    run: str
    key: str = ""
    offset: Whole | None = None
    limit: PageSize = 100


class TextPage(Struct):
    text: str
    length: int
    """Of the whole text, in characters."""
    next: int | None
    """The `offset` of the rest, if there is more."""


class ReadText(Query[TextPage]):
    """Read a text of which a view gave only the beginning."""

    op = "run.text"
    roles = READERS
    run: str
    seq: Whole
    part: Annotated[str, Meta(max_length=100)]
    offset: Whole = 0
    limit: Annotated[int, Meta(ge=1, le=1_000_000)] = 100_000


SharedRunCommand = ListRuns | SumUsage | GetRun | GetProgress | SendSignal | CancelRun | RetryRuns
SocketRunCommand = StartRun | StartRunOnce
ListenerRunCommand = PageRuns | ViewRun | ViewStep | ViewTranscript | ReadText
