"""Answers the commands that show runs and subagents. Views are built beside the loop, since a run may be long."""

import asyncio
import time
from collections.abc import Iterator

from msgspec.structs import asdict, replace

from agentd.base.events import RunStarted
from agentd.base.text import clip
from agentd.journal.reports import RunFilter
from agentd.journal.summary import RunSummary
from agentd.listener.api.runs.history import RunHistory
from agentd.listener.api.runs.steps import Steps
from agentd.listener.api.runs.subagents import subagents
from agentd.listener.api.runs.texts import excerpt_of, text_at
from agentd.listener.api.runs.transcript import entries_of
from agentd.runtime.access import NotFound
from agentd.runtime.control import ops
from agentd.runtime.control.run_filters import filter_of
from agentd.runtime.control.timeline import key_of, parent_of, tell
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.page_views import RunDetail, StepDetail, SubagentView, TextPlace, TimelineLine, TranscriptPage
from agentd.runtime.runs.summaries import holding_up, run_info, timestamp
from agentd.runtime.runs.views import Request, RunInfo
from agentd.workflow.definition import Workflow

AGENTS_SHOWN = 200
SUBAGENTS_SHOWN = 200


class RunQueries:
    """The views of an instance's runs. Whoever calls it has checked that the principal may see the run."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._subagents_of_ended: dict[tuple[str, float], list[SubagentView]] = {}
        """Of the latest listing, by each run's id and the time of its end."""

    async def page(self, query: ops.PageRuns) -> ops.RunList:
        page = await self._runs.page(filter_of(query), query.limit, cursor=query.cursor)
        return ops.RunList([run_info(each, self._runs) for each in page.runs], page.cursor)

    async def detail(self, summary: RunSummary, query: ops.ViewRun) -> RunDetail:
        info, requests = run_info(summary, self._runs), holding_up(summary, self._runs)
        return await asyncio.to_thread(_detail, await self._history(summary), info, requests, query)

    async def step(self, summary: RunSummary, query: ops.ViewStep) -> StepDetail:
        return await asyncio.to_thread(_step, await self._history(summary), query)

    async def transcript(self, summary: RunSummary, query: ops.ViewTranscript) -> TranscriptPage:
        return await asyncio.to_thread(_transcript, await self._history(summary), query)

    async def text(self, summary: RunSummary, query: ops.ReadText) -> ops.TextPage:
        try:
            record = await self._runs.journal.read_one(summary.id, query.seq)
            text = await asyncio.to_thread(text_at, summary.id, record, query.part)
        except (LookupError, ValueError):
            raise NotFound(f"the run has no text {clip(query.part, 100)!r} in its record {query.seq}") from None
        end = query.offset + query.limit
        return ops.TextPage(text[query.offset : end], len(text), end if end < len(text) else None)

    async def subagents(self) -> list[SubagentView]:
        """The latest first."""
        found: list[SubagentView] = []
        known, kept = self._subagents_of_ended, {}
        for summary in (await self._runs.page(RunFilter(has_subagents=True), SUBAGENTS_SHOWN)).runs:
            if len(found) >= SUBAGENTS_SHOWN:
                break
            ending = summary.id, summary.updated_at
            if summary.is_live or (its_own := known.get(ending)) is None:
                its_own = (await asyncio.to_thread(subagents, await self._history(summary)))[::-1][:SUBAGENTS_SHOWN]
            if not summary.is_live:
                kept[ending] = its_own
            found += its_own
        self._subagents_of_ended = kept
        return found[:SUBAGENTS_SHOWN]

    async def _history(self, summary: RunSummary) -> RunHistory:
        records = await self._runs.journal.read_abridged(summary.id)
        return await asyncio.to_thread(RunHistory, summary, records, time.time())


def _detail(history: RunHistory, info: RunInfo, requests: list[Request], query: ops.ViewRun) -> RunDetail:
    records, workflow, ended = history.records, history.workflow, history.ended
    end = len(records) if query.before is None else min(query.before, len(records))
    first = max(0, end - query.limit)
    steps = Steps(history, workflow) if workflow else None
    started = next((each.event for each in records if isinstance(each.event, RunStarted)), None)
    return RunDetail(
        **asdict(replace(info, error=ended.error) if ended and ended.error else info),
        requests=requests,
        graph=steps.graph() if steps else [],
        timeline=list(_timeline(history, range(first, end))),
        earlier=first,
        agents=[history.agent_info(key) for key in list(history.turns)[:AGENTS_SHOWN]],
        is_one_agent=workflow is not None and _is_one_agent(workflow),
        cause=steps.cause() if steps else None,
        parent=parent_of(started) if started else None,
        can_retry=ended is not None and info.workflow != CONVERSATION,
    )


def _is_one_agent(workflow: Workflow) -> bool:
    starts = dict(workflow.starts())
    return [each.kind for name, each in workflow.steps.items() if name not in starts and each.kind != "finish"] == [
        "agent"
    ]


def _timeline(history: RunHistory, wanted: range) -> Iterator[TimelineLine]:
    for seq in wanted:
        record = history.records[seq]
        for number, line in enumerate(tell(history.summary.id, record)):
            shown = excerpt_of(line.text, TextPlace(seq, f"line.{number}"))
            moment = None if line.moment is None else timestamp(line.moment)
            yield TimelineLine(
                seq, timestamp(record.at), key_of(record.event), line.status, shown.text, shown.whole, moment, line.run
            )


def _step(history: RunHistory, query: ops.ViewStep) -> StepDetail:
    steps = Steps(history, history.workflow) if history.workflow else None
    if steps and (found := steps.detail(query.key, query.state, query.offset, query.limit)):
        return found
    raise NotFound(f"the run has no step at {clip(query.key, 100)!r}")


def _transcript(history: RunHistory, query: ops.ViewTranscript) -> TranscriptPage:
    key = query.key or next(iter(history.turns), "")
    if key not in history.turns:
        raise NotFound(f"no model has been called at {clip(key, 100)!r}" if key else "the run has called no model")
    info, entries = history.agent_info(key), entries_of(history, key)
    last_page = max(0, len(entries) - 1) // query.limit * query.limit
    opening = 0 if info.state == "completed" else last_page
    offset = opening if query.offset is None else query.offset
    shown = entries[offset : offset + query.limit]
    return TranscriptPage(**asdict(info), entries=shown, offset=offset, total=len(entries), plan=history.plans.get(key))
