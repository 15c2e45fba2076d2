"""Outages, lost subscriptions and missed starts, on a real instance whose clock the test sets."""

from types import SimpleNamespace

import pytest

from agentd.base.outages import Outage
from agentd.config.secrets import Vault
from agentd.runtime.observe import troubles
from agentd.runtime.settings.notify import ChannelSettings
from agentd.runtime.triggers.watches import SubscriptionChange
from tests.support.clockwork import EPOCH, bench_fixture  # noqa: F401
from tests.support.durable import chain

pytestmark = pytest.mark.anyio


class Watched:
    """An instance with one channel, which takes each notice at once."""

    def __init__(self, bench):
        self.bench = bench

    async def boot(self, *workflows):
        await self.bench.boot(*workflows or [chain("w")])
        self.instance, self.announcer = self.bench.instance, self.bench.instance.announcer
        await self.announcer.load([ChannelSettings.model_validate({"to": "json://one"}, context=Vault({}))])
        self.watches = SimpleNamespace(on_subscription=[], lost=set())
        self.troubles = troubles.Troubles(self.instance, self.watches)

    async def told_at(self, seconds):
        now = self.bench.now = self.bench.runs.now = EPOCH + seconds
        self.troubles.review(now)
        await self.bench.settle()
        await self.announcer.catch_up([], lambda call: False)
        (queue,), told = self.announcer.outbox.queues.values(), []
        while batch := queue.next_batch(now, hurry=True):
            told += [entry.notice for entry in batch.values()]
            queue.sent(batch, now)
        await self.bench.settle()
        return told


@pytest.fixture
async def watched(bench, monkeypatch):
    monkeypatch.setattr(troubles, "time", SimpleNamespace(monotonic=lambda: bench.now))
    await (made := Watched(bench)).boot()
    return made


DOWN = Outage("mcp:bank", "refused by bank.example", EPOCH)


async def test_a_short_outage_is_not_told(watched):
    watched.instance.outages["mcp:bank"] = DOWN
    assert (await watched.told_at(179), watched.announcer.lasting.next_alarm) == ([], EPOCH + 180)
    watched.instance.outages.clear()
    assert (await watched.told_at(180), watched.announcer.lasting.next_alarm) == ([], None)


async def test_a_long_outage_is_told_once_across_a_restart_and_so_is_its_end(watched):
    watched.instance.outages["mcp:bank"] = DOWN
    (start,) = await watched.told_at(180)
    assert (start.title, start.detail) == ("the MCP server bank is down", "refused by bank[.]example")
    await watched.boot()
    watched.instance.outages["mcp:bank"] = Outage("mcp:bank", "refused", EPOCH + 300)
    assert await watched.told_at(300) == await watched.told_at(900) == []
    watched.instance.outages.clear()
    (end,) = await watched.told_at(3600)
    assert (end.title, end.text, end.is_over) == ("the outage of the MCP server bank is over", "It lasted 1h.", True)


async def test_setting_the_clock_adds_nothing_to_an_outage(watched):
    day = 86400
    watched.instance.outages["mcp:bank"] = DOWN
    await watched.bench.set_clock(day)
    assert await watched.told_at(day + 179) == []
    assert len(await watched.told_at(day + 180)) == 1
    await watched.bench.set_clock(day)
    watched.instance.outages.clear()
    assert [end.text for end in await watched.told_at(2 * day + 3600)] == ["It lasted 1h."]


async def test_a_subscription_that_stays_lost_is_told_and_so_is_its_return(watched):
    watched.watches.lost.add(("bank", "bank://balance"))
    watched.watches.on_subscription[0](SubscriptionChange("bank", "bank://balance", "its updates stopped"))
    assert await watched.told_at(179) == []
    assert [each.detail for each in await watched.told_at(180)] == ["bank[:]//balance: its updates stopped"]
    watched.watches.lost.clear()
    assert [each.title for each in await watched.told_at(200)] == ["a subscription on bank is no longer lost"]


async def test_an_event_start_fires_at_both_ends_of_an_outage(watched):
    await watched.boot(chain("handler", start={"kind": "event", "on": "outage"}))
    watched.instance.outages["mcp:bank"] = DOWN
    await watched.told_at(180)
    watched.instance.outages.clear()
    await watched.told_at(200)
    assert [(each["event"], each["over"]) for each in watched.bench.payloads] == [("outage", False), ("outage", True)]


async def test_the_times_that_a_schedule_missed_are_told(watched):
    await watched.boot(chain("nightly", start={"kind": "schedule", "every": "1h"}))
    (missed,) = await watched.told_at(4 * 3600)
    assert (missed.event, missed.title) == ("trigger.missed", "nightly missed 3 runs")


async def test_handlers_of_failures_that_fail_do_not_set_each_other_off(watched):
    fail, start = {"kind": "fail", "message": "no"}, {"kind": "event", "on": "run.failed"}
    handlers = [chain(name, fail, start=start) for name in ("one", "two", "three")]
    await watched.boot(chain("w", fail, start={"kind": "schedule", "every": "1h"}), *handlers)
    told = [notice.workflow for seconds in (3600, 3601, 3602, 3603) for notice in await watched.told_at(seconds)]
    assert sorted(told) == ["one", "three", "two", "w"]
