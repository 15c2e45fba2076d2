"""The query behind the Overview: how many runs ended and what was spent in each span of time, and the latest runs."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec

from agentd.journal.queries import ENDED_STATUSES, ended_rows, summaries
from agentd.journal.store import Database, Query
from agentd.journal.summary import RunSummary
from agentd.journal.tables import first_ending

_ANY_STATUS = f"status IN ({', '.join(repr(status) for status in ENDED_STATUSES)})"
"""It rules nothing out, but lets a count stay within the index that begins with the status."""
_ALL_ENDINGS = range(2**63 - 1)


class Span(msgspec.Struct):
    """What happened from `start` up to `end`. The cost is `None` if no call had a price."""

    start: float
    end: float
    endings: Counter[str] = msgspec.field(default_factory=Counter)
    """How many runs ended with each status."""
    tokens: int = 0
    cost: float | None = None
    unpriced_calls: int = 0


class WorkflowActivity(msgspec.Struct):
    """One workflow's ended runs: the `latest`, newest first, and how the recent ones ended."""

    latest: list[RunSummary]
    recent: Counter[str]


class Activity(msgspec.Struct):
    """The answer to `ReadActivity`. `recent` also counts the runs of workflows that are no longer defined."""

    spans: list[Span]
    recent: Counter[str]
    workflows: dict[str, WorkflowActivity]


class ReadActivity(Query[Activity]):
    """The totals between each two `boundaries`, the endings since `recent_from`, and each workflow's latest runs.

    It counts in the indexes, and decodes only the runs that it returns.
    """

    is_report = True

    def __init__(
        self, generation: int, boundaries: Sequence[float], recent_from: float, workflows: Sequence[str], latest: int
    ) -> None:
        self._generation = generation
        self._boundaries = boundaries
        self._recent_from = first_ending(recent_from)
        self._workflows = workflows
        self._latest = latest

    def run(self, db: Database) -> Activity:
        spans = [Span(start, end) for start, end in pairwise(self._boundaries)]
        self._count_endings(db, spans)
        self._sum_usage(db, spans)
        return Activity(spans, self._recent(db), {name: self._of_workflow(db, name) for name in self._workflows})

    def _count_endings(self, db: Database, spans: list[Span]) -> None:
        part = f"""
            status, COUNT(*) FROM runs WHERE generation = ? AND {_ANY_STATUS} AND ending >= ? AND ending < ?
            GROUP BY status
        """
        ranges = [(first_ending(span.start), first_ending(span.end)) for span in spans]
        for place, status, count in self._for_each_range(db, part, ranges):
            spans[place].endings[status] = count

    def _sum_usage(self, db: Database, spans: list[Span]) -> None:
        part = """
            SUM(input_tokens + output_tokens), SUM(cost), COUNT(*) - COUNT(cost)
            FROM usage WHERE generation = ? AND at >= ? AND at < ?
        """
        for place, tokens, cost, unpriced in self._for_each_range(db, part, [(it.start, it.end) for it in spans]):
            spans[place].tokens, spans[place].cost, spans[place].unpriced_calls = int(tokens or 0), cost, unpriced

    def _for_each_range(self, db: Database, part: str, ranges: Sequence[tuple[float, float]]) -> list[tuple[Any, ...]]:
        """One statement, whose rows each begin with the place of their range."""
        statement = " UNION ALL ".join(f"SELECT {place}, {part}" for place in range(len(ranges)))
        return db.select(statement, *(value for bounds in ranges for value in (self._generation, *bounds)))

    def _recent(self, db: Database, workflow: str | None = None) -> Counter[str]:
        statement = f"SELECT status, COUNT(*) FROM runs WHERE generation = ? AND {_ANY_STATUS} AND ending >= ?"
        values: list[object] = [self._generation, self._recent_from]
        if workflow is not None:
            statement += " AND workflow = ?"
            values.append(workflow)
        return Counter(dict(db.select(f"{statement} GROUP BY status", *values)))

    def _of_workflow(self, db: Database, name: str) -> WorkflowActivity:
        rows = ended_rows(db, self._generation, ENDED_STATUSES, name, _ALL_ENDINGS, self._latest)
        return WorkflowActivity(summaries([(run_id, text) for _, run_id, text in rows]), self._recent(db, name))
