"""An index of what each run waits for. It is built from summaries, so a waiting run need not be in memory."""

import heapq
from collections.abc import Iterator
from typing import assert_never

from agentd.base.effects import AskPerson, AwaitRecovery, AwaitResource, AwaitRun, AwaitSignal, AwaitTurn, Sleep, Wait
from agentd.journal.summary import RunSummary
from agentd.workflow.context import BUDGET
from agentd.workflow.people import request_id

Topic = tuple[str, ...]
Waiter = tuple[str, str]
"""A run's id, and the key of its wait."""


class Waiters:
    """Finds the runs that wait on a topic, and those whose timers are due."""

    def __init__(self) -> None:
        self._topics: dict[str, dict[Topic, dict[Waiter, Wait]]] = {}
        self._alarms: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def update(self, old: RunSummary | None, new: RunSummary) -> None:
        before = old.waits if old else {}
        for key in before.keys() - new.waits.keys():
            kind, *topic = topic_of(new.id, key, before[key])
            waiting = self._topics[kind][tuple(topic)]
            del waiting[new.id, key]
            if not waiting:
                del self._topics[kind][tuple(topic)]
        for key, wait in new.waits.items():
            if wait is not before.get(key):
                kind, *topic = topic_of(new.id, key, wait)
                self._topics.setdefault(kind, {}).setdefault(tuple(topic), {})[new.id, key] = wait
        self.set_alarm(new.id, alarm_of(new))

    def on(self, kind: str, *topic: str) -> dict[Waiter, Wait]:
        return dict(self._topics.get(kind, {}).get(topic, {}))

    def all(self, kind: str) -> Iterator[tuple[Topic, Waiter, Wait]]:
        for topic, waiting in self._topics.get(kind, {}).items():
            for waiter, wait in waiting.items():
                yield topic, waiter, wait

    def topics(self, kind: str) -> list[Topic]:
        return list(self._topics.get(kind, ()))

    def any(self, kind: str) -> bool:
        return bool(self._topics.get(kind))

    @property
    def next_alarm(self) -> float | None:
        while self._heap and self._alarms.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def due(self, now: float) -> Iterator[str]:
        while (alarm := self.next_alarm) is not None and alarm <= now:
            run_id = heapq.heappop(self._heap)[1]
            del self._alarms[run_id]
            yield run_id

    def set_alarm(self, run_id: str, at: float | None) -> None:
        if at is None:
            self._alarms.pop(run_id, None)
        elif self._alarms.get(run_id) != at:
            self._alarms[run_id] = at
            heapq.heappush(self._heap, (at, run_id))
        if len(self._heap) > 2 * len(self._alarms) + 100:  # Mostly alarms that were called off.
            self._heap = sorted((at, run_id) for run_id, at in self._alarms.items())


def alarm_of(summary: RunSummary) -> float | None:
    """When the first of a run's timers is due."""
    return min(filter(None, (wait.due_at for wait in summary.waits.values())), default=None)


def topic_of(run_id: str, key: str, wait: Wait) -> Topic:
    match wait:
        case AskPerson():
            return "person", request_id(run_id, key, wait)
        case AwaitSignal():
            return "signal", wait.name
        case AwaitResource():
            return "resource", wait.server, wait.uri
        case AwaitRun():
            return "run", wait.run
        case AwaitTurn():
            return "turn", run_id
        case AwaitRecovery():
            return "outage", wait.outage.dependency
        case Sleep() if key.rstrip("0123456789").endswith(BUDGET):
            return ("budget",)
        case Sleep():
            return ("timeout",) if wait.is_timeout else ("sleep",)
        case _:
            assert_never(wait)
