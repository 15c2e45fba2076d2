"""What passes through Temporal. A history can outlast an upgrade, so never rename a tag or a field."""

from agentd.base.effects import Inline, Wait, Work
from agentd.base.events import RunEnded
from agentd.base.messages import Usage
from agentd.base.values import Json, Value
from agentd.workflow.execution import Input


class Parcel(Value, frozen=True):
    """A message to or from the leader: its JSON, or if that is large, its key in the store."""

    text: str = ""
    key: str = ""


# Between a run's workflow and its activities.


class Memo(Value, frozen=True):
    """All that a run's workflow remembers."""

    run: str
    length: int = 0
    """The run's journal has at least this many records."""
    has_slot: bool = False
    is_woken: bool = False
    seen: int = 0
    """The number of the last letter that it took."""
    told: str = ""
    """A digest of its last report."""


class Visit(Value, frozen=True):
    """One call of the `advance` activity: what the workflow remembers, has in flight, and heard from the leader."""

    memo: Memo
    running: tuple[str, ...]
    room: int
    """How much more work may start."""
    orders: Parcel | None = None


class Plan(Value, frozen=True):
    """What the workflow is to do next: start and stop work, and report, advance again, end or wait."""

    memo: Memo
    start: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    report: Parcel | None = None
    is_ready: bool = False
    is_over: bool = False
    wait: float | None = None


class Errand(Value, frozen=True):
    """A piece of work, by its place in a journal."""

    run: str
    key: str
    length: int


# To the leader, and back.


class Standing(Value, frozen=True):
    """What the leader must know of a run whenever it changes."""

    is_busy: bool = True
    waits: dict[str, Wait] = {}
    seen: int = 0
    ended: RunEnded | None = None


class Report(Value, frozen=True, tag="report"):
    """A run's news for the leader. `asks` are the effects that only it can settle. `spent` is the run's own tokens."""

    run: str
    length: int
    standing: Standing
    asks: dict[str, Work | Inline] = {}
    is_ready: bool = False
    did_work: bool = False
    steps: int = 0
    usage: Usage = Usage()
    spent: int = 0


class Command(Value, frozen=True, tag="command"):
    """An operator's command, on its way to the leader. `message` is the id that makes it take effect once."""

    op: str
    arguments: dict[str, Json]
    by: str
    message: str


class Hook(Value, frozen=True, tag="hook"):
    """A webhook's delivery, on its way to the leader. Its fields are those of `Delivery` and `DeliveryId`."""

    start: str
    payload: Json
    key: str
    fingerprint: str = ""
    signed: str = ""
    event: str = ""
    size: int = 0
    may_wait: bool = True


Request = Report | Command | Hook


class Orders(Value, frozen=True):
    """The answer to a report: the letters that the run has yet to take, and the work that the budget has `cleared`."""

    has_slot: bool = False
    letters: dict[int, Input] = {}
    cleared: tuple[str, ...] = ()


class Result(Value, frozen=True):
    """The answer to a command or a hook. A `denial` is the name of a kind of `Denied`, and then `value` says why."""

    value: Json = None
    denial: str = ""
