import pytest

from agentd.base.events import Noted, Record, Resolved
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply
from agentd.fleet.messages import Result
from agentd.fleet.shared import LARGEST_INLINE, Shared
from agentd.journal.copying import copy_instance
from agentd.journal.journal import Journal
from agentd.journal.remote import McpStore
from agentd.journal.reports import UsageTotal
from agentd.journal.sqlite import SqliteStore
from agentd.journal.state_server import StateClient
from agentd.journal.store import Retrier
from agentd.journal.summary import RunSummary
from agentd.telemetry.log import Log
from tests.support.fleet import StateServer

pytestmark = pytest.mark.anyio


def noted(value):
    return [Record(1.0, Noted("key", value))]


def replicas(server):
    return [Shared(StateClient(server.call, "name"), 1, Retrier(0, Log(print))) for _ in range(2)]


async def leader(server):
    await (store := McpStore(server.call, "name", is_fleet=True)).open()
    return await Journal.open(store)


@pytest.mark.parametrize("size", [1, 600_000])
async def test_the_first_to_append_wins_and_may_say_so_again(size):
    one, other = replicas(server := StateServer())
    first, second = noted("a" * size), noted({"$blob": "0" * 64})
    assert [await each.append("r", 0, it) for each, it in [(one, first), (other, noted("b" * size)), (one, first)]] == [
        True,
        False,
        True,
    ]
    assert await other.append("r", 1, second)
    assert await one.read("r", 1) == second
    assert await other.read("r", 0) == await (await leader(server)).read("r") == first + second


async def test_a_large_message_goes_through_the_store_until_it_is_swept(monkeypatch):
    one, other = replicas(server := StateServer())
    small, large = Result("x"), Result("x" * LARGEST_INLINE)
    parcels = [await one.wrap(each) for each in (small, large)]
    await one.sweep_parcels()
    assert (len(server.entries), parcels[1].text) == (1, "")
    assert [await other.unwrap(each, Result) for each in parcels] == [small, large]
    monkeypatch.setattr("agentd.fleet.shared._PARCEL_LIFE", -2)
    await one.sweep_parcels()
    assert server.entries == {}


async def test_what_replicas_wrote_is_counted_copied_and_pruned_with_the_rest():
    replica, _ = replicas(server := StateServer())
    records = [Record(1.0, Resolved("ask", Reply(Assistant("Hello."), Usage(3, 4))))]
    await replica.append("r", 0, records)
    (journal := await leader(server)).save(RunSummary("r", "w", "completed", 0, 1))
    await journal.commit()
    assert await journal.usage("workflow") == [UsageTotal("w", 1, 1, Usage(3, 4))]

    await (alone := McpStore(server.call, "name")).open()
    await copy_instance(alone, copy := SqliteStore())
    assert await (await Journal.open(copy)).read("r") == records

    await (journal := await leader(server)).prune(before=2, most=1)
    await journal.commit()
    assert (await replica.read("r", 0), await journal.read("r")) == ([], [])
