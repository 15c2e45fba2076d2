"""A channel that keeps failing, and the heartbeat, with the clocks set by the test."""

import asyncio
from types import SimpleNamespace

import pytest

from agentd.config.secrets import Vault
from agentd.runtime.notices import sender as sending
from agentd.runtime.notices.notice import Notice
from agentd.runtime.notices.rendering import Identity
from agentd.runtime.observe import heartbeat
from agentd.runtime.observe.dependencies import failing_channels
from agentd.runtime.observe.vitals import Vitals
from agentd.runtime.runs.duties import Duties
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.settings.notify import ChannelSettings
from agentd.telemetry.log import Log
from tests.support.clockwork import bench_fixture  # noqa: F401
from tests.support.durable import chain

pytest_plugins = ["tests.support.channels"]
pytestmark = pytest.mark.anyio


async def test_a_channel_that_keeps_failing_is_told_of_on_the_others(bench, chat, other_chat, monkeypatch):
    monkeypatch.setattr(sending, "time", SimpleNamespace(time=lambda: bench.now))
    chat.status = 403
    await bench.boot(chain("w"))
    rules = [ChannelSettings.model_validate({"to": each.url}, context=Vault({})) for each in (chat, other_chat)]
    announcer, woken = bench.instance.announcer, asyncio.Event()
    sender = sending.Sender(Identity("clerk", []), woken.set, Log(bench.lines.append))
    await sender.open(rules)
    await announcer.load(rules)
    sender.attach(announcer, Duties())

    async def until(condition):
        sender.dispatch()
        while not condition():
            await woken.wait()
            woken.clear()
            sender.dispatch()

    announcer.post(Notice("crash", "it crashed"))
    for failures in range(1, 6):
        await until(lambda failures=failures: len(bench.events("notify.retry")) == failures)
        assert not sender.is_failing
        bench.now += bench.events("notify.retry")[-1]["delay_ms"] / 1000
    await until(lambda: len(bench.events("notify.sent")) == 2)
    assert other_chat.titles == ["[clerk] it crashed", "[clerk] notify[0] (JSON) has taken no message for 31s"]
    assert (sender.is_failing, bench.events("notify.failing")[0]["level"]) == (True, "error")
    [shown] = failing_channels(announcer.outbox)
    assert (shown.name, shown.state, "403" in shown.cause) == ("notify[0] (JSON)", "down", True)
    chat.status, bench.now = 200, bench.now + 32
    await until(lambda: not sender.is_failing)
    assert announcer.outbox.failing() == []
    assert chat.titles == ["[clerk] it crashed"]


@pytest.mark.parametrize("trouble", ["stuck", "unready", "troubled"])
async def test_the_heartbeat_stops_while_anything_is_wrong(chat, monkeypatch, trouble):
    wrong, naps = set(), []
    vitals = Vitals(Inbox())
    vitals.watch(SimpleNamespace(runs=SimpleNamespace(on_end=[]), unreadiness=lambda: "unready" in wrong or None))

    async def is_live(_):
        return "stuck" not in wrong

    async def nap(_):
        naps.append(len(chat.pings))
        wrong.symmetric_difference_update({trouble})
        if len(naps) == 3:
            raise StopAsyncIteration

    monkeypatch.setattr(vitals, "is_live", is_live)
    monkeypatch.setattr(heartbeat, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": nap}))
    with pytest.raises(StopAsyncIteration):
        await heartbeat.keep_pinging(f"http://{chat.address}/", None, lambda: "troubled" in wrong, Log(print), vitals)
    assert naps == [1, 1, 2]
