"""What a run's journal records. A run's state is a fold over these.

A `key` is a path such as `review/3/ask`, naming a step or one of its effects. The same work has the same key
every time that a run is executed. Tags and field names are stored in journals: never rename one.
"""

from typing import Literal

import msgspec

from agentd.base.effects import Effect, Grant, Priority
from agentd.base.messages import Attachment, Message, ToolSpec, Usage
from agentd.base.outcomes import Outcome
from agentd.base.provenance import Provenance
from agentd.base.status import Status
from agentd.base.values import Json, Value

StepStatus = Status | Literal["skipped", "pruned"]


class Limits(Value, frozen=True):
    """Bounds on model calls, tokens, seconds spent executing and cost, and on each worker's bytes and CPU seconds."""

    steps: int | None = None
    tokens: int | None = None
    deadline: float | None = None
    memory: int | None = None
    cpu: float | None = None
    cost: float | None = None
    uncached_tokens: int | None = None
    """It bounds a run that was given no limit on `tokens`."""


class RunConfig(Value, frozen=True):
    """The settings that the core reads. They are recorded, so a run ends under those it began with."""

    limits: Limits
    tool_result_bytes: int
    control_tools: tuple[str, ...]
    approval_timeout: float
    priority: Priority = "normal"
    vars: dict[str, Json] = {}
    policy: str = ""
    verify: Json = None
    grant: Grant = ()
    by_model: bool = False
    is_bare: bool = False
    """The run stands for an instruction alone, so messages do not speak of its steps."""
    converses: bool = False
    """The run is a turn in a conversation."""
    workflows: tuple[str, ...] = ("*",)
    """Globs over those that its agents may start."""
    subagent_breadth: int = 8
    subagent_burst: int = 8
    subagent_period: float = 2
    search_threshold: int = 64
    restarts_steps: bool = False
    """Each attempt of a step starts from its beginning, under keys of its own, as in an earlier release's fleet."""
    provenance: Provenance | None = None
    """Of the definition, if it is `by_model`."""
    subagent_model: str = ""
    compaction_model: str = ""
    utc_offset: int = 0
    """Of the machine's time zone when the run began, in seconds."""
    subagent_total: int | None = None
    step_timeout: float | None = None
    keep_last: int = 0


class Defined(Value, frozen=True, tag="run.defined"):
    """A run's first event: the definition that it follows."""

    workflow: dict[str, Json]
    config: RunConfig = msgspec.field(name="rules")


class RunStarted(Value, frozen=True, tag="run.started"):
    """The start step that fired, and who or what fired it. With an `error`, its inputs were wrong."""

    start: str
    by: str
    payload: Json = None
    inputs: Json = {}
    error: str = ""
    stands_in: bool = False
    """The start did not fire: the run was started by hand, and its workflow has no `manual` start."""
    provenance: Provenance | None = None
    """Of the payload. Without one, that is a stranger's."""
    attachments: tuple[Attachment, ...] = ()
    """Files that came beside the payload. They are always a stranger's."""
    principal: str = ""
    """The caller whose task it is, or is part of, in this `conversation`."""
    conversation: str = ""


class Refreshed(Value, frozen=True, tag="run.refreshed"):
    """The run has queued, and begins with what its start would give it now."""

    started: RunStarted


class StepStarted(Value, frozen=True, tag="step.started"):
    """The step or subagent at `key` has begun."""

    key: str
    kind: str


class Offered(Value, frozen=True, tag="tools.offered"):
    """From here on, the agent at `key` is shown these tools."""

    key: str
    tools: tuple[ToolSpec, ...]


class Compacted(Value, frozen=True, tag="context.compacted"):
    """The agent above `key` now has this transcript. A number stands for the message that was at that place."""

    key: str
    transcript: tuple[Message | int, ...]
    shrunk: int
    summarised: int


class Requested(Value, frozen=True, tag="effect.requested"):
    """The intent to act. It is recorded before the effect starts."""

    key: str
    effect: Effect


class Resolved(Value, frozen=True, tag="effect.resolved"):
    """The effect at `key` has this outcome."""

    key: str
    outcome: Outcome


class Abandoned(Value, frozen=True, tag="effect.abandoned"):
    """Nothing waits for this effect any more."""

    key: str


class CallDropped(Value, frozen=True, tag="call.refused"):
    """A call of the model's that the agent loop turned back itself, so that it never became an effect."""

    key: str
    tool: str
    reason: str


class Noted(Value, frozen=True, tag="value.noted"):
    """A value that could come out differently if it were computed again."""

    key: str
    value: Json


class Assigned(Value, frozen=True, tag="var.assigned"):
    """A step has written to one of the run's variables."""

    name: str
    mode: Literal["overwrite", "append", "merge", "extend", "union"]
    value: Json


class StepEnded(Value, frozen=True, tag="step.ended"):
    """The step at `key` has ended. A failure that is `final` is never retried."""

    key: str
    status: StepStatus
    output: Json = None
    error: str = ""
    final: bool = False
    cached: bool = False
    """The step did not run: its output came from its `cache`."""


class Signalled(Value, frozen=True, tag="run.signalled"):
    """A signal is `returned` to the head of the mailbox if the wait that took it was given up unread."""

    name: str
    by: str
    payload: Json = None
    returned: bool = False
    provenance: Provenance | None = None
    """Of the payload. Without one, that is a stranger's."""


class Steered(Value, frozen=True, tag="subagent.steered"):
    """An operator gave the subagent at `key` a message, or with none, killed it."""

    key: str
    by: str
    message: str | None = None
    by_owner: bool = False
    """The agent that started it did this, so it is no news from outside the run."""


class Idled(Value, frozen=True, tag="run.idled"):
    """For this long the run could not execute: it had no slot, no store or no supervisor."""

    seconds: float


class ClockSet(Value, frozen=True, tag="run.clock_set"):
    """The wall clock jumped by `seconds`, which did not pass. The run's timers move by `timers`."""

    seconds: float
    timers: float


class Cancelled(Value, frozen=True, tag="run.cancelled"):
    """The run has been told to stop."""

    reason: str


class RunEnded(Value, frozen=True, tag="run.ended"):
    """The run's end, with its totals. Only a `Retried` can follow it."""

    status: Status
    output: Json = None
    error: str = ""
    usage: Usage = Usage()
    steps: int = 0
    final: bool = False
    provenance: Provenance | None = None


class Reopened(Value, frozen=True, tag="step.reopened"):
    """The attempt at `key` failed, and goes on. All that is not named here stands.

    The steps that are `resumed` lose only their end. Steps and effects that are `forgotten` are done again under the
    same idempotency keys, and those that start `afresh` under new ones. `further_turns` are the keys of notes, each of
    which lets an agent go on past a reply that ended it.
    """

    key: str
    resumed: tuple[str, ...] = ()
    forgotten: tuple[str, ...] = ()
    afresh: tuple[str, ...] = ()
    further_turns: tuple[str, ...] = ()


class Retried(Value, frozen=True, tag="run.retried"):
    """The run had ended, and goes on under this definition. `started` and `vars`, if given, replace its own."""

    by: str
    defined: Defined
    reopened: Reopened
    started: RunStarted | None = None
    vars: dict[str, Json] | None = None


Event = (
    Defined
    | RunStarted
    | Refreshed
    | StepStarted
    | Offered
    | Compacted
    | Requested
    | Resolved
    | Abandoned
    | CallDropped
    | Noted
    | Assigned
    | StepEnded
    | Signalled
    | Steered
    | Idled
    | ClockSet
    | Cancelled
    | RunEnded
    | Reopened
    | Retried
)


class Record(Value, frozen=True):
    """An event, and when it happened, in seconds since the epoch."""

    at: float
    event: Event
