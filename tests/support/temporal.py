"""A real Temporal dev server on loopback: the `temporal` program from PATH, or from `.peers/temporal/bin`."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.command import eventually, free_port

ENGINES = ["local", pytest.param("temporal", marks=pytest.mark.slow)]
local_only = pytest.mark.parametrize("engine", ["local"], indirect=True)
"""For a test that steps the local supervisor by hand."""
_PEERS = Path(__file__).parents[2] / ".peers/temporal/bin"
_TO_START = 300
"""Its start takes seconds of CPU, and so minutes on a busy machine."""
_SHARED = pytest.StashKey()


class DevServer(ExitStack):
    """If it `is_durable`, it keeps its data from one start to the next."""

    def __init__(self, is_durable=False):
        super().__init__()
        if not (program := shutil.which("temporal", path=f"{os.environ['PATH']}:{_PEERS}")):
            pytest.skip("it needs the temporal program: see docs/scaling.md")
        self._folder = self.enter_context(tempfile.TemporaryDirectory())
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._argv = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        self._argv += ["--disable-config-env", "--disable-config-file", *["--db-filename", "temporal.db"] * is_durable]
        self.start()

    def start(self):
        env = {"HOME": self._folder, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        with (output := Path(self._folder, "output")).open("w") as file:
            self._process = subprocess.Popen(self._argv, cwd=self._folder, env=env, stdout=file, stderr=file)
        self.callback(self.kill)
        eventually(lambda: f":{self.port}" in output.read_text() or self._process.poll() is not None, _TO_START)
        assert self._process.poll() is None, output.read_text()

    def ask(self, question):
        """The result of `question(client)`."""
        from temporalio.client import Client

        async def ask():
            return await question(await Client.connect(self.address))

        return asyncio.run(ask())

    def histories(self, queue):
        async def fetch(client):
            return [each async for each in client.list_workflows(f"TaskQueue = '{queue}'").map_histories()]

        return self.ask(fetch)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def wipe(self):
        """Kills it, and deletes its data."""
        self.kill()
        for path in Path(self._folder).glob("temporal.db*"):
            path.unlink()


def shared_server(request):
    """One for the whole session. Fleets with different names do not meet on it."""
    config = request.config
    if _SHARED not in config.stash:
        config.stash[_SHARED] = server = DevServer()
        config.add_cleanup(server.close)
    return config.stash[_SHARED]
