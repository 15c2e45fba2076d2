"""What one replica does to runs, slots and state that another has a hand in."""

import asyncio
from functools import partial

import pytest

from agentd.base.events import Signalled
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply, ToolOutput
from agentd.fleet import presence, rescue
from agentd.journal.reports import RunFilter
from agentd.journal.summary import Lineage
from agentd.runtime.control import retry_command
from agentd.runtime.control.ops import RetryRuns
from tests.support.fleet import fleet_settings
from tests.support.flows import chain, graph, sleep, tool, wait
from tests.support.world import checked_settings

pytestmark = [pytest.mark.slow, pytest.mark.anyio]
DONE = ToolOutput("done")


@pytest.fixture
def no_rescue(monkeypatch):
    monkeypatch.setattr(rescue, "OVERDUE", float("inf"))
    monkeypatch.setattr(rescue, "LATE", float("inf"))


def calls(fleet):
    return [(run.id, key) for each in fleet.replicas for run, key, _ in each.started]


def signal(replica, run, payload):
    event = Signalled("go", "test", payload)
    return replica.change(partial(replica.engine.instance.triggers.signal, event, run, Lineage()))


async def statuses(replica, *runs):
    await replica.engine.instance.catch_up()
    return [replica.runs.live[run].status for run in runs]


async def test_a_step_takes_no_turn_and_adds_nothing_to_the_run_s_history(fleet, no_rescue):
    await fleet.of(2, chain(*[tool()] * 20))
    run = await fleet.start(fleet.replicas[0])
    holder, _, call = await fleet.holder_of(run)
    [(before,)] = fleet.sql("SELECT MAX(version) FROM {}.changes")
    for _ in range(20):
        [(version,)] = fleet.sql("SELECT MAX(version) FROM {}.changes")
        call = await fleet.until(lambda: next((each for each in holder.held.values() if not each.done()), None))
        call.set_result(DONE)
    assert ((await fleet.ending(run)).status, version) == ("completed", before)
    history = await holder.engine._temporal.client.get_workflow_handle(holder.workflow_id(run)).fetch_history()
    assert len(history.events) < 20


async def test_a_signal_from_elsewhere_reaches_a_run_and_leaves_its_call_in_flight(fleet):
    await fleet.of(2, chain(tool(), wait()))
    run = await fleet.start(fleet.replicas[0])
    _, other, call = await fleet.holder_of(run)
    await signal(other, run, "early")
    call.set_result(DONE)
    assert ((await fleet.ending(run)).output, len(calls(fleet))) == ("early", 1)


async def test_a_cancel_from_elsewhere_ends_a_run_at_once_and_cuts_its_call_off(fleet):
    await fleet.of(2, chain(tool()))
    run = await fleet.start(fleet.replicas[0])
    holder, other, call = await fleet.holder_of(run)
    await other.change(partial(other.runs.cancel, run, "enough"))
    assert (await other.runs.outcome_of(run)).status == "cancelled"
    await fleet.until(lambda: call.cancelled() and not holder.runs.executing)


@pytest.mark.parametrize(
    ("concurrency", "limits"),
    [({"max_runs": 1}, {}), ({"key": "'same'"}, {}), ({}, {"max_runs": 1})],
    ids=["concurrency", "key", "limits.max_runs"],
)
async def test_a_limit_is_the_fleet_s_and_runs_keep_their_order(fleet, concurrency, limits):
    replicas = await fleet.of(2, chain(tool(), concurrency=concurrency), limits=limits)
    runs = [await fleet.start(replicas[number % 2]) for number in range(4)]
    for place, run in enumerate(runs):
        _, other, call = await fleet.holder_of(run)
        assert await statuses(other, *runs[place:]) == ["running", *["queued"] * (3 - place)]
        call.set_result(DONE)
    await fleet.ending(runs[-1])
    assert [
        run for _, run in sorted((run.updated_at, run.id) for each in replicas for run, _, _ in each.started)
    ] == runs


async def test_a_replica_takes_only_its_capacity_but_a_high_run_does_not_wait(fleet):
    workflows = chain(tool(), concurrency={"max_runs": 9}), chain(tool(), name="urgent", priority="high")
    replicas = await fleet.of(2, *workflows, engine={"capacity": 2})
    runs = [await fleet.start(replicas[0]) for _ in range(5)]
    await fleet.until(lambda: len(calls(fleet)) >= 4)
    _, _, call = await fleet.holder_of(urgent := await fleet.start(replicas[0], "urgent"))
    call.set_result(DONE)
    await fleet.ending(urgent)
    assert [len(each.held) for each in replicas] == [2, 2]
    next(iter(replicas[1].held.values())).set_result(DONE)
    await fleet.until(lambda: {run for run, _ in calls(fleet)} == {*runs, urgent})


async def test_a_pause_at_one_replica_keeps_every_one_from_giving_out_slots(fleet):
    one, other = await fleet.of(2, chain(tool()))

    async def pause(paused):
        one.engine.instance.pause(paused)

    await one.change(partial(pause, True))
    run = await fleet.start(other)
    assert await statuses(one, run) == ["queued"]
    await one.change(partial(pause, False))
    await fleet.holder_of(run)


async def test_a_failed_run_is_retried_from_any_replica_and_repeats_no_finished_call(fleet):
    await fleet.of(2, chain(tool(), tool("read")))
    run = await fleet.start(fleet.replicas[0])
    holder, other, call = await fleet.holder_of(run)
    call.set_result(DONE)
    (await fleet.until(lambda: holder.held.get((run, calls(fleet)[-1][1])) if calls(fleet)[1:] else None)).set_result(
        ToolOutput("no", error="failed")
    )
    assert (await fleet.ending(run)).status == "failed"
    summary = await other.runs.journal.summary(run)
    await other.change(partial(retry_command.retry_one, other.runs, summary, RetryRuns(run=run), "test"))
    (await fleet.holder_of(run))[2].set_result(DONE)
    assert (await fleet.ending(run)).status == "completed"
    assert sorted(call.tool for each in fleet.replicas for _, _, call in each.started) == ["read", "read", "send"]


async def test_a_step_s_cache_is_the_fleet_s(fleet):
    [first] = await fleet.of(1, chain(tool("read", cache={"key": "k", "ttl": "1h"})))
    second = await fleet.join()
    second.runs.capacity = 0
    (await fleet.holder_of(run := await fleet.start(first)))[2].set_result(DONE)
    await fleet.ending(run)
    await first.stop()
    second.runs.capacity = 1
    assert ((await fleet.ending(await fleet.start(second))).output, len(calls(fleet))) == ("done", 1)


async def test_temporal_keeps_a_timer_when_the_replica_that_set_it_is_gone(fleet, no_rescue):
    [first] = await fleet.of(1, chain(sleep("2s")))
    run = await fleet.start(first)
    await fleet.until(lambda: first.logged("run.sleep") and not first.runs.attended)
    await first.stop()
    await fleet.join()
    assert (await fleet.ending(run)).status == "completed"


async def test_a_run_whose_wake_up_or_timer_is_lost_is_found_in_the_store(fleet, monkeypatch):
    monkeypatch.setattr(presence, "BEAT", 0.05)
    monkeypatch.setattr(rescue, "OVERDUE", 0.05)
    [replica] = await fleet.of(1, chain(sleep("50ms")))
    replica.engine._temporal.wake = lambda run: asyncio.sleep(0)
    assert (await fleet.ending(await fleet.start(replica))).status == "completed"
    await fleet.until(lambda: len(replica.logged("fleet.rescue")) == 2)


async def test_a_new_run_that_temporal_gave_to_a_frozen_replica_is_taken_by_the_one_that_woke_it(fleet, monkeypatch):
    monkeypatch.setattr(rescue, "OVERDUE", float("inf"))
    monkeypatch.setattr(rescue, "LATE", 0.05)
    [replica] = await fleet.of(1, chain(tool()))
    replica.engine._temporal.wake = lambda run: asyncio.sleep(0)  # It takes the signal, and delivers nothing here.
    (await fleet.holder_of(run := await fleet.start(replica)))[2].set_result(DONE)
    assert ((await fleet.ending(run)).status, len(replica.logged("fleet.rescue"))) == ("completed", 1)


async def test_a_backlog_of_new_runs_is_left_for_temporal_to_share_out(fleet, no_rescue, monkeypatch):
    [replica] = await fleet.of(1, chain(tool(), concurrency={"max_runs": 20}))
    replica.engine._temporal.wake = lambda run: asyncio.sleep(0)
    runs, rescuer = [await fleet.start(replica) for _ in range(9)], replica.engine._rescuer
    await fleet.until(lambda: rescuer._woken_at.keys() == set(runs))
    monkeypatch.setattr(rescue, "LATE", 0)
    await rescuer._follow_up()
    assert not rescuer._woken_at and not replica.runs.executing


async def test_a_run_stays_with_its_replica_and_its_call_if_its_workflow_is_ended_and_begun_again(fleet):
    await fleet.of(2, chain(tool()))
    _, other, call = await fleet.holder_of(run := await fleet.start(fleet.replicas[0]))
    workflow = other.engine._temporal.client.get_workflow_handle(other.workflow_id(run))
    await workflow.terminate()
    received = []
    for each in fleet.replicas:
        each.runs.receive = partial(_noting, each.runs.receive, received)
    await other.engine._temporal.wake(run)
    await fleet.until(lambda: received)
    call.set_result(DONE)
    assert ((await fleet.ending(run)).status, received[0], len(calls(fleet))) == ("completed", False, 1)


async def _noting(receive, results, run):
    results.append(await receive(run))
    return results[-1]


async def test_a_replica_that_is_too_far_behind_the_log_reads_everything_again(fleet):
    one, other = await fleet.of(2, chain(wait()))
    await other.engine.instance.catch_up()
    gate, fetch = asyncio.Event(), other.engine.store.news

    async def held_back(**how):
        await gate.wait()
        return await fetch(**how)

    other.engine.store.news, other.runs.capacity = held_back, 0
    other.engine._worker.stop_polling()
    runs = [await fleet.start(one) for _ in range(2)]
    await one.change(partial(one.runs.cancel, runs[0], "enough"))
    fleet.sql("DELETE FROM {0}.changes WHERE version < (SELECT MAX(version) FROM {0}.changes)")
    gate.set()
    await other.engine.instance.catch_up()
    assert list(other.runs.live) == runs[1:]


async def test_a_start_that_a_newer_replica_defines_otherwise_is_left_to_that_one(fleet):
    def every(period):
        return graph(start={"kind": "schedule", "every": period}, end={"kind": "finish", "depends_on": "start"})

    [old] = await fleet.of(1, every("1h"))
    changed = fleet_settings(checked_settings(workflows=[every("2h")]), fleet.temporal.address)
    new = await fleet.join(changed.model_copy(update={"agent": fleet.settings.agent}))
    await old.engine.instance.catch_up()
    assert [len(each.engine.instance.triggers.armed) for each in (old, new)] == [0, 1]
    assert [each["start"] for each in old.logged("trigger.superseded")] == ["start"]


async def test_a_subscription_s_queued_run_begins_with_the_latest_content_wherever_it_executes(fleet):
    start = {"kind": "subscribe", "server": "box", "uri": "box://news", "debounce_ms": 0}
    sends = tool(args={"news": "{{steps.start.output.content}}"}, depends_on="start")
    workflow = graph(start=start, sends=sends, end={"kind": "finish", "depends_on": "sends"})
    watcher, _ = await fleet.of(2, workflow | {"concurrency": {"max_runs": 1}})

    async def update(text, unfinished):
        await watcher.change(partial(watcher.engine.watches._on_content, "box", "box://news", text, True))
        assert len(watcher.runs.live) == unfinished

    await update("first", 1)
    _, _, call = await fleet.holder_of(next(iter(watcher.runs.live)))
    await update("second", 2)
    await update("third", 2)
    queued = list(watcher.runs.live)[-1]
    call.set_result(DONE)
    (await fleet.holder_of(queued))[2].set_result(DONE)
    await fleet.ending(queued)
    await watcher.engine.instance.catch_up()
    sent = sorted(call.arguments["news"] for each in fleet.replicas for _, _, call in each.started)
    assert (sent, watcher.runs.live, watcher.runs.held) == (["first", "third"], {}, {})


async def test_a_run_goes_on_where_the_one_that_it_waited_for_ended_without_a_delivery(fleet, no_rescue):
    await fleet.of(2, chain({"kind": "workflow", "name": "child"}), chain(tool(), name="child"))
    parent = await fleet.start(fleet.replicas[0])
    [(child, _)] = await fleet.until(lambda: calls(fleet))
    _, _, call = await fleet.holder_of(child)
    await fleet.until(lambda: not any(parent in each.runs.attended for each in fleet.replicas))
    for each in fleet.replicas:
        each.runs.on_need_of_temporal.clear()
    call.set_result(DONE)
    assert (await fleet.ending(parent)).status == "completed"


async def test_every_replica_shows_a_running_run_s_totals_and_they_take_no_turn(fleet, no_rescue):
    await fleet.of(2, chain({"kind": "think", "prompt": "Hm?"}, tool()))
    run = await fleet.start(fleet.replicas[0])
    holder, other, call = await fleet.holder_of(run)
    version = fleet.sql("SELECT MAX(version) FROM {}.changes")
    call.set_result(Reply(Assistant("Yes."), Usage(100, 10)))
    await fleet.until(lambda: len(calls(fleet)) == 2)
    [listed] = (await other.runs.journal.page(RunFilter(), 10)).runs
    for summary in listed, await other.runs.journal.summary(run):
        assert (summary.steps, summary.usage) == (1, Usage(100, 10))
    assert fleet.sql("SELECT MAX(version) FROM {}.changes") == version
    next(iter(holder.held.values())).set_result(DONE)
    await fleet.ending(run)
    assert fleet.sql("SELECT key FROM {}.state WHERE starts_with(key, 'totals/')") == []


async def test_one_run_s_summary_reads_no_other_run_s_totals(fleet, no_rescue):
    await fleet.of(2, chain(tool()))
    run = await fleet.start(fleet.replicas[0])
    _, other, _ = await fleet.holder_of(run)
    other.runs.journal.put("totals/another", "unreadable")
    assert (await other.runs.journal.summary(run)).status == "running"
