"""The core's one entry point: an event goes in, and out come events to record and effects to start."""

from typing import NamedTuple

from agentd.base.effects import Done, Effect
from agentd.base.events import Cancelled, Record, Requested, Resolved, RunEnded, RunStarted
from agentd.base.status import Status
from agentd.base.values import Json
from agentd.workflow.context import Context, Frame, StepFailed
from agentd.workflow.definition import Workflow
from agentd.workflow.graph import run_graph
from agentd.workflow.state import Run
from agentd.workflow.tasks import Task

Input = RunStarted | Resolved | Cancelled


class Advance(NamedTuple):
    """The records must be saved before any of the effects starts."""

    records: list[Record]
    effects: dict[str, Effect]


class Execution:
    def __init__(self, run: Run, workflow: Workflow) -> None:
        self.run = run
        self._frame = Frame(run)
        self._workflow = workflow
        self._main: Task[Json] | None = None

    def advance(self, event: Input | None, now: float) -> Advance:
        """With no event, only time has passed. An event that nothing waits for any more is dropped."""
        run, frame = self.run, self._frame
        frame.now, frame.records = now, []
        if run.ended is None:
            if event is not None and (not isinstance(event, Resolved) or run.is_pending(event.key)):
                frame.record(event)
            for key in [key for key, wait in run.waits.items() if wait.until <= now]:
                frame.record(Resolved(key, Done()))
            self._proceed()
        requests = (record.event for record in frame.records if isinstance(record.event, Requested))
        return Advance(frame.records, {each.key: each.effect for each in requests if each.key in run.work})

    def _proceed(self) -> None:
        scheduler = self._frame.scheduler
        if self._main is None:
            self._main = Task(run_graph(Context(self._frame, self.run.root), self._workflow.steps), "", None)
            scheduler.ready.append(self._main)
        if cancelled := self.run.cancelled:
            self._main.cancel()
            self._end(cancelled.status, error=cancelled.reason)
            return
        while scheduler.ready:
            scheduler.step()
        if self._main.done:
            try:
                self._end("completed", self._main.result())
            except StepFailed as failure:
                self._end(failure.status, failure.output, str(failure))

    def _end(self, status: Status, output: Json = None, error: str = "") -> None:
        self._frame.record(RunEnded(status, output, error, self.run.root.usage, self.run.root.steps))
