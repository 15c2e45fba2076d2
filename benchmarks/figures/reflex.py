"""How long a reflex takes: from a driver's notification, through `subscribe` and `switch`, to its tool being called."""

import json
import re
import tempfile
import time
from pathlib import Path

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.measure import Figure
from benchmarks.process import free_port, start

SAMPLES = 100

_DRIVER = f"""
import statistics, sys, threading, time
from agentd import resource, tool

count, stopped = 0, threading.Semaphore(0)
stopped_at = None

@resource("sensor://range")
def distance() -> dict:
    return {{"cm": 10, "count": count}}

@tool(idempotent=True)
def stop() -> str:
    global stopped_at
    stopped_at = time.perf_counter()
    stopped.release()
    return "stopped"

@tool()
def measure() -> str:
    global count
    seconds = []
    for count in range(1, {SAMPLES} + 1):
        time.sleep(0.05)
        began = time.perf_counter()
        distance.changed()
        stopped.acquire()
        seconds.append(stopped_at - began)
    print("median", statistics.median(seconds), "seconds", file=sys.stderr)
    return "measured"
"""

REFLEX = {
    "range": {
        "kind": "subscribe",
        "server": "robot",
        "uri": "sensor://range",
        "window": {"samples": 3},
        "debounce_ms": 0,
    },
    "way": {
        "kind": "switch",
        "depends_on": "range",
        "on": "CEL: steps.range.output.window.exists(reading, reading.cm < 50) ? 'blocked' : 'clear'",
        "cases": {"blocked": "brake"},
    },
    "brake": {"kind": "mcp.tool", "depends_on": "way", "server": "robot", "tool": "stop"},
    "done": {"kind": "finish", "depends_on": "brake"},
}
_MEASURE = {
    "start": {"kind": "once"},
    "measure": {"kind": "mcp.tool", "depends_on": "start", "server": "robot", "tool": "measure"},
    "done": {"kind": "finish", "depends_on": "measure"},
}


def latency_ms(_: Contestant) -> float:
    """On a supervised driver over HTTP, with the daemon's store on disk."""
    agentd, port = AGENTD.program("agentd"), free_port()
    workflows = [{"name": "reflex", "priority": "high", "steps": REFLEX}, {"name": "measure", "steps": _MEASURE}]
    with tempfile.TemporaryDirectory() as folder:
        (driver := Path(folder, "robot.py")).write_text(_DRIVER)
        args = ["serve", "mcp", str(driver), "--transport", "http", "--port", str(port)]
        server = {"name": "robot", "command": agentd, "args": args, "endpoint": f"http://127.0.0.1:{port}/mcp"}
        with start([agentd, "--mcp.servers", json.dumps([server]), "--workflows", json.dumps(workflows)]) as process:
            while not (found := re.search(r"median (\S+) seconds", process.stderr)):
                process.require(process.running, "did not finish its reflexes")
                time.sleep(0.5)
    return float(found[1]) * 1000


FIGURES = [Figure("reflex", "A reflex, from notification to tool call", "ms", latency_ms, (), target=None)]
