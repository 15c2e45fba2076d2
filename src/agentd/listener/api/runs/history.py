"""One reading of a run's records, which says how each step, attempt and subagent stands. Every view starts from it."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from agentd.base import effects, events, outcomes
from agentd.base.events import Record, Reopened, RunEnded, RunStarted, StepEnded
from agentd.base.messages import Usage
from agentd.journal.summary import RunSummary
from agentd.listener.api.runs.texts import Texts
from agentd.runtime.control.timeline import key_of
from agentd.runtime.runs.page_views import AgentInfo
from agentd.workflow.agent.plan import PLAN
from agentd.workflow.agent.subagents import place_of
from agentd.workflow.definition import Workflow, recorded
from agentd.workflow.node import ROOM, TIMEOUT, WARM
from agentd.workflow.retrying import definition_in

_ATTEMPT = re.compile(r"#\d+")
_NOT_BAD = "completed", "skipped", "pruned", "cancelled", "pending", "running", "waiting", "idle"


def start_in(records: Sequence[Record]) -> RunStarted | None:
    """How the run began. It is `None` once the run has been pruned."""
    return next((each.event for each in records if isinstance(each.event, RunStarted)), None)


def is_bad(state: str) -> bool:
    return state not in _NOT_BAD


def is_attempt(key: str) -> bool:
    return bool(_ATTEMPT.fullmatch(key.rpartition("/")[2]))


def keys_over(key: str) -> Iterator[str]:
    """The key itself, and each that it lies in, innermost first."""
    while key:
        yield key
        key = key.rpartition("/")[0]


@dataclass
class Pass:
    """One time that a step, an attempt or a subagent was taken. Until it has an `end`, it has been open `since`."""

    key: str
    started: float
    since: float
    kind: str = ""
    seconds: float = 0
    end: StepEnded | None = None
    end_seq: int = 0
    killed_by: str = ""


class RunHistory:
    """A run's records, with its passes and what was spent below each key."""

    def __init__(self, summary: RunSummary, records: Sequence[Record], clock: Callable[[], float] = time.time) -> None:
        self.summary = summary
        self.records = records
        self.texts = Texts(summary.id, records)
        self.passes: dict[str, Pass] = {}
        """Those that stand: a retry sets some aside."""
        self.usage = defaultdict[str, Usage](Usage)
        self.turns = Counter[str]()
        """The replies of each step or subagent that has called a model, in the order of their first calls."""
        self.spawners: dict[str, str] = {}
        """For each subagent's name, the key at which it was asked for."""
        self.plans: dict[str, str] = {}
        """The latest of each agent that has written one."""
        self._clock = clock
        self._owners: set[str] = set()
        self._pending: dict[str, effects.Effect] = {}
        for seq, record in enumerate(records):
            self._add(seq, record)
        pending = {key: effect for key, effect in self._pending.items() if not key.endswith(TIMEOUT)}
        waits = {key for key, effect in pending.items() if isinstance(effect, effects.Wait)}
        held_open = {key.rpartition("/")[0] for key in waits}  # A server's question holds its call open.
        self._waiting = {each for key in waits for each in keys_over(key)}
        self._busy = {each for key in pending.keys() - waits - held_open for each in keys_over(key)}

    @cached_property
    def workflow(self) -> Workflow | None:
        """It is `None` once the run has been pruned."""
        return recorded(definition_in(self.records).workflow) if self.records else None

    @property
    def ended(self) -> RunEnded | None:
        last = self.records[-1].event if self.records else None
        return last if isinstance(last, RunEnded) else None

    def owner_of(self, key: str) -> str:
        """The innermost step or subagent that a key lies in, or is. An attempt counts as its step."""
        return next((each for each in keys_over(key) if each in self._owners), "")

    def state_of(self, key: str) -> str:
        if (found := self.passes.get(key)) is None:
            return "pending"
        if found.end:
            return found.end.status
        if not self.summary.is_live:  # Not every release recorded its end.
            return "cancelled"
        if key in self._busy:
            return "running"
        return "waiting" if key in self._waiting else "idle" if found.kind == WARM else "running"

    def seconds_of(self, taken: Pass) -> float:
        now = self._clock() if self.summary.is_live else self.summary.updated_at
        return taken.seconds + (0 if taken.end else max(0, now - taken.since))

    @cached_property
    def subagents_of_steps(self) -> dict[str, str]:
        """The key of each subagent that outlives its step, by the key of that step."""
        return {self.owner_of(spawner): name for name, spawner in self.spawners.items() if name in self.passes}

    def agent_info(self, key: str) -> AgentInfo:
        kind, usage = self.passes[key].kind if key in self.passes else "", self.usage[key]
        return AgentInfo(key, kind, self.state_of(key), self.turns[key], usage.total_tokens, usage.cost)

    def _add(self, seq: int, record: Record) -> None:
        match event := record.event:
            case events.StepStarted(key, kind):
                self._pass_at(key, record.at).kind = kind
            case StepEnded(key):
                taken = self._pass_at(key, record.at)
                taken.seconds += record.at - taken.since
                taken.end, taken.end_seq = event, seq
            case events.Requested(key, effect):
                self._pending[key] = effect
                if isinstance(effect, effects.AskModel):
                    self.turns.setdefault(self.owner_of(key), 0)
            case events.Resolved(key, outcomes.Reply(usage=usage)):
                self.turns[self.owner_of(key)] += 1
                for each in keys_over(key.rpartition("/")[0]):
                    self.usage[each] += usage
            case events.Noted(key) if key.endswith(ROOM):
                self.spawners[place_of(key.removesuffix(ROOM))] = key.removesuffix(ROOM)
            case events.Noted(key, plan) if key.endswith(PLAN):
                self.plans[self.owner_of(key)] = plan
            case events.Steered(key, by, None) if key in self.passes:
                self.passes[key].killed_by = by
            case Reopened():
                self._reopen(event, record.at)
            case events.Retried(reopened=reopened):
                self._reopen(reopened, record.at)
        if isinstance(event, events.Resolved | events.Abandoned):
            self._pending.pop(key_of(event), None)

    def _pass_at(self, key: str, at: float) -> Pass:
        if not is_attempt(key):
            self._owners.add(key)
        return self.passes.setdefault(key, Pass(key, at, at))

    def _reopen(self, event: Reopened, at: float) -> None:
        for taken in filter(None, map(self.passes.get, event.resumed)):
            taken.end, taken.since, taken.killed_by = None, at, ""
        dropped = {key for key in (*event.forgotten, *event.afresh) if key in self.passes}
        if dropped:
            self.passes = {key: each for key, each in self.passes.items() if dropped.isdisjoint(keys_over(key))}
