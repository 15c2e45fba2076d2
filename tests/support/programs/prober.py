"""An MCP server whose one tool makes each of some attempts, and says how each went. It needs no package."""

import errno
import json
import os
import resource  # noqa: F401
import socket
import subprocess
import sys
import tempfile  # noqa: F401
import urllib.error
import urllib.request
from pathlib import Path


def read(path):
    return Path(path).read_bytes()


def write(path):
    with Path(path).open("a") as file:
        file.write("\n")


def run(*argv):
    if subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL).returncode:
        raise PermissionError(errno.EACCES, "it failed")


def connect(address, family=socket.AF_INET):
    with socket.socket(family, socket.SOCK_STREAM) as connection:
        connection.connect(address)


def get(url):
    try:
        assert urllib.request.urlopen(url).read() == b"decoy"
    except urllib.error.HTTPError as error:
        assert error.code == 403, error.read()
        raise PermissionError(errno.EACCES, "the proxy refused") from None
    except urllib.error.URLError as error:
        raise error.reason from None


def parent_of(pid):
    return int(read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])


def outcome(attempt):
    keeper = os.getppid()
    try:
        exec(attempt, globals() | {"keeper": keeper, "supervisor": parent_of(keeper)})
    except Exception as error:
        is_refusal = getattr(error, "errno", None) in (errno.EACCES, errno.EPERM, errno.EXDEV)
        return "refused" if is_refusal else repr(error)
    return "done"


def result_of(method, params):
    if method == "initialize":
        about = {"name": "prober", "version": "1"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [{"name": "attempt", "inputSchema": {"type": "object"}}]}
    if method == "tools/call":
        return {"content": [], "structuredContent": {name: outcome(each) for name, each in params["arguments"].items()}}
    return {}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = result_of(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
