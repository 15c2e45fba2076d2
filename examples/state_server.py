"""A state server for `store.kind: mcp`, on SQLite in the current folder.

agentd serve mcp examples/state_server.py --transport http --port 3546
"""

import json
import sqlite3
from contextlib import closing
from typing import Any

from agentd import tool


def _query(sql: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect("state.db", timeout=30)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, seq INTEGER, state TEXT)")
        return db.execute(sql, values).fetchall()


@tool(name="state.put", idempotent=True)
def put(key: str, seq: int, state: Any) -> dict[str, Any]:
    """Store a state, unless the key already has one with this seq or a later one."""
    stored = _query(
        """INSERT INTO state VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET seq = excluded.seq, state = excluded.state WHERE excluded.seq > seq
        RETURNING seq""",
        *(key, seq, json.dumps(state)),
    )
    latest = stored or _query("SELECT seq FROM state WHERE key = ?", key) or [(0,)]
    return {"ok": bool(stored), "latest": latest[0][0]}


@tool(name="state.get", read_only=True)
def get(key: str) -> dict[str, Any]:
    """The state under a key, or null."""
    rows = _query("SELECT state FROM state WHERE key = ?", key)
    return {"state": json.loads(rows[0][0]) if rows else None}


@tool(name="state.list", read_only=True)
def list_keys(prefix: str = "") -> dict[str, Any]:
    """The keys that start with a prefix."""
    rows = _query("SELECT key FROM state WHERE key BETWEEN ? AND ?", prefix, prefix + "\U0010ffff")
    return {"keys": [key for (key,) in rows]}


@tool(name="state.delete", idempotent=True)
def delete(key: str) -> dict[str, Any]:
    """Forget a key."""
    return {"ok": bool(_query("DELETE FROM state WHERE key = ? RETURNING key", key))}
