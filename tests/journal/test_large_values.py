"""Values that are saved in pieces ahead of their records, and views that read only their beginnings."""

import hashlib

import msgspec
import pytest

from agentd.base import large
from agentd.base.effects import CallTool
from agentd.base.events import Record, Requested
from agentd.journal.journal import Journal
from tests.support.stores import count, end, note, reopen, state_process  # noqa: F401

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
