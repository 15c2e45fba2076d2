"""A start that is due again while its last run has not ended."""

import pytest

from agentd.journal.summary import Lineage
from agentd.runtime.triggers.kinds import Missed
from agentd.workflow.replay import first_difference
from tests.runtime.triggers.test_kinds import read, slots
from tests.support.chains import chain, tool
from tests.support.clockwork import bench_fixture  # noqa: F401
from tests.support.command import eventually

pytestmark = pytest.mark.anyio

SUBSCRIBE = {"kind": "subscribe", "server": "feed", "uri": "feed://news", "debounce_ms": 0}


def slow_schedule(concurrency=None, **fields):
    start, nap = {"kind": "schedule", "every": "1s", **fields}, {"kind": "sleep", "duration": "7500ms"}
    return chain("w", start, nap, concurrency=concurrency or {})


@pytest.mark.parametrize(
    ("fields", "times", "scheduled"),
    [
        ({}, [1, 8.5, 16], [1, 8, 16]),
        ({"catch_up": "none"}, [1, 9, 17], [1, 9, 17]),
        ({"catch_up": "all"}, [1, 8.5, 16], [1, 2, 3]),
        ({"overlap": True}, list(range(1, 19)), list(range(1, 19))),
        ({"concurrency": {"max_runs": 1, "on_overflow": "replace"}}, list(range(1, 19)), list(range(1, 19))),
    ],
)
async def test_a_schedule_overlaps_itself_only_if_asked_whatever_the_restarts(bench, fields, times, scheduled):
    for _ in range(6):
        await bench.boot(slow_schedule(**fields))
        await bench.live(3)
    assert (bench.times, slots(bench)) == (times, scheduled)


async def test_times_lost_to_a_long_run_are_reported_at_once_and_then_in_total(bench):
    await bench.boot(slow_schedule())
    bench.triggers.on_missed.append((missed := []).append)
    await bench.live(1)
    reason = f"its run {next(iter(bench.runs.live))} had not ended"
    await bench.live(7.5)
    assert missed == [Missed("w", "s0", 1, reason), Missed("w", "s0", 5, reason)]
    assert [line["missed"] for line in bench.events("trigger.skipped")] == [1, 5]


async def test_a_run_started_by_hand_does_not_hold_a_schedule_up(bench):
    await bench.boot(slow_schedule())
    await bench.runs.start_by_hand("w", {}, "test", Lineage())
    await bench.live(1)
    assert bench.times == [0, 1]


async def queue_updates(bench, *texts):
    """Delivers them while no slot is free."""
    bench.runs.admission.max_runs = 0
    for text in texts:
        read(bench, text)
        await bench.live(1)


async def give_slots(bench):
    bench.runs.admission.max_runs = 8
    await bench.settle()
    for run_id in list(bench.runs.held):
        await bench.triggers.refresh(run_id)
    await bench.live(1)


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_queued_run_takes_in_later_updates_and_its_inputs_follow(bench, restarts):
    start = SUBSCRIBE | {"inputs": {"items": "{{payload.window}}"}, "window": {"samples": 2}}
    await bench.boot(workflow := chain("w", start, output="{{inputs.items}}"))
    await queue_updates(bench, "a", "b", "c")
    [run_id] = bench.runs.live
    if restarts:
        await bench.boot(workflow)
    await give_slots(bench)
    assert bench.outputs == [["b", "c"]]
    entry, records = bench.registry.entries["w"], await bench.runs.journal.read(run_id)
    assert first_difference(run_id, records, entry.workflow, entry.config) is None


async def test_updates_with_different_keys_each_keep_their_run(bench):
    key = {"key": "payload.content.id"}
    await bench.boot(chain("w", SUBSCRIBE, output="{{steps.s0.output.content.v}}", concurrency=key))
    await queue_updates(bench, '{"id": 1, "v": "one"}', '{"id": 2, "v": "old"}', '{"id": 2, "v": "new"}')
    await give_slots(bench)
    assert bench.outputs == ["one", "new"]


async def test_a_run_that_has_begun_keeps_its_content_across_a_restart(bench):
    workflow = chain("w", SUBSCRIBE, {"kind": "sleep", "duration": "5s"}, output="{{steps.s0.output.content}}")
    await bench.boot(workflow)
    for text in "ab":
        read(bench, text)
        await bench.live(1)
        await bench.boot(workflow)
    await bench.live(10)
    assert bench.outputs == ["a", "b"]


@pytest.mark.slow
def test_a_run_that_has_queued_reads_its_resource_again_as_it_begins(agentd, servers):
    server = servers.feed("http")
    report = {"kind": "fail", "message": "<{{steps.s0.output.content}}>"}
    workflow = chain("w", SUBSCRIBE, tool("feed.hold"), report, concurrency={"max_runs": 1})
    config = agentd.config({"mcp": {"servers": [server.entry()]}, "workflows": [workflow]})
    (daemon := agentd.start("-c", config)).wait_for("proc.ready")
    server.put("a")
    server.wait_for_calls()
    server.put("a b")
    daemon.wait_for("run.start", 2)
    server.put("", "hush")
    server.put("b")
    eventually(lambda: server.received("unannounced"))
    server.put("", "release")
    daemon.wait_for("run.end", 2)
    assert [each["error"].split("<")[1] for each in daemon.events("run.end")] == ["a>", "b>"]
    assert (
        "read its resource again"
        in agentd.run("runs", "show", daemon.events("run.end")[1]["run_id"], "-c", config).stdout
    )
