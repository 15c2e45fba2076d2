"""Decoys for a sandboxed program to try, and a job that has a server try them."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from agentd.process.sandbox.policy import Sandbox
from agentd.process.sandbox.support import why_unenforceable
from tests.support.command import COMMAND, PATIENCE

SYSTEM_PYTHON = "/usr/bin/python3"
"""Any user can run it, wherever the tests' own is."""
NOBODY = 65534
_AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
_AS_NOBODY += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]  # To read an agentd in root's home.

_LACK = why_unenforceable(Sandbox(network=["localhost"]))
needs_sandbox = pytest.mark.skipif(bool(_LACK), reason=str(_LACK))
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def web_decoy(host="127.0.0.1"):
    """An HTTP server that answers "decoy". It has its `url`, and the `requests` that it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append((self.requestline, dict(self.headers)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"decoy")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return serving(Handler, host)


@contextmanager
def serving(handler, host="127.0.0.1"):
    with ThreadingHTTPServer((host, 0), handler) as server:
        server.requests, server.url = [], f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def calling(server, tool, args):
    """The workflows of a job that makes one call, and prints its result."""
    call = {"kind": "mcp.tool", "depends_on": "start", "server": server, "tool": tool, "args": args}
    done = {"kind": "finish", "depends_on": "call", "output": "{{steps.call.output}}"}
    return [{"name": "job", "steps": {"start": {"kind": "once"}, "call": call, "done": done}}]


def probe(folder, attempts, sandbox, *flags, as_nobody=False, env=None, server=None, prefix=(), **settings):
    """Has a declared server make the attempts, which are Python. Gives "done", "refused" or the error for each."""
    script = shutil.copy(Path(__file__).with_name("programs") / "prober.py", folder)
    prober = {"name": "prober", "command": SYSTEM_PYTHON, "args": ["-I", script], "protocol": "legacy"}
    if sandbox is not None:
        prober["sandbox"] = sandbox | {"read": [script, *sandbox.get("read", [])]}
    settings |= {"mcp": {"servers": [prober | (server or {})]}, "workflows": calling("prober", "attempt", attempts)}
    (folder / "agentd.yaml").write_text(json.dumps(settings))
    if as_nobody:
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", folder], check=True)
    argv = [*prefix, *(_AS_NOBODY if as_nobody else []), COMMAND, "-c", "agentd.yaml", *flags]
    env = {"PATH": "/usr/bin:/bin:/usr/sbin", "HOME": str(folder), "PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
