"""What is known of a run without reading its records."""

from typing import Literal

from agentd.base.effects import Wait
from agentd.base.messages import Usage
from agentd.base.status import Status
from agentd.base.values import Value

RunStatus = Literal["queued", "running"] | Status
LIVE = "queued", "running", "waiting"
Grouping = Literal["workflow", "model", "day"]
"""What usage can be totalled by."""


class Lineage(Value, frozen=True):
    """Where a run came from."""

    job: str = ""
    """The id of the job that it is part of. No other job resumes it."""
    trigger: str = ""
    depth: int = 0
    """How many runs stand between it and the first, each started by the one before."""
    named: bool = False
    """Its id was chosen, so its status outlasts pruning."""
    owner: str = ""
    """The principal whose task it is, or is part of."""
    conversation: str = ""
    may_fail: bool = False
    """The step that started it has `on_error: continue`, so its failure is not its job's."""
    handlers: tuple[str, ...] = ()
    """The workflows that its failure does not start, since they have had their turn at the failure that led to it."""
    turn: int = 0
    """Orders the unfinished tasks of its conversation. Their ids cannot, since two machines' clocks differ."""

    @property
    def is_task(self) -> bool:
        return bool(self.conversation) and not self.depth


class Totals(Value, frozen=True):
    """A run's model calls so far, and what they spent."""

    steps: int
    usage: Usage


class RunSummary(Value, frozen=True):
    """A run's status, totals and waits. It is saved when its status or its waits change."""

    id: str
    workflow: str
    status: RunStatus
    started_at: float
    updated_at: float
    lineage: Lineage = Lineage()
    waits: dict[str, Wait] = {}
    steps: int = 0
    usage: Usage = Usage()
    error: str = ""
    has_subagents: bool = False
    key: str = ""
    """What its workflow's `concurrency.key` gave."""
    place: int = 0
    """Orders the unfinished runs that have that key."""
    is_held_up: bool = False
    """Whether an outage keeps it from getting on, which stops the timeouts of the steps that wait for it."""

    @property
    def is_live(self) -> bool:
        return self.status in LIVE
