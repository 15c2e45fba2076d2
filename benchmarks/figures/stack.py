"""What `agentd stack` adds to starting services by hand, and how soon `status` answers."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.contestants import AGENTD, BARE_PYTHON, Contestant
from benchmarks.errors import BenchmarkError
from benchmarks.figures.command_line import bare_python_ms
from benchmarks.measure import Figure
from benchmarks.process import ENVIRONMENT, TIMEOUT_S

LAYERS = 3
_POLL_INTERVAL = 0.005


class Project:
    """Web servers in three layers, where each needs all of the layer before."""

    def __init__(self, root: Path, size: int) -> None:
        self._root = root
        self._env = {**ENVIRONMENT, "HOME": str(root)}
        self._command = f"exec {AGENTD.program('python')} -m http.server --bind 127.0.0.1 $PORT"
        with ExitStack() as held:
            ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(size)]
        self._layers = [ports[layer::LAYERS] for layer in range(LAYERS)]
        self._write(".tdk/project.json", {"project": {"name": "bench"}})
        for earlier, layer in zip([[], *self._layers], self._layers, strict=False):
            for port in layer:
                manifest = {"appName": f"s{port}", "port": port, "healthCheckPath": "/"}
                manifest["dependsOn"] = [f"s{each}" for each in earlier]
                manifest["dev"] = {"command": self._command, "watch": ["*.py"]}
                self._write(f"services/main/s{port}/service.json", manifest)

    def stack(self, *arguments: str) -> tuple[float, dict]:
        began, command = time.perf_counter(), [AGENTD.program("agentd"), "stack", *arguments, "--json"]
        done = subprocess.run(command, cwd=self._root, env=self._env, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if done.returncode:
            raise BenchmarkError(f"`agentd stack {arguments[0]}` failed:\n{done.stdout}{done.stderr}")
        return seconds, json.loads(done.stdout)["data"]

    def by_hand(self) -> float:
        """A layer's services start together, as soon as the layer before answers."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": self._root}
        with ExitStack() as started:
            began = time.perf_counter()
            for layer in self._layers:
                for port in layer:
                    server = subprocess.Popen(self._command, shell=True, env=self._env | {"PORT": str(port)}, **quiet)
                    started.enter_context(server)
                    started.callback(server.kill)
                for port in layer:
                    while not answers(port):
                        if time.perf_counter() - began > TIMEOUT_S:
                            raise BenchmarkError("a service that was started by hand never answered")
                        time.sleep(_POLL_INTERVAL)
            return time.perf_counter() - began

    def up(self) -> float:
        seconds, _ = self.stack("up")
        if not all(answers(port) for layer in self._layers for port in layer):
            raise BenchmarkError("`agentd stack up` returned before every service answered")
        return seconds

    def _write(self, name: str, content: object) -> None:
        (self._root / name).parent.mkdir(parents=True)
        (self._root / name).write_text(json.dumps(content, indent=2))


def answers(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/")
        return (response := connection.getresponse()).status == 200 and bool(response.read())
    return False


@contextmanager
def project(size: int) -> Iterator[Project]:
    with tempfile.TemporaryDirectory(prefix="agentd-bench-") as root:
        made = Project(Path(root), size)
        try:
            yield made
        finally:
            made.stack("down")


def overhead_s(size: int, _: Contestant) -> float:
    """The daemon is not running yet, so its start is counted."""
    with project(size) as made:
        by_hand = made.by_hand()
        return made.up() - by_hand


def status_ms(size: int, contestant: Contestant) -> float:
    if contestant is BARE_PYTHON:
        return bare_python_ms()
    with project(size) as made:
        made.up()
        seconds, data = made.stack("status")
        if not data["tilt"]["readiness"]["ready"]:
            raise BenchmarkError(f"the stack was not ready: {data}")
    return seconds * 1000


_UP = "`agentd stack up` for {} services, less the time to start them by hand"
_STATUS = "`agentd stack status --json`, with {} services up"
FIGURES = [
    *(Figure(f"stack-up-{size}", _UP.format(size), "s", partial(overhead_s, size), (), target=1) for size in (3, 30)),
    *(
        Figure(f"stack-status-{size}", _STATUS.format(size), "ms", partial(status_ms, size), (BARE_PYTHON,), target=20)
        for size in (3, 30)
    ),
]
