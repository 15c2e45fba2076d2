"""A wall clock that is set, under a running instance and between two of its lives."""

import pytest

from agentd.base.effects import UseMemory
from agentd.base.messages import Usage
from agentd.base.outcomes import Deferred
from agentd.journal.summary import Lineage
from agentd.runtime.runs.clock import read_clocks
from agentd.workflow.replay import first_difference
from tests.support.chains import chain, operate, tool
from tests.support.clockwork import EPOCH, bench_fixture  # noqa: F401
from tests.support.command import eventually
from tests.support.faketime import FakeTime
from tests.support.listening import Listening, command
from tests.support.models import error
from tests.support.stores import ended_runs

pytestmark = pytest.mark.anyio

HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
STEPS = pytest.mark.parametrize("step", [-YEAR, -HOUR, 2 * HOUR, YEAR])
NAPPER = chain("w", "once", {"kind": "sleep", "duration": "1h"})
BUDGET = {"intelligence": {"budget": {"windows": [{"per": "day", "tokens": 100}]}}}


def schedule(**fields):
    return chain("w", {"kind": "schedule", **fields})


async def runs_within(bench, seconds):
    before = len(bench.started)
    await bench.live(seconds)
    return len(bench.started) - before


async def assert_ends_after(bench, seconds):
    await bench.live(seconds - 1)
    assert not bench.ended
    await bench.live(1)
    assert [event.status for _, event in bench.ended] == ["completed"]


def test_the_real_clocks_keep_step_with_each_other():
    first, second = read_clocks(), read_clocks()
    assert abs((second.wall - first.wall) - (second.uptime - first.uptime)) < 1
    assert first.boot == second.boot


@STEPS
async def test_a_sleep_lasts_as_long_as_it_was_meant_to(bench, step):
    await bench.boot(NAPPER)
    await bench.live(600)
    await bench.set_clock(step)
    assert [line["step_ms"] for line in bench.events("clock.step")] == [step * 1000]
    await bench.boot(NAPPER)
    await assert_ends_after(bench, 3000)


@STEPS
async def test_a_run_whose_clock_was_set_replays_the_same(bench, step):
    await bench.boot(NAPPER)
    [run_id] = bench.runs.live
    await bench.set_clock(step)
    await bench.live(HOUR)
    entry, records = bench.registry.entries["w"], await bench.runs.journal.read(run_id)
    assert first_difference(run_id, records, entry.workflow, entry.config) is None


async def test_time_in_suspend_is_no_step(bench):
    await bench.boot(NAPPER)
    bench.now += DAY
    await bench.settle()
    assert bench.ended and not bench.events("clock.step")


@STEPS
@pytest.mark.parametrize("has_slot", [True, False])
async def test_a_step_is_not_charged_to_a_deadline(bench, step, has_slot):
    await bench.boot(chain("w", "manual", limits={"deadline": "1m"}))
    runs = bench.runs
    run_id = await runs.start_by_hand("w", {}, "test", Lineage())
    if has_slot:
        await runs.admit()
    bench.now += 10
    await bench.set_clock(step, settle=False)
    await runs.admit()
    run = await runs.loaded(run_id)
    assert run.executed(run.root, bench.now) == (10 if has_slot else 0)


@STEPS
async def test_a_loop_keeps_its_rest(bench, step):
    await bench.boot(chain("w", {"kind": "loop", "interval": "10m"}))
    await bench.live(100)
    await bench.set_clock(step)
    assert len(bench.started) == 1
    assert [await runs_within(bench, each) for each in (499, 1)] == [0, 1]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("steps", [[-HOUR], [DAY, -DAY], [2 * HOUR], [-YEAR]])
@pytest.mark.parametrize(
    "start",
    [
        {"kind": "schedule", "every": "1s"},
        {"kind": "schedule", "cron": "* * * * * *"},
        {"kind": "loop", "interval": "1s"},
    ],
)
async def test_schedules_and_loops_go_on(bench, start, steps, restarts):
    await bench.boot(workflow := chain("w", start))
    for step in steps:
        await bench.set_clock(step, unseen=restarts)
        if restarts:
            await bench.boot(workflow)
        await bench.live(4)
    assert await runs_within(bench, 10) == 10


async def test_a_clock_that_is_a_day_ahead_for_a_moment_fires_nothing_early(bench):
    await bench.boot(schedule(cron="0 12 * * *"))
    await bench.set_clock(DAY)
    await bench.live(4)
    await bench.set_clock(-DAY)
    await bench.live(DAY)
    assert bench.times == [4 * HOUR]


async def test_a_daily_time_is_not_repeated_when_the_clock_is_set_back_over_it(bench):
    await bench.boot(schedule(cron="0 9 * * *"))
    await bench.live(HOUR + 600)
    await bench.set_clock(-HOUR)
    await bench.live(DAY + HOUR)
    assert bench.times == [HOUR, HOUR + DAY]


async def test_a_moment_fires_once_however_far_back_the_clock_is_set(bench):
    await bench.boot(schedule(at="2027-01-15T08:10Z"))
    await bench.live(HOUR)
    await bench.set_clock(-DAY)
    assert (len(bench.started), await runs_within(bench, 2 * DAY)) == (1, 0)


async def reboot_unset(bench, *workflows, off_for, shows=1000.0, **settings):
    """The machine comes up with a clock that is behind, and has it corrected 30 s later."""
    truth = bench.now + off_for
    bench.power_cycle(shows)
    await bench.boot(*workflows, **settings)
    await bench.live(30)
    await bench.set_clock(truth - shows)


@pytest.mark.parametrize("shows", [1000.0, EPOCH + 600], ids=["1970", "the time at shutdown"])
async def test_a_sleep_counts_the_time_for_which_a_machine_with_no_clock_was_off(bench, shows):
    await bench.boot(NAPPER)
    await bench.live(600)
    await reboot_unset(bench, NAPPER, off_for=1200, shows=shows)
    await assert_ends_after(bench, HOUR - 600 - 1200 - 30)


async def test_a_sleep_that_began_before_the_clock_was_first_set_is_not_cut_short(bench):
    await bench.boot(chain("other", "manual"))
    bench.power_cycle(1000.0)
    await bench.boot(chain("w", "manual", {"kind": "sleep", "duration": "1h"}))
    await bench.live(5)
    await bench.runs.start_by_hand("w", {}, "test", Lineage())
    await bench.settle()
    await bench.set_clock(EPOCH + DAY)
    await assert_ends_after(bench, HOUR)


@pytest.mark.parametrize(("off_for", "made_up"), [(600, []), (2 * DAY, [HOUR + DAY, HOUR + 2 * DAY])])
async def test_a_boot_in_1970_makes_up_only_the_times_that_were_missed(bench, off_for, made_up):
    await bench.boot(workflow := schedule(cron="0 9 * * *", catch_up="all"))
    await bench.live(2 * HOUR)
    await reboot_unset(bench, workflow, off_for=off_for)
    await bench.live(60)
    scheduled = [payload["scheduled"] for payload in bench.payloads]
    assert scheduled == [f"2027-01-{15 + at // DAY}T09:00:00Z" for at in [HOUR, *made_up]]


async def test_a_schedule_first_armed_in_1970_has_missed_nothing(bench):
    bench.power_cycle(1000.0)
    await bench.boot(schedule(every="1h", catch_up="all"))
    await bench.set_clock(EPOCH)
    assert await runs_within(bench, HOUR) == 1
    assert not bench.events("trigger.skipped")


@pytest.mark.parametrize("step", [-DAY, DAY])
async def test_a_step_does_not_renew_a_budget(bench, step):
    await bench.boot(chain("w", "manual"), **BUDGET)
    bench.instance.budget.charge("w", Usage(100), bench.now)
    await bench.set_clock(step)
    assert isinstance(bench.instance.budget.refusal(bench.now, "w"), Deferred)


@pytest.mark.parametrize(("off_for", "is_spent"), [(HOUR, True), (DAY, False)])
async def test_a_boot_in_1970_renews_a_budget_only_on_a_new_day(bench, off_for, is_spent):
    await bench.boot(workflow := chain("w", "manual"), **BUDGET)
    bench.instance.budget.charge("w", Usage(100), bench.now)
    await bench.settle()
    await reboot_unset(bench, workflow, off_for=off_for, **BUDGET)
    assert bool(bench.instance.budget.refusal(bench.now, "w")) == is_spent


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_jump_ahead_prunes_nothing_until_it_has_stood_for_a_day(bench, restarts):
    async def is_kept():
        await bench.instance.prune()
        await bench.settle()
        return await ended_runs(bench.runs.journal) != []

    await bench.boot(workflow := chain("w", "once"))
    await bench.set_clock(YEAR, unseen=restarts)
    for _ in range(2):
        await bench.boot(workflow)
        assert await is_kept()
    await bench.live(DAY)
    assert not await is_kept()


@pytest.mark.parametrize(
    ("has_run_before", "shows", "unseen"),
    [(False, 1000.0, False), (False, 1000.0, True), (True, 1000.0, False), (True, EPOCH - YEAR, False)],
    ids=[
        "a first boot in 1970",
        "corrected while agentd is down",
        "a reboot in 1970",
        "a reboot at the firmware's date",
    ],
)
async def test_what_ended_while_the_clock_was_far_behind_is_kept_for_the_retention(
    bench, has_run_before, shows, unseen
):
    async def kept():
        await bench.instance.prune()
        await bench.settle()
        return len(await ended_runs(bench.runs.journal)), await bench.runs.journal.names("dated/")

    workflow = chain("w", "manual")
    if has_run_before:
        await bench.boot(workflow)
    bench.power_cycle(shows)
    await bench.boot(workflow)
    await bench.runs.start_by_hand("w", {}, "test", Lineage())
    bench.runs.journal.put_dated("dated/receipt", {"at": bench.now})
    await bench.live(30)
    await bench.set_clock(EPOCH + HOUR - shows, unseen=unseen)
    for days in (0, 2, 27):
        await bench.live(days * DAY)
        await bench.boot(workflow)
        assert await kept() == (1, ["dated/receipt"])
    await bench.live(3 * DAY)
    assert await kept() == (0, [])


@STEPS
async def test_a_value_in_memory_keeps_its_time_to_live(bench, step):
    await bench.boot(chain("w", "once", {"kind": "memory.set", "key": "k", "value": 1, "ttl": "10m"}))
    await bench.set_clock(step)
    found = []
    for seconds in (599, 1):
        await bench.live(seconds)
        found.append((await bench.instance.use_memory(UseMemory("get", "k"))).value["found"])
    assert found == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("is_seen", [True, False], ids=["while it runs", "while it is down"])
def test_a_restart_after_the_clock_was_set_back_waits_no_longer_than_the_model_asked(agentd, model, is_seen):
    endpoint, clock = model(lambda _: error(429, **{"retry-after": "600"})), FakeTime(agentd.folder)
    thinks = chain("thinks", {"kind": "schedule", "every": "1000h"}, {"kind": "think", "prompt": "Ponder."})
    config = agentd.config({"intelligence": {"endpoints": endpoint.url, "model": "m"}, "workflows": [thinks]})
    daemon = agentd.start("-c", config, env=clock.environment)
    daemon.wait_for("proc.ready")
    operate(agentd, config, "start", "thinks")
    daemon.wait_for("run.wait", on="outage")
    if is_seen:
        clock.set_offset(-DAY)
        daemon.wait_for("clock.step")
    daemon.stop()
    clock.set_offset(-DAY)
    daemon = agentd.start("-c", config, env=clock.environment)
    assert 300_000 < daemon.wait_for("outage.start")["delay_ms"] <= 600_000


@pytest.mark.slow
def test_a_real_daemon_goes_on_through_steps_and_a_restart(agentd, servers):
    server, clock = servers.feed("http"), FakeTime(agentd.folder)
    ticks = chain("ticks", {"kind": "schedule", "every": "200ms"})
    held = chain("held", "manual", tool("feed.hold"), tool("feed.state.list"), limits={"deadline": "10m"})
    config = agentd.config({"mcp": {"servers": [server.entry()]}, "workflows": [ticks, held]})

    def wait_for_ticks(daemon):
        daemon.wait_for("run.end", len(daemon.events("run.end", workflow="ticks")) + 2, workflow="ticks")

    daemon = agentd.start("-c", config, env=clock.environment)
    daemon.wait_for("proc.ready")
    operate(agentd, config, "start", "held")
    server.wait_for_calls()
    for count, offset in enumerate([DAY, 0, -HOUR, 2 * HOUR], 1):
        clock.set_offset(offset)
        daemon.wait_for("clock.step", count)
        wait_for_ticks(daemon)
    server.put("", "release")
    assert daemon.wait_for("run.end", workflow="held")["status"] == "completed"
    daemon.kill()
    clock.set_offset(0)
    wait_for_ticks(agentd.start("-c", config, env=clock.environment))


@pytest.mark.slow
def test_a_late_yes_is_refused_although_the_clock_was_set_back_between_two_requests(tmp_path):
    def id_of(question):
        return eventually(lambda: [it["id"] for it in me.command("request.list") if it["question"] == question])[0]

    with Listening(tmp_path) as agent:
        clock, me = FakeTime(tmp_path), agent.caller()
        agent.agentd.env |= clock.environment
        agent.configure(chain("quiz", "manual", *({"kind": "human", "question": each} for each in ("A?", "B?", "C?"))))
        (daemon := agent.launch()).wait_for("proc.ready")
        task = me.say(command("workflow.run", name="quiz"))
        clock.set_offset(-HOUR)
        daemon.wait_for("clock.step")
        me.command("request.decide", id=id_of("A?"), approve=True)
        agent.runs("approve", id_of("B?"))
        unseen = id_of("C?")
        refusal = me.post("message.send", task=task["id"], text="yes")
        assert f"request.decide with the id {unseen}" in refusal.text
        daemon.stop()
