"""The records that the replicas of an earlier release's fleet wrote to a state server, beside the `mcp` store's log.

Each chunk has a key of its own, which is written once. The store fetches them into its tables when they are needed.
"""

import re
from functools import partial
from typing import Any

from agentd.journal.changes import Changes, Chunk, usage_rows
from agentd.journal.copying import ExportRows
from agentd.journal.packing import unpack
from agentd.journal.queries import OneRun, Records
from agentd.journal.reports import SumUsage
from agentd.journal.sqlite import SqliteDatabase, SqliteStore
from agentd.journal.state_server import StateClient, batches, for_each
from agentd.journal.store import Query, damaged
from agentd.journal.tables import apply


def run_prefix(generation: int, run_id: str) -> str:
    return f"data/{generation}/run/{run_id}/"


def is_parcel(key: str) -> bool:
    return bool(re.match(r"data/\d+/state/parcel/", key))


def is_written_by_replicas(key: str) -> bool:
    return is_parcel(key) or bool(re.match(r"data/\d+/run/", key))


class FleetRecords:
    """Keeps an `mcp` store's tables in step with the records that replicas have written."""

    def __init__(self, server: StateClient, tables: SqliteStore) -> None:
        self._server = server
        self._tables = tables

    async def fetch_for(self, query: Query[Any]) -> None:
        """Brings into the tables the records that a query would read."""
        if isinstance(query, Records):
            await self._fetch(query.generation, run_prefix(query.generation, query.run_id))
        elif isinstance(query, SumUsage) or (isinstance(query, ExportRows) and query.is_first):
            await self._fetch(query.generation, f"data/{query.generation}/run/")

    async def delete(self, generation: int, run_ids: list[str]) -> None:
        found = await for_each(self._server.keys, [run_prefix(generation, run_id) for run_id in run_ids])
        await self._server.delete([key for keys in found for key in keys])

    async def _fetch(self, generation: int, prefix: str) -> None:
        keys = await self._tables.call(partial(_missing, generation, await self._server.keys(prefix)))
        for batch in batches(keys):
            await self._tables.call(partial(_keep, generation, await self._server.get_all(batch)))


def _place(key: str) -> tuple[str, int]:
    run_id, position = key.split("/", 3)[3].rsplit("/", 1)
    return run_id, int(position)


def _missing(generation: int, keys: list[str], db: SqliteDatabase) -> list[str]:
    statement = "SELECT 1 FROM events WHERE generation = ? AND run = ? AND position = ?"
    return [key for key in keys if not db.select(statement, generation, *_place(key))]


def _keep(generation: int, texts: dict[str, str], db: SqliteDatabase) -> None:
    changes = Changes(generation)
    for key, text in texts.items():
        run_id, position = _place(key)
        changes.chunks.append(Chunk(run_id, position, text))
        summary = OneRun(generation, run_id).run(db)
        try:
            changes.usage += usage_rows(run_id, summary.workflow if summary else "", position, unpack(text, {}))
        except (ValueError, KeyError) as error:
            raise damaged(key, error) from None
    with db:
        apply(db, changes)
