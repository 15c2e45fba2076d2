"""MCP servers to test against. The `servers` fixture makes them:

server = servers.stub("http")       # Or .sdk, .everything, .filesystem. An HTTP one is now listening.
agentd.run(*job(model, *server.flags))
server.restart()                    # On the same port.
server.calls                        # What it received, over all its lives.
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.command import eventually

TRANSPORTS = ["stdio", "http"]
_PROGRAMS = Path(__file__).with_name("programs")
_PEERS = Path(__file__).parents[2] / ".peers/node_modules/@modelcontextprotocol"


class McpServer:
    """What every server has. Only the stub and the SDK server keep a ledger."""

    def __init__(self, name, argv, folder):
        self.name = name
        self.argv = list(map(str, argv))
        self._folder = folder

    @property
    def ledger(self):
        """Each message received, as `pid`, `method` and `params`."""
        path = self._folder / "ledger"
        return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []

    def received(self, method):
        return [entry["params"] for entry in self.ledger if entry["method"] == method]

    @property
    def calls(self):
        """Each tool call, as `name`, `arguments` and `_meta`."""
        return self.received("tools/call")

    @property
    def called(self):
        return [call["name"] for call in self.calls]

    def wait_for_calls(self, count=1):
        eventually(lambda: len(self.calls) >= count)

    def put(self, text, name="content"):
        """Writes one of a feed's files, all at once."""
        (draft := self._folder / "draft").write_text(text)
        draft.replace(self._folder / name)

    def remove(self, name):
        (self._folder / name).unlink()

    def behave(self, **quirks):
        """Sets the stub's quirks, from its next start on."""
        (self._folder / "quirks").write_text(json.dumps(quirks))


class StdioServer(McpServer):
    """A program for agentd to start."""

    @property
    def flags(self):
        return ["--mcp-command", f"{self.name}={shlex.join(self.argv)}"]

    def entry(self, **settings):
        """An item for `mcp.servers`."""
        return {"name": self.name, "command": self.argv[0], "args": self.argv[1:], **settings}

    def kill(self):
        os.kill(self.ledger[-1]["pid"], signal.SIGKILL)


class HttpServer(McpServer):
    """A process on loopback. Its port stays its own while it is down, and then refuses connections."""

    def __init__(self, name, argv, folder):
        super().__init__(name, argv, folder)
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.process = None
        if sys.platform != "linux":  # Only Linux lets a server bind beside it.
            self._reservation.close()

    @property
    def flags(self):
        return ["--mcp", f"{self.name}={self.url}"]

    def entry(self, **settings):
        """An item for `mcp.servers`."""
        return {"name": self.name, "endpoint": self.url, **settings}

    def start(self):
        env = {"PATH": os.environ["PATH"], "PORT": str(self.port)}
        with (self._folder / "output").open("a") as output:
            self.process = subprocess.Popen(self.argv, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        eventually(self._is_listening)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def close(self):
        self.kill()
        self._reservation.close()

    def _is_listening(self):
        assert self.process.poll() is None, (self._folder / "output").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Servers(ExitStack):
    """Makes servers, and at the end kills those that it started."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def stub(self, transport="stdio", name="stub", start=True, **quirks):
        """Starts in milliseconds. `programs/stub.py` lists its tools and quirks."""
        files = self._folder / name / "ledger", self._folder / name / "quirks"
        argv = [sys.executable, "-I", "-S", _PROGRAMS / "stub.py", *files]
        return self._make(transport, name, argv, start, **quirks)

    def sdk(self, transport="stdio", name="sdk", start=True):
        """Speaks 2026-07-28 too, and costs a second to start."""
        argv = [sys.executable, "-I", _PROGRAMS / "sdk.py", self._folder / name / "ledger"]
        return self._make(transport, name, argv, start)

    def feed(self, transport="stdio", name="feed", start=True, sdk=False):
        """Its resource reads `first` until `put`. See `programs/feed.py`, or with `sdk`, `programs/sdk_feed.py`."""
        program = [_PROGRAMS / "sdk_feed.py"] if sdk else ["-S", _PROGRAMS / "feed.py"]
        server = self._make(transport, name, [sys.executable, "-I", *program, self._folder / name], start=False)
        server.put("first")
        if start and transport == "http":
            server.start()
        return server

    def everything(self, transport="stdio", name="everything", start=True):
        argv = [*_node("server-everything"), "streamableHttp" if transport == "http" else "stdio"]
        return self._make(transport, name, argv, start)

    def filesystem(self, root, name="fs"):
        """It speaks only stdio."""
        return self._make("stdio", name, [*_node("server-filesystem"), root], start=False)

    def _make(self, transport, name, argv, start, **quirks):
        (folder := self._folder / name).mkdir()
        server = {"stdio": StdioServer, "http": HttpServer}[transport](name, argv, folder)
        server.behave(**quirks)
        if transport == "http":
            self.callback(server.close)
            if start:
                server.start()
        return server


def declare(*entries):
    """The flags that declare these `entry()` items."""
    return ["--mcp.servers", json.dumps(entries)]


def _node(package):
    script = _PEERS / package / "dist/index.js"
    if not (node := shutil.which("node")) or not script.exists():
        pytest.skip(f"needs Node and npm's {package}: run `make peers`")
    return [node, "--import", (_PROGRAMS / "loopback.mjs").as_uri(), script]
