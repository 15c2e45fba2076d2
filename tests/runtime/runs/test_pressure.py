import pytest

from agentd.base.events import Signalled
from agentd.journal.summary import Lineage
from agentd.runtime.runs.pressure import Pressure
from agentd.telemetry.log import Log
from tests.support.clockwork import bench_fixture  # noqa: F401
from tests.support.durable import chain, tool
from tests.support.shim import shim

pytest_plugins = "tests.support.durable"

MB = 10**6
PRIORITIES = "low", "normal", "high"
GAUGES = """
import shutil
from pathlib import Path
from types import SimpleNamespace
from agentd.runtime import loop
from agentd.runtime.runs import pressure
from agentd.runtime.triggers import registry as triggers
shutil.disk_usage = lambda _: SimpleNamespace(free=int(Path("free").read_text()))
pressure.own_cgroup, pressure.RECHECK = Path.cwd, 0
loop.RECHECK = triggers.RECHECK = 0.02
"""


@pytest.fixture
def gauge(monkeypatch, tmp_path):
    """Sets what a supervisor reads as its disk's `free` bytes, or in a file of its cgroup."""

    def set_to(name, value):
        (tmp_path / "next").write_text(str(value))
        (tmp_path / "next").replace(tmp_path / name)

    shim(monkeypatch, tmp_path, GAUGES)
    for name, value in {"free": 512 * MB, "memory.max": 100, "memory.current": 89, "memory.stat": ""}.items():
        set_to(name, value)
    return set_to


def squeeze(bench):
    """Returns the priorities that are shed, to change at will."""
    shed = ["low", "normal"]
    bench.runs.admission.pressure = Pressure(lambda: (tuple(shed), "it is full"), Log(bench.lines.append))
    return shed


@pytest.mark.slow
def test_a_filling_disk_holds_work_back_by_priority_and_loses_none_to_a_kill(site, gauge):
    site.configure(*(chain(each, priority=each) for each in PRIORITIES))
    gauge("free", 255 * MB)
    daemon = site.daemon()
    low, normal, high = map(site.start, PRIORITIES)
    site.until("completed", high)
    assert site.statuses() == {low: "queued", normal: "queued", high: "completed"}
    daemon.kill()
    assert [(each["workflow"], each["reason"]) for each in daemon.events("pressure.shed", level="warn")] == [
        (name, "the store's disk has 243.2 MiB free") for name in ("low", "normal")
    ]
    daemon = site.daemon()
    daemon.wait_for("pressure.shed", 2)
    gauge("free", 256 * MB)
    daemon.wait_for("run.end", run_id=normal)
    assert (site.statuses()[low], daemon.events("pressure.clear")) == ("queued", [])
    gauge("free", 512 * MB)
    daemon.wait_for("run.end", run_id=low)
    assert len(daemon.events("pressure.clear")) == 1


@pytest.mark.slow
def test_near_the_memory_limit_low_work_in_flight_drains_and_the_next_waits(site, gauge):
    bank = site.with_bank()
    low = chain("low", tool("pay", "rent", "paid"), tool("pay", "tax"), priority="low")
    site.configure(low, chain("normal"))
    daemon, first = site.daemon(), site.start("low")
    bank.wait_for_calls(1)
    gauge("memory.current", 90)
    second = site.start("low")
    assert daemon.wait_for("pressure.shed", workflow="low")["reason"] == "the cgroup is at 90% of its memory limit"
    bank.release("paid")
    site.until("completed", first, site.start("normal"))
    assert site.statuses()[second] == "queued"
    gauge("memory.current", 10)
    daemon.wait_for("run.end", run_id=second)


def test_a_shed_trigger_fires_unprompted_when_the_pressure_clears(site, gauge):
    site.configure(chain("w", start={"kind": "loop", "interval": "1h"}))
    gauge("free", 0)
    daemon = site.daemon()
    daemon.wait_for("pressure.shed")
    assert site.statuses() == {}
    gauge("free", 512 * MB)
    assert daemon.wait_for("run.end")["status"] == "completed"


def test_a_job_with_no_room_on_the_real_disk_says_so_and_can_be_resumed(site):
    site.configure(chain("w", start="once"))
    run = site.job("--run-id", "monday", "--store.file.min_free", "1000000TB")
    assert (run.code, run.status) == (3, "waiting")
    assert "room to run, since the store's disk has" in run.wait_for("proc.exit")["error"]
    assert site.job("--run-id", "monday", "--store.file.min_free", "0").code == 0


def test_each_spell_of_being_held_back_is_told_once():
    lines, readings = [], iter([("low", "normal"), ("low", "normal"), ("low",), ("low", "normal"), ()])
    pressure = Pressure(lambda: (next(readings), "it is full"), Log(lines.append))
    assert [pressure.sheds("w", "normal", now) for now in (0, 0.5, 1, 2, 3, 4)] == [True] * 3 + [False, True, False]
    assert [each["event"] for each in lines if each["event"] == "pressure.shed"] == ["pressure.shed"] * 2


@pytest.mark.anyio
@pytest.mark.parametrize(("catch_up", "fired"), [("all", 3), ("one", 1), ("none", 0)])
async def test_the_slots_of_a_shed_schedule_are_each_fired_or_counted(bench, catch_up, fired):
    await bench.boot(chain("w", start={"kind": "schedule", "every": "1m", "catch_up": catch_up}))
    shed = squeeze(bench)
    bench.now += 200
    await bench.settle()
    assert bench.started == []
    shed.clear()
    bench.now += 1
    await bench.live(0)
    assert (len(bench.ended), sum(each["missed"] for each in bench.events("trigger.skipped"))) == (fired, 3 - fired)


@pytest.mark.anyio
async def test_signals_to_a_shed_workflow_queue_in_order(bench):
    await bench.boot(chain("w", start={"kind": "signal", "name": "go"}))
    shed = squeeze(bench)
    for number in range(3):
        await bench.triggers.signal(Signalled("go", "test", number), None, Lineage())
    await bench.settle()
    assert (bench.payloads, bench.ended) == ([0, 1, 2], [])
    shed.clear()
    await bench.live(1)
    assert len(bench.ended) == 3


@pytest.mark.anyio
async def test_the_updates_to_a_shed_subscription_wait_in_one_run(bench):
    start = {"kind": "subscribe", "server": "s", "uri": "s://inbox", "debounce_ms": 0, "window": {"samples": 3}}
    await bench.boot(chain("w", start=start), mcp={"servers": [{"name": "s", "command": "true"}]})
    shed, [subscription] = squeeze(bench), bench.triggers.subscriptions()
    for letter in "abc":
        subscription.on_content(letter, announced=True)
        await bench.settle()
    assert bench.ended == []
    shed.clear()
    bench.now += 1
    await bench.settle()
    [run_id] = bench.runs.held
    await bench.triggers.refresh(run_id)
    assert (await bench.runs.loaded(run_id)).started.payload["window"] == list("abc")
    await bench.settle()
    assert (len(bench.started), len(bench.ended)) == (1, 1)
