"""The core's one entry point: an event goes in, and out come records to save and effects to start."""

from collections.abc import Callable, Container
from typing import NamedTuple

from pydantic import ValidationError

from agentd.base import effects, events, outcomes
from agentd.base.effects import Inline, Wait, Work
from agentd.base.events import Record, Requested, Resolved
from agentd.base.outcomes import Outcome
from agentd.base.status import Status
from agentd.base.values import Json
from agentd.workflow.agent.subagents import steer
from agentd.workflow.cel import wary_of
from agentd.workflow.context import ComputesApart, Context, Frame, Readings, Redact, StepFailed
from agentd.workflow.definition import Workflow, recorded
from agentd.workflow.graph import run_workflow
from agentd.workflow.node import MARKERS, Node
from agentd.workflow.state import Run
from agentd.workflow.tasks import Task

Input = (
    events.RunStarted
    | Resolved
    | Requested
    | events.Signalled
    | events.Steered
    | events.Idled
    | events.ClockSet
    | events.Refreshed
    | events.Cancelled
    | events.Noted
    | events.Retried
)
"""`Requested` comes from outside only when a server asks a question in the middle of a call."""

STRIDE = 500
"""An advance stops after about this many records, so that one run cannot hold up the rest."""


class Advance(NamedTuple):
    """What one advance of a run gives. The records must be saved before any work starts."""

    records: list[Record]
    effects: dict[str, Work | Inline]


class Execution:
    """A run's steps in motion.

    Takes a run on from wherever its journal left it. Its unfinished work was cut off, but for the keys that are
    `in_flight`. Unless it `recovers`, all of it is in other hands.

    What its steps compute passes through `redact` before it is recorded, and they go on with what was recorded.
    `markers` gives those that redaction writes at present. By default, even heavy computations are done on the spot.
    """

    def __init__(
        self,
        run: Run,
        workflow: Workflow | None = None,
        *,
        recovers: bool = True,
        in_flight: Container[str] = (),
        redact: Redact = lambda event: event,
        markers: Callable[[], frozenset[str]] = frozenset,
        computes_apart: ComputesApart = lambda key: False,
        readings: Readings = lambda key: None,
    ) -> None:
        self.run = run
        self._frame = Frame(run, redact, computes_apart, readings)
        self._markers = markers
        self._workflow = workflow
        self._main: Task[Json] | None = None
        self._orphans = [key for key in run.work if key not in in_flight] if recovers else []

    @property
    def is_ready(self) -> bool:
        """Whether an advance could do something, with no new event."""
        if self.run.ended:
            return False
        return self._main is None or not self._frame.scheduler.is_idle

    @property
    def orphans(self) -> dict[str, Work | Inline]:
        """Until the first advance, what an earlier supervisor began and did not finish."""
        if self._main is not None:
            return {}
        return {key: self.run.work[key] for key in self._orphans if key in self.run.work}

    def accept(self, event: Input | None, now: float) -> list[Record]:
        """Records an event and the timers that are due, but takes no step. A late event is dropped."""
        run, frame = self.run, self._frame
        frame.now, frame.records = now, []
        if isinstance(event, events.Retried):
            assert run.ended and self._main is None, "only a fresh execution of an ended run can go on"
            frame.record(event)
            event = None
        if run.ended is None:
            if isinstance(event, events.Idled | events.ClockSet):  # They bear on which timers are due.
                frame.record(event)
                event = None
            self._end_waits()
            if event is not None and self._is_wanted(event):
                frame.record(event)
                if isinstance(event, events.Steered):
                    steer(frame, event)
                self._end_waits()
            if new := self._markers() - run.markers:
                frame.record(events.Noted(MARKERS, sorted(new)))
            if run.cancelled:
                self._cancel(run.cancelled.reason)
        return frame.records

    def advance(self, event: Input | None, now: float, stride: int | None = None) -> Advance:
        run, scheduler = self.run, self._frame.scheduler
        records, again = self.accept(event, now), []
        if self._main is None and not run.ended:
            again = self._recover()
            self._main = Task(self._follow_definition(), "", None)
            scheduler.ready.append(self._main)
        with wary_of(run.markers):
            while self._main and not run.ended and not scheduler.is_idle and len(records) < (stride or STRIDE):
                scheduler.step()
                if scheduler.is_idle:
                    self._end_waits()
                if self._main.done:
                    self._conclude(self._main)
        again, self._frame.recomputed = again + self._frame.recomputed, []
        keys = again + [record.event.key for record in records if isinstance(record.event, Requested)]
        return Advance(records, {key: run.work[key] for key in keys if key in run.work})

    def close(self) -> None:
        """Drops the run from memory, recording nothing."""
        if self._main is not None:
            self._main.body.close()

    async def _follow_definition(self) -> Json:
        try:
            workflow = self._workflow or recorded(self.run.defined.workflow)
        except ValidationError as error:
            problem = error.errors()[0]
            where, what = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
            raise StepFailed(f"the definition that it began with can no longer be read: {where}: {what}") from None
        return await run_workflow(Context(self._frame, self.run.root), workflow)

    def _is_wanted(self, event: Input) -> bool:
        if isinstance(event, Requested):
            return event.key.rpartition("/")[0] in self.run.work
        return not isinstance(event, Resolved) or self.run.is_pending(event.key)

    def _recover(self) -> list[str]:
        """Of the work that an earlier supervisor left unfinished, returns what is safe to start again.

        A computation can start only once its step has come to it.
        """
        for key in self._orphans:
            if key in self.run.work and self.run.work[key].leaves_doubt and key not in self.run.queued:
                self._frame.record(Resolved(key, outcomes.InDoubt()))
        return [key for key in self._orphans if not isinstance(self.run.work.get(key), effects.Compute)]

    def _end_waits(self) -> None:
        if not self.run.waits:
            return
        for key, wait in sorted(self.run.waits.items(), key=lambda item: item[1].due_at or 0):
            if outcome := self._outcome_of(wait):
                self._frame.record(Resolved(key, outcome))

    def _outcome_of(self, wait: Wait) -> Outcome | None:
        if isinstance(wait, effects.AwaitSignal) and (signals := self.run.mailbox.get(wait.name)):
            return outcomes.Done(signals[0])
        if wait.due_at is not None and wait.due_at <= self._frame.now:
            return outcomes.Done() if isinstance(wait, effects.Sleep) else outcomes.Decision("expired")
        return None

    def _cancel(self, reason: str) -> None:
        if self._main is not None:
            self._main.cancel()
        self._cancel_below(self.run.root)
        self._end("cancelled", error=reason)

    def _cancel_below(self, node: Node) -> None:
        """Ends the steps that no task stands for, as in a run that was read from the journal only to be cancelled."""
        for child in list(node.children.values()):
            self._cancel_below(child)
        if not isinstance(node.last, events.StepStarted):
            return
        for child in list(node.children.values()):
            if isinstance(child.effect, effects.AwaitSignal) and isinstance(child.outcome, outcomes.Done):
                by = f"step {Context(self._frame, node).step_key}"
                self._frame.record(events.Signalled(child.effect.name, by, child.outcome.value, returned=True))
        self._frame.record(events.StepEnded(node.key, "cancelled"))

    def _conclude(self, main: Task[Json]) -> None:
        try:
            self._end("completed", main.result())
        except StepFailed as failure:
            self._end(failure.status, failure.output, str(failure), failure.final)
        except Exception as error:  # A fault of ours. Raising it would take down every other run, at each start.
            self._end("failed", error=f"internal error: {error!r}")

    def _end(self, status: Status, output: Json = None, error: str = "", final: bool = False) -> None:
        run = self.run
        for key in [*run.waits, *run.work]:
            self._frame.record(events.Abandoned(key))
        self._frame.record(events.RunEnded(status, output, error, run.root.usage, run.root.steps, final))
