"""The `postgres` store: the tables in a schema of the instance's own.

A supervisor holds an advisory lock for as long as its connection lasts, so a second is refused. It also leaves its
name in the table `instance`, and each write checks that, so one that lost its connection and was replaced stops.
The check takes a shared lock on the row, which holds up a takeover. For a fleet, see `shared_store.py`.
"""

import hashlib
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import PipelineStatus
from psycopg.sql import SQL, Identifier

from agentd.journal import memory_index, tables
from agentd.journal.changes import Changes
from agentd.journal.store import FORMAT, Query, Row, StoreUnavailable, StoreUnusable, check_format
from agentd.journal.thread import StoreThread

T = TypeVar("T")

_LONGEST_IDENTIFIER = 63
_LOCK_PATIENCE = "3s"
"""The server needs a moment to see that a killed supervisor's connection has closed."""
_CLOSING_PATIENCE = 1.0
_DEFAULTS = {
    "application_name": "agentd",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
"""So that a server which has vanished is an outage, and not a hang. The URL can set each."""
_CONFIGURE = """
    SET search_path = {schema};
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET lock_timeout = {patience};
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""
_CREATE = f"""
{tables.SCHEMA.format(key='TEXT COLLATE "C"', clustered="")}
CREATE INDEX run_search ON runs USING gin (string_to_array(words, ' ')) WHERE ending IS NOT NULL;
CREATE STATISTICS run_words ON (string_to_array(words, ' ')) FROM runs;
INSERT INTO instance VALUES ('format', '{FORMAT}');
"""


def schema_of(name: str) -> str:
    """PostgreSQL would cut a long name short, and two instances might then share it."""
    schema = f"agentd_{name}"
    if len(schema.encode()) <= _LONGEST_IDENTIFIER:
        return schema
    beginning = schema.encode()[:46].decode(errors="ignore")
    return f"{beginning}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class PostgresDatabase:
    """A psycopg connection as a `Database`."""

    dialect: Literal["postgres"] = "postgres"

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def select(self, statement: str, *values: object) -> list[Any]:
        if any(isinstance(value, str) and "\0" in value for value in values):
            return []  # No text here can hold a NUL, so none matches.
        return self.connection.execute(statement.replace("?", "%s"), values).fetchall()

    def change(self, statement: str, rows: Sequence[Row]) -> None:
        with self.connection.cursor() as cursor:
            cursor.executemany(statement.replace("?", "%s"), rows)


class Session:
    """A connection and its thread. One that has failed is made again on the next call."""

    def __init__(self, connect: Callable[[], PostgresDatabase], place: str) -> None:
        self._connect = connect
        self._place = place
        self._thread = StoreThread()
        self._db: PostgresDatabase | None = None

    async def call(self, function: Callable[[PostgresDatabase], T]) -> T:
        return await self._thread.call(lambda: self._call(function))

    def close(self) -> None:
        if self._thread.stop(_CLOSING_PATIENCE):
            self._disconnect()

    def _call(self, function: Callable[[PostgresDatabase], T]) -> T:
        try:
            self._db = self._db or self._connect()
            return function(self._db)
        except psycopg.Error as error:
            problem = " ".join(str(error).split()).rstrip(".")
            is_lost = self._db is not None and _is_lost(self._db.connection)
            if not (is_lost or _may_pass(error)):
                raise StoreUnusable(f"the store {self._place} cannot be used: {problem}.") from None
            if is_lost or isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                self._disconnect()
            raise StoreUnavailable(f"cannot use the store {self._place}: {problem}") from None

    def _disconnect(self) -> None:
        if self._db:
            self._db.connection.close()
            self._db = None


def _is_lost(connection: psycopg.Connection[Any]) -> bool:
    """One that is cut in the middle of a pipeline may never count as broken, and yet refuse every statement."""
    return connection.broken or connection.info.pipeline_status != PipelineStatus.OFF


def _may_pass(error: psycopg.Error) -> bool:
    """A server is read-only for a while when it fails over."""
    if isinstance(error, psycopg.errors.ProgramLimitExceeded):
        return False
    return isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)


class PostgresStore:
    """A store with one connection for the supervisor's reads and writes, and another for reports."""

    def __init__(self, url: str, name: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # Its message would quote the password.
            raise StoreUnusable("store.postgres.url is not a URL such as postgresql://USER@HOST/DATABASE.") from None
        self._parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        self._schema = schema_of(name)
        self._lock_key = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:8], signed=True)
        self.place = f"{self._schema} in PostgreSQL"
        self._writer = f"pid {os.getpid()} on {socket.gethostname()}, {secrets.token_hex(4)}"
        self._has_claimed = False
        self._main = Session(self._connect_as_writer, self.place)
        self._reports = Session(self._connect_for_reports, self.place)

    async def open(self) -> None:
        """Creates the tables if they are new. Raises `StoreUnusable` if another supervisor holds them."""
        await self._main.call(lambda db: None)

    async def peek(self) -> None:
        """Lets it be read as it is, without holding or creating it. Call it instead of `open`, and do not write."""
        self._main = self._reports
        if (found := await self._reports.call(lambda db: setting(db, "format"))) is None:
            raise StoreUnusable(f"there is no store at {self.place}. It has not run yet.")
        check_format(int(found), self.place)

    def close(self) -> None:
        self._reports.close()
        if self._main is not self._reports:
            self._main.close()

    async def read(self, query: Query[T]) -> T:
        def in_snapshot(db: PostgresDatabase) -> T:
            with db.connection.transaction():
                return query.run(db)

        if query.is_report:
            return await self._reports.call(in_snapshot)
        return await self._main.call(query.run)

    async def write(self, changes: Changes) -> None:
        def transact(db: PostgresDatabase) -> None:
            with db.connection.pipeline(), db.connection.transaction():
                self._check_writer(db)
                tables.apply(db, changes)

        await self._main.call(transact)

    def _connect(self) -> PostgresDatabase:
        connection = psycopg.connect(autocommit=True, **self._parameters)
        connection.execute(SQL(_CONFIGURE).format(schema=Identifier(self._schema), patience=_LOCK_PATIENCE))
        return PostgresDatabase(connection)

    def _connect_for_reports(self) -> PostgresDatabase:
        db = self._connect()
        db.connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        db.connection.prepare_threshold = None  # The best plan for a page depends on what it filters for.
        return db

    def _connect_as_writer(self) -> PostgresDatabase:
        db = self._connect()
        try:
            if self._has_claimed:
                self._check_writer(db)
                self._lock(db)  # Our last connection may still hold it. That passes.
                self._check_writer(db)
            else:
                self._claim(db)
        except BaseException:
            db.connection.close()
            raise
        return db

    def _lock(self, db: PostgresDatabase) -> None:
        db.select("SELECT pg_advisory_lock(?)", self._lock_key)

    def _claim(self, db: PostgresDatabase) -> None:
        try:
            self._lock(db)
        except psycopg.errors.LockNotAvailable:
            raise self._in_use(db) from None
        with db.connection.transaction():
            self._create_tables(db)
            db.change(tables.SET_INSTANCE, [("writer", self._writer)])
        self._has_claimed = True

    def _in_use(self, db: PostgresDatabase) -> StoreUnusable:
        holder = setting(db, "writer") or "still starting"
        return StoreUnusable(f"the store {self.place} is in use by a supervisor ({holder}).")

    def _create_tables(self, db: PostgresDatabase) -> None:
        """Makes those that are missing. The caller has a transaction, and keeps others from doing the same."""
        if db.connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            raise StoreUnusable(f"the store {self.place} needs a database whose encoding is UTF8.")
        if (found := setting(db, "format")) is None:
            # Even with IF NOT EXISTS it needs a right that the owner of a schema made for it may lack.
            if not db.select("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                db.connection.execute(SQL("CREATE SCHEMA {}").format(Identifier(self._schema)))
            db.connection.execute(_CREATE)
        else:
            check_format(int(found), self.place)
        if not memory_index.exists(db):
            memory_index.create(db)

    def _check_writer(self, db: PostgresDatabase) -> None:
        if db.select("SELECT value FROM instance WHERE name = 'writer' FOR SHARE") != [(self._writer,)]:
            raise StoreUnusable(f"a newer supervisor has taken over the store {self.place}, so this one stops")


def setting(db: PostgresDatabase, name: str) -> str | None:
    if db.select("SELECT to_regclass('instance')") == [(None,)]:
        return None
    rows = db.select("SELECT value FROM instance WHERE name = ?", name)
    return str(rows[0][0]) if rows else None
