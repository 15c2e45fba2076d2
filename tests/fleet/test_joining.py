"""What a replica finds in the store that it joins, and what it must not go on believing."""

import pytest

from agentd.runtime.runs import feed_table
from tests.support.flows import chain, wait

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


def put(replica, key, value):
    async def change():
        replica.runs.journal.put(key, value)

    return replica.change(change)


async def test_only_the_replica_that_begins_a_store_says_that_it_is_new(fleet):
    replicas = await fleet.of(2, chain(wait()))
    assert [each.logged("store.open")[0]["new"] for each in replicas] == [True, False]


async def test_a_copy_of_a_store_gets_the_feed_s_table_that_it_lacks(fleet):
    [first] = await fleet.of(1, chain({"kind": "noop"}))
    await put(first, feed_table.IS_KEPT, True)
    run = await fleet.start(await fleet.join())
    assert (await fleet.ending(run)).status == "completed"
    assert (run,) in fleet.sql("SELECT run FROM {}.feed")


async def test_a_run_that_was_parked_and_has_ended_on_one_machine_is_forgotten(fleet):
    [first] = await fleet.of(1, chain(wait()))
    run = await fleet.start(first)
    for each in (run, "ended"):
        await put(first, f"parked/model/{each}", 1.0)
    await fleet.join()
    assert fleet.sql("SELECT key FROM {}.state WHERE starts_with(key, 'parked/')") == [(f"parked/model/{run}",)]


async def test_a_replica_that_makes_no_links_keeps_those_of_the_others_from_its_models(fleet):
    [before] = await fleet.of(1, chain({"kind": "human", "question": "Ship?"}), notify="json://127.0.0.1:9")
    interface = fleet.settings.interface.model_copy(update={"public_url": "https://clerk.example"})
    linker = await fleet.join(fleet.settings.model_copy(update={"interface": interface}))
    after = await fleet.join()
    run = await fleet.start(linker)
    [(key, request)] = (await fleet.until(lambda: linker.runs.live[run].waits)).items()
    link = linker.engine.instance.links.url(run, key, request)
    await before.engine.instance.catch_up()
    assert [link in each.runs.redactor.with_markers(link) for each in (before, after)] == [False, False]
