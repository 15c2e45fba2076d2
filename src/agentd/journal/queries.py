"""The queries that a supervisor needs in order to run. Each follows an index, and reads only what it returns."""

from collections.abc import Mapping, Sequence
from typing import TypeVar, get_args

import msgspec

from agentd.base.events import Record
from agentd.base.status import Status
from agentd.base.values import Json
from agentd.journal.changes import Chunk, Pruned
from agentd.journal.packing import references, unpack
from agentd.journal.store import Database, Query, damaged
from agentd.journal.summary import LIVE, RunSummary
from agentd.journal.tables import first_ending

T = TypeVar("T")

ENDED_STATUSES: tuple[str, ...] = tuple(status for status in get_args(Status) if status not in LIVE)
NO_LIMIT = 2**62
EARLY_BLOBS = "blobs/"
LIVE_TOTALS = "totals/"
"""The prefix of the state in which a replica shows the others what each of its runs has spent since its last save."""
_LAST_CHARACTER = "\U0010ffff"


def decode(text: str, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except ValueError as error:
        raise damaged(place, error) from None


def job_state(job: str) -> str:
    """The prefix of the instance's state about a job. It lasts as long as the summary of the job's first run."""
    return f"job/{job}/"


def early_blobs(run_id: str) -> str:
    """The prefix of the state that lists the blobs which were saved ahead of a run's records."""
    return f"{EARLY_BLOBS}{run_id}/"


class LatestGeneration(Query[int]):
    """The number of the current generation, or 0 in a new store."""

    def run(self, db: Database) -> int:
        rows = db.select("SELECT value FROM instance WHERE name = 'generation'")
        return decode(rows[0][0], int, "generation") if rows else 0


class OneRun(Query[RunSummary | None]):
    """The summary of a run."""

    def __init__(self, generation: int, run_id: str) -> None:
        self._key = generation, run_id

    def run(self, db: Database) -> RunSummary | None:
        rows = db.select("SELECT id, summary FROM runs WHERE generation = ? AND id = ?", *self._key)
        return summaries(rows)[0] if rows else None


class LiveRuns(Query[list[RunSummary]]):
    """The summaries of all unfinished runs, or of those with a wait that has this tag."""

    def __init__(self, generation: int, waiting_for: str | None = None) -> None:
        self._generation = generation
        self._kind = waiting_for

    def run(self, db: Database) -> list[RunSummary]:
        statement = "SELECT id, summary FROM runs WHERE generation = ?"
        if self._kind is None:
            statement += " AND live_since IS NOT NULL ORDER BY live_since, id"
            return summaries(db.select(statement, self._generation))
        statement += " AND id IN (SELECT run FROM waits WHERE generation = ? AND kind = ?)"
        return summaries(db.select(statement, self._generation, self._generation, self._kind))


class Records(Query[list[Record]]):
    """A run's records, followed by those that are yet to be saved."""

    def __init__(
        self, generation: int, run_id: str, unsaved: Sequence[Chunk], unsaved_blobs: Mapping[str, str]
    ) -> None:
        self.generation = generation
        self.run_id = run_id
        self._unsaved = {chunk.position: chunk.records for chunk in unsaved}
        self.unsaved_blobs = unsaved_blobs
        self._decoded: dict[str, Json] = {}

    def run(self, db: Database) -> list[Record]:
        chunks = _chunks(db, self.generation, self.run_id) | self._unsaved
        records: list[Record] = []
        blobs = dict(self.unsaved_blobs)
        for position, whole in sorted(chunks.items()):
            if position != len(records):
                raise damaged(f"run/{self.run_id}/{position}", "the records before it are missing")
            records += self._unpacked(db, position, self.shortened(db, whole), blobs)
        if not records and (summary := OneRun(self.generation, self.run_id).run(db)) and summary.is_live:
            raise damaged(f"run/{self.run_id}", "its records are missing")
        return records

    def shortened(self, db: Database, text: str) -> str:
        """The packed records that are read in place of these."""
        return text

    def _unpacked(self, db: Database, position: int, text: str, blobs: dict[str, str]) -> list[Record]:
        """Adds to `blobs` those that it has to read."""
        place = f"run/{self.run_id}/{position}"
        for digest in references(text) - blobs.keys():
            rows = db.select("SELECT value FROM blobs WHERE generation = ? AND digest = ?", self.generation, digest)
            if not rows:
                raise damaged(place, "a value that it refers to is missing")
            blobs[digest] = rows[0][0]
        try:
            return unpack(text, blobs, self._decoded)
        except ValueError as error:
            raise damaged(place, error) from None


class OneRecord(Records):
    """The record at one place in a run, if there is one. It reads only the large values of the row that holds it."""

    def __init__(
        self, generation: int, run_id: str, unsaved: Sequence[Chunk], unsaved_blobs: Mapping[str, str], seq: int
    ) -> None:
        super().__init__(generation, run_id, unsaved, unsaved_blobs)
        self._seq = seq

    def run(self, db: Database) -> list[Record]:
        statement = """
            SELECT position, records FROM events WHERE generation = ? AND run = ? AND position <= CAST(? AS BIGINT)
            ORDER BY position DESC LIMIT 1
        """
        chunks = dict(db.select(statement, self.generation, self.run_id, self._seq)) | self._unsaved
        if (position := max((each for each in chunks if each <= self._seq), default=None)) is None:
            return []
        return self._unpacked(db, position, chunks[position], dict(self.unsaved_blobs))[self._seq - position :][:1]


class StateValue(Query[str | None]):
    """The JSON of one key of the instance's state."""

    def __init__(self, generation: int, key: str) -> None:
        self._key = generation, key

    def run(self, db: Database) -> str | None:
        rows = db.select("SELECT value FROM state WHERE generation = ? AND key = ?", *self._key)
        return str(rows[0][0]) if rows else None


class StateValues(Query[dict[str, str]]):
    """The JSON of each key under a prefix."""

    def __init__(self, generation: int, prefix: str) -> None:
        self._range = generation, prefix, prefix + _LAST_CHARACTER

    def run(self, db: Database) -> dict[str, str]:
        return dict(
            db.select("SELECT key, value FROM state WHERE generation = ? AND key BETWEEN ? AND ?", *self._range)
        )


class StateKeys(Query[list[str]]):
    """The keys under a prefix, in order."""

    def __init__(self, generation: int, prefix: str, limit: int = NO_LIMIT) -> None:
        self._range = generation, prefix, prefix + _LAST_CHARACTER, limit

    def run(self, db: Database) -> list[str]:
        statement = "SELECT key FROM state WHERE generation = ? AND key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        return [key for (key,) in db.select(statement, *self._range)]


class Expired(msgspec.Struct):
    """What is due to be pruned, oldest first."""

    runs: dict[str, Pruned]
    run_keys: dict[str, list[str]]
    """The state that goes with each of those runs."""
    dated_keys: list[str]
    usage_before: float | None


class FindExpired(Query[Expired]):
    """Up to `most` of each kind of thing that dates from between `since` and `before`."""

    def __init__(self, generation: int, since: float, before: float, most: int) -> None:
        self._generation = generation
        self._since = since
        self._before = before
        self._most = most

    def run(self, db: Database) -> Expired:
        generation, since, before, most = self._generation, self._since, self._before, self._most
        statement = (
            "SELECT key FROM state WHERE generation = ? AND dated_at >= ? AND dated_at < ? ORDER BY dated_at LIMIT ?"
        )
        expired = Expired({}, {}, [key for (key,) in db.select(statement, generation, since, before, most)], None)
        if db.select(
            "SELECT 1 FROM usage WHERE generation = ? AND at >= ? AND at < ? LIMIT 1", generation, since, before
        ):
            expired.usage_before = before
        endings = range(first_ending(since), first_ending(before))
        if not db.select("SELECT 1 FROM runs WHERE ending >= ? AND ending < ? LIMIT 1", endings.start, endings.stop):
            return expired
        for _, run_id, text in ended_rows(db, generation, ENDED_STATUSES, None, endings, most, oldest_first=True):
            lineage = decode(text, RunSummary, run_id).lineage
            digests = set[str]().union(*map(references, _chunks(db, generation, run_id).values()))
            early = StateValues(generation, early_blobs(run_id)).run(db)
            digests.update(*(decode(value, list[str], key) for key, value in early.items()))
            expired.run_keys[run_id] = list(early)
            expired.runs[run_id] = Pruned(sorted(digests), keeps_summary=lineage.named)
            if lineage.job == run_id and not lineage.named:
                expired.run_keys[run_id] += StateKeys(generation, job_state(run_id)).run(db)
        return expired


def ended_rows(
    db: Database,
    generation: int,
    statuses: Sequence[str],
    workflow: str | None,
    endings: range,
    limit: int,
    *,
    oldest_first: bool = False,
) -> list[tuple[int, str, str]]:
    """The ending, id and summary of ended runs. It merges a walk of the index for each status, so it never sorts."""
    order = "ORDER BY ending" if oldest_first else "ORDER BY ending DESC"
    walk = "SELECT ending, id, summary FROM runs WHERE generation = ? AND status = ? AND ending >= ? AND ending < ?"
    rest: list[object] = [endings.start, endings.stop]
    if workflow is not None:
        walk += " AND workflow = ?"
        rest.append(workflow)
    if db.dialect == "postgres":  # It merges only walks that are in order by themselves.
        walk = f"({walk} {order} LIMIT ?)"
        rest.append(limit)
    values = [value for status in statuses for value in (generation, status, *rest)]
    merged = " UNION ALL ".join([walk] * len(statuses))
    if db.dialect == "postgres":
        merged = f"SELECT * FROM ({merged}) AS merged"
    return db.select(f"{merged} {order} LIMIT ?", *values, limit)


def summaries(rows: Sequence[tuple[str, str]]) -> list[RunSummary]:
    return [decode(text, RunSummary, run_id) for run_id, text in rows]


def _chunks(db: Database, generation: int, run_id: str) -> dict[int, str]:
    return dict(db.select("SELECT position, records FROM events WHERE generation = ? AND run = ?", generation, run_id))
