"""What a migration from format 1 keeps, and what it leaves when it fails or is killed."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from itertools import count

import pytest

from agentd.journal import tables
from agentd.journal.copying import checksum
from agentd.journal.journal import Journal
from agentd.journal.remote import McpStore
from agentd.journal.reports import RunFilter
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import StoreUnavailable, StoreUnusable
from tests.journal.test_formats import DUMPS
from tests.support.dumps import dump, restore
from tests.support.state import StateServer
from tests.support.stores import ended_runs

pytestmark = pytest.mark.anyio
KILLED_AT_A_STATEMENT = """
import itertools, os, pathlib, signal, sys
from agentd.journal import sqlite

def connect(place, connect=sqlite._connect, statements=itertools.count()):
    db = connect(place)
    db.set_trace_callback(lambda _: next(statements) == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGKILL))
    db.execute("PRAGMA cache_size = 1")  # As with a large store, pages reach the disk before the commit.
    return db

sqlite._connect = connect
sqlite.SqliteStore(pathlib.Path(sys.argv[1]))
"""


def old_file(path, *statements):
    restore(DUMPS / "1-file.sql", path)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        for statement in ("PRAGMA journal_mode = WAL", *statements):
            db.execute(statement)
    return path


def old_server():
    server = StateServer()
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((DUMPS / "1-mcp.sql").read_text("utf-8"))
        server.entries = {key: (seq, json.loads(value)) for key, seq, value in db.execute("SELECT * FROM state")}
    return server


async def checksum_of_file(path):
    with closing(SqliteStore(path)) as store:
        return await checksum(store, 1)


async def checksum_on(server):
    with closing(McpStore(server, "agentd")) as store:
        await store.open()
        return await checksum(store, 1)


async def test_old_runs_gain_their_usage_and_can_be_searched(tmp_path):
    with closing(SqliteStore(old_file(tmp_path / "journal.db"))) as store:
        journal = await Journal.open(store)
        calls = {total.name: total.calls for total in await journal.usage("workflow")}
        assert calls == {"asking": 1, "conversation": 1, "working": 2}
        assert [run.workflow for run in (await journal.page(RunFilter(search="long report"), 9)).runs] == ["once"]


async def test_an_old_run_with_subagents_is_found_by_that(tmp_path):
    with_subagents = """
        UPDATE entries SET value = replace(value, '"steps":', '"has_subagents":true,"steps":')
        WHERE key LIKE '1/ended/%' AND value LIKE '%"workflow":"conversation"%'
    """
    with closing(SqliteStore(old_file(tmp_path / "journal.db", with_subagents))) as store:
        page = await (await Journal.open(store)).page(RunFilter(has_subagents=True), 9)
        assert [run.workflow for run in page.runs] == ["conversation"]


async def test_what_was_due_to_be_pruned_still_is_and_what_was_pruned_stays_so(tmp_path):
    forget_one = "DELETE FROM entries WHERE key = (SELECT MIN(key) FROM entries WHERE key LIKE '1/age/%')"
    with closing(SqliteStore(old_file(tmp_path / "journal.db", forget_one))) as store:
        journal = await Journal.open(store)
        assert len(await ended_runs(journal)) == 2
        assert await journal.names("conversation/")
        await journal.prune(before=2**40, most=99)
        assert (await journal.names("conversation/"), await journal.names("memory/")) == ([], ["memory/report"])


@pytest.mark.parametrize("entry", ["'1/live/x', '{'", "'1/run/x/first', '[]'", "'1/other/x', ''", "'stray', ''"])
def test_a_store_with_a_key_that_cannot_be_moved_is_left_as_it_was(tmp_path, entry):
    before = dump(path := old_file(tmp_path / "journal.db", f"INSERT INTO entries VALUES ({entry})"))
    with pytest.raises(StoreUnusable, match="damaged at"):
        SqliteStore(path)
    assert dump(path) == before


def test_a_migration_that_would_lose_a_row_is_undone(tmp_path, monkeypatch):
    before = dump(path := old_file(tmp_path / "journal.db"))
    monkeypatch.setattr(tables, "_save_state", lambda db, changes: None)
    with pytest.raises(StoreUnusable, match="would lose 1/state/"):
        SqliteStore(path)
    assert dump(path) == before


@pytest.mark.slow
async def test_a_file_is_migrated_whole_after_a_kill_at_any_point(tmp_path):
    expected = await checksum_of_file(old_file(tmp_path / "whole.db"))
    for statement in count(0, 23):
        path = old_file(tmp_path / f"{statement}.db")
        code = subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, path, str(statement)]).returncode
        assert await checksum_of_file(path) == expected
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert statement > 200


@pytest.mark.slow
async def test_a_state_server_is_migrated_whole_after_a_kill_at_any_call():
    async def dying(tool, arguments):
        if server.calls >= last:
            raise StoreUnavailable("it was killed")
        return await server(tool, arguments)

    expected = await checksum_on(whole := old_server())
    for last in range(whole.calls):  # noqa: B007 - `dying` reads it
        server = old_server()
        with suppress(StoreUnavailable):
            await checksum_on(dying)
        assert await checksum_on(server) == expected
        assert server.entries.keys() == whole.entries.keys()


async def test_the_old_keys_go_only_once_the_new_have_been_read_back():
    async def forgetful(tool, arguments):
        if tool == "state.put" and "/segment/" in arguments["key"]:
            arguments = arguments | {"state": {"text": "[]"}}
        return await server(tool, arguments)

    server, expected = old_server(), await checksum_on(old_server())
    assert [key for key in server.entries if "/data/" in key]
    with pytest.raises(StoreUnusable, match="did not read back"):
        await checksum_on(forgetful)
    assert await checksum_on(server) == expected
    assert not [key for key in server.entries if "/data/" in key]


async def test_a_replica_reads_an_old_store_without_changing_it():
    server = old_server()
    with closing(McpStore(server, "agentd")) as store:
        await store.peek()
        assert len(await (await Journal.open(store)).live()) == 4
    assert server.entries == old_server().entries
