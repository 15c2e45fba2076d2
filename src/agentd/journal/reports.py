"""The queries that people ask: a filtered page of runs, and what was spent."""

import heapq
import re
import time
from collections.abc import Container, Iterator, Mapping
from itertools import islice

import msgspec

from agentd.base.messages import Usage
from agentd.base.status import EXIT_CODES
from agentd.base.values import Value
from agentd.journal.changes import RunRow
from agentd.journal.queries import ENDED_STATUSES, NO_LIMIT, ended_rows, summaries
from agentd.journal.search import HAS_SUBAGENTS, Search, words_in
from agentd.journal.store import Database, Query
from agentd.journal.summary import LIVE, Grouping, RunSummary
from agentd.journal.tables import first_ending, last_ending

STATUS_FILTERS = "unsuccessful", "queued", "running", *EXIT_CODES

_UNSUCCESSFUL = tuple(status for status, code in EXIT_CODES.items() if code and status not in LIVE)
_CURSOR = r"(?s)ended:(?P<ending>[0-9]{1,19})|live:(?P<since>[0-9]+\.[0-9]+):(?P<id>.+)"
_END_OF_TIME = 2**63 - 1
_LIVE_AT_ONCE = 200
_MOST_WORDS = 32
_QUARTER_HOUR = 900
"""Every time zone's midnight falls on one."""


class BadQuery(ValueError):
    """A status, a cursor or a search cannot be used. The message is for whoever gave it."""


class RunFilter(Value, frozen=True):
    """Which runs a page holds. Each field that is set must match."""

    since: float | None = None
    """Leaves out the runs that ended before then."""
    status: str | None = None
    """A run's status, or `unsuccessful` for every ending for which a job would not exit 0."""
    workflow: str | None = None
    search: str = ""
    """Words that must all be in its id, workflow, trigger or error, or near the start of its inputs or output."""
    until: float | None = None
    """Leaves out the runs that had not ended by then."""
    has_subagents: bool = False


class RunPage(Value, frozen=True):
    """Unfinished runs, the latest started first, and then ended ones, the latest ended first."""

    runs: list[RunSummary]
    cursor: str | None
    """Leads to the next page, if there is one."""


class UsageTotal(Value, frozen=True):
    """What the model calls of one workflow, model or day spent. The cost leaves out the `unpriced_calls`."""

    name: str
    calls: int
    unpriced_calls: int
    usage: Usage


class ListRuns(Query[RunPage]):
    """A page of the runs that match a filter. Making one raises `BadQuery`.

    `unsaved` rows replace the store's. With `executing`, a run that was saved as running and is not among
    those counts as queued.
    """

    is_report = True

    def __init__(
        self,
        generation: int,
        unsaved: Mapping[str, RunRow],
        wanted: RunFilter,
        limit: int | None,
        cursor: str | None = None,
        offset: int = 0,
        executing: Container[str] | None = None,
    ) -> None:
        if wanted.status not in (None, *STATUS_FILTERS):
            raise BadQuery(f"that is not a status. Choose from: {', '.join(STATUS_FILTERS)}")
        self._generation = generation
        self._unsaved = unsaved
        self._wanted = wanted
        self._offset = min(offset, NO_LIMIT)
        self._end = min(offset + (limit or NO_LIMIT), NO_LIMIT)
        self._executing = executing
        self._words = words_in(wanted.search)
        if wanted.search.strip() and not 1 <= len(self._words) <= _MOST_WORDS:
            raise BadQuery(f"a search takes 1 to {_MOST_WORDS} words of letters or digits")
        if wanted.has_subagents:
            self._words.append(HAS_SUBAGENTS)
        self._live_before: tuple[float, str] | None = float(_END_OF_TIME), ""
        self._ended_before = _END_OF_TIME if wanted.until is None else first_ending(wanted.until)
        if cursor is not None:
            self._continue_from(cursor)

    def run(self, db: Database) -> RunPage:
        wanted = self._end + 1  # One more tells whether there is a next page.
        found = list(islice(self._live(db), wanted))
        if len(found) < wanted:
            ended = self._ended(db, wanted - len(found))
            found += ((f"ended:{ending}", run_id, text) for ending, run_id, text in ended)
        page = found[self._offset : self._end]
        cursor = page[-1][0] if len(found) == wanted and page else None
        return RunPage(summaries([(run_id, text) for _, run_id, text in page]), cursor)

    def _continue_from(self, cursor: str) -> None:
        if not (match := re.fullmatch(_CURSOR, cursor)):
            raise BadQuery("that is not a cursor that a page of runs gave")
        if match["ending"]:
            self._live_before, self._ended_before = None, min(int(match["ending"]), self._ended_before)
        else:
            self._live_before = float(match["since"]), match["id"]

    def _live(self, db: Database) -> Iterator[tuple[str, str, str]]:
        """The cursor, id and summary of each live run that matches."""
        wants_live = self._wanted.status in (None, *LIVE) and self._wanted.until is None
        if not wants_live or not (before := self._live_before):
            return
        unsaved = [
            (run.started_at, run.id, text)
            for run, text in self._wanted_unsaved()
            if run.is_live and (run.started_at, run.id) < before
        ]
        for since, run_id, text in heapq.merge(sorted(unsaved, reverse=True), self._saved_live(db), reverse=True):
            yield f"live:{float(since)!r}:{run_id}", run_id, text

    def _saved_live(self, db: Database) -> Iterator[tuple[float, str, str]]:
        statement = """
            SELECT live_since, id, workflow, status, words, summary FROM runs
            WHERE generation = ? AND live_since IS NOT NULL AND (live_since, id) < (?, ?)
            ORDER BY live_since DESC, id DESC LIMIT ?
        """
        before = self._live_before
        while before and (rows := db.select(statement, self._generation, *before, _LIVE_AT_ONCE)):
            for since, run_id, workflow, status, words, summary in rows:
                if run_id not in self._unsaved and self._is_wanted(run_id, workflow, status, words):
                    yield since, run_id, summary
            before = rows[-1][0], rows[-1][1]

    def _wanted_unsaved(self) -> Iterator[tuple[RunSummary, str]]:
        for row in self._unsaved.values():
            run = row.summary
            if self._is_wanted(run.id, run.workflow, run.status, row.words):
                yield run, msgspec.json.encode(run).decode()

    def _is_wanted(self, run_id: str, workflow: str, status: str, words: str) -> bool:
        if status == "running" and self._executing is not None and run_id not in self._executing:
            status = "queued"
        if self._wanted.status == "unsuccessful" and status in _UNSUCCESSFUL:
            status = "unsuccessful"
        if self._wanted.status not in (None, status) or self._wanted.workflow not in (None, workflow):
            return False
        return not self._words or set(self._words) <= set(words.split())

    def _ended(self, db: Database, limit: int) -> list[tuple[int, str, str]]:
        endings = range(first_ending(self._wanted.since or 0), self._ended_before)
        rows = [
            row for row in self._saved_ended(db, endings, limit + len(self._unsaved)) if row[1] not in self._unsaved
        ]
        # An unsaved run has no ending yet, so it stands in at the end of its millisecond.
        for later, (run, text) in enumerate(reversed(list(self._wanted_unsaved()))):
            if not run.is_live and (ending := last_ending(run.updated_at) - later) in endings:
                rows.append((ending, run.id, text))
        return sorted(rows, reverse=True)[:limit]

    def _saved_ended(self, db: Database, endings: range, limit: int) -> list[tuple[int, str, str]]:
        wanted, statuses = self._wanted, self._ended_statuses()
        if not statuses:
            return []
        if not self._words:
            return ended_rows(db, self._generation, statuses, wanted.workflow, endings, limit)
        return Search(self._generation, self._words, statuses, wanted.workflow).run(db, endings, limit)

    def _ended_statuses(self) -> tuple[str, ...]:
        if self._wanted.status == "unsuccessful":
            return _UNSUCCESSFUL
        return tuple(status for status in ENDED_STATUSES if self._wanted.status in (None, status))


class SumUsage(Query[list[UsageTotal]]):
    """The totals of each group, in order of name. A day is named by its date in this machine's time zone."""

    is_report = True

    def __init__(self, generation: int, by: Grouping, since: float | None) -> None:
        self.generation = generation
        self._by = by
        self._since = since or 0.0

    def run(self, db: Database) -> list[UsageTotal]:
        quarter = f"at / {_QUARTER_HOUR}" if db.dialect == "sqlite" else f"floor(at / {_QUARTER_HOUR})"
        group = {"workflow": "workflow", "model": "model", "day": f"CAST({quarter} AS BIGINT)"}[self._by]
        statement = f"""
            SELECT {group}, COUNT(*), COUNT(cost), SUM(input_tokens), SUM(output_tokens), SUM(cached_tokens), SUM(cost)
            FROM usage WHERE generation = ? AND at >= ? GROUP BY 1
        """
        totals: dict[str, UsageTotal] = {}
        for name, calls, priced, sent, received, cached, cost in db.select(statement, self.generation, self._since):
            if self._by == "day":
                name = time.strftime("%Y-%m-%d", time.localtime(name * _QUARTER_HOUR))
            so_far = totals.get(name, UsageTotal(name, 0, 0, Usage()))
            usage = so_far.usage + Usage(int(sent), int(received), int(cached), cost)
            totals[name] = UsageTotal(name, so_far.calls + calls, so_far.unpriced_calls + calls - priced, usage)
        return [totals[name] for name in sorted(totals)]
