"""How a fleet scales, what a step and a run cost there, and what the loss of a replica holds up."""

import signal
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import cycle, islice, pairwise
from typing import NamedTuple

from benchmarks.contestants import Contestant
from benchmarks.figures.durability import workflow
from benchmarks.measure import Figure
from benchmarks.replicas import MODEL_S, Fleet, SlowTool
from benchmarks.stubs.server import Json
from benchmarks.stubs.tools import TOOL_NAME

CAPACITY = 4
WAVES = 10
STEPS = 100
BURST = 300
CALL_S = 0.5
LONG_RUNS = 12
IDLE_S = 30
_OLD_STEP_MS = 24
"""A replica's CPU time for the same step in release 0.1.0, on the machine that docs/benchmarks.md names."""
_WATCHED_S = 20
_SETTLING_S = 1.5
"""Temporal hears of a run's end a moment after it."""


def _hooked(name: str, **steps: Json) -> Json:
    return workflow(name, {"kind": "webhook", "path": f"/{name}"}, **steps) | {"concurrency": {"max_runs": 1000}}


def _calls(name: str, count: int) -> Json:
    call = {"kind": "mcp.tool", "server": "stub", "tool": TOOL_NAME, "args": {"key": "{{index}}"}}
    return _hooked(name, loop={"kind": "iterate", "max_iterations": count, "body": {"steps": {"call": call}}})


_AGENT = _hooked("agent", agent={"kind": "agent", "instruction": "Look it up."})


def _post_many(fleet: Fleet, path: str, count: int) -> list[str]:
    """Each replica gets its share of the webhooks, as from a load balancer."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(lambda replica: fleet.post(path, replica), islice(cycle(fleet.replicas), count)))


class Load(NamedTuple):
    """What a fleet that is full of agents does, and what one of their runs costs it."""

    runs_a_second: float
    cpu_ms: dict[str, float]
    turn_ms: float
    actions: float


def measure_load(size: int) -> Load:
    with Fleet(size, [_AGENT], "--engine.capacity", str(CAPACITY)) as fleet:
        warm_up, count = size * CAPACITY, size * CAPACITY * WAVES
        fleet.ends_of(_post_many(fleet, "agent", warm_up))
        actions, turn, cpu, began = fleet.actions(), fleet.turn_seconds(), fleet.cpu_seconds(), time.time()
        seconds = fleet.ends_of(_post_many(fleet, "agent", count))[-1]["at"] - began
        cpu_ms, turn_ms = _ms_for_each(count, cpu, fleet.cpu_seconds()), (fleet.turn_seconds() - turn) / count * 1000
        is_done = (len(fleet.model.arrivals), len(fleet.tools.keys)) == (2 * (warm_up + count), warm_up + count)
        fleet.replicas[0].process.require(is_done, "did not make two model calls and one tool call a run")
        return Load(count / seconds, cpu_ms, turn_ms, (fleet.actions() - actions) / count)


under_load = cache(measure_load)


def _ms_for_each(count: int, before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    return {name: (after[name] - before[name]) / count * 1000 for name in after}


@cache
def step_ms() -> dict[str, float]:
    """Of a replica's first run, so its start and the lazy imports count too."""
    with Fleet(1, [_calls("steps", STEPS)]) as fleet:
        cpu = fleet.cpu_seconds()
        [end] = fleet.ends_of(_post_many(fleet, "steps", 1))
        spent = _ms_for_each(STEPS, cpu, fleet.cpu_seconds())
        fleet.replicas[0].process.require(fleet.tools.keys == list(range(STEPS)), f"did not make {STEPS} calls")
        return spent | {"wall": end["duration_ms"] / STEPS}


def burst_runs_a_second() -> float:
    with Fleet(2, [_calls("brief", 1)]) as fleet:
        fleet.ends_of(_post_many(fleet, "brief", 8))
        began = time.time()
        return BURST / (fleet.ends_of(_post_many(fleet, "brief", BURST))[-1]["at"] - began)


@cache
def held_up_s(fault: signal.Signals) -> dict[str, float]:
    """The longest delay of the lost replica's `own` runs, of the `others` under way, and of `new` ones."""
    workflows = [_calls("long", int((_WATCHED_S + 5) / CALL_S)), _calls("brief", 1)]
    with Fleet(3, workflows, tools=SlowTool(CALL_S)) as fleet:
        long_runs = _post_many(fleet, "long", LONG_RUNS)
        fleet.until(lambda: len({each["run_id"] for each in fleet.events("tool.result")}) == LONG_RUNS)
        time.sleep(2)
        lost = max(fleet.replicas, key=lambda replica: len(replica.events("tool.result")))
        own, others = {each["run_id"] for each in lost.events("tool.result")}, [*fleet.replicas]
        others.remove(lost)
        lost.process.require(len(own) < LONG_RUNS, "executed every run")
        lost.process.tree()[0].send_signal(fault)
        struck, posted = time.time(), {}
        for replica in cycle(others):
            if (now := time.time()) > struck + _WATCHED_S:
                break
            posted[fleet.post("brief", replica)] = now
            time.sleep(0.25)
        new = max(end["at"] - posted[end["run_id"]] for end in fleet.ends_of(list(posted))) - CALL_S
        fleet.until(lambda: {each["run_id"] for each in fleet.events("tool.result") if each["at"] > now} >= own)
        gaps = _longest_gaps(fleet, struck, now)
        return {
            "own": max(gaps[run] for run in own),
            "others": max(gaps[run] for run in long_runs if run not in own),
            "new": new,
        }


def _longest_gaps(fleet: Fleet, since: float, until: float) -> dict[str, float]:
    """For each run, the most that a call's result came later than the tool alone would have made it."""
    results = defaultdict[str, list[float]](list)
    for each in fleet.events("tool.result"):
        results[each["run_id"]].append(each["at"])
    spans = {run: [(a, b) for a, b in pairwise(times) if b > since and a < until] for run, times in results.items()}
    return {run: max(b - a for a, b in pairs) - CALL_S for run, pairs in spans.items() if pairs}


@cache
def actions() -> dict[str, float]:
    """Temporal's billable actions. The idle fleet has a schedule, a run asleep, and one that waits for a person."""
    workflows = [
        _hooked("brief"),
        _hooked("naps", sleep={"kind": "sleep", "duration": "2s"}),
        _hooked("sleeps", sleep={"kind": "sleep", "duration": "7d"}),
        _hooked("asks", ask={"kind": "human", "question": "Shall I?"}),
        workflow("yearly", {"kind": "schedule", "cron": "@yearly"}),
        _calls("steps", STEPS),
    ]
    with Fleet(2, workflows) as fleet:

        def of_a_run(path: str) -> float:
            before = fleet.actions()
            fleet.ends_of(_post_many(fleet, path, 1))
            time.sleep(_SETTLING_S)
            return fleet.actions() - before

        brief, steps, naps = map(of_a_run, ["brief", "steps", "naps"])
        for path in "sleeps", "asks":
            _post_many(fleet, path, 1)
        time.sleep(2 * _SETTLING_S)
        before, cpu = fleet.actions(), fleet.cpu_seconds()["replicas"]
        time.sleep(IDLE_S)
        idle_percent = (fleet.cpu_seconds()["replicas"] - cpu) / len(fleet.replicas) / IDLE_S * 100
        day = (fleet.actions() - before) * 86400 / IDLE_S
        return {"step": (steps - brief) / STEPS, "wait": naps - brief, "day": day, "idle": idle_percent}


def actions_an_hour() -> float:
    with Fleet(1, [_calls("long", 1)], tools=SlowTool(IDLE_S + 2)) as fleet:
        runs = _post_many(fleet, "long", 1)
        time.sleep(_SETTLING_S)
        before = fleet.actions()
        fleet.ends_of(runs)
        return (fleet.actions() - before) * 3600 / (IDLE_S + 2)


def _figure(
    name: str, title: str, unit: str, sample: Callable[[], float], target: float | None = None, is_gain: bool = False
) -> Figure:
    return Figure(f"fleet-{name}", title, unit, lambda _: sample(), (), target, rounds=1, is_gain=is_gain)


def _speed_up(size: int, title: str, target: float) -> Figure:
    def sample() -> float:
        return under_load(size).runs_a_second / under_load(1).runs_a_second

    return _figure(f"runs-{size}", title, "ratio", sample, target, is_gain=True)


def _loss(name: str, fault: signal.Signals) -> list[Figure]:
    return [
        _figure(name, f"One replica of three is {name}: its calls' delay", "s", lambda: held_up_s(fault)["own"], 15),
        _figure(f"{name}-others", "The other runs' delay", "s", lambda: held_up_s(fault)["others"], 1),
        _figure(f"{name}-new", "A new run's delay", "s", lambda: held_up_s(fault)["new"], 1),
    ]


def _run_cpu(size: int, part: str = "replicas") -> float:
    return under_load(size).cpu_ms[part]


def _cpu_at_four(_: Contestant) -> float:
    """Each sample is a new pair of fleets, since one replica's figure varies by as much as the target allows."""
    return measure_load(4).cpu_ms["replicas"] / measure_load(1).cpu_ms["replicas"]


_ONE = f"One replica, {CAPACITY} agents at once, on a {MODEL_S:g} s model"
FIGURES = [
    _figure("runs-1", _ONE, "runs/s", lambda: under_load(1).runs_a_second),
    _speed_up(2, "Two replicas, against one", 1.8),
    _speed_up(4, "Four replicas, against one", 3.4),
    _figure("run-cpu", "The replica's CPU time for such a run", "ms", lambda: _run_cpu(1)),
    Figure(
        "fleet-run-cpu-4", "Four replicas' CPU time for it, against one's", "ratio", _cpu_at_four, (), 1.2, rounds=3
    ),
    _figure("run-temporal", "The dev server's CPU time for it, at four", "ms", lambda: _run_cpu(4, "temporal")),
    _figure("run-postgres", "PostgreSQL's CPU time for it, at four", "ms", lambda: _run_cpu(4, "postgres")),
    _figure(
        "turn", "The runs that the turn allows, by how long each has it", "runs/s", lambda: 1000 / under_load(4).turn_ms
    ),
    _figure("burst", f"{BURST} runs of one call, all at once, on two replicas", "runs/s", burst_runs_a_second),
    _figure("step", f"One tool step, over {STEPS}", "ms", lambda: step_ms()["wall"]),
    _figure("step-replica", "The replica's CPU time for it", "ms", lambda: step_ms()["replicas"], _OLD_STEP_MS / 2),
    _figure("step-postgres", "PostgreSQL's CPU time for it", "ms", lambda: step_ms()["postgres"]),
    *_loss("killed", signal.SIGKILL),
    *_loss("frozen", signal.SIGSTOP),
    _figure("actions-step", "Temporal's bill for a step", "actions", lambda: actions()["step"]),
    _figure("actions-run", "For an agent's run", "actions", lambda: under_load(4).actions),
    _figure("actions-wait", "For a sleep within a run", "actions", lambda: actions()["wait"]),
    _figure("actions-hour", "For an hour in which a run executes", "actions", actions_an_hour),
    _figure("actions-day", "For an idle day", "actions", lambda: actions()["day"]),
    _figure("idle", "An idle replica", "% of a core", lambda: actions()["idle"]),
]
