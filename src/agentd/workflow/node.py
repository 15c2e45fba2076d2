"""A node of a run's state, which is a step or an effect, and the names that agentd gives to nodes of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from agentd.base import events
from agentd.base.effects import Effect
from agentd.base.events import Event, Limits
from agentd.base.messages import Message, ToolSpec, Usage
from agentd.base.outcomes import Outcome
from agentd.base.values import Json
from agentd.workflow.computation import Computation

WARM = "warm subagent"
"""The kind that a warm subagent starts as."""
SUBAGENT_KINDS = "subagent", WARM
SUMMARY = "summary"
"""The kind of the step in which a model summarises part of an agent's transcript."""
ROOM = "+room"
"""Ends the key that notes how long a new subagent must wait, or `None` if it was refused."""
FOLLOWS = "+follows"
"""Ends the key that notes the turn of an outcome elsewhere in the run, which a step waited for."""
AWAITED = "+awaited"
"""Ends the key that notes the key of a subagent, elsewhere in the run, which a step waits for."""
HELD_UP = "+held"
"""Follows the key of a wait for another run, to note whether an outage holds that run up."""
QUEUED = "+queued"
"""Follows the key of a call, to note whether it waits for its turn to be sent."""
TIMEOUT = "#timeout"
"""The name of the timer that bounds a step."""
AFRESH = "#afresh"
"""Begins the name of a note, a read or a rest of a step's own that a retry does not keep."""
ANOTHER_TURN = "+retried"
"""Ends the key that notes that an agent goes on, although the reply of that turn ended it."""

TURN = "agent"
"""The key of the one agent in a conversation's turn. It keeps its transcript past its end, for the next turn."""
REDACTED = "+redacted"
"""The key that notes that the core computed a secret, and that the next record has a marker in its place."""
MARKERS = "+markers"
"""The key that notes markers as ours, so that a resume or a replay tells them from others' without the secrets."""


@dataclass(slots=True, eq=False)
class Node:
    """A step or an effect, with the totals of all that lies below it."""

    key: str
    parent: "Node | None"
    since: float
    last: Event | None = None
    began: events.StepStarted | events.Requested | None = None
    turn: float = 0
    """The place in the journal of the latest outcome at or below it."""
    children: dict[str, "Node"] = field(default_factory=dict)
    vars: dict[str, Json] = field(default_factory=dict)
    """The run's variables as they were when the step started."""
    limits: Limits | None = None
    steps: int = 0
    usage: Usage = Usage()  # noqa: RUF009 - it is frozen
    resent_tokens: int = 0
    """Of its uncached tokens, those that only repeated the prompt before, in calls that have no known cost."""
    prompt_tokens: int = 0
    """For a step, the size of its latest prompt."""
    elapsed: float = 0
    working: int = 0
    waiting: int = 0
    parked: int = 0
    """How many of the waits at or below it are for the end of an outage, or for what an outage holds up."""
    is_held_up: bool = False
    """Whether it has parked, and has got no further since. So it stays true while a parked call is tried again."""
    transcript: list[Message] = field(default_factory=list)
    tasks: tuple[int, ...] = ()
    """Where the transcript holds its first task, and its latest."""
    tools: tuple[ToolSpec, ...] = ()
    is_warm: bool = False
    """Then it waits whenever it has no work, and keeps its children past its end: a resume needs every answer."""
    killed: str = ""
    """Why nothing new may start below it."""
    unapproved: frozenset[str] = frozenset()
    """The tools whose latest call at or below it needed an approval that nobody gave or refused."""

    requested_at: int = 0
    """For an effect, the place in the journal of its request."""
    messages_before: int = 0
    """For a model call, how long its step's transcript was."""
    retries: int = 0
    """For an attempt, how often `retry` has had it go on."""
    reopening: int = 0
    """For an effect that a step's `retry` asks for again, the number of that reopening in the run."""
    edition: int = 0
    """For a step that started afresh, the number of that reopening. Its idempotency keys hold it."""

    computation: Computation | None = None
    """For a `Compute`, what it stands for. Its step sets this while it waits."""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def has_begun(self) -> bool:
        return self.last is not None or any(child.has_begun for child in self.children.values())

    @property
    def status(self) -> events.StepStatus | None:
        return self.last.status if isinstance(self.last, events.StepEnded) else None

    @property
    def effect(self) -> Effect | None:
        return self.began.effect if isinstance(self.began, events.Requested) else None

    @property
    def outcome(self) -> Outcome | None:
        return self.last.outcome if isinstance(self.last, events.Resolved) else None

    @property
    def noted(self) -> Json:
        return self.last.value if isinstance(self.last, events.Noted) else None

    @property
    def is_waiting(self) -> bool:
        return (self.waiting > 0 or self.is_warm) and self.working <= 0

    @property
    def is_summary(self) -> bool:
        return isinstance(self.last, events.StepStarted) and self.last.kind == SUMMARY

    def lineage(self) -> Iterator["Node"]:
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def note_prompt(self, usage: Usage) -> None:
        """Many endpoints report no cache reads. Unless the call is known to cost money, they are worked out."""
        if not (usage.cached_tokens or usage.cost):
            for each in self.lineage():
                each.resent_tokens += min(self.prompt_tokens, usage.input_tokens)
        self.prompt_tokens = usage.input_tokens

    def tightest_limits(self) -> Limits:
        above = [node.limits for node in self.lineage() if node.limits]
        if len(above) == 1:
            return above[0]
        values = {name: [getattr(each, name) for each in above] for name in Limits.__struct_fields__}
        return Limits(**{name: min(filter(None, found), default=None) for name, found in values.items()})

    def executed(self, clock: float) -> float:
        return self.elapsed + (0 if self.is_waiting else max(0, clock - self.since))
