"""A run's state: a fold over its journal, and nothing else."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from agentd.base.effects import AskModel, Effect, Reply, Sleep
from agentd.base.events import (
    Abandoned,
    Cancelled,
    Defined,
    Event,
    Limits,
    Offered,
    Record,
    Refused,
    Requested,
    Resolved,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
)
from agentd.base.messages import Message, ToolSpec, Usage


@dataclass(slots=True, eq=False)
class Node:
    """A step or an effect, with the totals of all that lies below it."""

    key: str
    parent: "Node | None"
    since: float
    last: Event | None = None
    children: dict[str, "Node"] = field(default_factory=dict)
    limits: Limits | None = None
    steps: int = 0
    usage: Usage = Usage()  # noqa: RUF009 - it is frozen
    elapsed: float = 0
    working: int = 0
    waiting: int = 0
    transcript: list[Message] = field(default_factory=list)
    tools: tuple[ToolSpec, ...] = ()

    @property
    def is_waiting(self) -> bool:
        return self.waiting > 0 and self.working == 0

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def executed(self, clock: float) -> float:
        """Seconds spent executing. Waits do not count."""
        return self.elapsed + (0 if self.is_waiting else max(0, clock - self.since))


class Run:
    def __init__(self, run_id: str, defined: Defined, at: float) -> None:
        self.id = run_id
        self.defined = defined
        self.root = Node("", None, at, limits=defined.rules.limits)
        self.started: RunStarted | None = None
        self.cancelled: Cancelled | None = None
        self.ended: RunEnded | None = None
        self.work: dict[str, Effect] = {}
        """Effects under way, by key."""
        self.waits: dict[str, Sleep] = {}
        self._clock = at

    def child(self, parent: Node, name: str) -> Node:
        if name not in parent.children:
            parent.children[name] = Node(f"{parent.key}/{name}" if parent.key else name, parent, self._clock)
        return parent.children[name]

    def node(self, key: str) -> Node:
        node = self.root
        for name in key.split("/"):
            node = self.child(node, name)
        return node

    def is_pending(self, key: str) -> bool:
        return key in self.work or key in self.waits

    def time_left(self, node: Node, now: float) -> float:
        """Seconds until the nearest deadline above the node."""
        bounded = ((each, each.limits.deadline) for each in node.lineage() if each.limits)
        return min((limit - each.executed(now) for each, limit in bounded if limit), default=math.inf)

    @property
    def wake_at(self) -> float | None:
        return min((wait.until for wait in self.waits.values()), default=None)

    def apply(self, record: Record) -> None:
        self._clock = record.at
        match event := record.event:
            case RunStarted():
                self.started = event
            case StepStarted() | Refused():
                self.node(event.key).last = event
            case Offered():
                self.node(event.key).tools = event.tools
            case Requested():
                self._request(self.node(event.key), event)
            case Resolved() | Abandoned():
                self._settle(self.node(event.key), event)
            case StepEnded():
                node = self.node(event.key)
                node.last, node.children, node.transcript = event, {}, []
            case Cancelled():
                self.cancelled = event
            case RunEnded():
                self.ended = event

    def _request(self, node: Node, event: Requested) -> None:
        node.last = event
        if isinstance(effect := event.effect, Sleep):
            self.waits[node.key] = effect
            self._count(node, waiting=1)
        else:
            self.work[node.key] = effect
            self._count(node, working=1)
        if isinstance(effect, AskModel) and node.parent:
            node.parent.transcript += effect.messages
            for each in node.lineage():
                each.steps += 1

    def _settle(self, node: Node, event: Resolved | Abandoned) -> None:
        node.last = event
        if self.waits.pop(node.key, None):
            self._count(node, waiting=-1)
        else:
            del self.work[node.key]
            self._count(node, working=-1)
        if isinstance(event, Resolved) and isinstance(reply := event.outcome, Reply) and node.parent:
            node.parent.transcript.append(reply.message)
            for each in node.lineage():
                each.usage += reply.usage

    def _count(self, node: Node, *, working: int = 0, waiting: int = 0) -> None:
        for each in node.lineage():
            each.elapsed, each.since = each.executed(self._clock), self._clock
            each.working += working
            each.waiting += waiting
