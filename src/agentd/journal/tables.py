"""The tables that every store shares, and the statements that change them.

A write reads nothing first, and names each row by its key, so the same statements suit a store with many writers.
"""

import msgspec
from msgspec.structs import astuple

from agentd.journal import memory_index
from agentd.journal.changes import Changes, RunRow
from agentd.journal.store import Database

DATA_TABLES = "runs", "waits", "events", "blobs", "blob_uses", "state", "usage"
_ENDINGS_A_MILLISECOND = 1_000_000
_LAST_MILLISECOND = 2**63 // _ENDINGS_A_MILLISECOND - 1

SCHEMA = """
CREATE TABLE instance (name {key} PRIMARY KEY, value TEXT NOT NULL) {clustered};

CREATE TABLE runs (
    generation INTEGER NOT NULL, id {key} NOT NULL, workflow {key} NOT NULL, status {key} NOT NULL,
    live_since DOUBLE PRECISION, ending BIGINT, words TEXT NOT NULL, summary TEXT NOT NULL,
    PRIMARY KEY (generation, id)
);
CREATE INDEX live_runs ON runs (generation, live_since, id) WHERE live_since IS NOT NULL;
CREATE UNIQUE INDEX runs_by_ending ON runs (ending) WHERE ending IS NOT NULL;
CREATE INDEX runs_by_status ON runs (generation, status, ending) WHERE ending IS NOT NULL;
CREATE INDEX runs_by_workflow ON runs (generation, workflow, status, ending) WHERE ending IS NOT NULL;

CREATE TABLE waits (
    generation INTEGER NOT NULL, run {key} NOT NULL, key {key} NOT NULL, kind {key} NOT NULL, until DOUBLE PRECISION,
    PRIMARY KEY (generation, run, key)
) {clustered};

CREATE TABLE events (
    generation INTEGER NOT NULL, run {key} NOT NULL, position INTEGER NOT NULL, records TEXT NOT NULL,
    PRIMARY KEY (generation, run, position)
);

CREATE TABLE blobs (
    generation INTEGER NOT NULL, digest {key} NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (generation, digest)
);

CREATE TABLE blob_uses (
    generation INTEGER NOT NULL, digest {key} NOT NULL, run {key} NOT NULL,
    PRIMARY KEY (generation, digest, run)
) {clustered};

CREATE TABLE state (
    generation INTEGER NOT NULL, key {key} NOT NULL, dated_at DOUBLE PRECISION, value TEXT NOT NULL,
    PRIMARY KEY (generation, key)
);
CREATE INDEX state_by_date ON state (generation, dated_at) WHERE dated_at IS NOT NULL;

CREATE TABLE usage (
    generation INTEGER NOT NULL, at DOUBLE PRECISION NOT NULL, run {key} NOT NULL, position INTEGER NOT NULL,
    workflow {key} NOT NULL, model {key} NOT NULL,
    input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, cached_tokens BIGINT NOT NULL, cost DOUBLE PRECISION,
    PRIMARY KEY (generation, at, run, position)
) {clustered};
"""
"""Each database fills in `key`, a text type that sorts by code point, and `clustered`, for tables of small rows.

A live run has `live_since`, its start. An ended one has an `ending`. A pruned one that kept its summary has neither.
"""

SET_INSTANCE = "INSERT INTO instance VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
_SAVE_RUN = """
    INSERT INTO runs VALUES (
        ?, ?, ?, ?, ?, COALESCE((SELECT MAX(ending) + 1 FROM runs WHERE ending BETWEEN ? AND ?), ?), ?, ?
    )
    ON CONFLICT (generation, id) DO UPDATE SET
        workflow = excluded.workflow, status = excluded.status, live_since = excluded.live_since,
        ending = excluded.ending, words = excluded.words, summary = excluded.summary
"""
_SAVE_CHUNK = """
    INSERT INTO events VALUES (?, ?, ?, ?)
    ON CONFLICT (generation, run, position) DO UPDATE SET records = excluded.records
"""
_SAVE_STATE = """
    INSERT INTO state VALUES (?, ?, ?, ?)
    ON CONFLICT (generation, key) DO UPDATE SET dated_at = excluded.dated_at, value = excluded.value
"""
_DELETE_UNUSED_BLOB = """
    DELETE FROM blobs WHERE generation = ? AND digest = ?
    AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE generation = blobs.generation AND digest = blobs.digest)
"""


def first_ending(at: float) -> int:
    """An ending orders ended runs: it is the millisecond of a run's end, and then its place among that one's runs."""
    return int(min(max(at * 1000, 0), _LAST_MILLISECOND)) * _ENDINGS_A_MILLISECOND


def last_ending(at: float) -> int:
    return first_ending(at) + _ENDINGS_A_MILLISECOND - 1


def apply(db: Database, changes: Changes) -> None:
    """The caller makes this one transaction."""
    generation = changes.generation
    if changes.empties_store:
        for table in (*DATA_TABLES, memory_index.TABLE):
            db.change(f"DELETE FROM {table}", [()])
    if changes.latest_generation is not None:
        db.change(SET_INSTANCE, [("generation", str(changes.latest_generation))])
    if changes.pruned:
        _prune_runs(db, changes)
    if changes.usage_pruned_before is not None:
        dates = changes.usage_pruned_from, changes.usage_pruned_before
        db.change("DELETE FROM usage WHERE generation = ? AND at >= ? AND at < ?", [(generation, *dates)])
    if changes.runs:
        _save_runs(db, generation, list(changes.runs.values()))
    if changes.chunks:
        db.change(_SAVE_CHUNK, [(generation, each.run, each.position, each.records) for each in changes.chunks])
    if changes.blobs:
        blobs = [(generation, *blob) for blob in changes.blobs.items()]
        db.change("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", blobs)
    if changes.blob_uses:
        uses = [(generation, *use) for use in changes.blob_uses]
        db.change("INSERT INTO blob_uses VALUES (?, ?, ?) ON CONFLICT DO NOTHING", uses)
    if changes.state:
        _save_state(db, changes)
    if changes.usage:
        calls = [(generation, *astuple(row)) for row in changes.usage]
        db.change("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", calls)
    if changes.pruned:  # Last, since a blob may have found a new use in these very changes.
        digests = {digest for pruned in changes.pruned.values() for digest in pruned.digests}
        db.change(_DELETE_UNUSED_BLOB, [(generation, digest) for digest in sorted(digests)])


def _save_runs(db: Database, generation: int, rows: list[RunRow]) -> None:
    runs, waits = [], []
    for row in rows:
        run = row.summary
        live_since = first = last = None
        if run.is_live:
            live_since = run.started_at
            for key, wait in run.waits.items():
                waits.append((generation, run.id, key, wait.__struct_config__.tag, getattr(wait, "until", None)))
        elif not row.is_pruned:
            first, last = first_ending(run.updated_at), last_ending(run.updated_at)
        summary = msgspec.json.encode(run).decode()
        runs.append((generation, run.id, run.workflow, run.status, live_since, first, last, first, row.words, summary))
    db.change(_SAVE_RUN, runs)
    db.change("DELETE FROM waits WHERE generation = ? AND run = ?", [(generation, row.summary.id) for row in rows])
    if waits:
        db.change("INSERT INTO waits VALUES (?, ?, ?, ?, ?)", waits)


def _save_state(db: Database, changes: Changes) -> None:
    generation, state = changes.generation, changes.state.items()
    if deleted := [(generation, key) for key, row in state if row is None]:
        db.change("DELETE FROM state WHERE generation = ? AND key = ?", deleted)
    if saved := [(generation, key, row.dated_at, row.value) for key, row in state if row is not None]:
        db.change(_SAVE_STATE, saved)
    if entries := {key: row.value if row else None for key, row in state if key.startswith(memory_index.PREFIX)}:
        memory_index.update(db, generation, entries)


def _prune_runs(db: Database, changes: Changes) -> None:
    generation, runs = changes.generation, changes.pruned.items()
    db.change("DELETE FROM events WHERE generation = ? AND run = ?", [(generation, run) for run, _ in runs])
    uses = [(generation, digest, run) for run, pruned in runs for digest in pruned.digests]
    db.change("DELETE FROM blob_uses WHERE generation = ? AND digest = ? AND run = ?", uses)
    kept = [(generation, run) for run, pruned in runs if pruned.keeps_summary]
    db.change("UPDATE runs SET ending = NULL, words = '' WHERE generation = ? AND id = ?", kept)
    gone = [(generation, run) for run, pruned in runs if not pruned.keeps_summary]
    db.change("DELETE FROM runs WHERE generation = ? AND id = ?", gone)
