"""What the store keeps about a job, under its id: what it was asked to do, and what went wrong along the way.

So the same `--run-id` ends with the same status each time, and never answers a question that it was not asked.
"""

from copy import deepcopy

import msgspec
from pydantic import ValidationError

from agentd.base.effects import AwaitRun
from agentd.base.events import Requested, Resolved, RunConfig
from agentd.base.status import Status
from agentd.base.values import Json, Value, digest_of
from agentd.journal.journal import Journal
from agentd.journal.queries import job_state
from agentd.runtime.access import Denied
from agentd.runtime.runs.manager import Runs
from agentd.runtime.settings.invocation import Invocation
from agentd.telemetry.log import Log
from agentd.workflow.definition import Workflow, recorded
from agentd.workflow.retrying import definition_in

_NOT_THE_TASK = "description", "limits", "concurrency", "priority", "timeout", "retry", "batch"
"""Fields of a workflow or a step that bound or describe the work, and do not say what it is."""
_GIVEN_ONCE = "the workflow to run", "the inputs", "the attached or piped data", "the output schema"
"""The run has recorded these, so a job that is resumed may leave them out. They are stored, so never reword them."""


class Fault(Value, frozen=True):
    """A reason why a job has not done all that it was asked. It is stored."""

    status: Status
    error: str
    at: float


class Faults:
    """A job's faults, by the run or the trigger at fault. A job with no id cannot be resumed, and stores none."""

    def __init__(self, journal: Journal, job: str) -> None:
        self._journal = journal
        self._prefix = job_state(job) + "fault/" if job else None
        self._faults: dict[str, Fault] = {}

    async def load(self) -> None:
        if self._prefix:
            self._faults = msgspec.convert(await self._journal.items(self._prefix), dict[str, Fault])

    @property
    def first(self) -> Fault | None:
        return min(self._faults.values(), key=lambda fault: fault.at, default=None)

    def add(self, source: str, fault: Fault) -> None:
        self._save(source, self._faults.setdefault(source, fault))

    def forget(self, source: str) -> None:
        if self._faults.pop(source, None):
            self._save(source, None)

    def sources(self) -> list[str]:
        return list(self._faults)

    async def forget_those_seen_by(self, run_id: str) -> None:
        """A run that waited for another was told how it ended, and has dealt with that in its own way."""
        if not self._faults:
            return
        awaited: dict[str, str] = {}
        for record in await self._journal.read(run_id):
            match record.event:
                case Requested(key, AwaitRun(other)):
                    awaited[key] = other
                case Resolved(key) if awaited.get(key) in self._faults:
                    self.forget(awaited[key])

    def _save(self, source: str, fault: Fault | None) -> None:
        if self._prefix:
            self._journal.put(self._prefix + source, fault)


async def check_same_task(runs: Runs, job: str, invocation: Invocation, log: Log) -> None:
    """Raises `Denied` if a job has been run under this id, and was asked for something else."""
    if (summary := await runs.journal.summary(job)) is None:
        return
    today = _todays_task(runs, invocation)
    then = await runs.journal.get(job_state(job) + "task")
    if is_unrecorded := then is None:  # An earlier version began it, or a retry changed it.
        records = await runs.journal.read(job)
        if not records or summary.lineage.job != job:
            return
        defined = definition_in(records)
        try:
            then = _digests(runs, recorded(defined.workflow), defined.config)
        except ValidationError:  # Whatever loads today differs from it.
            then = {f"the workflow {summary.workflow}": ""}
        today = {part: digest for part, digest in today.items() if part in then}
    today = {part: then[part] for part in _GIVEN_ONCE if part in then} | today
    if changed := [part for part in then | today if then.get(part) != today.get(part)]:
        # This version may refuse what an earlier one began with, and then the change cannot be undone.
        may_be_forced = is_unrecorded and "the instruction" not in changed
        if may_be_forced and any(each.lineage.job == job for each in await runs.journal.live()):
            log.bind(run_id=job).warn("run.outdated", differs=changed)
            save_task(runs, job, invocation)
            return
        aim = "resume that job" if summary.is_live else "see that job's result"
        raise Denied(
            f"the run id {job} is taken by a job that differs in {' and '.join(changed)}. "
            f"Give another --run-id, or to {aim}, undo the change"
        )


def save_task(runs: Runs, job: str, invocation: Invocation) -> None:
    runs.journal.put(job_state(job) + "task", _todays_task(runs, invocation))


def _todays_task(runs: Runs, invocation: Invocation) -> dict[str, str]:
    given = invocation.workflow, invocation.inputs, invocation.attachments, invocation.output_schema
    task = {part: _digest(runs, value) for part, value in zip(_GIVEN_ONCE, given, strict=True) if value}
    for entry in runs.registry.workflows.values():
        if not entry.config.by_model:
            task |= _digests(runs, entry.workflow, entry.config)
    return task


def _digests(runs: Runs, workflow: Workflow, config: RunConfig) -> dict[str, str]:
    """A digest of each part of a task, under the words for that part. They are stored, so never reword them."""
    parts: dict[str, Json] = {"vars": config.vars, "agent.verify": config.verify}
    if config.is_bare:
        parts["the instruction"] = workflow.source["steps"]["agent"]["instruction"]
    else:
        parts["the instruction"] = config.policy
        parts[f"the workflow {workflow.name}"] = _without_limits(workflow)
    return {part: _digest(runs, value) for part, value in parts.items()}


def _digest(runs: Runs, value: Json) -> str:
    """Of the redacted value, so that a rotated key is no change."""
    return digest_of(runs.redactor.with_markers(value), 16)


def _without_limits(workflow: Workflow) -> Json:
    source = deepcopy(workflow.source)
    _drop(source, *_NOT_THE_TASK)
    for place, step in workflow.walk():
        written = source
        for name in place:
            written = written[name]
        _drop(written, *_NOT_THE_TASK)
        if step.kind == "iterate" and any(written.get(condition) is not None for condition in ("until", "while")):
            _drop(written, "max_iterations")
    return source


def _drop(written: dict[str, Json], *fields: str) -> None:
    for field in fields:
        written.pop(field, None)
