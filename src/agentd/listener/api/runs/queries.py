"""Answers the commands that show runs and subagents. Views are built beside the loop, since a run may be long."""

import asyncio

from agentd.base.text import clip
from agentd.journal.reports import RunFilter
from agentd.journal.summary import RunSummary
from agentd.listener.api.runs.history import RunHistory
from agentd.listener.api.runs.page_cache import PageCache
from agentd.listener.api.runs.subagents import subagents
from agentd.listener.api.runs.texts import text_at
from agentd.runtime.access import NotFound
from agentd.runtime.control import ops
from agentd.runtime.control.run_filters import filter_of
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.page_views import RunDetail, StepDetail, SubagentView, TranscriptPage
from agentd.runtime.runs.summaries import holding_up, run_info

SUBAGENTS_SHOWN = 200


class RunQueries:
    """The views of an instance's runs. Whoever calls it has checked that the principal may see the run."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._pages = PageCache(runs.journal)
        self._subagents_of_ended: dict[tuple[str, float], list[SubagentView]] = {}
        """Of the latest listing, by each run's id and the time of its end."""

    async def page(self, query: ops.PageRuns) -> ops.RunList:
        page = await self._runs.page(filter_of(query), query.limit, cursor=query.cursor)
        return ops.RunList([run_info(each, self._runs) for each in page.runs], page.cursor)

    async def detail(self, summary: RunSummary, query: ops.ViewRun) -> RunDetail:
        info, requests = run_info(summary, self._runs), holding_up(summary, self._runs)
        page = await self._pages.page_of(summary)
        return await asyncio.to_thread(page.detail, info, requests, query)

    async def step(self, summary: RunSummary, query: ops.ViewStep) -> StepDetail:
        page = await self._pages.page_of(summary)
        return await asyncio.to_thread(page.step, query)

    async def transcript(self, summary: RunSummary, query: ops.ViewTranscript) -> TranscriptPage:
        page = await self._pages.page_of(summary)
        return await asyncio.to_thread(page.transcript, query)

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
                its_own = await self._subagents_of(summary)
            if not summary.is_live:
                kept[ending] = its_own
            found += its_own
        self._subagents_of_ended = kept
        return found[:SUBAGENTS_SHOWN]

    async def _subagents_of(self, summary: RunSummary) -> list[SubagentView]:
        """The latest first. A listing reads many runs, so it keeps out of the cache of pages."""
        records = await self._runs.journal.read_abridged(summary.id)
        return await asyncio.to_thread(lambda: subagents(RunHistory(summary, records))[::-1][:SUBAGENTS_SHOWN])
