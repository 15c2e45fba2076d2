"""A watch's subscription, from the server's side."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import pytest

from agentd.process.restart_policy import RestartPolicy
from agentd.telemetry.log import Log
from agentd.tools.watch import Watch
from tests.support.gate import connected, soon
from tests.support.servers import TRANSPORTS

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:resources.*subscribe is removed")]
URI = "feed://news"


@asynccontextmanager
async def watching(rig):
    """Yields what has been read."""
    texts = []

    async def deliver(text, *_):
        texts.append(text)

    async def report(_):
        pass

    task = asyncio.create_task(Watch(rig.connections["feed"], URI, deliver, report, Log(rig.lines.append)).keep())
    try:
        yield texts
    finally:
        task.cancel()
        await asyncio.wait([task])


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_an_older_server_is_told_when_the_last_watch_on_a_resource_ends(servers, transport):
    server = servers.feed(transport)
    async with connected(server.entry()) as rig:
        async with watching(rig) as kept:
            async with watching(rig) as brief:
                await soon(lambda: kept and brief)
            server.put("second")
            await soon(lambda: "second" in kept)
            assert not server.received("resources/unsubscribe")
        await soon(lambda: server.received("resources/unsubscribe"))
    assert [each["uri"] for each in server.received("resources/unsubscribe")] == [URI]


async def test_a_slow_unsubscription_cannot_undo_the_next_subscription(servers):
    server = servers.feed("http")
    server.put("", "dawdle")
    async with connected(server.entry()) as rig:
        async with watching(rig) as texts:
            await soon(lambda: texts)
        async with watching(rig) as texts:
            await soon(lambda: server.received("resources/unsubscribe"))
            await rig.call("feed.state.list")
            assert len(server.received("resources/subscribe")) == 1
            server.remove("dawdle")
            await soon(lambda: texts)
            server.put("second")
            await soon(lambda: "second" in texts)


async def test_a_watch_resumes_as_soon_as_a_tripped_server_is_back(servers, monkeypatch):
    monkeypatch.setattr("agentd.tools.connection.RestartPolicy", partial(RestartPolicy, limit=1, ceiling=0.05))
    monkeypatch.setattr("agentd.tools.watch.RestartPolicy", lambda ceiling: RestartPolicy(3600, 3600, deaths=1))
    server = servers.feed()
    server.remove("content")  # It cannot start without that.
    async with connected(server.entry(protocol="legacy")) as rig, watching(rig) as texts:
        await soon(lambda: rig.events("mcp.breaker") and rig.events("subscription.lost"))
        server.put("back")
        await soon(lambda: texts == ["back"])


@pytest.mark.parametrize("rounds_later", range(5))
async def test_a_watch_ends_though_an_update_comes_as_it_is_cancelled(servers, rounds_later):
    async def ignore(*_):
        pass

    async with connected(servers.feed().entry()) as rig:
        watch = Watch(rig.connections["feed"], URI, ignore, ignore, Log(rig.lines.append))
        task = asyncio.create_task(watch.keep())
        await soon(lambda: rig.events("subscription.up"))
        watch._announce()
        for _ in range(rounds_later):
            await asyncio.sleep(0)
        task.cancel()
        assert (await asyncio.wait([task], timeout=30))[0]
