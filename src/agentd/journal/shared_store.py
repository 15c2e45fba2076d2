"""The `postgres` store as a fleet uses it: the same tables, with many writers.

A write that changes what replicas share is made in a turn, which is a lock on one row, and adds an entry to the table
`changes`. Any other write only appends to runs that its replica holds. A replica that goes silent with a lock is
disconnected by whoever waits for it. No check rests on the locks: a write from an outdated view is refused.
"""

import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

import msgspec
import psycopg
from msgspec.structs import replace
from psycopg.pq import TransactionStatus
from psycopg.sql import SQL, Identifier

from agentd.journal import tables
from agentd.journal.changes import Changes
from agentd.journal.postgres import PostgresDatabase, PostgresStore, Session, setting
from agentd.journal.store import Database, Query, StoreUnavailable, StoreUnusable

T = TypeVar("T")

NEWS = "news"
"""The topic on which each entry of `changes` is announced."""
URGENT = "urgent"
LEFT = "left"
"""The topic on which a replica says that it has stopped."""
LONGEST_SILENCE = 1.0
"""How long a replica may keep others waiting for a lock while it says nothing to the server."""
LONGEST_SLOW_SILENCE = 10.0
"""The same, for a turn that has been cut short once, and for a replica's first."""
_FLEET = "a fleet"
_SLOW = "agentd, in a slow turn"
_CREATE = """
CREATE TABLE changes (version BIGINT PRIMARY KEY, at TIMESTAMPTZ NOT NULL DEFAULT now(), entry TEXT NOT NULL);
CREATE TABLE replicas (
    name TEXT PRIMARY KEY, seen_at TIMESTAMPTZ NOT NULL DEFAULT now(), writes BIGINT NOT NULL DEFAULT 0
);
"""
_RESTART_LOG = """
    WITH old AS (DELETE FROM changes RETURNING version)
    INSERT INTO changes (version, entry) SELECT COALESCE(MAX(version), 0) + 2, '{}' FROM old
"""
"""It leaves a gap, so that a replica which slept through a supervisor's time reads everything again."""
_COUNT_WRITE = """
    INSERT INTO replicas (name, writes) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET writes = excluded.writes
"""
_BEAT = """
    WITH beat AS (INSERT INTO replicas (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET seen_at = clock_timestamp())
    SELECT MAX(version), ARRAY(SELECT name FROM replicas WHERE seen_at > now() - make_interval(secs => ?)) FROM changes
"""
_TIDY = """
    DELETE FROM changes WHERE at < now() - interval '10 minutes' AND version < (SELECT MAX(version) FROM changes);
    DELETE FROM replicas WHERE seen_at < now() - interval '30 days';
"""
_DISCONNECT_THE_SILENT = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE xact_start IS NOT NULL AND wait_event_type = 'Client' AND datname = current_database()
    AND state_change < clock_timestamp() - make_interval(secs => CASE application_name WHEN ? THEN ? ELSE ? END)
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid::int8 << 32 | objid::int8) = ?)
"""


class Overtaken(Exception):
    """Another replica has changed what this one went by. Nothing was saved, and it must decide again."""


class Beat(NamedTuple):
    """What a replica learns each time that it says it is alive."""

    version: int
    present: set[str]


class Logged(NamedTuple):
    """What the other replicas are told of a write."""

    entry: str
    is_urgent: bool


class Write(NamedTuple):
    """Changes to save. Unless they are `logged`, they need only that these keys of the state name this replica."""

    changes: Changes
    logged: Logged | None
    holds: Collection[str]


class SharedStore(PostgresStore):
    """One replica's connections to its fleet's store."""

    def __init__(self, url: str, name: str) -> None:
        super().__init__(url, name)
        self.replica = self._writer
        """The name of this replica, which no other has, or ever had."""
        self.is_new = False
        """Whether `open` found no instance in the store, and so began one."""
        self.version = 0
        """Of the latest entry in `changes` that this replica has taken in."""
        self.on_write: list[Callable[[Database, Changes], None]] = []
        """Each is called within every write's transaction, on the store's thread."""
        self.turn_seconds = 0.0
        """How long this replica has had the turn, in all."""
        self._turn_began: float | None = None
        self._side = Session(self._connect, self.place)
        self._beats = Session(self._connect, self.place)
        self._writes = 0
        self._in_doubt = False
        """Whether the last write may have been saved, although it failed."""
        self._is_slow = True

    async def open(self) -> None:
        """Creates the tables if they are new. Raises `StoreUnusable` if a supervisor that works alone holds them."""

        def join(db: PostgresDatabase) -> None:
            self._create_tables(db)
            if db.select("SELECT to_regclass('changes')") == [(None,)]:
                db.connection.execute(_CREATE)
            if setting(db, "writer") != _FLEET:
                db.change(tables.SET_INSTANCE, [("writer", _FLEET)])
                db.connection.execute(_RESTART_LOG)
            begin = "INSERT INTO instance VALUES ('generation', '1') ON CONFLICT DO NOTHING RETURNING name"
            self.is_new = bool(db.select(begin))

        await self._define(join)

    async def add_tables(self, statements: str) -> None:
        """Runs statements such as `CREATE TABLE IF NOT EXISTS`, which two replicas must not run at once."""
        await self._define(lambda db: db.connection.execute(statements))

    def close(self) -> None:
        self._side.close()
        self._beats.close()
        super().close()

    async def call(self, function: Callable[[Database], T]) -> T:
        """Runs statements on a connection of their own, outside any pass of the loop. Raises `StoreUnavailable`."""
        return await self._side.call(function)

    async def read(self, query: Query[T]) -> T:
        return await (super().read(query) if query.is_report else self._persist(query.run))

    async def beat(self, silence: float) -> Beat:
        """Notes that this replica is alive. The others count as present unless they have been silent for that long."""

        def beat(db: PostgresDatabase) -> Beat:
            ((version, present),) = db.select(_BEAT, self.replica, silence)
            return Beat(version, {self.replica, *present})

        return await self._persist(beat, self._beats)

    async def tidy(self) -> None:
        """Prunes the log, and the rows of replicas that are long gone."""
        await self._persist(lambda db: db.connection.execute(_TIDY), self._beats)

    async def leave(self) -> None:
        """Lets the others take over at once whatever this replica still holds."""

        def leave(db: PostgresDatabase) -> None:
            db.change("DELETE FROM replicas WHERE name = ?", [(self.replica,)])
            self.notify(db, LEFT, self.replica)

        await self._persist(leave, self._beats)

    def listen(self) -> psycopg.Connection[Any]:
        """A new connection, which is told what `notify` sends. It blocks, and raises `psycopg.Error`."""
        connection = self._connect().connection
        try:
            connection.execute(SQL("LISTEN {}").format(Identifier(self._schema)))
        except psycopg.Error:
            connection.close()
            raise
        return connection

    async def take_first_turn(self) -> None:
        """Takes the turn, for a replica that is about to read everything."""

        def take(db: PostgresDatabase) -> int:
            self._lock_turn(db)
            return int(db.select("SELECT MAX(version) FROM changes")[0][0])

        self.version = await self._persist(take)

    async def news(self, *, takes_turn: bool) -> list[tuple[int, str]]:
        """The entries after `version`, with their own. The oldest may have been pruned."""

        def read(db: PostgresDatabase) -> list[tuple[int, str]]:
            if takes_turn:
                self._lock_turn(db)
            return db.select("SELECT version, entry FROM changes WHERE version > ? ORDER BY version", self.version)

        return await self._persist(read)

    async def detain(self, replica: str) -> float | None:
        """Keeps a replica from writing until this turn ends. Gives how long it has been silent, unless it has left."""

        def lock(db: PostgresDatabase) -> float | None:
            self._keep_turn(db)
            statement = "SELECT EXTRACT(epoch FROM clock_timestamp() - seen_at) FROM replicas WHERE name = ? FOR UPDATE"
            return next((float(seconds) for (seconds,) in db.select(statement, replica)), None)

        return await self._persist(lock)

    async def end_turn(self) -> None:
        """For a turn that has nothing to save."""
        await self._persist(_let_go)
        self._is_slow = False

    async def write(self, changes: Changes) -> None:
        raise AssertionError("a fleet's writes are fenced: see `save`")

    async def save(self, write: Write) -> None:
        """Raises `Overtaken`. After `StoreUnavailable`, call it with the same: it finds out whether that was saved."""

        def transact(db: PostgresDatabase) -> None:
            if self._in_doubt and self._was_saved(db, write):
                return
            self._in_doubt = True
            try:
                self._apply(db, write)
            except psycopg.errors.UniqueViolation:
                raise Overtaken from None

        try:
            await self._persist(transact)
        except Overtaken:
            self._in_doubt = False
            raise
        self._writes, self._in_doubt = self._writes + 1, False
        if write.logged:
            self.version, self._is_slow = self.version + 1, False

    def _was_saved(self, db: PostgresDatabase, write: Write) -> bool:
        """It takes the locks that the last attempt had, and so waits for the server to be done with that."""
        if write.logged:
            self._lock_turn(db)
        count = db.select("SELECT writes FROM replicas WHERE name = ? FOR UPDATE", self.replica)
        _let_go(db)
        return count == [(self._writes + 1,)]

    def _apply(self, db: PostgresDatabase, write: Write) -> None:
        """A replica's own row is the lock on all the runs that it holds, so a private write takes just that one."""
        changes, generation = write.changes, write.changes.generation
        if write.logged:
            self._keep_turn(db)
        with db.connection.pipeline():
            if not _is_in_transaction(db):
                db.connection.execute("BEGIN")
            db.change(_COUNT_WRITE, [(self.replica, self._writes + 1)])
            if not write.logged:
                self._check_holds(db, generation, write.holds)
            if changes.pruned:  # Another replica may be about to use a blob that seems unused.
                db.connection.execute("SELECT FROM replicas FOR UPDATE")
            if chunks := [(generation, each.run, each.position, each.records) for each in changes.chunks]:
                db.change("INSERT INTO events VALUES (?, ?, ?, ?)", chunks)
            tables.apply(db, replace(changes, chunks=[]))
            for add_rows in self.on_write:
                add_rows(db, changes)
            if logged := write.logged:
                db.change("INSERT INTO changes (version, entry) VALUES (?, ?)", [(self.version + 1, logged.entry)])
                self.notify(db, NEWS, f"{self.version + 1} {URGENT if logged.is_urgent else ''}")
            db.connection.execute("COMMIT")

    def notify(self, db: Database, topic: str, text: str) -> None:
        """Tells every replica that listens, once the transaction is committed."""
        db.change("SELECT pg_notify(?, ?)", [(self._schema, f"{topic} {text}")])

    def _check_holds(self, db: Database, generation: int, holds: Collection[str]) -> None:
        statement = "SELECT COUNT(*) FROM state WHERE generation = ? AND key = ANY(?) AND value = ?"
        ours = msgspec.json.encode(self.replica).decode()
        if holds and db.select(statement, generation, list(holds), ours) != [(len(holds),)]:
            raise Overtaken

    def _lock_turn(self, db: PostgresDatabase) -> None:
        statements = "" if _is_in_transaction(db) else "BEGIN;"
        if self._is_slow:
            statements += f"SET LOCAL application_name = '{_SLOW}';"
        cursor = db.connection.execute(f"{statements} SELECT value FROM instance WHERE name = 'writer' FOR UPDATE")
        if cursor.set_result(-1).fetchall() != [(_FLEET,)]:
            raise StoreUnusable(f"a supervisor has taken over the store {self.place}, so this replica stops")
        self._turn_began = self._turn_began or time.monotonic()

    def _time_turn(self, db: PostgresDatabase) -> None:
        """Counts a turn that has just ended. One that ended with its connection is left out, as its end is unknown."""
        if db.connection.closed:
            self._turn_began = None
        elif self._turn_began and not _is_in_transaction(db):
            self.turn_seconds += time.monotonic() - self._turn_began
            self._turn_began = None

    def _keep_turn(self, db: PostgresDatabase) -> None:
        """Takes the turn again if it was lost, or never taken. Raises `Overtaken` if another has had one meanwhile."""
        if not _is_in_transaction(db):
            self._lock_turn(db)
            if db.select("SELECT 1 FROM changes WHERE version > ? LIMIT 1", self.version):
                raise Overtaken

    async def _define(self, define: Callable[[PostgresDatabase], object]) -> None:
        def transact(db: PostgresDatabase) -> None:
            with db.connection.transaction():
                db.select("SELECT pg_advisory_xact_lock(?)", self._lock_key ^ 1)
                define(db)

        await self._persist(transact)

    async def _persist(self, function: Callable[[PostgresDatabase], T], session: Session | None = None) -> T:
        """Calls it, again for as long as a lock is not to be had, and once more if it is cut."""

        def attempt(db: PostgresDatabase) -> list[T]:
            try:
                return [function(db)]
            except psycopg.errors.LockNotAvailable:
                _roll_back(db)
                db.select(_DISCONNECT_THE_SILENT, _SLOW, LONGEST_SLOW_SILENCE, LONGEST_SILENCE, self._lock_key)
                return []
            except (psycopg.Error, Overtaken):
                _roll_back(db)
                raise
            finally:
                if session is None:
                    self._time_turn(db)

        was_cut = False
        while True:
            try:
                if results := await (session or self._main).call(attempt):
                    return results[0]
            except StoreUnavailable:
                if was_cut:
                    raise
                was_cut = True
                self._is_slow |= session is None

    def _connect_as_writer(self) -> PostgresDatabase:
        """The replicas share the lock that a supervisor which works alone must have to itself."""
        db = self._connect()
        try:
            db.select("SELECT pg_advisory_lock_shared(?)", self._lock_key)
            db.connection.execute("SET lock_timeout = '500ms'; SET idle_in_transaction_session_timeout = '1min'")
        except psycopg.errors.LockNotAvailable:
            with db.connection:
                raise self._in_use(db) from None
        except BaseException:
            db.connection.close()
            raise
        return db


def _is_in_transaction(db: PostgresDatabase) -> bool:
    return db.connection.info.transaction_status != TransactionStatus.IDLE


def _let_go(db: PostgresDatabase) -> None:
    """Ends a transaction that has only taken locks. After a rollback, psycopg would prepare each statement again."""
    if _is_in_transaction(db):
        db.connection.execute("COMMIT")


def _roll_back(db: PostgresDatabase) -> None:
    if not db.connection.closed and _is_in_transaction(db):
        db.connection.execute("ROLLBACK")
