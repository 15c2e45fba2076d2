"""A server, a session or a stream that dies without a word, and a resource that cannot be read for a while."""

import asyncio
import os
import signal
from types import SimpleNamespace

import pytest

from agentd.tools.errors import NeverRan
from tests.support.gate import connected, soon
from tests.tools.test_watch import watching

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:resources.*subscribe is removed")]


@pytest.fixture(autouse=True)
def impatience(monkeypatch):
    monkeypatch.setattr("agentd.tools.watch.QUIET", 0.05)
    monkeypatch.setattr("agentd.tools.watch._ANNOUNCED_WITHIN", 0.05)
    monkeypatch.setattr("agentd.tools.watch._REREADS", [0.01])


def freeze(server, monkeypatch):
    monkeypatch.setattr("agentd.tools.session.PING_TIMEOUT", 1)
    os.kill(server.ledger[0]["pid"], signal.SIGSTOP)


@pytest.mark.slow
async def test_a_frozen_program_is_restarted_and_caught_up_with(servers, monkeypatch):
    server = servers.feed()
    async with connected(server.entry()) as rig, watching(rig) as texts:
        await soon(lambda: texts)
        freeze(server, monkeypatch)
        server.put("second")
        await soon(lambda: "second" in texts)
        assert rig.events("subscription.lost")[0]["error"] == "it did not answer a ping within 1s"


@pytest.mark.slow
async def test_a_frozen_program_that_nothing_watches_is_restarted_once_a_call_times_out(servers, monkeypatch):
    server = servers.feed()
    async with connected(server.entry(timeout="2s")) as rig:
        freeze(server, monkeypatch)
        assert (await rig.call("feed.state.list")).error == "unknown"
        await soon(lambda: len(rig.events("mcp.connect")) == 2)
        assert (await rig.call("feed.state.list")).error is None
        assert rig.events("mcp.disconnect")[0]["error"] == "it did not answer a ping within 1s"


@pytest.mark.slow
async def test_a_frozen_newer_server_is_not_taken_for_alive_when_the_probes_own_time_is_up(servers, monkeypatch):
    server = servers.sdk()
    async with connected(server.entry()) as rig:
        session = await rig.connections["sdk"].session()
        await soon(lambda: server.received("subscriptions/listen") and not session.is_busy)
        monkeypatch.setattr("mcp.client.session.DISCOVER_TIMEOUT_SECONDS", 0.2)
        monkeypatch.setattr("agentd.tools.opening._LONGEST_PROBE", 0.1)
        freeze(server, monkeypatch)
        with pytest.raises(NeverRan, match="it did not answer a ping within 1s"):
            await session.check_alive()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("expire", "the server forgot the session"), ("silence", "the resource changed, and no update came")],
)
async def test_a_stream_that_stays_open_and_says_nothing_is_replaced_and_caught_up_with(servers, fault, reason):
    server = servers.feed("http")
    async with connected(server.entry()) as rig, watching(rig) as texts:
        await soon(lambda: texts)
        server.put("", fault)
        await soon(lambda: server.received(fault))
        server.put("second")
        await soon(lambda: "second" in texts and len(rig.events("subscription.up")) == 2)
        assert rig.events("subscription.lost")[0]["error"] == reason
        assert len(rig.events("mcp.connect")) == 2


@pytest.mark.parametrize("sdk", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_healthy_server_answers_the_check_in_either_era(servers, sdk):
    async with connected(servers.feed("http", sdk=sdk).entry()) as rig:
        session = await rig.connections["feed"].session()
        await session.check_alive()
        assert session.is_open


async def test_a_resource_that_differs_at_each_read_sets_nothing_off(servers):
    (server := servers.feed("http")).put("", "restless")
    async with connected(server.entry()) as rig, watching(rig) as texts:
        await soon(lambda: len(server.received("ping")) >= 3)
        assert len(texts) == 1 and not rig.events("subscription.lost")


async def test_a_silenced_stream_is_noticed_though_its_resource_never_stops_changing(servers, monkeypatch):
    monkeypatch.setattr("agentd.tools.watch.QUIET", 3600)
    async with connected((server := servers.feed("http")).entry()) as rig, watching(rig) as texts:
        monkeypatch.setattr("agentd.tools.watch.time", SimpleNamespace(monotonic=lambda: 0))
        for text in ("first", "a", "b", "c"):
            server.put(text)
            await soon(lambda text=text: text in texts)
        monkeypatch.setattr("agentd.tools.watch.QUIET", 0.5)
        server.put("", "restless")
        server.put("last")
        await soon(lambda: rig.events("subscription.lost"))
        assert rig.events("subscription.lost")[0]["error"] == "the resource changed, and no update came"


async def test_a_server_is_not_pinged_while_it_works_on_a_call(servers):
    server = servers.feed()
    async with connected(server.entry()) as rig:
        call = asyncio.create_task(rig.call("feed.hold"))
        await soon(lambda: server.called)
        check = asyncio.create_task((await rig.connections["feed"].session()).check_alive())
        await rig.call("feed.state.list")
        assert not server.received("ping")
        server.put("", "release")
        await asyncio.gather(call, check)
        assert server.received("ping")


async def test_updates_are_read_while_a_long_call_puts_the_ping_off(servers):
    server = servers.feed("http")
    async with connected(server.entry()) as rig, watching(rig) as texts:
        call = asyncio.create_task(rig.call("feed.hold"))
        await soon(lambda: server.called and len(server.received("resources/read")) >= 4)
        server.put("second")
        await soon(lambda: "second" in texts)
        server.put("", "release")
        assert (await call).error is None


async def test_an_update_is_read_however_long_its_reads_fail_and_that_is_logged_once(servers):
    server = servers.feed()
    async with connected(server.entry()) as rig, watching(rig) as texts:
        await soon(lambda: texts)
        server.put("", "unreadable")
        server.put("second")
        await soon(lambda: texts.count(None) > 10)
        server.remove("unreadable")
        await soon(lambda: "second" in texts)
        assert len(rig.events("subscription.unreadable")) == 1
