"""The store of a fleet, on a real PostgreSQL: its turns, its fences, and writes whose answers are lost."""

import secrets
from contextlib import ExitStack, closing

import msgspec
import psycopg
import pytest

from agentd.journal.changes import Changes, Chunk, StateRow
from agentd.journal.postgres import PostgresStore
from agentd.journal.queries import StateValue
from agentd.journal.shared_store import Logged, Overtaken, SharedStore, Write
from agentd.journal.store import StoreUnusable
from tests.support.postgres import shared_postgres

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
HOLD = "hold/run/r"


@pytest.fixture
def new_store(request):
    url, name = shared_postgres(request).url, f"test{secrets.token_hex(4)}"
    with ExitStack() as stack:
        yield lambda kind=SharedStore: stack.enter_context(closing(kind(url, name)))


@pytest.fixture
async def replicas(new_store):
    made = new_store(), new_store()
    for each in made:
        await each.open()
        await each.take_first_turn()
        await each.end_turn()
    return made


def setting(key, value):
    state = {key: StateRow(msgspec.json.encode(value).decode())}
    return Write(Changes(1, state=state), Logged("{}", is_urgent=False), ())


def appending(position):
    return Write(Changes(1, chunks=[Chunk("r", position, "[]")]), None, [HOLD])


async def catch_up(store):
    store.version += len(await store.news(takes_turn=False))


async def test_a_write_from_an_outdated_view_is_refused(replicas):
    one, other = replicas
    await one.save(setting("k", 1))
    with pytest.raises(Overtaken):
        await other.save(setting("k", 2))
    assert await other.read(StateValue(1, "k")) == "1"


async def test_only_a_run_s_holder_appends_without_a_turn_and_never_over_other_records(replicas):
    one, other = replicas
    await one.save(setting(HOLD, one.replica))
    await one.save(appending(0))
    for store, position in (other, 1), (one, 0):
        with pytest.raises(Overtaken):
            await store.save(appending(position))
    await catch_up(other)
    await other.save(setting(HOLD, other.replica))
    with pytest.raises(Overtaken):
        await one.save(appending(1))


async def test_a_replica_that_goes_silent_in_its_turn_loses_it_to_one_that_waits(replicas):
    silent, other = replicas
    await silent.news(takes_turn=True)
    await other.save(setting("k", "other"))
    with pytest.raises(Overtaken):
        await silent.save(setting("k", "silent"))


async def test_a_turn_that_was_cut_is_saved_if_nobody_had_one_meanwhile(request, replicas):
    one, other = replicas
    await one.news(takes_turn=True)
    shared_postgres(request).cut_connections()
    await one.save(setting("k", 1))
    assert await other.read(StateValue(1, "k")) == "1"


@pytest.mark.parametrize("write", [setting("k", 1), appending(0)], ids=["in a turn", "private"])
async def test_a_write_whose_answer_is_lost_counts_once(replicas, monkeypatch, write):
    one, _ = replicas
    await one.save(setting(HOLD, one.replica))
    apply, attempts = one._apply, []

    def lose_the_answer(db, write):
        attempts.append(apply(db, write))
        raise psycopg.OperationalError("the connection is lost")

    monkeypatch.setattr(one, "_apply", lose_the_answer)
    await one.save(write)
    assert (len(attempts), await one.news(takes_turn=False)) == (1, [])


async def test_a_fleet_and_a_supervisor_that_works_alone_never_share_a_store(new_store, replicas):
    with pytest.raises(StoreUnusable, match=r"in use by a supervisor \(a fleet\)"):
        await new_store(PostgresStore).open()
    for each in replicas:
        each.close()
    await new_store(PostgresStore).open()
    with pytest.raises(StoreUnusable, match=r"in use by a supervisor \(pid"):
        await new_store().open()
