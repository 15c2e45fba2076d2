"""The declaration of every command: its `op`, its roles, its help, its arguments and its result.

The supervisor checks what arrives against these classes, and the Python clients send them. To add one, declare it here
and name it in a union at the end. `mypy` then points to the `match` that must carry it out.
"""

from functools import cache
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import UNSET, Struct, UnsetType

from agentd.base.events import Record
from agentd.base.messages import Usage
from agentd.base.outcomes import Correction
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.journal.summary import Grouping
from agentd.runtime.access import (
    APPROVERS,
    CALLERS,
    DECIDERS,
    EVERYONE,
    OPERATORS,
    READERS,
    TASK_READERS,
    Denied,
    Principal,
    Role,
    Roles,
)
from agentd.runtime.runs import views

R = TypeVar("R")
Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class Command(Struct, Generic[R], forbid_unknown_fields=True, omit_defaults=True):
    """A thing to ask of an instance. Its fields are its arguments, its docstring is its help, and `R` is its result."""

    op: ClassVar[str]
    roles: ClassVar[Roles]

    @classmethod
    def check(cls, who: Principal) -> None:
        """Raises `Forbidden` unless the principal's role may use it."""
        who.check(cls.op, cls.roles)

    @classmethod
    def from_arguments(cls, arguments: dict[str, Json]) -> "Command[R]":
        """Raises `Denied`, since a `TypeError` inside the supervisor's loop would end every run."""
        try:
            return msgspec.convert(arguments, cls)
        except msgspec.ValidationError as error:
            raise Denied(f"the command's arguments are wrong: {clip(str(error), 300)}") from None

    @property
    def only_reads(self) -> bool:
        return isinstance(self, Query)

    def arguments(self) -> dict[str, Json]:
        """Its arguments as they are sent, without those that have their defaults."""
        arguments: dict[str, Json] = msgspec.to_builtins(self)
        return arguments

    def essence(self) -> Json:
        """What must be the same in a repeat of it under one idempotency key."""
        return self.arguments()

    def returns(self, result: R) -> R:
        """Gives the result back. Passing it through here has `mypy` check it against the declaration."""
        return result

    def read_result(self, answer: Json) -> R:
        """The result in an answer that came as JSON. Raises `msgspec.ValidationError`."""
        result: R = msgspec.convert(answer, _result_type(type(self)))
        return result


class Query(Command[R]):
    """A command that only reads, so it is safe to repeat."""


class Change(Command[R]):
    """A command that changes something. It runs in the supervisor's loop, and is answered once it is saved."""

    is_audited: ClassVar[bool] = True


@cache
def _result_type(declared: type) -> Any:
    [base] = vars(declared)["__orig_bases__"]
    return get_args(base)[0]


# The instance. A record with no docstring is the result of the command below it.


class AuditEntry(Struct, omit_defaults=True, kw_only=True):
    """A change that somebody commanded, with the arguments that say what it was aimed at."""

    op: str
    by: str
    id: str = ""
    run: str = ""
    name: str = ""
    key: str = ""
    at: str


class Status(Struct):
    version: str
    ready: bool
    reason: str | None
    paused: bool
    generation: int
    runs: dict[str, int]
    requests: int
    outages: list[views.OutageInfo]
    commands: list[AuditEntry]
    job: str | None = None
    """The id of the job that the supervisor is, if it is one."""


class GetStatus(Query[Status]):
    """Show whether the instance is ready, and what it has under way."""

    op = "status"
    roles = READERS


class Due(Struct):
    """When a workflow's start is next to fire."""

    workflow: str
    at: str


class Overview(Struct):
    due: list[Due]
    last: views.RunInfo | None
    unfinished: int
    requests: int
    tokens: int
    cost: float | None
    unpriced_calls: int = 0
    """Those that `cost` leaves out."""


class GetOverview(Query[Overview]):
    """Show what is due, the latest run to end, what waits, and what has been spent `since` that time."""

    op = "overview"
    roles = OPERATORS
    since: float


class Paused(Struct):
    paused: bool


class Pause(Change[Paused]):
    """Hold back triggers and queued runs, even across a restart."""

    op = "pause"
    roles = OPERATORS


class Resume(Change[Paused]):
    """Undo pause."""

    op = "resume"
    roles = OPERATORS


class Draining(Struct):
    draining: bool = True


class Drain(Change[Draining]):
    """Stop the supervisor, as SIGTERM does."""

    op = "drain"
    roles = OPERATORS


class Reloaded(Struct):
    reloaded: bool = True


class Reload(Change[Reloaded]):
    """Reload the settings, as SIGHUP does. It says why if they are refused."""

    op = "reload"
    roles = OPERATORS


# Runs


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


class Retries(Struct):
    runs: list[RetryResult]
    more: bool = False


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

    @property
    def only_reads(self) -> bool:
        return self.dry_run


class ViewRun(Query[views.RunDetail]):
    """Show a run's graph, and the timeline of its latest records before that one."""

    op = "run.view"
    roles = READERS
    run: str
    before: Whole | None = None
    limit: PageSize = 500


# Requests


class ListRequests(Query[list[views.Request]]):
    """List the requests that wait for a person."""

    op = "request.list"
    roles = EVERYONE


class ViewRequests(Query[list[views.Request]]):
    """List the requests that wait for a person, with their arguments `rendered` for a browser if it asks."""

    op = ListRequests.op
    roles = ListRequests.roles
    rendered: bool = False


class LaterVerdict(Struct):
    """What was decided about a later call of a request's turn."""

    call: int
    tool: str
    verdict: str
    corrections: list[Correction]


class Verdict(Struct, omit_defaults=True):
    id: str
    run: str
    verdict: str
    corrections: list[Correction] = []
    later: list[LaterVerdict] = []


class DecideLater(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A decision about one of a request's `later` calls, whose numbers start at 2."""

    call: int
    approve: bool
    reason: str = ""
    value: Json = None
    fields: dict[str, str] | None = None


class DecideRequest(Change[Verdict]):
    """Decide a request. `text` is a whole answer as a person typed it, and `fields` is what they typed into a form.

    With `approve`, `value` or `fields` correct a call or a draft. `all` gives the later calls of the turn the same
    verdict, but for those that `later` decides.
    """

    op = "request.decide"
    roles = DECIDERS
    id: str
    approve: bool | None = None
    value: Json = None
    reason: str = ""
    text: str = ""
    fields: dict[str, str] | None = None
    all: bool = False
    later: list[DecideLater] = []


class Link(Struct):
    url: str


class GetLink(Query[Link]):
    """Print a request's link. Whoever has it can decide that request."""

    op = "request.link"
    roles = OPERATORS
    id: str


# Memory


class ListMemory(Query[list[str]]):
    """List the keys, or those that start with a prefix."""

    op = "memory.list"
    roles = OPERATORS
    prefix: str = ""


class Remembered(Struct):
    key: str
    value: Json


class GetMemory(Query[Remembered]):
    """Print a key's value."""

    op = "memory.get"
    roles = OPERATORS
    key: str


class LendState(Query[dict[str, Json]]):
    """Give a dry run the memory and the budget to start from."""

    op = "dry_run.state"
    roles = OPERATORS


class ChargeBudget(Change[dict[str, Usage]]):
    """Count what a dry run spent, by workflow."""

    op = "dry_run.charge"
    is_audited = False
    roles = OPERATORS
    spent: dict[str, Usage]


class SetMemory(Change[Remembered]):
    """Set a key's value."""

    op = "memory.set"
    roles = OPERATORS
    key: str
    value: Json
    ttl: float | None = None


class DeleteMemory(Change[Remembered]):
    """Forget a key."""

    op = "memory.delete"
    roles = OPERATORS
    key: str


# Subagents


class ListSubagents(Query[list[views.SubagentView]]):
    """List the subagents of every unfinished run, and of the latest to end."""

    op = "subagent.list"
    roles = READERS


class SubagentKey(Struct):
    run: str
    key: str


class TellSubagent(Change[SubagentKey]):
    """Send a message to a warm subagent."""

    op = "subagent.send"
    roles = OPERATORS
    run: str
    key: str
    message: str


class KillSubagent(Change[SubagentKey]):
    """Kill a subagent."""

    op = "subagent.kill"
    roles = OPERATORS
    run: str
    key: str


# Conversations


class NewTask(Struct):
    id: str
    conversation: str


class SendMessage(Change[NewTask]):
    """Add a message to a conversation, or answer the question of a `task`."""

    op = "message.send"
    roles = CALLERS
    is_audited = False
    text: str
    conversation: str = ""
    task: str = ""
    id: str = ""

    def essence(self) -> Json:
        """In A2A, a message is known by its id alone."""
        return self.id or self.arguments()

    attachments: list[Json] = []
    """Each is a map of `filename`, `mediaType` and `raw` (base64)."""


class StartTask(Change[NewTask]):
    """Start a workflow as a task in a conversation. `fields` are further inputs, as a person typed them."""

    op = StartRun.op
    roles = StartRun.roles
    name: str
    inputs: Json = None
    conversation: str = ""
    id: str = ""
    fields: dict[str, str] | None = None


class Destination(Struct):
    """What a client should show after a line, and the task that the line added there, if it added one."""

    show: Literal["conversation", "run"]
    id: str
    task: str | None = None


class SendLine(Change[Destination]):
    """Do what a line from a composer says. `commands` are the names of the client's own, such as `help`."""

    op = "composer.send"
    roles = TASK_READERS  # What the line stands for is checked, and audited, as that command.
    is_audited = False
    text: str
    conversation: str = ""
    commands: Annotated[list[Annotated[str, msgspec.Meta(max_length=100)]], msgspec.Meta(max_length=100)] = []

    def essence(self) -> Json:
        """A client may have moved to the conversation that the line began, although it never heard the answer."""
        return self.text


class ListConversations(Query[list[views.ConversationInfo]]):
    """List the principal's own conversations, latest first."""

    op = "conversation.list"
    roles = TASK_READERS
    limit: PageSize = 50


class GetConversation(Query[views.ConversationPage]):
    """Show a conversation's latest tasks before that one."""

    op = "conversation.get"
    roles = TASK_READERS
    id: str
    before: str | None = None
    limit: PageSize = 20
    rendered: bool = False


class GetTask(Query[views.TaskView]):
    """Show a task as a chat does."""

    op = "task.get"
    roles = TASK_READERS
    id: str
    rendered: bool = False


# Clients


class WorkflowInfo(Struct):
    name: str
    description: str
    schema: Json


class SkillInfo(Struct):
    name: str
    description: str


class SessionInfo(Struct):
    principal: str
    role: Role
    may: list[str]
    agent: str
    version: str
    model: str | None
    converses: bool
    web: bool
    debug: bool
    pairing: bool
    workflows: list[WorkflowInfo]
    skills: list[SkillInfo]


class GetSession(Query[SessionInfo]):
    """Show who the client is signed in as, and what it may use."""

    op = "session"
    roles = EVERYONE


def composer_values(session: SessionInfo, conversation: str, task: str, tokens: int) -> dict[str, str]:
    """What each `$name` stands for. The listener puts them into a line, and the terminal shows them as it completes."""
    return {
        "model": session.model or "",
        "tokens": str(tokens),
        "agent": session.agent,
        "version": session.version,
        "principal": session.principal,
        "conversation": conversation,
        "task": task,
    }


class PairingCode(Struct):
    code: str
    expires: str
    role: Role


class Pair(Change[PairingCode]):
    """Make a code that signs another client in."""

    op = "pair"
    roles = OPERATORS


class SignedIn(Struct):
    """What `POST /pair` gives for a code."""

    token: str
    role: Role
    expires: str


SharedCommand = (
    GetStatus
    | Pause
    | Resume
    | Drain
    | Reload
    | ListRuns
    | SumUsage
    | GetRun
    | GetProgress
    | SendSignal
    | CancelRun
    | RetryRuns
    | DecideRequest
    | GetLink
    | TellSubagent
    | KillSubagent
)
"""The commands that both the control socket and the listener take."""

SocketCommand = (
    StartRun
    | StartRunOnce
    | ListRequests
    | GetOverview
    | ListMemory
    | GetMemory
    | SetMemory
    | DeleteMemory
    | LendState
    | ChargeBudget
)
"""The commands that only the control socket takes."""

ListenerCommand = (
    GetSession
    | Pair
    | SendMessage
    | SendLine
    | StartTask
    | ListConversations
    | GetConversation
    | GetTask
    | ViewRequests
    | ViewRun
    | ListSubagents
)
"""The commands that only the listener takes."""

ON_SOCKET: dict[str, type[Command[Any]]] = {each.op: each for each in get_args(SharedCommand | SocketCommand)}
ON_LISTENER: dict[str, type[Command[Any]]] = {each.op: each for each in get_args(SharedCommand | ListenerCommand)}


class Permission(NamedTuple):
    """Something other than a command that only some roles may do."""

    op: str
    roles: Roles


FOLLOW_FEED = Permission("feed", EVERYONE)
APPROVE_TOOL = Permission("tool.approve", APPROVERS)
PERMISSIONS: dict[str, Roles] = {each.op: each.roles for each in ON_LISTENER.values()} | dict(
    [FOLLOW_FEED, APPROVE_TOOL]
)
"""The roles for all that can be done over the listener: its commands, and two things that are not commands."""
