"""A loop's delay, a `once` that always fires, a subscription that merges nothing, and the instance's own events."""

import pytest

from agentd.runtime.triggers.subscriptions import MOST_HELD_BACK
from tests.support.chains import chain
from tests.support.clockwork import bench_fixture  # noqa: F401

pytestmark = pytest.mark.anyio

EACH_UPDATE = chain("w", {"kind": "subscribe", "server": "s", "uri": "a://b", "coalesce": False})


async def test_a_loops_delay_is_counted_across_a_restart_and_a_clock_step(bench):
    delayed = chain("w", {"kind": "loop", "delay": 60, "interval": 5, "max_iterations": 2})
    await bench.boot(delayed)
    await bench.live(20)
    await bench.boot(delayed)
    await bench.set_clock(1000)
    await bench.live(100)
    assert bench.times == [1060, 1065]


async def test_with_policy_always_once_fires_at_each_start_and_not_at_a_reload(bench):
    for _ in range(2):
        await bench.boot(chain("w", {"kind": "once", "policy": "always"}))
        await bench.triggers.arm(bench.registry.entries["w"])
        await bench.settle()
    assert len(bench.started) == 2


async def test_without_coalesce_each_update_gets_a_run_even_across_a_restart(bench):
    await bench.boot(EACH_UPDATE)
    [trigger] = bench.triggers.subscriptions()
    for text in "abc":
        trigger.on_content(text, announced=True)
    await bench.runs.journal.commit()
    await bench.boot(EACH_UPDATE)
    assert [payload["content"] for payload in bench.payloads] == ["a", "b", "c"]


@pytest.mark.limit("Updates that wait to fire, without `coalesce`")
async def test_of_too_many_updates_that_wait_to_fire_the_oldest_are_dropped_with_a_warning(bench):
    await bench.boot(EACH_UPDATE)
    [trigger] = bench.triggers.subscriptions()
    for number in range(MOST_HELD_BACK + 1):
        trigger.on_content(str(number), announced=True)
    await bench.settle()
    assert [payload["content"] for payload in bench.payloads] == list(range(1, 101))
    assert len(bench.events("trigger.dropped")) == 1
