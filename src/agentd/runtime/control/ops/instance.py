"""The commands about an instance as a whole."""

from msgspec import Struct

from agentd.runtime.access import (
    OPERATORS,
    READERS,
)
from agentd.runtime.control.ops.command import Change, Query
from agentd.runtime.runs import views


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
    failing_channels: list[str] = []
    """In words, each notification channel that keeps refusing its messages."""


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
    replica_only: bool = False
    """On a fleet, the other replicas go on."""


class Drain(Change[Draining]):
    """Stop the supervisor, as SIGTERM does."""

    op = "drain"
    roles = OPERATORS


class Reloaded(Struct):
    reloaded: bool = True
    replica_only: bool = False
    """On a fleet, the other replicas keep their settings."""


class Reload(Change[Reloaded]):
    """Reload the settings, as SIGHUP does. It says why if they are refused."""

    op = "reload"
    roles = OPERATORS


SharedInstanceCommand = GetStatus | Pause | Resume | Drain | Reload
SocketInstanceCommand = GetOverview
