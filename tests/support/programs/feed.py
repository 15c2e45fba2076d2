"""A quick 2025 MCP server whose resources are files: `feed.py FOLDER`. HTTP if `PORT` is set, otherwise stdio.

Any URI reads the file `content`, and a change to that file is announced. Other files in FOLDER steer it:

  hang_up     close the GET stream, with this many milliseconds as its `retry`
  hiccup      fail the next read
  unreadable  fail every read
  restless    add something new to each read
  hush        announce no change
  silence     let the open streams carry nothing more, as a proxy may
  expire      the same, and forget their sessions too
  refuse      reject subscriptions
  release     let the tool `hold` answer
  dawdle      keep an unsubscription from taking effect yet
  more        the name of another tool
  mute        keep the tool `ask` from asking yet

It is also a state server, and its tool `ask` puts a question to the client, over stdio.
"""

import json
import os
import sys
import threading
import time
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from queue import Empty, Queue

FOLDER, LIFE = Path(sys.argv[1]), os.urandom(8).hex()
CONTENT, WRITING = FOLDER / "content", threading.Lock()
STATE, SUBSCRIBED, OUTGOING, ANSWERS = {}, set(), defaultdict(Queue), defaultdict(Queue)
SILENCED, EXPIRED = set(), set()
TOOLS = "state.put", "state.get", "state.list", "state.delete", "hold", "ask"


def taken(name):
    """The text of a file that counts only once."""
    if not (path := FOLDER / name).exists():
        return None
    text = path.read_text()
    path.unlink()
    return text


def call(session, tool, key=None, seq=0, state=None, prefix="", text=""):
    match tool:
        case "state.put":
            if ok := seq > STATE.get(key, (0,))[0]:
                STATE[key] = seq, state
            return {"ok": ok, "latest": STATE[key][0]}
        case "state.get":
            return {"state": STATE.get(key, (0, None))[1]}
        case "state.list":
            return {"keys": [each for each in list(STATE) if each.startswith(prefix)]}
        case "state.delete":
            STATE.pop(key, None)
        case "hold":
            while not (FOLDER / "release").exists():
                time.sleep(0.01)
        case "ask":
            while (FOLDER / "mute").exists():
                time.sleep(0.01)
            form = {"message": text, "requestedSchema": {"type": "object", "properties": {"word": {"type": "string"}}}}
            OUTGOING[session].put({"id": text, "method": "elicitation/create", "params": form})
            return ANSWERS[text].get()
    return {"done": True}


def result_of(session, method, params):
    match method:
        case "initialize":
            about, offers = (
                {"name": "feed", "version": "1"},
                {"tools": {"listChanged": True}, "resources": {"subscribe": True}},
            )
            return {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": about}
        case "tools/list":
            more = [path.read_text() for path in FOLDER.glob("more")]
            return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in [*TOOLS, *more]]}
        case "tools/call":
            return {
                "content": [{"type": "text", "text": json.dumps(call(session, params["name"], **params["arguments"]))}]
            }
        case "resources/subscribe" if not (FOLDER / "refuse").exists():
            SUBSCRIBED.add((session, params["uri"]))
            return {}
        case "resources/unsubscribe":
            while (FOLDER / "dawdle").exists():
                time.sleep(0.01)
            SUBSCRIBED.discard((session, params["uri"]))
            return {}
        case "resources/read" if taken("hiccup") is None and not (FOLDER / "unreadable").exists():
            noise = os.urandom(8).hex() if (FOLDER / "restless").exists() else ""
            return {"contents": [{"uri": params["uri"], "text": CONTENT.read_text() + noise}]}
    return None


def answer(message, session=None):
    entry = {"pid": os.getpid(), "method": message.get("method"), "params": message.get("params", {})}
    with WRITING, (FOLDER / "ledger").open("a") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    if "method" not in message:
        return ANSWERS[message["id"]].put(message["result"])
    if "id" not in message:
        return None
    result = result_of(session, message["method"], entry["params"])
    outcome = {"error": {"code": -32601, "message": "Not now"}} if result is None else {"result": result}
    return {"id": message["id"], **outcome}


def encoded(message):
    return json.dumps({"jsonrpc": "2.0", **message})


def announce_changes(last):
    while True:
        time.sleep(0.01)
        for fault, sessions in (("silence", SILENCED), ("expire", EXPIRED)):
            if taken(fault) is not None:
                sessions.update(session for session, _ in list(SUBSCRIBED))
                answer({"method": fault})
        if last == (last := CONTENT.read_text()):
            continue
        if (FOLDER / "hush").exists():
            answer({"method": "unannounced"})
            continue
        for session, uri in list(SUBSCRIBED):
            if session not in SILENCED | EXPIRED:
                OUTGOING[session].put({"method": "notifications/resources/updated", "params": {"uri": uri}})


def serve_stdio():
    def write():
        for message in filter(None, iter(OUTGOING[None].get, ...)):
            print(encoded(message), flush=True)

    threading.Thread(target=write, daemon=True).start()
    for line in sys.stdin:
        threading.Thread(
            target=lambda text: OUTGOING[None].put(answer(json.loads(text))), args=[line], daemon=True
        ).start()
    os._exit(0)


def serve_http(port):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        @cached_property
        def session(self):
            return self.headers["mcp-session-id"] or f"{LIFE}-{os.urandom(4).hex()}"

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if not self.session.startswith(LIFE) or self.session in EXPIRED:
                return self.begin(404)
            reply = answer(message, self.session)
            self.begin(200 if reply else 202)
            return self.wfile.write(encoded(reply).encode() if reply else b"")

        def do_GET(self):
            if not self.session.startswith(LIFE):
                return self.begin(404)
            OUTGOING[self.session].queue.clear()  # What was announced with no stream open is lost.
            self.begin(200, "text/event-stream")
            while (retry := taken("hang_up")) is None:
                try:
                    self.wfile.write(f"data: {encoded(OUTGOING[self.session].get(timeout=0.1))}\n\n".encode())
                except Empty:
                    continue
            return self.wfile.write(f"retry: {retry}\nevent: bye\ndata: bye\n\n".encode())

        def begin(self, status, kind="application/json"):
            self.send_response(status)
            self.send_header("content-type", kind)
            self.send_header("mcp-session-id", self.session)
            self.end_headers()

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


threading.Thread(target=announce_changes, args=[CONTENT.read_text()], daemon=True).start()
serve_http(int(os.environ["PORT"])) if "PORT" in os.environ else serve_stdio()
