"""Values that are saved in pieces ahead of their records, and views that read only their beginnings."""

import gc
import hashlib

import msgspec
import pytest

from agentd.base import large
from agentd.base.effects import CallTool, Notify, Quoted
from agentd.base.events import Record, Requested, Resolved
from agentd.base.outcomes import ToolOutput
from agentd.journal.journal import Journal
from tests.support.stores import Select, count, end, note, reopen, state_process  # noqa: F401

pytestmark = pytest.mark.anyio

VALUE = {"rows": ["é\n"] * 20_000}


def save_ahead(journal, run, value):
    text = msgspec.json.encode(value).decode()
    pieces = [text[at : at + 30_000] for at in range(0, len(text), 30_000)]
    digests = [hashlib.sha256(each.encode()).hexdigest() for each in pieces]
    journal.add_blobs(run, dict(zip(digests, pieces, strict=True)))
    return large.Vetted(value, tuple(digests))


async def test_a_vetted_value_is_read_whole_and_is_kept_for_each_run_that_holds_it(reopen):  # noqa: F811
    journal = await Journal.open(await reopen())
    large.remember(vetted := save_ahead(journal, "first", VALUE))
    beside = {"$blob": "0" * 64}
    end(journal, "first", 1, VALUE)
    end(journal, "second", 100, [beside, VALUE])
    large.forget(vetted)
    await journal.commit()
    await journal.prune(50, 10)
    await journal.commit()
    assert await (await Journal.open(await reopen())).read("second") == [note([beside, VALUE])]


async def test_pieces_whose_record_never_came_are_pruned_with_their_run(reopen):  # noqa: F811
    journal = await Journal.open(store := await reopen())
    save_ahead(journal, "run", VALUE)
    end(journal, "run", 1, "small")
    await journal.commit()
    await journal.prune(50, 10)
    await journal.commit()
    assert [await count(store, table) for table in ("blobs", "blob_uses", "state")] == [0, 0, 0]


async def test_a_view_gets_the_beginning_of_each_long_value(reopen):  # noqa: F811
    journal = await Journal.open(await reopen())
    large.remember(vetted := save_ahead(journal, "run", VALUE))
    call = Record(1.0, Requested("key", CallTool("s", "t", {"a": "x" * 2000}, "k")))
    journal.append("run", 0, [note(VALUE), note("\n" * 2000), note("short"), call])
    large.forget(vetted)
    await journal.commit()
    *notes, call = (each.event for each in await journal.read_abridged("run", longest=9))
    assert [each.value for each in notes] == ['{"rows":["…', "\n\n\n\n…", "short"]
    assert call.effect.arguments == {"…": '{"a":"xxxx…'}


async def test_a_value_that_many_records_hold_is_read_as_one_object_which_no_collection_walks(reopen):  # noqa: F811
    journal = await Journal.open(await reopen())
    large.remember(vetted := save_ahead(journal, "run", VALUE))
    records = [note(VALUE), note([{"body": VALUE}]), Record(1.0, Resolved("key", ToolOutput("é" * 70_000, VALUE)))]
    for place, record in enumerate(records):
        journal.append("run", place, [record])
        await journal.commit()
    large.forget(vetted)
    first, second, third = read = await journal.read("run")
    assert read == records
    assert first.event.value is second.event.value[0]["body"] is third.event.outcome.structured
    assert not gc.is_tracked(first.event.value["rows"])


async def test_a_list_that_grows_in_a_loop_is_not_stored_whole_each_time(reopen):  # noqa: F811
    journal = await Journal.open(store := await reopen())
    rows = [f"{number} {'é' * 500}" for number in range(200)]
    records = [note(rows[:length]) for length in range(len(rows))]
    journal.append("run", 0, records)
    await journal.commit()
    [(stored,)] = await store.read(Select("SELECT SUM(length(value)) FROM blobs"))
    assert stored < sum(len("".join(each.event.value)) for each in records) / 10
    assert await journal.read("run") == records
    assert (await journal.read_abridged("run", longest=9))[-1] == note('["0 éééééé…')


async def test_a_long_notice_is_read_whole_and_by_a_view(reopen):  # noqa: F811
    journal = await Journal.open(await reopen())
    journal.append("run", 0, [notice := Record(1.0, Requested("key", Notify((), ("Said: ", Quoted("x" * 70_000)))))])
    await journal.commit()
    assert await journal.read("run") == [notice]
    [shown] = await journal.read_abridged("run", longest=4)
    assert shown.event.effect.text == ("Said: ", Quoted("xxxx…"))
