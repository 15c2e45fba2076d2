"""What a fleet on Temporal gets done beside the local engine, and what a step and a lost leader cost there."""

import json
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache

from benchmarks.contestants import ROOT, Contestant
from benchmarks.errors import BenchmarkError
from benchmarks.figures.daemon import cpu_seconds
from benchmarks.figures.durability import workflow
from benchmarks.measure import Figure
from benchmarks.process import Process, free_port, start
from benchmarks.stubs.model import ModelStub
from benchmarks.stubs.server import Json, Reply
from benchmarks.stubs.state import StateStub
from benchmarks.stubs.tools import TOOL_NAME, ToolStub

RUNS = 96
AT_ONCE = 16
LATENCY_S = 0.5
STEPS = 100
WITH_EXTRA = Contestant("agentd-temporal", (f"{ROOT}[temporal]",))


class SlowModel(ModelStub):
    def respond(self, request: Json) -> Reply | None:
        time.sleep(LATENCY_S)
        return super().respond(request)


@cache
def program() -> str:
    WITH_EXTRA.install()
    return WITH_EXTRA.program("agentd")


def until(process: Process, text: str) -> None:
    while text not in process.stderr + process.stdout:
        process.require(process.running, f"did not say {text}")
        time.sleep(0.05)


@contextmanager
def temporal() -> Iterator[tuple[Process, str]]:
    if not (found := shutil.which("temporal", path=f"{os.environ['PATH']}:{ROOT / '.peers/temporal/bin'}")):
        raise BenchmarkError("the fleet's figures need the temporal program: see docs/scaling.md")
    port = free_port()
    flags = "--headless", "--ip", "127.0.0.1", "--port", str(port), "--disable-config-env", "--disable-config-file"
    with start(["env", "TEMPORAL_VERSION_CHECK_DISABLED=1", found, "server", "start-dev", *flags]) as server:
        until(server, f":{port}")
        yield server, f"127.0.0.1:{port}"


class Contest(ExitStack):
    """Idle daemons: `replicas` of a fleet, or with none, one on the local engine and its `file` store."""

    def __init__(self, replicas: int, work: dict, runs: int) -> None:
        super().__init__()
        self._replicas, self._work, self._runs = replicas, work, runs
        self._lost: Process | None = None

    def __enter__(self) -> "Contest":
        command = program()
        with ExitStack() as stack:
            self.tools, self.model = stack.enter_context(ToolStub()), stack.enter_context(SlowModel(calls=1))
            body = {"steps": {"run": {"kind": "workflow", "name": self._work["name"], "mode": "async"}}}
            every = {"kind": "foreach", "over": [0] * self._runs, "batch": {"parallel": self._runs}, "body": body}
            workflows = [workflow("all", {"kind": "manual"}, every=every), self._work]
            flags = ["--agent.name", "bench", "--workflows", json.dumps(workflows), "--limits.max_runs", str(AT_ONCE)]
            flags += ["--intelligence", self.model.url, "--mcp", f"stub={self.tools.url}"]
            if self._replicas:
                self.server, address = stack.enter_context(temporal())
                flags += ["--engine.kind", "temporal", "--engine.address", address, "--store.mcp.server", "state"]
                flags += ["--mcp", f"state={stack.enter_context(StateStub()).url}"]
            self._folder = stack.enter_context(tempfile.TemporaryDirectory())
            self.daemons = [
                stack.enter_context(start([command, *flags, "--store.file.path", f"{self._folder}/{number}"]))
                for number in range(self._replicas or 1)
            ]
            for daemon in self.daemons:
                until(daemon, "proc.ready")
            self._operate("list")  # It is answered once there is a leader.
            self.push(stack.pop_all())
        return self

    def seconds(self) -> float:
        """From the first run's start to the last one's end."""
        self._operate("start", "all")
        ends = self._ends(self._runs)
        return max(ends.values()) - min(map(_time_of, self._events("run.start")))

    def failover(self, fault: signal.Signals) -> float:
        """From the moment that the leader gets the signal, to the end of the last run that was then under way."""
        [leader] = [each for each in self.daemons if '"fleet.lead"' in each.stderr]
        self._operate("start", "all")
        self._ends(AT_ONCE)
        leader.tree()[0].send_signal(fault)
        struck, begun = time.time(), {each["run_id"] for each in self._events("run.start")}
        self._lost = leader
        return max(at for run, at in self._ends(self._runs).items() if run in begun) - struck

    def _ends(self, runs: int) -> dict[str, float]:
        """When each run ended, once that many have."""
        while len(ends := {each["run_id"]: each for each in self._events("run.end")}) < runs:
            for daemon in self.daemons:
                daemon.require(daemon.running or daemon is self._lost, "did not end every run")
            time.sleep(0.25)
        self.daemons[0].require({each["status"] for each in ends.values()} == {"completed"}, "failed a run")
        return {run: _time_of(each) for run, each in ends.items()}

    def _operate(self, *arguments: str) -> None:
        with start([program(), "runs", *arguments, "--store.file.path", f"{self._folder}/0"]) as command:
            command.wait()

    def _events(self, name: str) -> list[dict]:
        lines = (line for each in self.daemons for line in each.stderr.split("\n")[:-1] if f'"{name}"' in line)
        return [event for event in map(json.loads, lines) if event["workflow"] == self._work["name"]]


def _time_of(event: dict) -> float:
    return datetime.fromisoformat(event["ts"]).timestamp()


def _agents(replicas: int) -> Contest:
    agent = workflow("work", {"kind": "manual"}, agent={"kind": "agent", "instruction": "Look it up."})
    return Contest(replicas, agent | {"concurrency": {"max_runs": AT_ONCE}}, RUNS)


def runs_a_second(replicas: int) -> float:
    with _agents(replicas) as contest:
        seconds = contest.seconds()
        done = len(contest.model.arrivals), len(contest.tools.keys)
        contest.daemons[0].require(done == (2 * RUNS, RUNS), "did not make two model calls and one tool call a run")
    return RUNS / seconds


def failover_s(fault: signal.Signals) -> float:
    with _agents(2) as contest:
        return contest.failover(fault)


@cache
def step_ms() -> dict[str, float]:
    call = {"kind": "mcp.tool", "server": "stub", "tool": TOOL_NAME, "args": {"key": "{{index}}"}}
    loop = {"kind": "iterate", "max_iterations": STEPS, "body": {"steps": {"call": call}}}
    with Contest(1, workflow("work", {"kind": "manual"}, loop=loop), 1) as contest:
        parts = {"replica": contest.daemons[0], "temporal": contest.server}
        before = {name: cpu_seconds(each) for name, each in parts.items()}
        spent = {"wall": contest.seconds()} | {name: cpu_seconds(each) - before[name] for name, each in parts.items()}
        contest.daemons[0].require(contest.tools.keys == list(range(STEPS)), f"did not make {STEPS} calls")
    return {name: seconds / STEPS * 1000 for name, seconds in spent.items()}


def _rate(name: str, title: str, replicas: int) -> Figure:
    return Figure(name, title, "runs/s", lambda _: runs_a_second(replicas), (), target=None, rounds=3)


def _failover(name: str, title: str, fault: signal.Signals) -> Figure:
    return Figure(name, title, "s", lambda _: failover_s(fault), (), target=30)


def _step(name: str, title: str, part: str) -> Figure:
    return Figure(name, title, "ms", lambda _: step_ms()[part], (), target=None, rounds=1)


FIGURES = [
    _rate("runs-local", f"Agent runs on the local engine, {AT_ONCE} at once, on a {LATENCY_S} s model", 0),
    _rate("runs-fleet-1", "The same, on Temporal with one replica", 1),
    _rate("runs-fleet-2", "The same, with two", 2),
    _rate("runs-fleet-3", "The same, with three", 3),
    _failover("fleet-killed", "The longest that a run is held up, when the leader of two is killed", signal.SIGKILL),
    _failover("fleet-frozen", "The same, when it goes silent with its connections open", signal.SIGSTOP),
    _step("fleet-step", f"One tool step on Temporal, over {STEPS}", "wall"),
    _step("fleet-step-replica", "The replica's CPU time for that step", "replica"),
    _step("fleet-step-temporal", "The dev server's CPU time for that step", "temporal"),
]
