"""The views on one run's page: its graph and timeline, one of its steps, and a page of a transcript."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from msgspec.structs import asdict, replace

from agentd.base.events import Record
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.journal.summary import RunSummary
from agentd.listener.api.runs.history import RunHistory, start_in
from agentd.listener.api.runs.steps import Steps
from agentd.listener.api.runs.texts import excerpt_of
from agentd.listener.api.runs.transcript import entries_of
from agentd.runtime.access import NotFound
from agentd.runtime.control import ops
from agentd.runtime.control.timeline import key_of, parent_of, tell
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs.page_views import RunDetail, StepDetail, TextPlace, TimelineLine, TranscriptPage
from agentd.runtime.runs.views import Request, RunInfo
from agentd.workflow.definition import Workflow

AGENTS_SHOWN = 200
_TRANSCRIPTS_KEPT = 16


class RunPage:
    """Makes the views of a run from one reading of its records. Each transcript is built once, for all its pages."""

    def __init__(self, summary: RunSummary, records: Sequence[Record]) -> None:
        self.history = history = RunHistory(summary, records)
        self._entries_at = lru_cache(_TRANSCRIPTS_KEPT)(partial(entries_of, history))
        self._steps = Steps(history, history.workflow, self._entries_at) if history.workflow else None

    def detail(self, info: RunInfo, requests: list[Request], query: ops.ViewRun) -> RunDetail:
        history, steps = self.history, self._steps
        records, ended, started = history.records, history.ended, start_in(history.records)
        end = len(records) if query.before is None else min(query.before, len(records))
        first = max(0, end - query.limit)
        return RunDetail(
            **asdict(replace(info, error=ended.error) if ended and ended.error else info),
            requests=requests,
            graph=steps.graph() if steps else [],
            timeline=list(self._timeline(range(first, end))),
            earlier=first,
            agents=[history.agent_info(key) for key in list(history.turns)[:AGENTS_SHOWN]],
            is_one_agent=history.workflow is not None and _is_one_agent(history.workflow),
            cause=steps.cause() if steps else None,
            parent=parent_of(started) if started else None,
            can_retry=ended is not None and info.workflow != CONVERSATION,
        )

    def step(self, query: ops.ViewStep) -> StepDetail:
        if self._steps and (found := self._steps.detail(query.key, query.state, query.offset, query.limit)):
            return found
        raise NotFound(f"the run has no step at {clip(query.key, 100)!r}")

    def transcript(self, query: ops.ViewTranscript) -> TranscriptPage:
        history = self.history
        key = query.key or next(iter(history.turns), "")
        if key not in history.turns:
            raise NotFound(f"no model has been called at {clip(key, 100)!r}" if key else "the run has called no model")
        info, entries = history.agent_info(key), self._entries_at(key)
        last_page = max(0, len(entries) - 1) // query.limit * query.limit
        opening = 0 if info.state == "completed" else last_page
        offset = opening if query.offset is None else query.offset
        shown, plan = entries[offset : offset + query.limit], history.plans.get(key)
        return TranscriptPage(**asdict(info), entries=shown, offset=offset, total=len(entries), plan=plan)

    def _timeline(self, wanted: range) -> Iterator[TimelineLine]:
        for seq in wanted:
            record = self.history.records[seq]
            at, key = timestamp(record.at), key_of(record.event)
            for number, line in enumerate(tell(self.history.summary.id, record)):
                shown = excerpt_of(line.text, TextPlace(seq, f"line.{number}"))
                moment = None if line.moment is None else timestamp(line.moment)
                yield TimelineLine(seq, at, key, line.status, shown.text, shown.whole, moment, line.run)


def _is_one_agent(workflow: Workflow) -> bool:
    starts = dict(workflow.starts())
    kinds = [each.kind for name, each in workflow.steps.items() if name not in starts and each.kind != "finish"]
    return kinds == ["agent"]
