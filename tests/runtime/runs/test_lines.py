"""`concurrency.key`: runs with one key go one at a time, in order."""

import pytest

from agentd.base.events import Signalled
from agentd.journal.summary import Lineage
from agentd.runtime.access import Overloaded
from tests.support.chains import chain, operate
from tests.support.clockwork import bench_fixture  # noqa: F401

pytestmark = pytest.mark.anyio


def tickets(*steps, key="inputs.ticket", **concurrency):
    steps = steps or [{"kind": "sleep", "duration": "10s"}]
    return chain("w", "manual", *steps, output="{{inputs.n}}", concurrency={"key": key, **concurrency})


async def start(bench, n, ticket):
    run_id = await bench.runs.start_by_hand("w", {"n": n, "ticket": ticket}, "test", Lineage())
    await bench.settle()
    return run_id


def ends(bench):
    """When each run ended, in seconds after the first began."""
    return [(round(at - bench.started[0][0]), event.output or event.status) for at, event in bench.ended]


async def test_runs_with_one_key_take_turns_across_waits_and_hold_up_no_other(bench):
    await bench.boot(tickets())
    for n, ticket in enumerate("aaba", 1):
        await start(bench, n, ticket)
    assert bench.runs.census() == {"queued": 2, "running": 0, "waiting": 2}
    await bench.live(60)
    assert sorted(ends(bench)) == [(10, 1), (10, 3), (20, 2), (30, 4)]


async def test_the_order_outlasts_restarts_and_a_clock_that_is_set_back(bench):
    await bench.boot(workflow := tickets())
    for n in range(1, 6):
        await start(bench, n, "a")
        await bench.set_clock(-100)
    for _ in range(10):
        await bench.boot(workflow)
        assert bench.runs.census()["waiting"] == 1
        await bench.live(5)
    assert bench.outputs == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [(7, 7.0, True), (7, "7", True), (None, None, False), ("x" * 500, "x" * 501, False), ([1, "a"], [1, "a"], True)],
)
async def test_which_values_are_one_key(bench, first, second, is_same):
    await bench.boot(tickets())
    await start(bench, 1, first), await start(bench, 2, second)
    assert bench.runs.census()["queued"] == is_same


@pytest.mark.parametrize(("cancelled", "left"), [(0, [(10, 2), (20, 3)]), (1, [(10, 1), (20, 3)])])
async def test_a_cancelled_run_gives_up_its_place(bench, cancelled, left):
    await bench.boot(tickets())
    runs = [await start(bench, n, "a") for n in (1, 2, 3)]
    await bench.runs.cancel(runs[cancelled], "no longer wanted")
    await bench.settle()
    await bench.live(60)
    assert ends(bench) == [(0, "cancelled"), *left]


async def test_a_key_that_cannot_be_worked_out_fails_its_run_and_keeps_the_payload(bench):
    await bench.boot(chain("w", {"kind": "signal", "name": "go"}, concurrency={"key": "payload.ticket"}))
    await bench.triggers.signal(Signalled("go", "test", {"other": 1}), None, Lineage())
    await bench.settle()
    [(_, ended)] = bench.ended
    assert (ended.status, bench.payloads) == ("failed", [{"other": 1}])
    assert "concurrency.key: `payload.ticket`" in ended.error


async def test_replace_cancels_only_the_run_with_the_same_key(bench):
    await bench.boot(tickets(on_overflow="replace", max_runs=1))
    for n, ticket in enumerate("aba", 1):
        await start(bench, n, ticket)
    await bench.live(60)
    assert sorted(ends(bench)) == [(0, "cancelled"), (10, 2), (10, 3)]


async def test_drop_refuses_only_a_run_whose_key_is_taken(bench):
    await bench.boot(tickets(on_overflow="drop", max_runs=1))
    await start(bench, 1, "a"), await start(bench, 2, "b")
    with pytest.raises(Overloaded, match="with the key 'a'"):
        await start(bench, 3, "a")


async def test_runs_that_wait_for_their_turn_count_as_queued(bench, monkeypatch):
    monkeypatch.setattr("agentd.runtime.runs.manager.MOST_QUEUED", 2)
    await bench.boot(tickets())
    for n in range(3):
        await start(bench, n, "a")
    with pytest.raises(Overloaded, match="runs are queued"):
        await start(bench, 3, "a")


def test_a_run_that_waits_for_one_behind_it_fails_and_does_not_hang(agentd):
    again = {"kind": "workflow", "name": "w", "inputs": {"again": False}, "when": "inputs.again"}
    first = chain("first", "once", {"kind": "workflow", "name": "w", "inputs": {"again": True}})
    done = agentd.run(
        "-c", agentd.config({"workflows": [first, chain("w", "manual", again, concurrency={"key": "1"})]})
    )
    assert done.code == 1
    assert "concurrency.key" in done.events("proc.exit")[0]["error"]


@pytest.mark.parametrize(("key", "problem"), [("steps.s0.output", "steps"), ("inputs.", "not valid CEL")])
def test_a_wrong_key_is_refused_at_the_start(agentd, key, problem):
    done = agentd.run("-c", agentd.config({"workflows": [tickets(key=key)]}), "--validate-config")
    assert done.code == 2
    assert "concurrency.key" in done.stderr and problem in done.stderr


@pytest.mark.slow
def test_a_daemon_keeps_a_line_through_a_kill_and_shows_who_waits(agentd):
    config = agentd.config({"workflows": [tickets({"kind": "wait", "on": "signal", "signal": "go"})]})
    (daemon := agentd.start("-c", config)).wait_for("proc.ready")
    for n in (1, 2):
        operate(agentd, config, "start", "w", "--inputs", f'{{"n": {n}, "ticket": "T-7"}}')
    daemon.kill()
    (daemon := agentd.start("-c", config)).wait_for("proc.ready")
    assert "its turn" in agentd.run("runs", "list", "-c", config).stdout
    for count in (1, 2):
        [reached] = operate(agentd, config, "signal", "go")["runs"]
        assert daemon.wait_for("run.end", count)["run_id"] == reached
