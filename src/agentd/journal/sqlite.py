"""The `file` and `memory` stores: the tables in SQLite."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from agentd.journal import memory_index, tables
from agentd.journal.changes import Changes
from agentd.journal.store import FORMAT, Query, Row, StoreUnavailable, StoreUnusable, check_format
from agentd.journal.thread import StoreThread

T = TypeVar("T")

_APPLICATION_ID = 0x41474E54
_CHECKED_WHOLE = 64 * 2**20
"""A larger file would delay every start, so damage in it is found when the damaged page is read."""
_MOST_FREE_PAGES = 64
_CLOSING_PATIENCE = 5.0
_PASSING = "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_NOMEM"

_CONFIGURE = """
    PRAGMA page_size = 2048;
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 400;
    PRAGMA journal_size_limit = 917504;
"""
_CREATE = f"""
{tables.SCHEMA.format(key="TEXT", clustered="WITHOUT ROWID")}
CREATE VIRTUAL TABLE run_search USING fts5 (
    words, content = '', columnsize = 0, detail = none, tokenize = "ascii tokenchars ':_'"
);
-- With small pages, a search for a rare word skips more of a common one's.
INSERT INTO run_search (run_search, rank) VALUES ('pgsz', 256);
CREATE TRIGGER index_new_run AFTER INSERT ON runs WHEN new.ending IS NOT NULL BEGIN
    INSERT INTO run_search (rowid, words) VALUES (new.ending, new.words);
END;
CREATE TRIGGER index_changed_run AFTER UPDATE ON runs WHEN COALESCE(old.ending, new.ending) IS NOT NULL BEGIN
    INSERT INTO run_search (run_search, rowid, words)
        SELECT 'delete', old.ending, old.words WHERE old.ending IS NOT NULL;
    INSERT INTO run_search (rowid, words) SELECT new.ending, new.words WHERE new.ending IS NOT NULL;
END;
CREATE TRIGGER unindex_run AFTER DELETE ON runs WHEN old.ending IS NOT NULL BEGIN
    INSERT INTO run_search (run_search, rowid, words) VALUES ('delete', old.ending, old.words);
END;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
"""


class SqliteDatabase(sqlite3.Connection):
    """A SQLite connection as a `Database`."""

    dialect: Literal["sqlite"] = "sqlite"

    def select(self, statement: str, *values: object) -> list[Any]:
        return self.execute(statement, values).fetchall()

    def change(self, statement: str, rows: Sequence[Row]) -> None:
        self.executemany(statement, rows)


class SqliteStore:
    """A store in a file, whose IO is done on threads. With no path it is in memory, has no IO, and never waits.

    A `temporary` one is in a file that has no name, and that is never synced.
    """

    def __init__(self, path: Path | None = None, *, temporary: bool = False) -> None:
        self._path = path
        self._place = str(path or ("in a temporary file" if temporary else "in memory"))
        self._thread = StoreThread() if path or temporary else None
        self._report_thread = StoreThread()
        self._report_db: SqliteDatabase | None = None
        with self._translated_errors():
            if path and not path.exists():
                _create_file(path)
            found = _format_of(path) if path else None
            self._inode = path.stat().st_ino if path else None
            self._db = _connect(path or ("" if temporary else ":memory:"))
            try:
                if path:
                    self._db.executescript(_CONFIGURE)
                if found != FORMAT:
                    self._create_tables(migrate=found is not None)
                elif not memory_index.exists(self._db):
                    with self._db:
                        self._db.execute("BEGIN IMMEDIATE")
                        memory_index.create(self._db)
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        if self._report_db:
            self._report_db.interrupt()
        if self._report_thread.stop(_CLOSING_PATIENCE) and self._report_db:
            self._report_db.close()
            self._report_db = None
        if self._thread is None or self._thread.stop(_CLOSING_PATIENCE):
            self._db.close()

    async def read(self, query: Query[T]) -> T:
        if query.is_report and self._path:
            with self._translated_errors():
                return await self._report_thread.call(lambda: self._report(query))
        return await self.call(query.run)

    async def write(self, changes: Changes) -> None:
        await self.call(lambda db: self._write(changes))

    async def call(self, function: Callable[[SqliteDatabase], T]) -> T:
        """Calls a function with the connection, after all that was asked of it before."""
        try:
            if self._thread is None:
                return function(self._db)
            return await self._thread.call(lambda: function(self._db))
        except sqlite3.DatabaseError as error:
            raise self._translated(error) from error

    def _create_tables(self, *, migrate: bool) -> None:
        """In one transaction, so a migration that fails or is killed leaves the old format as it was."""
        with self._db:
            self._db.executescript(f"BEGIN IMMEDIATE; {_CREATE}")
            memory_index.create(self._db)
            if migrate:
                from agentd.journal.migration import migrate_entries

                migrate_entries(self._db)
        if migrate:
            self._release_free_pages()

    def _write(self, changes: Changes) -> None:
        with self._db:
            tables.apply(self._db, changes)
        self._check_still_there()
        if changes.pruned or None in changes.state.values():
            self._release_free_pages()

    def _check_still_there(self) -> None:
        """SQLite goes on writing to a file that has been deleted, and all of that is lost when it is closed."""
        if self._path is None:
            return
        try:
            found = self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            found = None
        except OSError as error:
            raise StoreUnavailable(f"cannot use the store {self._place}: {error.strerror}") from None
        if found is None or found.st_ino != self._inode or not found.st_size:
            raise StoreUnusable(f"{self._place} was deleted, moved or emptied while it was in use.")

    def _release_free_pages(self) -> None:
        with suppress(StoreUnavailable), self._translated_errors():  # It can wait for another time.
            if self._db.select("PRAGMA freelist_count")[0][0] > _MOST_FREE_PAGES:
                self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint;")

    def _report(self, query: Query[T]) -> T:
        assert self._path is not None
        db = self._report_db = self._report_db or _connect(self._path)
        with db:
            db.execute("BEGIN")
            return query.run(db)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._translated(error) from error

    def _translated(self, error: sqlite3.DatabaseError) -> Exception:
        if getattr(error, "sqlite_errorname", "").startswith(_PASSING):
            return StoreUnavailable(f"cannot use the store {self._place}: {error}")
        return StoreUnusable(f"{self._place} is damaged ({error}). Restore it, or move it away.")


def _connect(place: Path | str) -> SqliteDatabase:
    return sqlite3.connect(place, factory=SqliteDatabase, check_same_thread=False)


def _create_file(path: Path) -> None:
    """Makes a database with no tables. It gets its name once it has a header, so an empty file is always damage."""
    draft = path.with_name(f"{path.name}.new")
    try:
        for leftover in (draft, Path(f"{path}-wal"), Path(f"{path}-shm")):  # SQLite would apply an old log to it.
            leftover.unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(_connect(draft)) as db:
            db.executescript(_CONFIGURE)
        draft.rename(path)
    except OSError as error:
        raise StoreUnavailable(f"cannot use the store {path}: {error.strerror}") from None


def _format_of(path: Path) -> int | None:
    """`None` if it has no tables. It looks without changing a byte, and raises unless the store is sound."""
    if not path.stat().st_size:
        raise StoreUnusable(f"{path} has 0 bytes, so what it held is lost. Restore it, or delete it to start afresh.")
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return None
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise StoreUnusable(f"{path} is a database, but not one of agentd's.")
        found: int = db.execute("PRAGMA user_version").fetchone()[0]
        check_format(found, str(path))
        if path.stat().st_size <= _CHECKED_WHOLE and db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's check")
    return found
