import signal
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from agentd.base.events import Signalled
from agentd.journal.summary import Lineage
from agentd.telemetry.prose import describe
from tests.support.chains import chain
from tests.support.clockwork import EPOCH, bench_fixture  # noqa: F401
from tests.support.command import eventually

pytestmark = pytest.mark.anyio

HOUR, DAY = 3600, 86400
NAP = {"kind": "sleep", "duration": "7s"}


def loop(*steps, output=None, **fields):
    return chain("w", {"kind": "loop", **fields}, *steps, output=output)


def schedule(**fields):
    return chain("w", {"kind": "schedule", **fields})


def subscribe(**fields):
    return chain("w", {"kind": "subscribe", "server": "s", "uri": "a://b", **fields})


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def slots(bench):
    return [moment(payload["scheduled"]) - EPOCH for payload in bench.payloads]


def read(bench, text, announced=True):
    [trigger] = bench.triggers.subscriptions()
    trigger.on_content(text, announced)


def contents(bench):
    return [payload["content"] for payload in bench.payloads]


async def send(bench, name, payload):
    reached = await bench.triggers.signal(Signalled(name, "test", payload), None, Lineage())
    await bench.settle()
    return reached


async def test_once_fires_once_for_each_generation(bench):
    counts = []
    for fresh in (False, False, True, False):
        await bench.boot(chain("w", "once"), fresh=fresh)
        counts.append(len(bench.started))
    assert counts == [1, 1, 2, 2]


async def test_a_loop_fires_at_once_then_rests_after_each_end_until_it_is_spent(bench):
    await bench.boot(loop(NAP, interval="10s", max_iterations=3))
    await bench.live(HOUR)
    assert bench.times == [0, 17, 34]
    assert bench.payloads == [{"iteration": 1}, {"iteration": 2}, {"iteration": 3}]
    assert len(bench.events("trigger.done")) == 1


async def test_a_loop_keeps_its_count_and_its_rest_across_restarts(bench):
    workflow = loop(NAP, interval="10s", max_iterations=3)
    for _ in range(20):
        await bench.boot(workflow)
        await bench.live(4)
    assert bench.times == [0, 17, 34]


async def test_a_loop_stays_stopped_once_until_holds(bench):
    workflow = loop(interval="1s", until="last.iteration == 2")
    for _ in range(2):
        await bench.boot(workflow)
        await bench.live(60)
    assert bench.times == [0, 1]


@pytest.mark.parametrize(
    "workflow",
    [
        loop({"kind": "fail", "message": "no"}, interval="1s", backoff={"initial": "2s", "max": "8s"}),
        loop(backoff={"initial": "2s", "max": "8s"}),
        loop(interval="1s", until="last.missing", backoff={"initial": "2s", "max": "8s"}),
    ],
    ids=["failed", "did no work", "until cannot be judged"],
)
async def test_a_loop_backs_off_and_a_restart_does_not_reset_that(bench, workflow):
    for _ in range(2):
        await bench.boot(workflow)
        await bench.live(12)
    assert bench.times == [0, 2, 6, 14, 22]


async def test_a_backoff_may_be_bare_seconds(bench):
    await bench.boot(loop(backoff=2))
    await bench.live(6)
    assert bench.times == [0, 2, 6]


async def test_a_loop_with_no_interval_goes_straight_on_while_it_does_work(bench):
    await bench.boot(loop({"kind": "memory.set", "key": "k", "value": 1}, max_iterations=3))
    await bench.live(0)
    assert bench.times == [0, 0, 0]


async def test_a_run_from_before_a_start_became_a_loop_does_not_count_for_it(bench):
    await bench.boot(chain("w", "once", NAP, output="old"))
    await bench.boot(loop(interval="10s", until="last == 'old'", output="new"))
    await bench.live(10)
    assert bench.outputs == ["new", "old", "new"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"every": "25m"}, [1500, 3000]),
        ({"cron": "*/20 * * * *"}, [1200, 2400, 3600]),
        ({"cron": "@hourly"}, [3600]),
        ({"cron": "0 14 * * *", "tz": "Asia/Kolkata"}, [1800]),
        ({"at": "2027-01-15T09:10", "tz": "Europe/Berlin"}, [600]),
        ({"at": "2027-01-15T08:10Z", "tz": "Europe/Berlin"}, [600]),
    ],
)
async def test_a_schedule_fires_when_due_and_once_whatever_the_restarts(bench, fields, expected):
    for _ in range(6):
        await bench.boot(schedule(**fields, catch_up="none"))
        await bench.live(600)
    assert bench.times == slots(bench) == expected


@pytest.mark.parametrize("gap", ["restart", "suspend"])
@pytest.mark.parametrize(("catch_up", "made_up"), [("none", []), ("one", [180]), ("all", [60, 120, 180])])
async def test_missed_times_follow_catch_up_and_skips_are_logged(bench, gap, catch_up, made_up):
    await bench.boot(workflow := schedule(every="1m", catch_up=catch_up))
    bench.now += 210
    await (bench.boot(workflow) if gap == "restart" else bench.settle())
    await bench.live(30)
    assert slots(bench) == [*made_up, 240]
    assert sum(line["missed"] for line in bench.events("trigger.skipped")) == 3 - len(made_up)


async def test_a_time_that_is_due_on_waking_is_not_skipped_with_the_missed_ones(bench):
    await bench.boot(schedule(every="1m", catch_up="none"))
    bench.now += 181
    await bench.settle()
    assert slots(bench) == [180]


async def test_a_year_of_missed_seconds_makes_up_only_one(bench):
    await bench.boot(schedule(cron="* * * * * *"))
    bench.now += 365 * DAY
    await bench.settle()
    assert slots(bench) == [365 * DAY]


@pytest.mark.slow
@pytest.mark.limit("Times that a schedule makes up")
async def test_times_missed_beyond_the_most_that_are_made_up_are_not_dropped_quietly(bench):
    await bench.boot(schedule(every="1m", catch_up="all"))
    bench.now += 1002 * 60
    await bench.live(0)
    assert slots(bench) == list(range(180, 1003 * 60, 60))
    assert [line["missed"] for line in bench.events("trigger.skipped")] == [2]


@pytest.mark.parametrize("jitter", [30, 300])
async def test_jitter_delays_each_time_differently_and_loses_none(bench, jitter):
    await bench.boot(schedule(every="1m", jitter=jitter, catch_up="none"))
    await bench.live(HOUR)
    delays = [at - slot for at, slot in zip(bench.times, slots(bench), strict=True)]
    assert slots(bench)[:55] == list(range(60, 56 * 60, 60))
    assert all(0 <= delay <= jitter for delay in delays)
    assert len(set(delays)) > 40


@pytest.mark.parametrize("restart_every", [2 * DAY, 600])
@pytest.mark.parametrize(
    ("cron", "begin", "hours", "expected"),
    [
        ("30 1 * * *", "2026-11-01T04:00Z", 30, ["01 05:30", "02 06:30"]),
        ("30 * * * *", "2026-11-01T04:00Z", 4, ["01 04:30", "01 05:30", "01 06:30", "01 07:30"]),
        ("30 1 * * *", "2026-11-01T06:10Z", 30, ["02 06:30"]),
        ("30 2 * * *", "2027-03-14T05:00Z", 30, ["14 07:00", "15 06:30"]),
        ("30 * * * *", "2027-03-14T05:00Z", 3, ["14 05:30", "14 06:30", "14 07:30"]),
    ],
)
async def test_on_daylight_saving_nights_a_fixed_time_fires_once(bench, restart_every, cron, begin, hours, expected):
    bench.now = moment(begin)
    for _ in range(0, hours * HOUR, restart_every):
        await bench.boot(schedule(cron=cron, tz="America/New_York", catch_up="all"))
        await bench.live(min(restart_every, hours * HOUR))
    assert [f"{datetime.fromtimestamp(at, UTC):%d %H:%M}" for at, _ in bench.started] == expected


async def test_a_changed_schedule_does_not_make_up_times_from_before_the_change(bench):
    await bench.boot(schedule(cron="@yearly"))
    bench.now += DAY
    await bench.boot(schedule(cron="@hourly", catch_up="all"))
    await bench.live(HOUR)
    assert bench.times == [DAY + HOUR]


@pytest.mark.slow
def test_a_time_that_passes_while_the_process_is_stopped_fires_when_it_goes_on(agentd):
    daemon = agentd.start("-c", agentd.config({"workflows": [schedule(every="1s")]}))
    daemon.wait_for("run.end")
    daemon.signal(signal.SIGSTOP)
    wake_at = time.time() + 2.2
    eventually(lambda: time.time() > wake_at)
    daemon.signal(signal.SIGCONT)
    daemon.wait_for("trigger.skipped", catch_up="one")
    daemon.wait_for("run.end", count=len(daemon.events("run.end")) + 1, status="completed")
    assert daemon.stop().code == 0


async def test_a_signal_starts_the_workflows_whose_filter_it_passes_with_their_inputs(bench):
    start = {"kind": "signal", "name": "go", "filter": "payload.n > config.least", "inputs": {"n": "{{payload.n}}"}}
    await bench.boot(chain("w", start, output="{{inputs}}"), vars={"least": 1})
    sent = [("go", {"n": 1}), ("stop", {"n": 5}), ("go", "junk"), ("go", {"n": 2})]
    assert [len(await send(bench, *each)) for each in sent] == [0, 0, 0, 1]
    assert bench.outputs == [{"n": 2}]
    assert len(bench.events("trigger.error")) == 1


async def test_inputs_that_cannot_be_made_leave_a_failed_run(bench):
    await bench.boot(chain("w", {"kind": "signal", "name": "go", "inputs": {"n": "{{payload.n}}"}}))
    await send(bench, "go", {})
    [(_, ended)] = bench.ended
    assert ended.status == "failed"
    assert "payload.n" in ended.error


async def test_events_tell_other_workflows_how_a_run_ended(bench):
    def hear(name, on, of):
        start = {"kind": "event", "on": on, "filter": f"payload.workflow in {of}"}
        return chain(name, start, output=name + " {{steps.s0.output.workflow}} {{steps.s0.output.error}}")

    good, bad = chain("good", "once", output=1), chain("bad", "once", {"kind": "fail", "message": "boom"})
    both = ["good", "bad", "glad"]
    await bench.boot(good, bad, hear("glad", "workflow.finished", both), hear("sad", "workflow.failed", both))
    glad, sad = sorted(output for output in bench.outputs if isinstance(output, str))
    assert glad == "glad good null"
    assert sad.startswith("sad bad") and "boom" in sad


async def test_workflows_that_set_each_other_off_are_stopped(bench):
    event = {"kind": "event", "on": "workflow.finished"}
    await bench.boot(chain("first", "once"), chain("a", event), chain("b", event))
    assert len(bench.ended) == 201
    assert "in a row" in bench.events("trigger.dropped")[0]["error"]


def failing_handler(name, **start):
    return chain(name, {"kind": "event", "on": "workflow.failed", **start}, {"kind": "fail", "message": "boom"})


async def test_handlers_that_fail_hear_of_each_other_once(bench):
    await bench.boot(chain("bad", "once", {"kind": "fail", "message": "boom"}), *map(failing_handler, "abc"))
    assert sorted(each["workflow"] for each in bench.payloads if each) == [*"aabb", "bad", "bad", "bad", *"cc"]
    assert not bench.events("trigger.dropped")


async def test_a_failure_is_passed_along_any_number_of_handlers(bench):
    row = [failing_handler(name, filter=f"payload.workflow == '{of}'") for of, name in pairwise("abcde")]
    await bench.boot(chain("a", "once", {"kind": "fail", "message": "boom"}), *row)
    assert [each["workflow"] for each in bench.payloads if each] == [*"abcd"]


async def test_the_newest_in_a_burst_wins_and_the_window_has_them_all(bench):
    await bench.boot(subscribe(window={"samples": 3}))
    read(bench, "first", announced=False)
    await bench.live(1)
    for text in ("1", '{"a": 2}', "three"):
        read(bench, text)
        await bench.live(0.05)
    await bench.live(1)
    assert bench.times == [1.2]
    assert bench.payloads == [{"uri": "a://b", "content": "three", "window": [1, {"a": 2}, "three"]}]


async def test_an_endless_burst_still_fires(bench):
    await bench.boot(subscribe(debounce_ms=1000))
    for number in range(50):
        read(bench, str(number))
        await bench.live(0.5)
    assert bench.times == [10, 20]
    assert contents(bench) == [19, 39]


async def test_a_filter_picks_the_newest_update_that_counts(bench):
    await bench.boot(subscribe(filter="content > 10"))
    for text in ("11", "12", "3"):
        read(bench, text)
    await bench.live(1)
    assert contents(bench) == [12]


async def test_a_pending_update_and_the_window_outlast_a_restart(bench):
    await bench.boot(workflow := subscribe(window={"samples": 5}))
    read(bench, "1", announced=False)
    read(bench, "2")
    await bench.settle()
    for text in ("2", "2", "3"):
        await bench.boot(workflow)
        read(bench, text, announced=False)
        await bench.live(1)
    assert [payload["window"] for payload in bench.payloads] == [[1, 2], [1, 2, 3]]


async def test_a_failed_read_is_no_change_but_a_resource_that_appears_is(bench):
    await bench.boot(subscribe())
    for text in (None, "here", None, "here"):
        read(bench, text, announced=False)
        await bench.live(1)
    assert contents(bench) == ["here"]


async def test_a_schedule_says_when_it_is_next_due_in_its_own_zone(bench):
    await bench.boot(schedule(cron="30 2 * * *", tz="Europe/Berlin"))
    await bench.boot(schedule(at="2020-01-01T00:00"))
    await bench.boot(schedule(at="2020-01-01T00:00"))
    first, _, last = map(describe, bench.events("trigger.armed"))
    assert (first, last) == ("w is next due at 2027-01-16T02:30:00+01:00", "w is never due again")
