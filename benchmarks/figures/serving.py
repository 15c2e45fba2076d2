"""What a served function costs: a `tools/call` beside the SDK's own server, and plain HTTP under load."""

import json
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException

from benchmarks.contestants import AGENTD, PEER_SCRIPTS, Contestant
from benchmarks.errors import BenchmarkError
from benchmarks.measure import Figure
from benchmarks.process import ENVIRONMENT, TIMEOUT_S, free_port, start

MCP_SDK = Contestant("mcp-sdk", ("mcp==2.4.1", "pydantic==2.14.4"))
WARM_UP = 100
CALLS = 1000
CONNECTIONS = 100
LOAD_S = 5

_MODULE = str(PEER_SCRIPTS / "serve_agentd.py")
_VERSION = "2026-07-28"
_META = {"io.modelcontextprotocol/protocolVersion": _VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
_HEADERS = {
    "content-type": "application/json",
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": _VERSION,
    "mcp-method": "tools/call",
    "mcp-name": "add",
}

Exchange = Callable[[bytes], bytes]


def mcp_command(contestant: Contestant, port: int | None = None) -> list[str]:
    if contestant is MCP_SDK:
        return [MCP_SDK.program("python"), str(PEER_SCRIPTS / "serve_mcp_sdk.py"), *([str(port)] if port else [])]
    flags = ["--transport", "http", "--port", str(port)] if port else []
    return [AGENTD.program("agentd"), "serve", "mcp", _MODULE, *flags]


def call_us(contestant: Contestant, exchange: Exchange) -> float:
    for number in range(-WARM_UP, CALLS):
        if number == 0:
            began = time.perf_counter()
        params = {"name": "add", "arguments": {"a": number, "b": 1}, "_meta": _META}
        request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        try:
            answer = json.loads(exchange(json.dumps(request).encode()))
        except (OSError, HTTPException, ValueError) as error:
            raise BenchmarkError(f"{contestant.name} did not answer a tools/call: {error}") from None
        if answer.get("result", {}).get("structuredContent") != {"result": number + 1}:
            raise BenchmarkError(f"{contestant.name} did not add {number} and 1: {answer}")
    return (time.perf_counter() - began) / CALLS * 1e6


def stdio_call_us(contestant: Contestant) -> float:
    def exchange(request: bytes) -> bytes:
        server.stdin.write(request + b"\n")
        server.stdin.flush()
        return server.stdout.readline()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(mcp_command(contestant), cwd=home, env={**ENVIRONMENT, "HOME": home}, **pipes) as server,
    ):
        (timer := threading.Timer(TIMEOUT_S, server.kill)).start()
        try:
            return call_us(contestant, exchange)
        finally:
            timer.cancel()
            server.kill()


@contextmanager
def listening(command_for: Callable[[int], list[str]]) -> Iterator[int]:
    port = free_port()
    with start(command_for(port)) as process:
        while not is_open(port):
            process.require(process.running, "did not listen")
            time.sleep(0.02)
        yield port


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def http_call_us(contestant: Contestant) -> float:
    def exchange(request: bytes) -> bytes:
        connection.request("POST", "/mcp", request, _HEADERS)
        return connection.getresponse().read()

    with listening(partial(mcp_command, contestant)) as port, closing(HTTPConnection("127.0.0.1", port)) as connection:
        return call_us(contestant, exchange)


def requests_a_second(_: Contestant) -> float:
    if not (wrk := shutil.which("wrk")):
        raise BenchmarkError("the figure serve-http needs wrk. On Debian: apt-get install wrk")
    with listening(lambda port: [AGENTD.program("agentd"), "serve", "http", _MODULE, "--port", str(port)]) as port:
        flags = "-t1", f"-c{CONNECTIONS}", f"-d{LOAD_S}s", "-s", PEER_SCRIPTS / "add.lua"
        done = subprocess.run([wrk, *flags, f"http://127.0.0.1:{port}/function/add"], capture_output=True, text=True)
    match done.stdout.split()[-3:]:
        case [answers, seconds, "0"] if done.returncode == 0 and int(answers):
            return int(answers) / float(seconds)
    raise BenchmarkError(f"some of wrk's requests failed:\n{done.stdout}{done.stderr}")


_LOAD = f"`serve http` under wrk, with {CONNECTIONS} connections; higher is better"
FIGURES = [
    Figure("serve-stdio", "A served `tools/call`, on stdio", "µs", stdio_call_us, (MCP_SDK,), target=1),
    Figure("serve-mcp", "The same, over HTTP", "µs", http_call_us, (MCP_SDK,), target=1),
    Figure("serve-http", _LOAD, "requests a second", requests_a_second, (), target=None, rounds=3),
]
