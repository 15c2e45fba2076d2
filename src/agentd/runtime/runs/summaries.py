"""Builds the views of runs, events and requests that every client is shown."""

import time
from collections.abc import Iterable

import msgspec

from agentd.base.effects import AskPerson, AwaitRecovery, AwaitRun
from agentd.base.events import Record, Requested
from agentd.base.outages import Outage
from agentd.base.times import timestamp
from agentd.base.values import Json
from agentd.journal.reports import UsageTotal
from agentd.journal.summary import RunSummary
from agentd.runtime.runs.answers import draft_of, hint_for, kind_of
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.views import LaterCall, OutageInfo, Request, RunInfo, UsageInfo
from agentd.runtime.runs.waiters import topic_of
from agentd.workflow.approvals import proposal_of
from agentd.workflow.people import request_id


def outage_info(outage: Outage) -> OutageInfo:
    retry_at = timestamp(outage.retry_at) if outage.retry_at > time.time() else None
    return OutageInfo(outage.dependency, outage.cause, timestamp(outage.since), retry_at)


def run_info(summary: RunSummary, runs: Runs) -> RunInfo:
    kinds = {topic_of(summary.id, key, wait)[0] for key, wait in summary.waits.items()}
    if runs.admission.lines.held_by(summary.id):
        kinds.add("turn")
    outages = {
        wait.outage.dependency: wait.outage for wait in summary.waits.values() if isinstance(wait, AwaitRecovery)
    }
    return RunInfo(
        id=summary.id,
        workflow=summary.workflow,
        status=runs.status_of(summary),
        started=timestamp(summary.started_at),
        ended=None if summary.is_live else timestamp(summary.updated_at),
        waiting_for=sorted(kinds - {"timeout"}),
        outages=list(map(outage_info, outages.values())),
        steps=summary.steps,
        input_tokens=summary.usage.input_tokens,
        output_tokens=summary.usage.output_tokens,
        cached_tokens=summary.usage.cached_tokens,
        cost=summary.usage.cost,
        unpriced_tokens=summary.usage.unpriced,
        error=summary.error or None,
        owner=summary.lineage.owner or None,
        conversation=summary.lineage.conversation or None,
    )


def usage_info(total: UsageTotal) -> UsageInfo:
    usage = total.usage
    tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens
    return UsageInfo(total.name, total.calls, total.unpriced_calls, *tokens, usage.cost)


def flattened(run: str, record: Record) -> dict[str, Json]:
    """A record as one JSON object: its event's fields and its time. A request also has its id."""
    event = {"ts": timestamp(record.at), **msgspec.to_builtins(record.event)}
    match record.event:
        case Requested(key, AskPerson() as request):
            event["request"] = request_id(run, key, request)
    return event


def request_view(summary: RunSummary, key: str, request: AskPerson) -> Request:
    return Request(
        id=request_id(summary.id, key, request),
        run=summary.id,
        workflow=summary.workflow,
        kind=kind_of(request),
        question=request.question,
        hint=hint_for(request),
        tool=request.tool,
        arguments=request.arguments,
        schema=request.schema,
        expires=timestamp(request.until),
        reason=request.reason,
        can_correct=bool(request.calls),
        later=[LaterCall(*proposal_of(held.call), held.reason) for held in request.calls[1:]],
        draft=draft_of(request),
    )


def requests(summaries: Iterable[RunSummary]) -> list[Request]:
    return [
        request_view(summary, key, wait)
        for summary in summaries
        for key, wait in summary.waits.items()
        if isinstance(wait, AskPerson) and wait.until > time.time()
    ]


def holding_up(summary: RunSummary, runs: Runs) -> list[Request]:
    """The requests of a run, and of the runs that it waits for."""
    summaries = [summary]
    for each in summaries:  # The list grows as it is walked.
        awaited = (runs.live.get(wait.run) for wait in each.waits.values() if isinstance(wait, AwaitRun))
        summaries += [other for other in awaited if other and other not in summaries]
    return requests(
        each for each in summaries if not summary.lineage.owner or each.lineage.owner == summary.lineage.owner
    )
