"""When the process is done, and with what status."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from agentd.base.events import Record, Resolved, RunEnded
from agentd.base.messages import Usage
from agentd.base.outcomes import Reply
from agentd.base.status import Status
from agentd.base.text import clip, count
from agentd.base.values import Json
from agentd.journal.summary import Lineage, RunSummary
from agentd.runtime.access import Denied
from agentd.runtime.instance import Instance
from agentd.runtime.runs import retries
from agentd.runtime.runs.job import Fault, Faults, check_same_task, save_task
from agentd.runtime.runs.job_starts import first_event, job_starts
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.workflow.state import Run

_OUTAGES = "intelligence_unavailable", "mcp_unavailable"


@dataclass(frozen=True)
class Ending:
    """How a process ended: its status, the outputs of its job, and what it spent."""

    status: Status
    error: str = ""
    outputs: list[Json] = field(default_factory=list)
    usage: Usage = Usage()  # noqa: RUF009 - it is frozen

    @property
    def output(self) -> Json:
        """The only output, or a list if several runs gave one."""
        return self.outputs if len(self.outputs) > 1 else next(iter(self.outputs), None)


class Lifecycle:
    """Decides when the process ends: a daemon once it is drained, and a job when no work is left."""

    def __init__(self, instance: Instance, settings: Settings, has_person: bool, log: Log) -> None:
        self.has_person = has_person
        """Whether someone is at hand to decide the open requests: at the terminal, or in the host's code."""
        self._instance = instance
        self._runs = instance.runs
        self._settings = settings
        self._run_id = instance.runs.job
        self._log = log
        self._once = job_starts(settings, instance.registry)
        self._results: dict[str, RunEnded | None] = {}
        """The end of each run that the process is judged by, or `None` while it is unfinished."""
        self._usage = Usage()
        self._faults = Faults(instance.journal, self._run_id)
        self._runs.on_end.append(self._on_end)
        self._runs.on_retry.append(self._on_retry)
        instance.triggers.on_fault.append(self._on_trigger_fault)

    async def load(self) -> None:
        """Loads the instance. A job takes on only its own runs, and raises `Denied` if its id is another job's."""
        if self._once:
            await check_same_task(self._runs, self._run_id, self._settings.invocation, self._log)
        await self._faults.load()
        await self._instance.load(self._is_ours)

    async def start_job(self) -> None:
        """Begins a job's runs, unless it has done so before under this id."""
        for number, (entry, start) in enumerate(self._once, 1):
            run_id = self._run_id if number == 1 else f"{self._run_id}.{number}"
            summary = await self._runs.journal.summary(run_id)
            if summary is not None and not self._is_ours(summary):
                raise Denied(f"the run {run_id} belongs to a daemon or to another job")
            await self._go_on_after_an_outage(run_id)
            self._results[run_id] = ended = await self._runs.outcome_of(run_id)
            if ended is not None:
                self._log.bind(run_id=run_id).info("run.recorded", status=ended.status)
            elif run_id in self._runs.live:
                self._log.bind(run_id=run_id).info("run.resume")
            else:
                started = first_event(entry, start, self._settings.invocation)
                lineage = Lineage(self._run_id, named=self._settings.lifecycle.run_id is not None)
                await self._runs.start(entry, started, lineage, run_id)
                if number == 1:
                    save_task(self._runs, self._run_id, self._settings.invocation)
        for source in self._faults.sources():
            await self._go_on_after_an_outage(source)

    @property
    def is_daemon(self) -> bool:
        """Whether it lives until it is drained. A job does too, once its model arms something long-lived."""
        armed = any(each.step.long_lived for each in self._instance.triggers.armed.values())
        return self._settings.is_daemon or (self._settings.lifecycle.run_until == "auto" and armed)

    @property
    def has_job_left(self) -> bool:
        return None in self._results.values() or not self.is_daemon

    def ending(self) -> Ending | None:
        """How the process ends, if it is time for it to."""
        runs, triggers, drain_by = self._runs, self._instance.triggers, self._instance.drain_by
        is_draining = drain_by is not None
        if runs.executing:
            return None
        if not self.has_job_left:
            return self._conclude("drained") if is_draining else None
        if not runs.live and (is_draining or triggers.due_at is None):
            if owing := [key for key, trigger in triggers.armed.items() if trigger.has_work_left]:
                return self.cut_short(f"it was told to stop before the start {owing[0]} was done")
            return self._conclude("completed")
        if drain_by is not None:
            alarm = runs.waiters.next_alarm
            wakes_in_time = alarm is not None and alarm < drain_by
            return None if wakes_in_time else self.cut_short("it was waiting when it was told to stop")
        return None if self._can_go_on() else self._stuck()

    def cut_short(self, reason: str, *, killed: bool = False) -> Ending:
        """The ending of a process that stops now. What is unfinished in a durable store goes on at the next start."""
        if self.has_job_left or killed:
            return self._conclude("interrupted", reason + self._how_to_resume())
        return self._conclude("drained")

    def count_usage(self, summaries: list[RunSummary], records: list[tuple[RunSummary, Record]]) -> None:
        """Adds up the model's replies. A run's own total also counts the runs it awaited, and earlier processes."""
        for _, record in records:
            if isinstance(record.event, Resolved) and isinstance(record.event.outcome, Reply):
                self._usage += record.event.outcome.usage

    def report_losses(self) -> None:
        """Logs the runs that a drain lost or cut short, since a daemon exits 0 either way."""
        runs = self._runs
        if self.has_job_left or self._instance.drain_by is None:
            return
        if self._settings.store_kind == "memory" and runs.live:
            self._log.warn("drain.lost", runs=len(runs.live))
        elif runs.executing:
            self._log.warn("drain.cut", runs=len(runs.executing))

    def _is_ours(self, summary: RunSummary) -> bool:
        return not self._once or summary.lineage.job == self._run_id

    def _can_go_on(self) -> bool:
        waiters = self._runs.waiters
        if self._runs.admission.queued:
            is_shed = bool(self._runs.admission.pressure.shed) and self._settings.store_kind == "file"
            return not (self._instance.is_paused or is_shed)
        is_timed = self._instance.triggers.due_at is not None or waiters.any("sleep") or waiters.any("budget")
        if is_timed or waiters.any("resource") or waiters.any("outage") or self.is_daemon:
            return True
        return self.has_person if waiters.any("person") else waiters.any("timeout")

    def _stuck(self) -> Ending:
        waiters = self._runs.waiters
        if self._runs.admission.queued:
            pressure = f"room to run, since {self._runs.admission.pressure.reason}"
            what = "`agentd runs resume`, since the instance is paused" if self._instance.is_paused else pressure
        elif waiters.any("person"):
            what = f"a person to decide {count(len(waiters.topics('person')), 'request')} (see `agentd runs pending`)"
        else:
            what = " and ".join(f"the signal {name!r}" for (name,) in waiters.topics("signal")) or "another run"
        if self._settings.store_kind == "file":
            return self._conclude("waiting", f"it is waiting for {what}{self._how_to_resume()}")
        return self._conclude(
            "stalled", f"it is waiting for {what}, which nothing can send to a job without a file store"
        )

    def _how_to_resume(self) -> str:
        can_resume = self._once and self._settings.store_kind != "memory"
        return f". Resume it with --run-id {self._run_id}" if can_resume else ""

    def _conclude(self, status: Status, error: str = "") -> Ending:
        ended = [each for each in self._results.values() if each is not None]
        if status in ("completed", "drained"):
            status, error = next(self._failures(ended), (status, error))
        return Ending(status, error, [each.output for each in ended if each.output is not None], self._usage)

    def _failures(self, ended: list[RunEnded]) -> Iterator[tuple[Status, str]]:
        """What keeps the process from being a success, starting with the runs that it is judged by."""
        for each in ended:
            if each.status != "completed":
                yield "interrupted" if each.status == "cancelled" else each.status, each.error
        if fault := self._faults.first:
            yield fault.status, fault.error
        if not self.is_daemon:
            for trigger in self._instance.triggers.armed.values():
                if error := trigger.unmet_goal:
                    yield "failed", error

    def _on_trigger_fault(self, key: str, error: str) -> None:
        if not self.is_daemon:
            self._faults.add(key, Fault("failed", error, self._runs.now))

    def _is_set_off_by_a_run(self, summary: RunSummary) -> bool:
        """Whether another run's step, call or end started it. A run of any other start stands by itself."""
        trigger = self._instance.triggers.armed.get(summary.lineage.trigger)
        return summary.lineage.depth > 0 and (trigger is None or trigger.step.kind == "event")

    async def _go_on_after_an_outage(self, run_id: str) -> None:
        summary = await self._runs.journal.summary(run_id)
        if summary is not None and summary.status in _OUTAGES:
            await retries.go_on(self._runs, run_id, f"the job {self._run_id}")

    async def _on_retry(self, summary: RunSummary) -> None:
        self._faults.forget(summary.id)
        if summary.id in self._results:
            self._results[summary.id] = None

    async def _on_end(self, summary: RunSummary, run: Run) -> None:
        assert run.ended is not None
        self._faults.forget(run.id)  # It may have been retried while no supervisor was up.
        await self._faults.forget_those_seen_by(run.id)
        if run.id in self._results:
            self._results[run.id] = run.ended
        elif self.is_daemon:
            return
        elif self._once or self._is_set_off_by_a_run(summary):
            if run.ended.status not in ("completed", "cancelled") and not summary.lineage.may_fail:
                error = (
                    f"the run {run.id} of {summary.workflow} ended as {run.ended.status}: {clip(run.ended.error, 500)}"
                )
                self._faults.add(run.id, Fault(run.ended.status, error, self._runs.now))
        else:
            failed = [(key, each) for key, each in self._results.items() if each and each.status != "completed"]
            self._results = dict([*failed[:1], (run.id, run.ended)])  # The first failure, and the latest.
