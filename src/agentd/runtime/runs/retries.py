"""Taking up runs that have ended, each together with the runs that it would wait for again."""

from dataclasses import dataclass

from msgspec.structs import replace

from agentd.base.errors import suggest
from agentd.base.events import Defined
from agentd.base.text import clip
from agentd.journal.queries import job_state
from agentd.journal.summary import RunSummary
from agentd.runtime.access import Denied
from agentd.runtime.runs.manager import Runs
from agentd.workflow.definition import Workflow
from agentd.workflow.retrying import RetryPlan, plan_retry
from agentd.workflow.state import Run


@dataclass(frozen=True)
class Retry:
    """A run that has ended, and how it would go on. Its summary has the `concurrency.key` that it would get today."""

    summary: RunSummary
    run: Run
    plan: RetryPlan


async def plan(runs: Runs, summary: RunSummary, by: str, from_step: str | None = None) -> list[Retry]:
    """How the run would go on, and then each that it would wait for. It changes nothing.

    Raises `Denied` if one of them cannot go on.
    """
    retries = [await _plan_one(runs, summary, by, from_step)]
    seen = {summary.id}
    for retry in retries:  # The list grows as it is walked.
        for run_id in retry.plan.runs:
            other = None if run_id in seen else await runs.journal.summary(run_id)
            seen.add(run_id)
            if other is not None and not other.is_live and other.status != "completed":
                try:
                    retries.append(await _plan_one(runs, other, by, None))
                except Denied as denial:
                    raise Denied(f"it waits for the run {run_id}, which cannot go on: {denial}") from None
    return retries


def would_repeat(retries: list[Retry]) -> bool:
    """Whether a change could be made twice."""
    return any(each.plan.repeats or each.plan.in_doubt for each in retries)


async def carry_out(runs: Runs, retries: list[Retry]) -> None:
    """Raises `Overloaded`, having changed nothing, if the queue is full."""
    runs.check_queue()
    for retry in retries:
        if retry.summary.lineage.job and _is_another_task(retry.run.defined, retry.plan.event.defined):
            runs.journal.put(job_state(retry.summary.lineage.job) + "task", None)  # So its id takes the new one.
        await runs.take_up(retry.summary, retry.run, retry.plan.event)


async def go_on(runs: Runs, run_id: str, by: str, *, may_repeat: bool = False) -> bool:
    """Takes a run up if it ended badly, and can go on with nobody to ask. Returns whether it did."""
    summary = await runs.journal.summary(run_id)
    if summary is None:
        return False
    try:
        retries = await plan(runs, summary, by)
        if would_repeat(retries) and not may_repeat:
            return False
        await carry_out(runs, retries)
    except Denied:
        return False
    return True


async def _plan_one(runs: Runs, summary: RunSummary, by: str, from_step: str | None) -> Retry:
    if summary.is_live:
        raise Denied(f"it is {runs.status_of(summary)}, and has not ended")
    if summary.status == "completed" and from_step is None:
        raise Denied("it completed. To do a part of it again, name the step with --from")
    if runs.job and summary.lineage.job != runs.job:
        raise Denied("it is not part of the job that holds the store. Retry it once that job has ended")
    if not (records := await runs.journal.read(summary.id)):
        raise Denied("it was pruned")
    run = Run.fold(summary.id, records)
    if run.config.converses:
        raise Denied("it is a turn, and its conversation has gone on from it. Send another message")
    if (entry := runs.registry.for_retry(run.defined)) is None:
        raise Denied(f"the settings no longer have the workflow {summary.workflow}")
    _check_steps(entry.workflow, run.started.start, from_step)
    config = replace(entry.config, utc_offset=run.config.utc_offset)
    today = runs.redactor.with_markers(Defined(entry.workflow.source, config))
    planned = plan_retry(run, records, entry.workflow, today, by, from_step)
    started, key = runs.keyed(entry, planned.event.started or run.started)
    if started.error:
        raise Denied(started.error)
    return Retry(replace(summary, key=key), run, planned)


def _check_steps(workflow: Workflow, start: str, from_step: str | None) -> None:
    if start not in dict(workflow.starts()):
        raise Denied(f"it began at the start {start}, which {workflow.name} no longer has")
    if from_step is not None and from_step not in workflow.steps:
        around = (place[1] for place, _ in workflow.walk() if place[-1] == from_step)
        if outer := next(around, None):
            raise Denied(f"{from_step} lies inside the step {outer}, which can only be done again as a whole")
        raise Denied(
            f"{workflow.name} has no step named {clip(from_step, 100)!r}. {suggest(from_step, workflow.steps)}"
        )


def _is_another_task(then: Defined, today: Defined) -> bool:
    old, new = ((each.workflow, each.config.vars, each.config.policy, each.config.verify) for each in (then, today))
    return old != new
