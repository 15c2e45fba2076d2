"""Carries out `run.retry`, for one run or for all that a filter selects."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from agentd.base.effects import AwaitRun, Notify, SendSignal, StartRun
from agentd.base.events import Requested, RunStarted
from agentd.base.text import clip, count
from agentd.journal.reports import RunFilter
from agentd.journal.summary import RunSummary
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.control.timeline import tell_intent
from agentd.runtime.runs import retries
from agentd.runtime.runs.manager import Runs
from agentd.workflow.retrying import Keyed

_LONGEST_CALL = 1000


async def retry_one(runs: Runs, summary: RunSummary, command: ops.RetryRuns, by: str) -> ops.Retries:
    """Raises `Denied` if the run cannot go on."""
    result = await _retry(runs, summary, command, by)
    if result.outcome == "refused":
        raise Denied(f"the run {summary.id} cannot be retried: {result.reason}")
    return _in_words([result], command)


async def retry_matching(runs: Runs, wanted: RunFilter, command: ops.RetryRuns, by: str) -> ops.Retries:
    """The oldest goes first, so that they queue in their first order, and a run comes before those that it started."""
    page = await runs.page(replace(wanted, status=wanted.status or "unsuccessful"), command.limit)
    results: list[ops.RetryResult] = []
    covered: set[str] = set()
    for summary in sorted(page.runs, key=lambda each: (each.started_at, each.id)):
        if summary.id in covered:
            continue
        if reason := await _why_to_pass_over(runs, summary, wanted):
            results.append(_result(summary, "skipped", reason))
        else:
            results.append(await _retry(runs, summary, command, by))
            covered.update(results[-1].runs)
    return _in_words(results, command, more=page.cursor is not None)


async def retry_listed(runs: Runs, summaries: list[RunSummary], command: ops.RetryRuns, by: str) -> ops.Retries:
    """In that order. One that went on with an earlier one is left out."""
    results: list[ops.RetryResult] = []
    covered: set[str] = set()
    for summary in summaries:
        if summary.id not in covered:
            results.append(await _retry(runs, summary, command, by))
            covered.update((summary.id, *results[-1].runs))
    return _in_words(results, command)


def _in_words(results: list[ops.RetryResult], command: ops.RetryRuns, *, more: bool = False) -> ops.Retries:
    outcomes = Counter(each.outcome for each in results)
    if not command.dry_run:
        return ops.Retries(results, more, report=f"Retrying {count(outcomes['retried'], 'run')}.")
    question, notes = "Nothing can be retried", [] if results else ["No run matches."]
    if planned := outcomes["planned"]:
        question = "Retry this run?" if planned == 1 else f"Retry {count(planned, 'run')}?"
        notes.append("Finished steps and turns are kept. The rest goes on under today's settings.")
    if more:
        notes.append("More runs match than one retry takes. Retry again for the rest.")
    return ops.Retries(results, more, question, notes)


async def _retry(runs: Runs, summary: RunSummary, command: ops.RetryRuns, by: str) -> ops.RetryResult:
    try:
        planned = await retries.plan(runs, summary, by, command.from_step)
        result = _described(summary, planned)
        if command.plans.get(summary.id, result.plan) != result.plan:
            raise Denied("it has changed since its plan was shown. Ask again, to see the new plan")
        if command.dry_run:
            return result
        if retries.would_repeat(planned) and not command.repeat_calls:
            return replace(result, outcome="unconfirmed")
        await retries.carry_out(runs, planned)
    except Denied as denial:
        return _result(summary, "refused", str(denial))
    return replace(result, outcome="retried")


def _described(summary: RunSummary, planned: list[retries.Retry]) -> ops.RetryResult:
    repeats = [
        _repeat(each.run.id, call, in_doubt)
        for each in planned
        for calls, in_doubt in ((each.plan.repeats, False), (each.plan.in_doubt, True))
        for call in calls
    ]
    own, *others = planned
    result = replace(
        _result(summary, "planned"),
        steps=own.plan.steps,
        outdated=own.plan.outdated,
        runs=[each.run.id for each in others],
        repeats=repeats,
    )
    digest = hashlib.sha256(msgspec.json.encode((result, summary.updated_at)))
    return replace(result, plan=digest.hexdigest()[:16], details=list(_details(result)))


def _details(result: ops.RetryResult) -> Iterator[str]:
    if result.runs:
        yield f"With the runs that it waits for: {', '.join(result.runs)}"
    if result.outdated:
        yield f"Kept, although edited since: {', '.join(result.outdated)}."
    for each in result.repeats:
        where = each.key if each.run == result.id else f"{each.key} of {each.run}"
        yield f"Repeats {where}, which {'may have run' if each.in_doubt else 'finished'}: {each.call}"


async def _why_to_pass_over(runs: Runs, summary: RunSummary, wanted: RunFilter) -> str | None:
    """A filter does not revive a run that was stopped on purpose, or whose failure another run has dealt with."""
    if summary.lineage.depth:
        started = (each.event for each in await runs.journal.read(summary.id) if isinstance(each.event, RunStarted))
        parent = next((each.by.removeprefix("run ") for each in started), "")
        for record in await runs.journal.read(parent):
            match record.event:
                case Requested(_, AwaitRun(run)) if run == summary.id:
                    return f"the run {parent} waited for it. Retry that one, or this one by its id"
    if summary.status == "cancelled" and wanted.status != "cancelled":
        return "it was cancelled. Retry it by its id, or with the status cancelled as a filter"
    return None


def _result(summary: RunSummary, outcome: ops.RetryOutcome, reason: str | None = None) -> ops.RetryResult:
    return ops.RetryResult(summary.id, summary.workflow, summary.status, summary.lineage.job or None, outcome, reason)


def _repeat(run: str, keyed: Keyed, in_doubt: bool) -> ops.Repeat:
    key, effect = keyed
    if isinstance(effect, StartRun):
        words = f"start a run of {effect.workflow}"
    elif isinstance(effect, SendSignal):
        words = f"send the signal {effect.name}"
    elif isinstance(effect, Notify):
        words = "send a notification"
    else:
        words = " ".join(line.text for line in tell_intent(effect))
    return ops.Repeat(run, key, clip(words, _LONGEST_CALL), in_doubt)
