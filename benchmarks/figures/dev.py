"""What `agentd dev` costs: a new client's first answer, and its proxy beside a direct connection and beside nginx."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.contestants import AGENTD, Contestant
from benchmarks.errors import BenchmarkError
from benchmarks.figures.serving import listening
from benchmarks.measure import Figure
from benchmarks.process import start

DIRECT = Contestant("direct")
NGINX = Contestant("nginx")
REQUESTS = 2000
CONNECTIONS = 50
LOAD_S = 3
DOWNLOAD_MIB = 1024

_META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
_NGINX = """
daemon off; master_process off; pid pid; events {{}}
http {{
    access_log off; keepalive_requests 1000000; {temporary}
    {upstream}
    server {{ listen 127.0.0.1:{port}; {locations} }}
}}
"""
_FILES = "sendfile on; root .; location = /small { return 200 'hello'; }"
_UNBUFFERED = "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k;"
_PROXY = 'location / { proxy_pass http://target; proxy_http_version 1.1; proxy_set_header Connection ""; }'


def program(name: str) -> str:
    if not (found := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        raise BenchmarkError(f"the proxy's figures need {name}. On Debian: apt-get install nginx-light wrk")
    return found


@contextmanager
def daemon() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/dev.sock"
        with start([AGENTD.program("agentd"), "dev", "daemon", "--socket", path]) as process:
            while "listening" not in process.stderr:
                process.require(process.running, "did not listen")
                time.sleep(0.01)
            call(path, "daemon", action="info")
            yield path


def call(socket: str, tool: str, **arguments: object) -> Any:
    """As a new client, from its start to its exit."""
    params = {"name": tool, "arguments": arguments, "_meta": _META}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}) + "\n"
    command = [AGENTD.program("agentd"), "dev", "--socket", socket]
    done = subprocess.run(
        command, input=request, capture_output=True, text=True, env={"HOME": str(Path(socket).parent)}
    )
    if done.returncode or (result := json.loads(done.stdout).get("result", {"isError": True})).get("isError"):
        raise BenchmarkError(f"`agentd dev` did not answer {tool}:\n{done.stdout}{done.stderr}")
    return result["structuredContent"]


def mcp_client_ms(_: Contestant) -> float:
    with daemon() as socket:
        began = time.perf_counter()
        call(socket, "proc", action="list")
        return (time.perf_counter() - began) * 1000


def command_ms(_: Contestant) -> float:
    with daemon() as socket, start([AGENTD.program("agentd"), "dev", "status", "--socket", socket]) as process:
        return process.wait() * 1000


@contextmanager
def nginx(locations: str, upstream: str = "") -> Iterator[int]:
    def command(port: int) -> list[str]:
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        config = _NGINX.format(port=port, locations=locations, upstream=upstream, temporary=temporary)
        Path(folder, "nginx.conf").write_text(config)
        return [program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]

    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "big").open("wb") as big:
            big.truncate(DOWNLOAD_MIB * 2**20)
        with listening(command) as port:
            yield port


def through(measure: Callable[[str], float]) -> Callable[[Contestant], float]:
    """The target is nginx in every case. As a proxy it keeps connections and does not buffer, as ours does."""

    def sample(contestant: Contestant) -> float:
        with ExitStack() as stack:
            address = f"127.0.0.1:{stack.enter_context(nginx(_FILES))}"
            if contestant is NGINX:
                upstream = f"{_UNBUFFERED} upstream target {{ server {address}; keepalive {CONNECTIONS}; }}"
                address = f"127.0.0.1:{stack.enter_context(nginx(_PROXY, upstream))}"
            elif contestant is AGENTD:
                socket = stack.enter_context(daemon())
                address = call(socket, "proxy", action="start", id="a", target_url=f"http://{address}")["listen_addr"]
            return measure(address)

    return sample


def latency_us(address: str) -> float:
    with closing(HTTPConnection(address)) as connection:
        for number in range(-100, REQUESTS):
            if number == 0:
                began = time.perf_counter()
            connection.request("GET", "/small")
            if connection.getresponse().read() != b"hello":
                raise BenchmarkError(f"{address} gave the wrong answer")
    return (time.perf_counter() - began) / REQUESTS * 1e6


def load_us(address: str) -> float:
    command = [program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{LOAD_S}s", f"http://{address}/small"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    if not (rate := re.search(r"Requests/sec: +([0-9.]+)", report)) or re.search("Non-2xx|Socket errors", report):
        raise BenchmarkError(f"some of wrk's requests failed:\n{report}")
    return 1e6 / float(rate[1])


def download_s(address: str) -> float:
    with closing(HTTPConnection(address)) as connection:
        began, block = time.perf_counter(), bytearray(2**20)
        connection.request("GET", "/big")
        response = connection.getresponse()
        if sum(iter(lambda: response.readinto(block), 0)) != DOWNLOAD_MIB * 2**20:
            raise BenchmarkError(f"the download from {address} was cut short")
    return time.perf_counter() - began


_PEERS = DIRECT, NGINX
_LOAD = f"The same under wrk, with {CONNECTIONS} connections: a second over the requests in it"
FIGURES = [
    Figure("dev-client", "A new `agentd dev` lists a running daemon's processes", "ms", mcp_client_ms, (), None),
    Figure("dev-status", "`agentd dev status`, with a running daemon", "ms", command_ms, (), None),
    Figure("proxy-latency", "A request through the dev proxy", "µs", through(latency_us), _PEERS, None, rounds=3),
    Figure("proxy-load", _LOAD, "µs", through(load_us), _PEERS, None, rounds=3),
    Figure("proxy-download", "1 GiB through the dev proxy", "s", through(download_s), _PEERS, None, rounds=3),
]
