"""What a heavy run of low priority costs everything else: a reflex, and `/healthz`."""
# ruff: noqa: E501

import json
import re
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.figures.reflex import REFLEX
from benchmarks.measure import Figure
from benchmarks.process import free_port, start
from benchmarks.stubs.server import Json

_DRIVER = """
import http.client, json, statistics, sys, threading, time
from agentd import resource, tool

count, stopped, is_over = 0, threading.Semaphore(0), threading.Event()
stopped_at = None

@resource("sensor://range")
def distance() -> dict:
    return {"cm": 10, "count": count}

@tool(idempotent=True)
def stop() -> str:
    global stopped_at
    stopped_at = time.perf_counter()
    stopped.release()
    return "stopped"

def reflex():
    global count
    time.sleep(0.02)
    count, began = count + 1, time.perf_counter()
    distance.changed()
    stopped.acquire()
    return stopped_at - began

def check_health(port, seconds):
    while not is_over.wait(0.1):
        connection, began = http.client.HTTPConnection("127.0.0.1", port), time.perf_counter()
        connection.request("GET", "/healthz")
        seconds.append(time.perf_counter() - began if connection.getresponse().status == 200 else 1e9)
        connection.close()

@tool()
def idle() -> float:
    return statistics.median(reflex() for _ in range(100))

@tool()
def watch(idle: float, port: int) -> str:
    seconds, checks = [], []
    (checker := threading.Thread(target=check_health, args=(port, checks))).start()
    while not is_over.is_set():
        seconds.append(reflex())
    checker.join()
    slow = statistics.quantiles(seconds, n=100, method="inclusive")[-1]
    print("measured", slow / idle, max(checks), len(seconds), idle, max(seconds), "done", file=sys.stderr)
    return "measured"

@tool()
def over() -> str:
    is_over.set()
    return "over"
"""

_SOURCE = """
import json, sys

def rows(count):
    return [{"id": n * 7919 % count, "name": f"customer {n}", "tags": ["a", "b"], "note": "n" * 40} for n in range(count)]

TEXTS = {
    "yaml": lambda: "".join(f"- id: {n}\\n  name: customer {n}\\n  tags: [a, b]\\n" for n in range(10_300)),
    "append": lambda: "",
    "sort": lambda: json.dumps(rows(50_000)),
    "json": lambda: json.dumps(rows(202_000)),
}
text = TEXTS[sys.argv[1].replace("structured", "json")]()
result = {"content": [{"type": "text", "text": text}]}
result = json.dumps(result | {"structuredContent": {"result": json.loads(text)}} if sys.argv[1] == "structured" else result)
for request in map(json.loads, sys.stdin):
    answer = {
        "initialize": '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}',
        "tools/list": '{"tools":[{"name":"get","inputSchema":{"type":"object"}}]}',
        "tools/call": result,
    }.get(request["method"])
    if "id" in request:
        said = f'"result":{answer}' if answer else '"error":{"code":-32601,"message":"unknown"}'
        print(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},{said}}}', flush=True)
"""


class Load(NamedTuple):
    """A heavy run: the step that follows its call for the data, and how often it is run to get enough samples."""

    title: str
    step: Json
    times: int


_GROW = "CEL: (has(vars.all) ? vars.all : []) + [{'name': string(index)}]"
_APPEND = {"steps": {"add": {"kind": "assign", "writes": "all", "value": _GROW}}}
LOADS = {
    "append": Load(
        "appends to a variable 2,000 times", {"kind": "iterate", "max_iterations": 2000, "body": _APPEND}, 3
    ),
    "yaml": Load("parses 0.5 MB of YAML", {"kind": "parse", "format": "yaml", "text": "{{steps.get.output}}"}, 2),
    "sort": Load("sorts 50,000 rows", {"kind": "sort", "over": "{{steps.get.output}}", "by": "id"}, 4),
    "json": Load("gets 22 MB of JSON", {"kind": "assign", "value": "{{steps.get.output}}"}, 2),
    "structured": Load(
        "gets that as structured content too", {"kind": "assign", "value": "{{steps.get.output.result}}"}, 1
    ),
}


class Beside(NamedTuple):
    reflex: float
    """Its 99th percentile, as a multiple of its median when nothing else runs."""
    health: float
    """The slowest answer of `/healthz`, in seconds."""


def _workflows(load: Load, health_port: int) -> list[Json]:
    def call(tool: str, after: str, **args: object) -> Json:
        return {"kind": "mcp.tool", "depends_on": after, "server": "robot", "tool": tool, "args": args}

    heavy = {
        "start": {"kind": "manual"},
        "get": {"kind": "mcp.tool", "depends_on": "start", "server": "source", "tool": "get"},
        "work": {"depends_on": "get"} | load.step,
        "done": {"kind": "finish", "depends_on": "work", "output": "{{steps.work.output[-1].name}}"},
    }
    again = {"steps": {"run": {"kind": "workflow", "name": "heavy"}}}
    measure = {
        "start": {"kind": "once"},
        "idle": call("idle", "start"),
        "watch": call("watch", "idle", idle="{{steps.idle.output.result}}", port=health_port),
        "load": {"kind": "iterate", "depends_on": "idle", "max_iterations": load.times, "body": again},
        "over": call("over", "load"),
        "done": {"kind": "finish", "depends_on": ["watch", "over"]},
    }
    return [
        {"name": "reflex", "priority": "high", "steps": REFLEX},
        {"name": "heavy", "priority": "low", "steps": heavy},
        {"name": "measure", "steps": measure},
    ]


@cache
def beside(name: str) -> Beside:
    """On a supervised driver over HTTP, with the daemon's store on disk."""
    agentd, port, health_port = AGENTD.program("agentd"), free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        (driver := Path(folder, "robot.py")).write_text(_DRIVER)
        args = ["serve", "mcp", str(driver), "--transport", "http", "--port", str(port)]
        (source := Path(folder, "source.py")).write_text(_SOURCE)
        servers = [
            {"name": "robot", "command": agentd, "args": args, "endpoint": f"http://127.0.0.1:{port}/mcp"},
            {"name": "source", "command": AGENTD.program("python"), "args": [str(source), name]},
        ]
        flags = {"mcp.servers": json.dumps(servers), "workflows": json.dumps(_workflows(LOADS[name], health_port))}
        flags["observability.metrics_addr"] = f"127.0.0.1:{health_port}"
        with start([agentd, *(f"--{key}={value}" for key, value in flags.items())]) as process:
            while not (found := re.search(r"measured (\S+) (\S+) .*done", said := process.stderr)):
                process.require(process.running and '"status":"failed"' not in said, "did not finish its heavy runs")
                time.sleep(0.5)
    return Beside(float(found[1]), float(found[2]))


def _reflex(name: str, _: Contestant) -> float:
    return beside(name).reflex


def _slowest_health(_: Contestant) -> float:
    return max(beside(name).health for name in LOADS)


FIGURES = [
    *(
        Figure(
            f"reflex-beside-{name}",
            f"A reflex's 99th percentile against its idle median, beside a run that {load.title}",
            "ratio",
            partial(_reflex, name),
            (),
            target=5,
            rounds=1,
        )
        for name, load in LOADS.items()
    ),
    Figure("health-beside", "The slowest `/healthz` beside those runs", "s", _slowest_health, (), target=1, rounds=1),
]
