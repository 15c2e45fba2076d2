"""What a run's journal records. A run's state is a fold over these.

A `key` is a path such as `review/3/ask`, naming a step or one of its effects. The same work has the same key
every time that a run is executed. Tags are stored in journals: never rename one.
"""

from typing import Literal

from agentd.base.effects import Effect, Outcome
from agentd.base.messages import ToolSpec, Usage
from agentd.base.status import Status
from agentd.base.values import Json, Value

StepStatus = Status | Literal["skipped", "pruned", "cancelled"]


class Limits(Value, frozen=True):
    """Bounds on model calls, tokens, and seconds spent executing."""

    steps: int | None = None
    tokens: int | None = None
    deadline: float | None = None


class Rules(Value, frozen=True):
    """The settings that the core reads. They are recorded, so a run ends under those it began with."""

    limits: Limits
    tool_result_bytes: int
    control_tools: tuple[str, ...]


class Defined(Value, frozen=True, tag="run.defined"):
    """A run's first event: the definition that it follows."""

    workflow: dict[str, Json]
    rules: Rules


class RunStarted(Value, frozen=True, tag="run.started"):
    start: str
    inputs: dict[str, Json] = {}


class StepStarted(Value, frozen=True, tag="step.started"):
    key: str
    kind: str


class Offered(Value, frozen=True, tag="tools.offered"):
    """From here on, the agent at `key` is shown these tools."""

    key: str
    tools: tuple[ToolSpec, ...]


class Requested(Value, frozen=True, tag="effect.requested"):
    """The intent to act. It is recorded before the effect starts."""

    key: str
    effect: Effect


class Resolved(Value, frozen=True, tag="effect.resolved"):
    key: str
    outcome: Outcome


class Abandoned(Value, frozen=True, tag="effect.abandoned"):
    """Nothing waits for this effect any more."""

    key: str


class Refused(Value, frozen=True, tag="call.refused"):
    """The model made a call that could not even be put to the gate."""

    key: str
    tool: str
    reason: str


class StepEnded(Value, frozen=True, tag="step.ended"):
    key: str
    status: StepStatus
    output: Json = None
    error: str = ""


class Cancelled(Value, frozen=True, tag="run.cancelled"):
    status: Status
    reason: str


class RunEnded(Value, frozen=True, tag="run.ended"):
    status: Status
    output: Json = None
    error: str = ""
    usage: Usage = Usage()
    steps: int = 0


Event = (
    Defined
    | RunStarted
    | StepStarted
    | Offered
    | Requested
    | Resolved
    | Abandoned
    | Refused
    | StepEnded
    | Cancelled
    | RunEnded
)


class Record(Value, frozen=True):
    """An event, and when it happened, in seconds since the epoch."""

    at: float
    event: Event
