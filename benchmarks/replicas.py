"""A fleet to measure: Temporal's dev server, PostgreSQL, the stubs and some replicas, all on loopback."""

import asyncio
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Self

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.contestants import ROOT, with_extras
from benchmarks.errors import BenchmarkError
from benchmarks.figures.daemon import cpu_seconds
from benchmarks.process import Process, free_port, start
from benchmarks.stubs.model import ModelStub
from benchmarks.stubs.server import Json, Reply
from benchmarks.stubs.tools import TOOL, ToolStub
from tests.support.postgres import PostgresServer

if TYPE_CHECKING:
    from temporalio.api.history.v1 import HistoryEvent

MODEL_S = 1.0
_LIFETIME_S = 300
_HEARTBEATS = {"operation": "RecordActivityTaskHeartbeat", "service_name": "frontend"}


class SlowModel(ModelStub):
    def respond(self, request: Json) -> Reply | None:
        time.sleep(MODEL_S)
        return super().respond(request)


class SlowTool(ToolStub):
    """Its tool only reads, so a call that was cut off is made again."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def tools(self) -> list[Json]:
        return [TOOL | {"annotations": {"readOnlyHint": True}}]

    def call(self, name: str, arguments: Json) -> Json:
        time.sleep(self._seconds)
        return super().call(name, arguments)


class Replica(NamedTuple):
    process: Process
    webhooks_port: int
    metrics_port: int

    def events(self, name: str) -> list[Json]:
        """Each has the time `at`."""
        lines = (line for line in self.process.stderr.split("\n")[:-1] if f'"event":"{name}"' in line)
        return [each | {"at": datetime.fromisoformat(each["ts"]).timestamp()} for each in map(json.loads, lines)]


class Fleet(ExitStack):
    """Idle replicas. Each has a listener for the workflows' webhooks."""

    def __init__(self, size: int, workflows: list[Json], *flags: str, tools: ToolStub | None = None) -> None:
        super().__init__()
        self._size, self._workflows, self._flags = size, workflows, flags
        self.tools, self.model = tools or ToolStub(), SlowModel(calls=1)

    def __enter__(self) -> Self:
        command = [program(), "--agent.name", "bench", "--workflows", json.dumps(self._workflows), *self._flags]
        with ExitStack() as stack:
            self._http = stack.enter_context(httpx2.Client(trust_env=False, timeout=60))
            self._start_temporal(stack)
            self._postgres = stack.enter_context(PostgresServer(syncs=True))
            command += ["--intelligence", stack.enter_context(self.model).url]
            command += ["--mcp", f"stub={stack.enter_context(self.tools).url}", "--limits.max_runs", "1000"]
            command += ["--engine.kind", "temporal", "--engine.address", self._address]
            command += ["--store.kind", "postgres", "--store.postgres.url", "{{secret:DATABASE_URL}}"]
            self.replicas = [self._start_replica(stack, command) for _ in range(self._size)]
            for replica in self.replicas:
                _until_said(replica.process, "proc.ready")
            self.push(stack.pop_all())
        return self

    def post(self, path: str, replica: Replica) -> str:
        """Starts a run by its webhook, and returns its id."""
        response = self._http.post(f"http://127.0.0.1:{replica.webhooks_port}/{path}", json={})
        replica.process.require(response.is_success, f"answered a webhook with {response.status_code}")
        return response.json()["run"]

    def events(self, name: str) -> list[Json]:
        return sorted((each for replica in self.replicas for each in replica.events(name)), key=lambda it: it["at"])

    def ends_of(self, runs: list[str]) -> list[Json]:
        """Waits until they have all completed."""

        def ends() -> list[Json]:
            return [each for each in self.events("run.end") if each["run_id"] in wanted]

        wanted = set(runs)
        self.until(lambda: len(ends()) == len(runs))
        self.replicas[0].process.require(all(each["status"] == "completed" for each in ends()), "failed a run")
        return ends()

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.replicas[0].process.require(any(each.process.running for each in self.replicas), "did not finish")
            time.sleep(0.5)

    def cpu_seconds(self) -> dict[str, float]:
        server = psutil.Process(self._postgres.pid)
        return {
            "replicas": sum(cpu_seconds(each.process) for each in self.replicas),
            "temporal": cpu_seconds(self._temporal),
            "postgres": sum(sum(each.cpu_times()[:4]) for each in (server, *server.children())),
        }

    def turn_seconds(self) -> float:
        return sum(self._metric(each.metrics_port, "agentd_turn_seconds_total") for each in self.replicas)

    def actions(self) -> float:
        """What Temporal Cloud would have billed so far. A heartbeat is in no history, so the server counts those."""
        from temporalio.client import Client

        async def count() -> int:
            histories = (await Client.connect(self._address)).list_workflows().map_histories()
            return sum([_actions_of(event) async for history in histories for event in history.events])

        heartbeats = self._metric(self._temporal_metrics_port, "service_requests", **_HEARTBEATS)
        return asyncio.run(count()) + heartbeats

    def _metric(self, port: int, name: str, **labels: str) -> float:
        text = self._http.get(f"http://127.0.0.1:{port}/metrics").text
        wanted = "".join(line for line in text.splitlines(keepends=True) if line.startswith(name))
        samples = (each for family in text_string_to_metric_families(wanted) for each in family.samples)
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def _start_temporal(self, stack: ExitStack) -> None:
        if not (found := shutil.which("temporal", path=f"{os.environ['PATH']}:{ROOT / '.peers/temporal/bin'}")):
            raise BenchmarkError("the fleet's figures need the temporal program: see docs/scaling.md")
        port, self._temporal_metrics_port = free_port(), free_port()
        command = ["env", "TEMPORAL_VERSION_CHECK_DISABLED=1", found, "server", "start-dev", "--headless"]
        command += ["--ip", "127.0.0.1", "--port", str(port), "--metrics-port", str(self._temporal_metrics_port)]
        command += ["--disable-config-env", "--disable-config-file"]
        self._temporal, self._address = stack.enter_context(start(command, _LIFETIME_S)), f"127.0.0.1:{port}"
        _until_said(self._temporal, f":{port}")

    def _start_replica(self, stack: ExitStack, command: list[str]) -> Replica:
        webhooks, metrics = free_port(), free_port()
        own = (
            "--webhooks.listen",
            f"http://127.0.0.1:{webhooks}",
            "--observability.metrics_addr",
            f"127.0.0.1:{metrics}",
        )
        process = stack.enter_context(start(["env", f"DATABASE_URL={self._postgres.url}", *command, *own], _LIFETIME_S))
        return Replica(process, webhooks, metrics)


def program() -> str:
    return with_extras().program("agentd")


def _until_said(process: Process, text: str) -> None:
    while text not in process.stderr + process.stdout:
        process.require(process.running, f"did not say {text}")
        time.sleep(0.05)


def _actions_of(event: "HistoryEvent") -> int:
    """By https://docs.temporal.io/cloud/actions. Each workflow starts with a signal, and the two are one action."""
    match event.WhichOneof("attributes").removesuffix("_event_attributes"):
        case "activity_task_started":
            return event.activity_task_started_event_attributes.attempt - 1
        case "workflow_execution_signaled" | "workflow_execution_continued_as_new":
            return 1
        case "activity_task_scheduled" | "timer_started":
            return 1
    return 0
