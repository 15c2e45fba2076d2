from contextlib import closing

import pytest

from agentd.journal.changes import Changes
from agentd.journal.copying import checksum, copy_instance
from agentd.journal.journal import Journal
from agentd.journal.reports import RunFilter
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import StoreUnavailable, StoreUnusable
from tests.journal.test_formats import DUMPS
from tests.support.dumps import restore
from tests.support.stores import end, ended_runs

pytest_plugins = "tests.support.stores"
pytestmark = pytest.mark.anyio


@pytest.fixture
async def source(tmp_path):
    """A real instance, and a second generation with more runs than are copied at once."""
    restore(DUMPS / "2-file.sql", tmp_path / "source.db")
    with closing(SqliteStore(tmp_path / "source.db")) as store:
        journal = await Journal.open(store, fresh=True)
        for number in range(520):
            end(journal, f"r{number:03}", number, number, named=True)
        await journal.commit()
        await journal.prune(before=1, most=1)
        await journal.commit()
        yield store


async def contents(store):
    first = (latest := await Journal.open(store)).at_generation(1)
    runs = (await first.page(RunFilter(), None)).runs
    records = [await first.read(run.id) for run in runs]
    return runs, records, await first.items(""), await first.usage("model"), await ended_runs(latest)


async def test_an_instance_is_copied_whole_to_each_store_and_back(source, reopen):
    assert await copy_instance(source, await reopen()) == 527
    with closing(SqliteStore()) as back:
        await copy_instance(await reopen(), back)
        assert await contents(back) == await contents(source)
        assert await checksum(back, 2) == await checksum(source, 2)


async def test_a_copy_that_was_cut_short_does_not_open_until_it_is_made_again(source, reopen, monkeypatch):
    write = (target := await reopen()).write

    async def failing(changes):
        if changes.state:
            raise StoreUnavailable("it is down")
        await write(changes)

    with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):
        patch.setattr(target, "write", failing)
        await copy_instance(source, target)
    with pytest.raises(StoreUnusable, match="did not finish"):
        await Journal.open(await reopen())
    await copy_instance(source, await reopen())
    assert await contents(await reopen()) == await contents(source)


async def test_a_copy_that_lost_a_row_is_refused(source):
    class Lossy(SqliteStore):
        async def write(self, changes):
            await super().write(Changes(1) if changes.blobs else changes)

    with pytest.raises(StoreUnusable, match="differs from the original"):
        await copy_instance(source, Lossy())


async def test_nothing_is_copied_over_an_instance_or_from_none(source):
    with pytest.raises(StoreUnusable, match="already holds an instance"):
        await copy_instance(source, source)
    with pytest.raises(StoreUnusable, match="holds no instance"):
        await copy_instance(SqliteStore(), SqliteStore())
