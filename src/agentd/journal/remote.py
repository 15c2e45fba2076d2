"""The `mcp` store: the tables are in a temporary file here, and a state server keeps the log that rebuilds them.

Such a server has no transactions, so a write is one `put` to the key `log`, which holds the recent changes. Each
`put` there takes the very next `seq`, so it succeeds only for a writer that has seen the one before. That is how a
newer supervisor fences an older. Once the recent changes are large, they become a numbered segment. Once the segments
have doubled in size, a snapshot of the tables replaces them. Only what `log` no longer names is ever deleted.
"""

import os
import secrets
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from agentd.base.values import Value
from agentd.journal import tables
from agentd.journal.changes import Changes
from agentd.journal.copying import checksum, export
from agentd.journal.fleet_records import FleetRecords, is_parcel, is_written_by_replicas
from agentd.journal.migration import CREATE_ENTRIES, migrate_entries
from agentd.journal.queries import LatestGeneration, decode
from agentd.journal.sqlite import SqliteDatabase, SqliteStore
from agentd.journal.state_server import Call, StateClient, batches
from agentd.journal.store import FORMAT, Query, StoreUnavailable, StoreUnusable, check_format

T = TypeVar("T")

_LONGEST_LOG = 32 * 2**10
_SNAPSHOT_SEGMENT = 2**17
_SMALLEST_COMPACTED = 2**20
_ATTEMPTS = 50


class _Versioned(Value, frozen=True):
    format: int


class _OldLog(_Versioned, frozen=True):
    """Format 1, in which these changes were newer than the keys under `data/`."""

    writer: str = ""
    seq: int = 0
    changes: dict[str, str | None] = {}


class _Log(_Versioned, frozen=True):
    """The value of `log`: the segments to replay, and then the `recent` changes."""

    writer: str = ""
    seq: int = 0
    first_segment: int = 0
    next_segment: int = 0
    snapshot_bytes: int = 0
    segment_bytes: int = 0
    recent: tuple[msgspec.Raw, ...] = ()
    has_old_keys: bool = False
    """It was migrated, and the keys of format 1 are yet to be deleted."""
    has_fleet_records: bool = False


class _SegmentGone(StoreUnusable):
    """A segment that the log names is not on the server."""


class McpStore:
    """A store whose reads are answered by local tables, and whose writes go first to the server's log."""

    def __init__(self, call: Call, name: str) -> None:
        self._server = StateClient(call, name)
        self._writer = secrets.token_hex(8)
        self._log = _Log(FORMAT)
        self._log_in_doubt: _Log | None = None
        """One that was sent, and not answered. Its `seq` may be spent, so it is sent again before any other."""
        self._tables = _new_tables()
        self._fleet_records = FleetRecords(self._server, self._tables)

    def close(self) -> None:
        self._tables.close()

    async def open(self) -> None:
        """Takes the store over from any other supervisor, and migrates it if it is of format 1."""
        log = await self._take_over()
        try:
            await self._load(log)
        except _SegmentGone:
            await self.confirm()  # It is no damage if a newer supervisor has compacted the log meanwhile.
            raise
        if isinstance(log, _OldLog):
            await self._server.delete([f"data/{key}" for key, value in log.changes.items() if value is None])
            await self._save_migrated()
        if self._log.has_old_keys:
            await self._delete_old_keys()

    async def peek(self) -> None:
        """Lets it be read as it is now, without taking it over or changing it. Call it again to see what is new."""
        log = await self._read_log()
        while True:
            with suppress(_SegmentGone):
                await self._catch_up(log)
                if isinstance(log, _Log) or isinstance(await self._read_log(), _OldLog):
                    return
            before, log = log, await self._read_log()  # Its writer has compacted or migrated it meanwhile.
            if log == before:
                raise StoreUnusable(f"{self._server.root} is damaged: a segment of its log is missing.")

    async def confirm(self) -> None:
        """Raises `StoreUnusable` if it has been taken over, as the next write would."""
        if (await self._read_log()).writer != self._writer:
            raise self._taken_over()

    async def read(self, query: Query[T]) -> T:
        if self._log.has_fleet_records:
            await self._fleet_records.fetch_for(query)
        return await self._tables.read(query)

    async def write(self, changes: Changes) -> None:
        if self._log_in_doubt:
            await self._write_log(self._log_in_doubt)
        if self._log.has_fleet_records:
            await self._fleet_records.delete(changes.generation, list(changes.pruned))
        encoded = await self._tables.call(partial(_encode_news, changes))
        await self._write_log(replace(self._log, recent=(*self._log.recent, encoded)))
        await self._tables.write(changes)
        if sum(map(len, self._log.recent)) > _LONGEST_LOG:
            with suppress(StoreUnavailable):  # The write is safe in the log, and a later one will try again.
                await self._shorten_log()

    async def _take_over(self) -> _Log | _OldLog:
        for _ in range(_ATTEMPTS):
            log = await self._read_log()
            log = replace(log, writer=self._writer, seq=log.seq + 1)
            if await self._server.put("log", msgspec.json.encode(log).decode(), log.seq):
                return log
        raise StoreUnavailable(f"cannot take over {self._server.root}log: the state server keeps refusing its next seq")

    def _taken_over(self) -> StoreUnusable:
        return StoreUnusable(f"a newer supervisor has taken over the store {self._server.root}, so this one stops")

    async def _read_log(self) -> _Log | _OldLog:
        if (text := await self._server.get("log")) is None:
            return _Log(FORMAT)
        place = f"{self._server.root}log"
        check_format(found := decode(text, _Versioned, place).format, place)
        return decode(text, _Log, place) if found == FORMAT else decode(text, _OldLog, place)

    async def _write_log(self, log: _Log) -> None:
        log = self._log_in_doubt = replace(log, seq=self._log.seq + 1)
        if not await self._server.put("log", msgspec.json.encode(log).decode(), log.seq):
            raise self._taken_over()
        self._log, self._log_in_doubt = log, None

    async def _load(self, log: _Log | _OldLog) -> None:
        await self._tables.write(Changes(0, latest_generation=0, empties_store=True))
        if isinstance(log, _Log):
            await self._replay(log, self._tables)
            self._log = log
        else:
            await self._load_old(log)

    async def _catch_up(self, log: _Log | _OldLog) -> None:
        """Fetches only the segments that are new, if the log has only grown. A change applied twice does no harm."""
        seen = self._log
        if (
            isinstance(log, _OldLog)
            or log.has_fleet_records
            or not seen.seq
            or (log.writer, log.first_segment) != (seen.writer, seen.first_segment)
        ):
            await self._load(log)
        elif log.seq != seen.seq:
            await self._replay(replace(log, first_segment=seen.next_segment), self._tables)
            self._log = log

    async def _replay(self, log: _Log, into: SqliteStore) -> None:
        for keys in batches([_segment_key(number) for number in range(log.first_segment, log.next_segment)]):
            segments = await self._server.get_all(keys)
            for key in keys:
                if key not in segments:
                    raise _SegmentGone(f"{self._server.root}{key} is missing, so the store is damaged.")
                await into.call(partial(_apply_segment, key, segments[key]))
        await into.call(partial(_apply_segment, "log", msgspec.json.encode(log.recent).decode()))

    async def _shorten_log(self) -> None:
        log = self._log
        if log.segment_bytes > max(2 * log.snapshot_bytes, _SMALLEST_COMPACTED):
            await self._compact()
        else:
            # The next write names this segment. Until then, `log` on the server still holds the same changes.
            self._log = replace(await self._add_segment(log, list(log.recent)), recent=())
        await self._server.delete_parts(lambda key, seq: key == "log" and seq < self._log.seq)

    async def _compact(self) -> None:
        snapshot = await self._add_snapshot()
        await self._write_log(snapshot)
        first = _segment_key(snapshot.first_segment)
        await self._server.delete([key for key in await self._server.keys("segment/") if key < first])

    async def _add_segment(self, log: _Log, changes: list[msgspec.Raw]) -> _Log:
        """It takes the log's `seq`, and so replaces whatever an older writer has left under its number."""
        text = msgspec.json.encode(changes).decode()
        if not await self._server.put(_segment_key(log.next_segment), text, log.seq):
            raise self._taken_over()
        return replace(log, next_segment=log.next_segment + 1, segment_bytes=log.segment_bytes + len(text))

    async def _add_snapshot(self) -> _Log:
        """Writes the tables as new segments, and returns a log that names only those."""
        log = replace(self._log, first_segment=self._log.next_segment, segment_bytes=0, recent=())
        latest = await self._tables.read(LatestGeneration())
        gathered = [_encode(Changes(0, latest_generation=latest))]
        async for changes in export(self._tables, await self._tables.call(_highest_generation)):
            if sum(map(len, gathered)) > _SNAPSHOT_SEGMENT:
                log, gathered = await self._add_segment(log, gathered), []
            gathered.append(_encode(changes))
        log = await self._add_segment(log, gathered)
        return replace(log, snapshot_bytes=log.segment_bytes)

    async def _load_old(self, log: _OldLog) -> None:
        await self._tables.call(lambda db: db.execute(CREATE_ENTRIES))
        keys = [key for key in await self._server.keys("data/") if not is_parcel(key)]
        for batch in batches(keys):
            entries = {key.removeprefix("data/"): text for key, text in (await self._server.get_all(batch)).items()}
            await self._tables.call(partial(_add_entries, entries))
        await self._tables.call(partial(_add_entries, log.changes))
        was_fleet = await self._tables.call(_migrate)
        self._log = _Log(FORMAT, log.writer, log.seq, has_old_keys=True, has_fleet_records=was_fleet)

    async def _save_migrated(self) -> None:
        """The store changes its format in one `put`, after the new segments have been read back and compared."""
        snapshot, generations = await self._add_snapshot(), await self._tables.call(_highest_generation)
        with closing(_new_tables()) as read_back:
            await self._replay(snapshot, read_back)
            if await checksum(read_back, generations) != await checksum(self._tables, generations):
                raise StoreUnusable(
                    f"{self._server.root} did not read back as it was migrated, so it is left as it was."
                )
        await self._write_log(snapshot)

    async def _delete_old_keys(self) -> None:
        keys = await self._server.keys("data/")
        if self._log.has_fleet_records:
            keys = [key for key in keys if not is_written_by_replicas(key)]
        await self._server.delete(keys)
        await self._write_log(replace(self._log, has_old_keys=False))


def _new_tables() -> SqliteStore:
    """In memory only where there is nowhere to write, as in a container with a read-only root."""
    folders = os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp"
    return SqliteStore(temporary=any(os.access(folder, os.W_OK) for folder in folders))


def _segment_key(number: int) -> str:
    return f"segment/{number:012}"


def _encode(changes: Changes) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(changes))


def _encode_news(changes: Changes, db: SqliteDatabase) -> msgspec.Raw:
    """Leaves out the blobs that the log already has."""
    statement = "SELECT 1 FROM blobs WHERE generation = ? AND digest = ?"
    blobs = changes.blobs.items()
    new = {digest: value for digest, value in blobs if not db.select(statement, changes.generation, digest)}
    return _encode(replace(changes, blobs=new))


def _apply_segment(key: str, text: str, db: SqliteDatabase) -> None:
    with db:
        for changes in decode(text, list[Changes], key):
            tables.apply(db, changes)


def _highest_generation(db: SqliteDatabase) -> int:
    """Of those that have rows. During a copy, that is not yet the store's latest."""
    return max(int(db.select(f"SELECT MAX(generation) FROM {table}")[0][0] or 0) for table in tables.DATA_TABLES)


def _add_entries(entries: dict[str, str] | dict[str, str | None], db: SqliteDatabase) -> None:
    with db:
        db.change("DELETE FROM entries WHERE key = ?", [(key,) for key in entries])
        db.change("INSERT INTO entries VALUES (?, ?)", [entry for entry in entries.items() if entry[1] is not None])


def _migrate(db: SqliteDatabase) -> bool:
    """Returns whether a fleet has used the store."""
    with db:
        migrate_entries(db)
    return bool(db.select("SELECT 1 FROM state WHERE key = 'engine'"))
