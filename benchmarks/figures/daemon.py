"""What a daemon costs when it has nothing to do: on a new store, and on one crowded with runs."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.figures.durability import workflow
from benchmarks.measure import Figure
from benchmarks.process import Process, start
from benchmarks.stubs.tools import ToolStub

WAITING = 10_000
ENDED = 100_000
IDLE_S = 30
_AT_A_TIME = 10_000

BRIEF = workflow("brief", {"kind": "manual"})
PATIENT = workflow("patient", {"kind": "manual"}, wait={"kind": "wait", "on": "signal", "signal": "go"})
YEARLY = workflow("yearly", {"kind": "schedule", "cron": "@yearly"})


def agentd(folder: str, *workflows: dict) -> list[str]:
    return [AGENTD.program("agentd"), "--store.file.path", folder, "--workflows", json.dumps(workflows)]


@cache
def crowded_store() -> tempfile.TemporaryDirectory:
    """Filled by agentd itself, with jobs that each start many runs."""
    folder = tempfile.TemporaryDirectory()
    for target, code in [(BRIEF, 0)] * (ENDED // _AT_A_TIME) + [(PATIENT, 3)] * (WAITING // _AT_A_TIME):
        body = {"steps": {"run": {"kind": "workflow", "name": target["name"], "mode": "async"}}}
        many = {"kind": "iterate", "max_iterations": _AT_A_TIME, "body": body}
        with start(agentd(folder.name, workflow("fill", {"kind": "once"}, many=many), target)) as process:
            process.wait(expected_code=code)
    return folder


@contextmanager
def ready_daemon(folder: str, unfinished: int, *flags: str) -> Iterator[tuple[Process, float]]:
    began = time.perf_counter()
    with start([*agentd(folder, YEARLY, BRIEF, PATIENT), *flags]) as process:
        while "proc.ready" not in process.stderr:
            process.require(process.running, "did not become ready")
            time.sleep(0.005)
        seconds = time.perf_counter() - began
        process.require(f'"unfinished":{unfinished}}}' in process.stderr, f"did not take on {unfinished} runs")
        yield process, seconds


def cpu_seconds(process: Process) -> float:
    threads = (thread for member in process.tree() for thread in Path(f"/proc/{member.pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def idle_percent(folder: str, unfinished: int) -> float:
    with ToolStub() as tools, ready_daemon(folder, unfinished, "--mcp", f"stub={tools.url}") as (process, _):
        time.sleep(1)
        before = cpu_seconds(process)
        time.sleep(IDLE_S)
        process.require(process.running, "did not stay up")
        return (cpu_seconds(process) - before) / IDLE_S * 100


def start_ms(folder: str, unfinished: int) -> float:
    with ready_daemon(folder, unfinished) as (_, seconds):
        return seconds * 1000


def on_new_store(sample):
    def measure(_: Contestant) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return sample(folder, 0)

    return measure


def on_crowded_store(sample):
    return lambda _: sample(crowded_store().name, WAITING)


_CROWD = f"{WAITING:,} waiting and {ENDED:,} ended runs"
FIGURES = [
    Figure("idle", "An idle daemon", "% of a core", on_new_store(idle_percent), (), target=0.2, rounds=1),
    Figure(
        "idle-crowded", f"The same, with {_CROWD}", "% of a core", on_crowded_store(idle_percent), (), 0.2, rounds=1
    ),
    Figure("start", "A daemon's start, to `proc.ready`", "ms", on_new_store(start_ms), (), target=None),
    Figure("start-crowded", f"The same, with {_CROWD}", "ms", on_crowded_store(start_ms), (), target=None),
]
