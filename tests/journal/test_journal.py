"""One suite for every store."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.base.effects import AskModel, AwaitSignal, Sleep
from agentd.base.events import Record, Requested
from agentd.base.messages import User
from agentd.journal.journal import Journal
from agentd.journal.packing import pack, unpack
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import StoreUnavailable, StoreUnusable
from agentd.journal.summary import RunSummary
from tests.support.stores import count, end, ended_runs, note

pytest_plugins = "tests.support.stores"
pytestmark = pytest.mark.anyio
LARGE = 'é\x00"\\' * 1000


async def test_changes_are_seen_at_once_and_kept_only_once_committed(reopen):
    journal = await Journal.open(await reopen())
    journal.append("a", 0, [note(1), note(LARGE)])
    journal.append("a.2", 0, [note("another run's")])
    journal.put("memory/%_é", {"n": 1})
    journal.put("memory/gone", 1)
    await journal.commit()
    journal.put("memory/gone", None)
    await journal.commit()
    journal.append("a", 2, [note(LARGE + "!")])
    journal.put("memory/new", False)
    assert await journal.read("a") == [note(1), note(LARGE), note(LARGE + "!")]
    assert await journal.items("memory/") == {"%_é": {"n": 1}, "new": False}

    journal = await Journal.open(await reopen())
    assert await journal.read("a") == [note(1), note(LARGE)]
    assert (await journal.items("memory/"), await journal.get("memory/gone")) == ({"%_é": {"n": 1}}, None)


async def test_unfinished_runs_come_oldest_first_and_ended_ones_latest_first(reopen):
    journal = await Journal.open(await reopen())
    for run, at in {"a": 3, "b": 2, "c": 1, "d": 4}.items():
        journal.save(RunSummary(run, "w", "waiting", at, at))
    await journal.commit()
    end(journal, "c", 100)
    end(journal, "d", 20)
    await journal.commit()
    journal = await Journal.open(await reopen())
    assert [head.id for head in await journal.live()] == ["b", "a"]
    assert [head.id for head in await ended_runs(journal)] == ["c", "d"]
    assert await journal.summary("e") is None


async def test_a_value_larger_than_a_request_is_stored_once_however_often_it_recurs(reopen):
    journal, huge = await Journal.open(await reopen()), "x" * 2_200_000
    for run in "ab":
        end(journal, run, 1, huge, huge)
        await journal.commit()
    journal = await Journal.open(store := await reopen())
    assert await journal.read("b") == [note(huge)] * 2
    assert await count(store, "blobs") == 1


async def test_pruning_takes_old_runs_and_the_values_that_only_they_used(reopen):
    journal = await Journal.open(store := await reopen())
    end(journal, "old", 1, LARGE, "own" * 20_000)
    end(journal, "named", 2, LARGE, named=True)
    end(journal, "recent", 10, LARGE)
    await journal.commit()
    assert [await journal.prune(before=5, most=1) for _ in range(3)] == [1, 1, 0]
    await journal.commit()
    assert (await journal.summary("old"), await journal.read("named")) == (None, [])
    assert (await journal.read("recent"), await count(store, "blobs")) == ([note(LARGE)], 1)
    await journal.prune(before=11, most=9)
    await journal.commit()
    journal = await Journal.open(store := await reopen())
    assert [await count(store, table) for table in ("runs", "events", "blobs", "blob_uses")] == [1, 0, 0, 0]
    assert (await journal.summary("named")).status == "completed"
    assert await ended_runs(journal) == []


async def test_a_value_that_is_pruned_and_used_again_in_one_commit_stays(reopen):
    journal = await Journal.open(await reopen())
    end(journal, "old", 1, LARGE)
    await journal.commit()
    await journal.prune(before=5, most=9)
    end(journal, "new", 10, LARGE)
    await journal.commit()
    assert await (await Journal.open(await reopen())).read("new") == [note(LARGE)]


async def test_a_fresh_generation_is_empty_and_keeps_the_old(reopen):
    first = await Journal.open(await reopen())
    end(first, "a", 1, "first")
    await first.commit()
    await (await Journal.open(await reopen(), fresh=True)).commit()
    second = await Journal.open(await reopen())
    assert (first.is_new, second.is_new, second.generation, await second.summary("a")) == (True, False, 2, None)
    assert await second.at_generation(1).read("a") == [note("first")]


@pytest.mark.parametrize("lost", ["blobs", "events WHERE position = 0"])
async def test_a_run_with_a_part_missing_is_refused(lost):
    with closing(SqliteStore()) as store:
        journal = await Journal.open(store)
        journal.append("a", 0, [note(1)])
        await journal.commit()
        journal.append("a", 1, [Record(1, Requested("ask", AskModel((User(LARGE),))))])
        await journal.commit()
        await store.call(lambda db: db.execute(f"DELETE FROM {lost}"))
        with pytest.raises(StoreUnusable, match=r"damaged at run/a/.*missing"):
            await journal.read("a")


_TEXT = st.sampled_from(["$blob", "0" * 64, '{"$blob":"' + "0" * 64 + '"}', "messages", LARGE, ""])


@given(st.recursive(_TEXT | st.none(), lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=6))
def test_any_value_comes_back_as_it_was_even_one_that_looks_like_a_reference(value):
    records, blobs = [note(value), note({"$blob": "0" * 64})], {}
    assert unpack(pack(records, blobs), blobs) == records


async def test_dated_state_is_pruned_unless_it_has_been_set_again(reopen):
    journal = await Journal.open(await reopen())
    for key in ("old", "renewed", "undated", "unsaved"):
        journal.put_dated(key, {"at": 1})
    await journal.commit()
    journal.put_dated("renewed", {"at": 9})
    journal.put("undated", {"at": 1})
    await journal.commit()
    journal.put_dated("unsaved", {"at": 9})
    assert await journal.prune(before=5, most=9) == 1
    await journal.commit()
    assert await (await Journal.open(await reopen())).names("") == ["renewed", "undated", "unsaved"]


async def test_runs_are_found_by_what_they_wait_for(reopen):
    journal = await Journal.open(await reopen())
    for run, wait in {"asleep": Sleep(5), "woken": Sleep(5), "listening": AwaitSignal("go")}.items():
        journal.save(RunSummary(run, "w", "waiting", 0, 0, waits={"s": wait}))
    await journal.commit()
    journal.save(RunSummary("woken", "w", "completed", 0, 1))
    await journal.commit()
    journal = await Journal.open(store := await reopen())
    assert [run.id for run in await journal.live(waiting_for=Sleep)] == ["asleep"]
    assert await count(store, "waits") == 2


async def test_a_commit_whose_answer_was_lost_is_made_again_with_nothing_doubled(reopen, monkeypatch):
    journal = await Journal.open(store := await reopen())
    write = store.write

    async def write_unanswered(changes):
        await write(changes)
        raise StoreUnavailable("no answer")

    end(journal, "a", 1, LARGE)
    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(store, "write", write_unanswered)
        await journal.commit()
    journal.put("later", 1)
    await journal.commit()
    journal = await Journal.open(await reopen())
    assert [run.id for run in await ended_runs(journal)] == ["a"]
    assert (await journal.read("a"), await journal.get("later")) == ([note(LARGE)], 1)


async def test_an_id_that_no_store_could_hold_finds_nothing(reopen):
    journal = await Journal.open(await reopen())
    assert (await journal.summary("a\0"), await journal.read("a\0"), await journal.get("a\0")) == (None, [], None)
