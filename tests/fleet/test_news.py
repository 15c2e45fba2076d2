"""When a replica fetches what the others have changed."""

import pytest

from agentd.journal.shared_store import NEWS
from tests.support.flows import chain, wait

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


async def until_it_listens(presence):
    heard = []
    presence.listen("probe", heard.append)
    while not heard:
        await presence.send("probe", "")


async def test_a_replica_fetches_ordinary_news_only_once_a_caller_waits_there(fleet, monkeypatch):
    monkeypatch.setattr("agentd.fleet.presence.BEAT", 3600)
    [busy] = await fleet.of(1, chain(wait()))
    idle, announced = await fleet.join(), []
    await until_it_listens(idle.engine.presence)
    idle.engine.presence.listen(NEWS, announced.append)
    idle.engine.instance.fetch_news, fetch_news = lambda: announced.append("fetched"), idle.engine.instance.fetch_news
    idle.engine._rescuer._look = busy.engine.instance.catch_up  # A beat would fetch it too.
    busy.runs.on_need_of_temporal.clear()  # So would a delivery.
    run = await fleet.start(busy)
    await fleet.until(lambda: announced)
    assert "fetched" not in announced
    idle.engine.instance.fetch_news = fetch_news
    with idle.engine.instance.kept_current():
        await fleet.until(lambda: run in idle.runs.live)
        later = await fleet.start(busy)
        await fleet.until(lambda: later in idle.runs.live)
