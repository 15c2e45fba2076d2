import asyncio
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from agentd.journal.changes import Changes, StateRow
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Query, StoreUnusable

pytestmark = pytest.mark.anyio


def pragma(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {statement}")

    return change


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (pragma("user_version = 3"), "has format 3.*Upgrade"),
        (pragma("application_id = 7"), "not one of agentd's"),
        (rewrite(lambda data: b"not a database" * 100), "damaged"),
        (rewrite(lambda data: data[: len(data) // 2]), "damaged"),
        (rewrite(lambda data: data[:20480] + b"\xff" * 4096 + data[24576:]), "damaged"),
    ],
)
async def test_a_newer_or_damaged_store_is_refused_untouched(tmp_path, spoil, words):
    with closing(SqliteStore(path := tmp_path / "journal.db")) as store:
        await store.write(Changes(1, state={str(key): StateRow("value" * 100) for key in range(100)}))
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreUnusable, match=words):
        SqliteStore(path)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {"journal.db": before}


async def test_a_newer_store_that_crashed_keeps_its_write_ahead_log(tmp_path):
    (live := tmp_path / "live").mkdir()
    SqliteStore(live / "journal.db").close()
    with closing(sqlite3.connect(live / "journal.db")) as db:
        db.execute("PRAGMA user_version = 3")
        crashed = shutil.copytree(live, tmp_path / "crashed ?#%")
    files = crashed / "journal.db", crashed / "journal.db-wal"
    before = [each.read_bytes() for each in files]
    with pytest.raises(StoreUnusable, match="has format 3"):
        SqliteStore(files[0])
    assert [each.read_bytes() for each in files] == before


async def test_the_pages_of_even_one_deleted_value_are_given_back(tmp_path):
    with closing(SqliteStore(tmp_path / "journal.db")) as store:
        await store.write(Changes(1, state={"large": StateRow("x" * 5_000_000)}))
        await store.write(Changes(1, state={"large": None}))
        await store.write(Changes(1, state={"next": StateRow("")}))
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 1_100_000


async def test_a_long_report_holds_up_neither_the_loop_nor_a_commit_and_reads_one_snapshot(tmp_path):
    began, may_end = threading.Event(), threading.Event()

    class Long(Query):
        is_report = True

        def run(self, db):
            before = db.select("SELECT key FROM state")
            began.set()
            assert may_end.wait(60)
            return before + db.select("SELECT key FROM state")

    with closing(SqliteStore(tmp_path / "journal.db")) as store:
        journal = await Journal.open(store)
        report = asyncio.create_task(store.read(Long()))
        await asyncio.to_thread(began.wait)
        journal.put("key", 1)
        await journal.commit()
        assert await journal.get("key") == 1
        may_end.set()
        assert await report == []
