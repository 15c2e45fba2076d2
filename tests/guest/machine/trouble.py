"""Tools that harm the guest that they run in. It speaks bare MCP, since the SDK takes a minute to import there."""

import json
import os
import signal
import sys
from pathlib import Path

FROZE = Path("/disk/froze")


def identify():
    return {"boot": Path("/proc/sys/kernel/random/boot_id").read_text(), "pid": os.getpid()}


def freeze_once():
    if not FROZE.exists():
        FROZE.touch()
        os.sync()
        keeper = Path(f"/proc/{os.getppid()}/stat").read_text()
        supervisor = int(keeper.rpartition(")")[2].split()[1])
        os.kill(supervisor, signal.SIGSTOP)
        signal.pause()
    return "It froze at an earlier boot."


def gorge():
    """Takes twice `memory_max`, which the machine itself could spare."""
    return len(b"x" * 256 * 10**6)


TOOLS = {tool.__name__: tool for tool in (identify, freeze_once, gorge)}


def result_of(request):
    if request["method"] == "initialize":
        about = {"name": "trouble", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    if request["method"] == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    return {"content": [{"type": "text", "text": json.dumps(TOOLS[request["params"]["name"]]())}]}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result_of(request)}), flush=True)
