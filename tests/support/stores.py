"""Each kind of store, for the tests that must pass on all of them. PYTEST_DONT_REWRITE"""

import secrets
from contextlib import AsyncExitStack, closing
from functools import partial

import pytest

from agentd.base.events import Noted, Record
from agentd.journal.remote import McpStore
from agentd.journal.reports import RunFilter
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Query
from agentd.journal.summary import Lineage, RunSummary
from agentd.runtime.boot.storage import call_state_tool
from tests.support.durable import Bank
from tests.support.gate import connected
from tests.support.postgres import shared_postgres
from tests.support.state import StateServer


class Select(Query):
    def __init__(self, statement):
        self._statement = statement

    def run(self, db):
        return db.select(self._statement)


async def ended_runs(journal):
    """The latest first."""
    return [run for run in (await journal.page(RunFilter(), None)).runs if not run.is_live]


async def count(store, table):
    return (await store.read(Select(f"SELECT COUNT(*) FROM {table}")))[0][0]


def note(value):
    return Record(1.0, Noted("key", value))


def end(journal, run, at, *values, named=False):
    journal.append(run, 0, list(map(note, values)))
    journal.save(RunSummary(run, "w", "completed", 0, at, Lineage(named=named)))


@pytest.fixture(scope="module")
def state_process(tmp_path_factory):
    with closing(Bank(tmp_path_factory.mktemp("state") / "bank")) as server:
        server.start()
        yield server


@pytest.fixture(params=["memory", "file", "mcp", "mcp server", "postgres"])
async def reopen(request, tmp_path):
    """Closes the store, and gives it as the next supervisor would find it."""
    kind, name, opened = request.param, secrets.token_hex(4), []

    async def open_again():
        if kind == "memory" and opened:
            return opened[0]
        if opened:
            opened.pop().close()
        opened.append(store := make())
        if not isinstance(store, SqliteStore):
            await store.open()
        return store

    async with AsyncExitStack() as stack:
        if kind == "postgres":
            from agentd.journal.postgres import PostgresStore

            make = partial(PostgresStore, shared_postgres(request).url, name)
        elif kind == "mcp server":
            rig = await stack.enter_async_context(connected(request.getfixturevalue("state_process").entry()))
            make = partial(McpStore, partial(call_state_tool, rig.connections["bank"]), name)
        elif kind == "mcp":
            make = partial(McpStore, StateServer(), name)
        else:
            make = partial(SqliteStore, tmp_path / "journal.db" if kind == "file" else None)
        yield open_again
        for store in opened:
            store.close()
