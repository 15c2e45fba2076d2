"""Looking at process trees, and a server that does all it can to outlive its owner."""

import shlex
import sys
from contextlib import suppress

import psutil

STUBBORN_SERVER = r"""
import json, os, signal, subprocess, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"])
subprocess.run(["sh", "-c", "sleep 600 &"], start_new_session=True)
print("hello \x1b]0;title\x07 [bold]", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    result = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stubborn", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "tool says \x1b[2J" + os.getenv("KEY", "")}]},
    }.get(request.get("method"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def stubborn_server(folder):
    """Writes the server, and returns its command line."""
    path = folder / "stubborn.py"
    path.write_text(STUBBORN_SERVER)
    return [sys.executable, "-S", str(path)]


def stubborn_flags(folder):
    return ["--mcp-command", f"s={shlex.join(stubborn_server(folder))}", "--limits.kill_grace", "100ms"]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
