"""A replica whose store stops answering, or whose loop ends, while it has runs."""

import asyncio

import pytest

from agentd.base.outcomes import ToolOutput
from agentd.runtime.access import Stopping
from tests.support.flows import chain, tool

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


@pytest.fixture(autouse=True)
def brief_silence(monkeypatch):
    monkeypatch.setattr("agentd.fleet.loop._FRESH_FOR", 0.1)
    for name, seconds in {"presence.BEAT": 0.1, "rescue.OVERDUE": 0.1}.items():
        monkeypatch.setattr(f"agentd.fleet.{name}", seconds)


def hold_answers(replica, *methods):
    """The store does what it is asked, and its answers arrive when the event is set."""
    store, arrival = replica.engine.store, asyncio.Event()

    def delayed(method):
        async def call(*arguments, **options):
            answer = await method(*arguments, **options)
            await arrival.wait()
            return answer

        return call

    for name in methods:
        setattr(store, name, delayed(getattr(store, name)))
    return arrival


async def test_a_call_that_was_claimed_before_an_outage_is_not_sent_once_it_has_been_reported_as_in_doubt(fleet):
    [cut_off] = await fleet.of(1, chain(tool("read"), tool("send")))
    run = await fleet.start(cut_off)
    *_, first_call = await fleet.holder_of(run)
    await fleet.join()
    arrival = hold_answers(cut_off, "save", "beat")
    first_call.set_result(ToolOutput("read"))
    assert "in doubt" in (await fleet.ending(run)).error
    arrival.set()
    await fleet.until(lambda: not cut_off.runs.executing)
    assert [effect.tool for replica in fleet.replicas for *_, effect in replica.started] == ["read"]


async def test_a_call_whose_claim_was_slow_to_be_saved_is_still_sent(fleet):
    [replica] = await fleet.of(1, chain(tool("read"), tool("send")))
    *_, first_call = await fleet.holder_of(await fleet.start(replica))
    arrival = hold_answers(replica, "save")
    first_call.set_result(ToolOutput("read"))
    asyncio.get_running_loop().call_later(0.3, arrival.set)
    await fleet.until(lambda: [effect.tool for *_, effect in replica.started] == ["read", "send"])


async def test_a_caller_is_turned_away_when_the_store_has_long_been_silent(fleet, monkeypatch):
    monkeypatch.setattr("agentd.fleet.presence.SILENCE", 0.5)
    [replica] = await fleet.of(1, chain(tool()))
    arrival = hold_answers(replica, "news", "beat")
    with pytest.raises(Stopping, match="the store is down"):
        await asyncio.wait_for(replica.engine.instance.catch_up(), 30)
    arrival.set()


async def test_a_replica_that_hangs_as_it_stops_loses_its_runs(fleet):
    [hanging] = await fleet.of(1, chain(tool("read")))
    await fleet.holder_of(await fleet.start(hanging))
    other, may_end = await fleet.join(), asyncio.Event()
    hanging.engine.loop._computer.close = may_end.wait
    stopping = asyncio.create_task(hanging.stop())
    try:
        await fleet.until(lambda: other.held)
        assert other.logged("fleet.takeover")
    finally:
        may_end.set()
        await stopping
