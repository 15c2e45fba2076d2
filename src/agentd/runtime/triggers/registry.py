"""The armed starts, and the signals and events that they listen for."""

from collections.abc import Callable, Iterator
from typing import Any

from agentd.base.events import RunEnded, Signalled
from agentd.base.provenance import Provenance
from agentd.base.values import Json
from agentd.journal.summary import Lineage, RunSummary
from agentd.runtime.access import Denied
from agentd.runtime.definitions.registry import Entry
from agentd.runtime.runs.chains import check_chain
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.pressure import RECHECK
from agentd.runtime.triggers.kinds import PREFIX, LoopTrigger, Missed, OnceTrigger, OnFault, Reports, Trigger
from agentd.runtime.triggers.schedules import ScheduleTrigger
from agentd.runtime.triggers.subscriptions import SubscribeTrigger
from agentd.telemetry.log import Log
from agentd.workflow.state import Run

MOST_UNREAD_SIGNALS = 1000
_FAILED = "workflow.failed"
_KINDS: dict[str, type[Trigger[Any]]] = {
    "once": OnceTrigger,
    "loop": LoopTrigger,
    "schedule": ScheduleTrigger,
    "subscribe": SubscribeTrigger,
}
"""Every other kind of start is a plain `Trigger`."""


class Triggers:
    """The armed triggers of an instance, by `workflow/start`."""

    def __init__(self, runs: Runs, log: Log) -> None:
        self.armed: dict[str, Trigger[Any]] = {}
        self.on_fault: list[OnFault] = []
        self.on_missed: list[Callable[[Missed], None]] = []
        """Each is called within a pass of the loop, so what it stages is saved with the trigger's state."""
        self._ever_armed: set[str] = set()
        """The `once` starts that this process has armed, which a reload arms again."""
        self._reports = Reports(self._tell_fault, self._tell_missed)
        self._runs = runs
        self._log = log
        runs.on_end.append(self._on_end)
        runs.journal.follow(PREFIX, self._take_in, is_urgent=False)

    async def arm(self, entry: Entry, once: bool = True, depth: int = 0) -> None:
        """Arms a workflow's starts, in place of any of the same name. A job leaves out `once`, and fires those itself.

        If a run defined the workflow, the starts that fire by themselves go on with its chain, at this `depth`.
        """
        self.disarm(entry.workflow.name)
        for name, step in entry.workflow.starts():
            if once or step.kind != "once":
                trigger = _KINDS.get(step.kind, Trigger)(self._runs, entry, name, step, self._log, self._reports)
                await trigger.arm(depth)
                if isinstance(trigger, OnceTrigger) and trigger.key not in self._ever_armed:
                    trigger.on_process_start()
                    self._ever_armed.add(trigger.key)
                self.armed[trigger.key] = trigger

    def disarm(self, workflow: str) -> None:
        self.armed = {key: each for key, each in self.armed.items() if each.entry.workflow.name != workflow}

    async def _take_in(self, changed: dict[str, Json]) -> None:
        """While a fleet's settings are being rolled out, a start belongs to the replicas with its latest definition."""
        for key, saved in changed.items():
            if (trigger := self.armed.get(key)) and not trigger.take_in(saved):
                del self.armed[key]
                self._log.warn("trigger.superseded", workflow=trigger.entry.workflow.name, start=key.rpartition("/")[2])

    @property
    def due_at(self) -> float | None:
        return min((due for each in self.armed.values() if (due := each.due_at) is not None), default=None)

    async def fire_due(self, now: float) -> None:
        for trigger in self.armed.values():
            trigger.rewind(now)
            if (due := trigger.due_at) is not None and due <= now and not self._is_shed(trigger, now):
                await trigger.on_due(now)

    def next_alarm(self, now: float) -> float | None:
        """When to look again. One that is shed stays due, and is looked at as the pressure is."""
        alarms = []
        for trigger in self.armed.values():
            if (due := trigger.due_at) is not None:
                is_held_back = due <= now and self._is_shed(trigger, now)
                alarms.append(now + RECHECK if is_held_back else due)
        return min(alarms, default=None)

    def _is_shed(self, trigger: Trigger[Any], now: float) -> bool:
        if isinstance(trigger, SubscribeTrigger):  # Its run queues instead, or the next update would replace this one.
            return False
        return self._runs.admission.pressure.sheds(trigger.entry.workflow.name, trigger.entry.config.priority, now)

    async def refresh(self, run_id: str) -> None:
        """Lets a run that is held for its resource begin, with the latest content."""
        if run_id in self._runs.held:
            trigger = self.armed.get(self._runs.live[run_id].lineage.trigger)
            event = trigger.refreshed(run_id) if isinstance(trigger, SubscribeTrigger) else None
            await self._runs.release(run_id, event)

    def subscriptions(self) -> Iterator[SubscribeTrigger]:
        return (trigger for trigger in self.armed.values() if isinstance(trigger, SubscribeTrigger))

    async def signal(self, signal: Signalled, run_id: str | None, lineage: Lineage) -> list[str]:
        """Sends a signal to one run, or to all that wait for it. Returns those reached or started. Raises `Denied`."""
        runs = self._runs
        if run_id is not None:
            if run_id not in runs.live:
                raise Denied(f"no unfinished run has the id {run_id!r}")
            if sum(map(len, (await runs.loaded(run_id)).mailbox.values())) >= MOST_UNREAD_SIGNALS:
                raise Denied(f"the run {run_id} has {MOST_UNREAD_SIGNALS:,} signals unread, which is the limit")
        listening = [] if run_id else self.listening("signal", signal.name)
        if starts := [each for each in listening if each.wants(signal.payload)]:
            check_chain(lineage.depth)  # Before anything is sent, and so that the sender is told.
        reached = [run_id] if run_id else list({run: None for run, _ in runs.waiters.on("signal", signal.name)})
        for each in reached:
            await runs.post(each, signal)
        return reached + await self._fire(starts, signal.payload, signal.by, lineage, signal.provenance)

    async def emit(self, payload: Json, by: str, lineage: Lineage, provenance: Provenance) -> list[str]:
        """Fires the starts that want the event of an `emit` step, and returns their runs. Raises `Denied`."""
        if starts := [each for each in self.listening("event", "emit") if each.wants(payload)]:
            check_chain(lineage.depth)
        return await self._fire(starts, payload, by, lineage, provenance)

    def listening(self, kind: str, topic: str) -> list[Trigger[Any]]:
        return [each for each in self.armed.values() if each.step.kind == kind and each.step.topic == topic]

    def _tell_fault(self, key: str, error: str) -> None:
        for react in self.on_fault:
            react(key, error)

    def _tell_missed(self, missed: Missed) -> None:
        for react in self.on_missed:
            react(missed)

    async def _fire(
        self, triggers: list[Trigger[Any]], payload: Json, by: str, lineage: Lineage, provenance: Provenance | None
    ) -> list[str]:
        return [run for each in triggers if (run := await each.fire(payload, by, lineage, provenance))]

    async def _on_end(self, summary: RunSummary, run: Run) -> None:
        assert run.ended is not None
        if isinstance(trigger := self.armed.get(summary.lineage.trigger), LoopTrigger):
            trigger.on_end(run)
        if run.ended.status != "cancelled":
            await self._fire_event(summary, run.ended)

    async def _fire_event(self, summary: RunSummary, ended: RunEnded) -> None:
        """Fires the `event` starts for a run's end.

        A handler's failure starts other handlers, but failing handlers do not set each other off again.
        """
        on = "workflow.finished" if ended.status == "completed" else _FAILED
        payload: dict[str, Json] = {"run": summary.id, "workflow": summary.workflow, "status": ended.status}
        payload |= {"output": ended.output, "error": ended.error or None}
        left_out = (summary.workflow, *summary.lineage.handlers) if on == _FAILED else (summary.workflow,)
        others = [each for each in self.listening("event", on) if each.entry.workflow.name not in left_out]
        wanted = [each for each in others if each.wants(payload)]
        handlers: tuple[str, ...] = ()
        if on == _FAILED and any(each.key == summary.lineage.trigger for each in self.listening("event", _FAILED)):
            handlers = (*left_out, *(each.entry.workflow.name for each in wanted))
        lineage = Lineage(summary.lineage.job, depth=summary.lineage.depth + 1, handlers=handlers)
        await self._fire(wanted, payload, f"run {summary.id}", lineage, ended.provenance or Provenance())
