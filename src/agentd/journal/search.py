"""Search: the words that a run is found by, and the query for them. They are split here, so stores match alike."""

import re
import zlib
from collections.abc import Sequence

import msgspec

from agentd.base.events import RunEnded, RunStarted
from agentd.base.large import without_vetted
from agentd.base.values import Json
from agentd.base.words import WORD
from agentd.journal.queries import ENDED_STATUSES
from agentd.journal.store import Database
from agentd.journal.summary import RunSummary

_SEARCHED = 500
"""How many characters of each value are searched."""
HAS_SUBAGENTS = "h:subagents"
"""The tag of a run that has any. No word that a person searches for has a colon."""
_SAMPLED_PAGES = 4
_LARGEST_SAMPLE = 10_000
_POSTGRES_SAMPLES = 500, 10_000
_ASCII_WORD = re.compile("[a-z0-9]+")
_ESCAPE = re.compile(r"\\(?:u[0-9a-f]{4}|.)")


def words_in(text: str) -> list[str]:
    """Each once, in lower case."""
    text = text.casefold()
    found = _ASCII_WORD.findall(text) if text.isascii() else re.findall(WORD, text)
    return list(dict.fromkeys(found))


def words_of(summary: RunSummary, started: RunStarted | None = None, ended: RunEnded | None = None) -> str:
    """With spaces between them. Its status and workflow are there as tags, so that one index can serve a filter."""
    texts = [summary.id, summary.workflow, summary.lineage.trigger, summary.error]
    if started:
        texts += _beginning(started.inputs), _beginning(started.payload)
    if ended:
        texts.append(_beginning(ended.output))
    tags = [_status_tag(summary.status), _workflow_tag(summary.workflow)]
    if summary.has_subagents:
        tags.append(HAS_SUBAGENTS)
    return " ".join([*tags, *words_in(" ".join(texts))])


class Search:
    """Finds the ended runs that have all of these words and one of these statuses, latest first."""

    def __init__(self, generation: int, words: list[str], statuses: Sequence[str], workflow: str | None) -> None:
        self._words = words
        self._filter = f"generation = ? AND status IN ({', '.join('?' for _ in statuses)})"
        self._values: list[object] = [generation, *statuses]
        # No word or tag holds a quote, so FTS5 can take none for syntax.
        self._terms = [f'"{word}"' for word in words]
        if len(statuses) < len(ENDED_STATUSES):
            self._terms.append("(" + " OR ".join(f'"{_status_tag(status)}"' for status in statuses) + ")")
        self._required_tags = [_status_tag(statuses[0])] if len(statuses) == 1 else []
        if workflow is not None:
            self._required_tags.append(_workflow_tag(workflow))
            self._filter += " AND workflow = ?"
            self._values.append(workflow)
            self._terms.append(f'"{_workflow_tag(workflow)}"')

    def run(self, db: Database, endings: range, limit: int) -> list[tuple[int, str, str]]:
        """The ending, id and summary of each."""
        if db.dialect == "postgres":
            return self._in_postgres(db, endings, limit)
        # To intersect terms, FTS5 steps through the commoner one. So first see if the rarest alone fills the page.
        if len(self._terms) > 1:
            sample = min(_SAMPLED_PAGES * limit, _LARGEST_SAMPLE)
            reach, rarest = min((_reach(db, term, endings, sample), term) for term in self._terms)
            rows = self._in_sqlite(db, rarest, range(reach, endings.stop), limit)
            if len(rows) == limit or reach == endings.start:
                return rows
        return self._in_sqlite(db, " AND ".join(self._terms), endings, limit)

    def _in_sqlite(self, db: Database, match: str, endings: range, limit: int) -> list[tuple[int, str, str]]:
        has_words = " AND ".join("instr(runs.words || ' ', ?)" for _ in self._words)
        statement = f"""
            SELECT ending, id, summary FROM run_search CROSS JOIN runs ON ending = run_search.rowid
            WHERE run_search MATCH ? AND run_search.rowid >= ? AND run_search.rowid < ?
            AND {self._filter} AND {has_words} ORDER BY run_search.rowid DESC LIMIT ?
        """
        words = [f" {word} " for word in self._words]
        return db.select(statement, match, endings.start, endings.stop, *self._values, *words, limit)

    def _in_postgres(self, db: Database, endings: range, limit: int) -> list[tuple[int, str, str]]:
        """A common word soon fills a page from the latest runs, and a rare one is best found through the index.

        The planner cannot tell which it has, and its wrong guess reads every run. So the latest runs are tried first.
        """
        matching = f"""
            SELECT ending, id, summary FROM runs WHERE string_to_array(words, ' ') @> string_to_array(?, ' ')
            AND ending IS NOT NULL AND {self._filter}
        """
        values = " ".join([*self._words, *self._required_tags]), *self._values
        page = "ending >= ? AND ending < ? ORDER BY ending DESC LIMIT ?"
        for sample in _POSTGRES_SAMPLES:
            reach = _reach_of_latest(db, endings, sample)
            rows = db.select(f"{matching} AND {page}", *values, reach, endings.stop, limit)
            if len(rows) == limit or reach == endings.start:
                return rows
            if (
                len(rows) * _POSTGRES_SAMPLES[-1] < limit * sample
            ):  # At this rate, the largest would not fill it either.
                break
        through_index = f"WITH found AS MATERIALIZED ({matching}) SELECT * FROM found WHERE {page}"
        return db.select(through_index, *values, endings.start, endings.stop, limit)


def _reach_of_latest(db: Database, endings: range, runs: int) -> int:
    """The ending back to which that many of the latest runs reach."""
    statement = "SELECT ending FROM runs WHERE ending >= ? AND ending < ? ORDER BY ending DESC LIMIT 1 OFFSET ?"
    rows = db.select(statement, endings.start, endings.stop, runs)
    return int(rows[0][0]) if rows else endings.start


def _reach(db: Database, term: str, endings: range, matches: int) -> int:
    """The ending back to which that many of a term's latest matches reach. The rarer the term, the earlier it is."""
    statement = """
        SELECT rowid FROM run_search WHERE run_search MATCH ? AND rowid >= ? AND rowid < ?
        ORDER BY rowid DESC LIMIT 1 OFFSET ?
    """
    rows = db.select(statement, term, endings.start, endings.stop, matches)
    return int(rows[0][0]) if rows else endings.start


def _status_tag(status: str) -> str:
    return f"s:{status}"


def _workflow_tag(workflow: str) -> str:
    return f"w:{zlib.crc32(workflow.encode()):x}"


def _beginning(value: Json) -> str:
    if (value := without_vetted(value, lambda vetted: vetted.beginning)) is None:
        return ""
    if isinstance(value, str):
        return value[:_SEARCHED]
    return _ESCAPE.sub(" ", msgspec.json.encode(value)[:_SEARCHED].decode(errors="ignore"))
