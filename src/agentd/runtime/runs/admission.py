"""Admission decides which runs may execute. A run holds a slot only while it has something to do."""

from collections import Counter
from itertools import count

from agentd.base.effects import RANKS, Priority
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.runs.lines import Lines
from agentd.runtime.runs.pressure import Pressure
from agentd.workflow.definition import Concurrency


class Admission:
    """The slots, and the queue for them. Higher priorities go first, and then whoever has queued longest.

    A `high` run never waits for a slot that a lower one holds, so up to `max_runs` of them execute beside the rest.
    """

    def __init__(self, registry: WorkflowRegistry, max_runs: int, pressure: Pressure | None = None) -> None:
        self.executing: dict[str, str] = {}
        """The workflow of each run that holds a slot."""
        self._held = Counter[str]()
        """How many slots each workflow holds."""
        self._registry = registry
        self.max_runs = max_runs
        self.pressure = pressure or Pressure()
        self.lines = Lines()
        self._queues: dict[str, dict[str, int]] = {}
        self._tickets = count()

    @property
    def queued(self) -> int:
        """How many runs wait only for a slot."""
        return sum(map(len, self._queues.values()))

    def enqueue(self, run_id: str, workflow: str) -> None:
        """A run that is behind another with its key stays out, until it is enqueued again in its turn."""
        if not self.lines.held_by(run_id):
            self._queues.setdefault(workflow, {}).setdefault(run_id, next(self._tickets))

    def leave(self, run_id: str, workflow: str) -> None:
        if holder := self.executing.pop(run_id, None):
            self._held[holder] -= 1
            if not self._held[holder]:
                del self._held[holder]
        if queue := self._queues.get(workflow):
            queue.pop(run_id, None)
            if not queue:
                del self._queues[workflow]

    def admit(self, now: float) -> str | None:
        """Gives a slot to the next run, if a slot is free and a run may take it."""
        if (next_up := self.next_up(now)) is None:
            return None
        self.give_slot(*next_up)
        return next_up[0]

    def next_up(self, now: float) -> tuple[str, str] | None:
        """The run that `admit` would give a slot, and its workflow."""
        if not self._queues:
            return None
        held = self._held
        held_by_high = sum(slots for name, slots in held.items() if self._rules_of(name)[1] == "high")
        candidates = []
        for name, queue in self._queues.items():
            concurrency, priority = self._rules_of(name)
            has_room = (held_by_high if priority == "high" else len(self.executing)) < self.max_runs
            if has_room and held[name] < concurrency.max_runs and not self.pressure.sheds(name, priority, now):
                run_id, ticket = next(iter(queue.items()))
                candidates.append((RANKS[priority], ticket, run_id, name))
        if not candidates:
            return None
        *_, run_id, name = min(candidates)
        return run_id, name

    def give_slot(self, run_id: str, workflow: str) -> None:
        """Gives a run a slot, whether or not one is free."""
        self.leave(run_id, workflow)
        self.executing[run_id] = workflow
        self._held[workflow] += 1

    def _rules_of(self, workflow: str) -> tuple[Concurrency, Priority]:
        if entry := self._registry.entries.get(workflow):
            return entry.workflow.concurrency, entry.config.priority
        return Concurrency(), "normal"  # A run can outlast its workflow.
