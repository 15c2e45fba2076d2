"""The `file` and `memory` stores: one SQLite table."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from agentd.journal.store import FORMAT, Changes, StoreUnavailable, StoreUnusable, check_format

_APPLICATION_ID = 0x41474E54
_CHECKED_WHOLE = 64 * 2**20
"""A larger file would delay every start, so damage in it is found when the damaged page is read."""
_MOST_FREE_PAGES = 64
_LAST_CHARACTER = "\U0010ffff"
_PASSING = "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_NOMEM"

_CREATE = f"""
    BEGIN;
    CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_CONFIGURE = """
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 100;
    PRAGMA journal_size_limit = 524288;
"""


class SqliteStore:
    """With no path, it lasts as long as the process."""

    def __init__(self, path: Path | None = None) -> None:
        self._place = str(path or "in memory")
        with self._translated_errors():
            is_new = path is None or not self._is_a_store(path)
            self._db = sqlite3.connect(path or ":memory:")
            self._db.executescript(_CONFIGURE + _CREATE * is_new)

    def close(self) -> None:
        self._db.close()

    async def get(self, key: str) -> str | None:
        rows = self._select("SELECT value FROM entries WHERE key = ?", key)
        return str(rows[0][0]) if rows else None

    async def keys(self, prefix: str, limit: int | None = None) -> list[str]:
        query = "SELECT key FROM entries WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?"
        return [key for (key,) in self._select(query, prefix, prefix + _LAST_CHARACTER, limit or -1)]

    async def scan(self, prefix: str) -> dict[str, str]:
        query = "SELECT key, value FROM entries WHERE key BETWEEN ? AND ? ORDER BY key"
        return dict(self._select(query, prefix, prefix + _LAST_CHARACTER))

    async def write(self, changes: Changes) -> None:
        deleted = [(key,) for key, value in changes.items() if value is None]
        with self._translated_errors(), self._db:
            self._db.executemany("DELETE FROM entries WHERE key = ?", deleted)
            self._db.executemany(
                "INSERT INTO entries VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                [change for change in changes.items() if change[1] is not None],
            )
        if deleted and self._select("PRAGMA freelist_count")[0][0] > _MOST_FREE_PAGES:
            with suppress(StoreUnavailable), self._translated_errors():  # Giving pages back can wait.
                self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint;")

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._translated_errors():
            return self._db.execute(query, values).fetchall()

    def _is_a_store(self, path: Path) -> bool:
        """Looks without changing a byte, and raises unless the file is a sound store or is empty."""
        if not path.exists():
            return False
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                return False
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise StoreUnusable(f"{path} is a database, but not one of agentd's.")
            check_format(db.execute("PRAGMA user_version").fetchone()[0], str(path))
            if path.stat().st_size <= _CHECKED_WHOLE and db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's check")
        return True

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "").startswith(_PASSING):
                raise StoreUnavailable(f"cannot use the store {self._place}: {error}") from error
            raise StoreUnusable(f"{self._place} is damaged ({error}). Restore it, or move it away.") from error
