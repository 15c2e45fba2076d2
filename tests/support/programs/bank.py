"""An MCP server over HTTP that holds state and takes payments: `bank.py FOLDER`, on `PORT`.

It has the four `state.*` tools, whose data outlives it, and four that answer with their arguments: `pay` changes
something, `add` does too but destroys nothing, `ensure` is idempotent and `look` is read-only. The first time that
it sees a call with `hold`, it waits for a file of that name in FOLDER. One with `takes` lasts that many
seconds. A file `lose` there costs one put its answer.
"""

import json
import os
import sqlite3
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER, TURN, HELD = Path(sys.argv[1]), threading.Lock(), set()
DB = sqlite3.connect(FOLDER / "state.db", isolation_level=None, check_same_thread=False)
DB.executescript("PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, seq, value)")
HINTS = {
    "pay": {},
    "add": {"destructiveHint": False},
    "ensure": {"idempotentHint": True},
    "look": {"readOnlyHint": True},
    **{f"state.{verb}": {} for verb in ("put", "get", "list", "delete")},
}
LARGEST_REQUEST = 2**21


def state(tool, key=None, seq=None, state=None, prefix=None):
    latest, value = DB.execute("SELECT seq, value FROM state WHERE key = ?", [key]).fetchone() or (0, "null")
    if tool == "state.put":
        if seq > latest:
            DB.execute("REPLACE INTO state VALUES (?, ?, ?)", [key, seq, json.dumps(state)])
        return {"ok": seq > latest, "latest": max(seq, latest)}
    if tool == "state.list":
        return {"keys": [key for (key,) in DB.execute("SELECT key FROM state") if key.startswith(prefix)]}
    if tool == "state.delete":
        DB.execute("DELETE FROM state WHERE key = ?", [key])
    return {"state": json.loads(value)}


def call(params):
    name, arguments = params["name"], params.get("arguments", {})
    with TURN:
        if name.startswith("state."):
            return state(name, **arguments)
        with (FOLDER / "ledger").open("a") as ledger:
            ledger.write(json.dumps({"pid": os.getpid(), "method": "tools/call", "params": params}) + "\n")
        is_held = "hold" in arguments and json.dumps(arguments) not in HELD
        HELD.add(json.dumps(arguments))
    while is_held and not (FOLDER / arguments["hold"]).exists():
        time.sleep(0.05)
    time.sleep(arguments.get("takes", 0))
    return arguments


def outcome(method, params):
    if method == "initialize":
        about = {"name": "bank", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}, "annotations": HINTS[name]} for name in HINTS]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": json.dumps(call(params))}]}}
    return {"error": {"code": -32601, "message": "Not found"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(body := self.rfile.read(int(self.headers["content-length"])))
        if "id" not in message or len(body) > LARGEST_REQUEST:
            return self.send(413 if "id" in message else 202)
        params = message.get("params", {})
        answer = json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome(message["method"], params)})
        if params.get("name") == "state.put" and (FOLDER / "lose").exists():
            return (FOLDER / "lose").unlink()
        return self.send(200, answer)

    def do_GET(self):
        self.send(405)

    def send(self, status, body=""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
