"""What a journal with synced writes costs: a data step, a turn, and space."""

import json
import tempfile
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from benchmarks.contestants import AGENTD, LANGGRAPH, PEER_SCRIPTS, Contestant
from benchmarks.figures.agent_loop import PEERS, TURNS, run_job
from benchmarks.measure import Figure
from benchmarks.process import Process, start

STEPS = 1000


def workflow(name: str, start: dict, **steps: dict) -> dict:
    """The steps in a row, between that start and a finish."""
    chain = {"start": start, **steps, "finish": {"kind": "finish"}}
    linked = {name: chain[name] | {"depends_on": before} for before, name in pairwise(chain)}
    return {"name": name, "steps": chain | linked}


def seconds_between(process: Process, first: str, last: str) -> float:
    times = {event["event"]: event["ts"] for event in map(json.loads, process.stderr.splitlines())}
    return (datetime.fromisoformat(times[last]) - datetime.fromisoformat(times[first])).total_seconds()


def step_us(contestant: Contestant, steps: int = STEPS) -> float:
    if contestant is LANGGRAPH:
        with start([LANGGRAPH.program("python"), str(PEER_SCRIPTS / "run_langgraph.py"), str(steps)]) as process:
            process.wait()
            count, seconds = process.stdout.split()
            process.require(count == str(steps), f"did not count to {steps}")
        return float(seconds) / steps * 1e6
    add = {"kind": "assign", "writes": "count", "value": "CEL: vars.count + 1"}
    counting = workflow(
        "count",
        {"kind": "once"},
        zero={"kind": "assign", "writes": "count", "value": 0},
        loop={"kind": "iterate", "until": f"last >= {steps}", "max_iterations": steps, "body": {"steps": {"add": add}}},
    )
    with start([AGENTD.program("agentd"), "--store.kind", "file", "--workflows", json.dumps(counting)]) as process:
        process.wait()
        process.require(process.stdout.strip() == str(steps), f"did not count to {steps}")
        return seconds_between(process, "proc.ready", "run.end") / steps * 1e6


def step_growth(contestant: Contestant) -> float:
    return step_us(contestant, 10 * STEPS) / step_us(contestant, STEPS)


def turn_ms(contestant: Contestant) -> float:
    _, arrivals = run_job(contestant, TURNS, flags=("--store.kind", "file"))
    return (arrivals[-1] - arrivals[0]) / TURNS * 1000


def store_kb(contestant: Contestant) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run_job(contestant, TURNS, flags=("--store.file.path", folder))
        return sum(path.stat().st_size for path in Path(folder).iterdir()) / 1000


FIGURES = [
    Figure("data-step", "One durable data step, over 1,000", "µs", step_us, (LANGGRAPH,), target=0.2),
    Figure("step-growth", "A step over 10,000, against one over 1,000", "ratio", step_growth, (), target=1.5),
    Figure("durable-turn", "One durable turn, against the peers' plain one", "ms", turn_ms, PEERS, target=0.45),
    Figure("store-size", f"The store after {TURNS} turns", "kB", store_kb, (), target=1000, rounds=1),
]
