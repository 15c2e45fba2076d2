"""Serving a module that a test writes: in this process, or with `agentd serve http`.

A test module gets the `shop` fixture by naming this one in `pytest_plugins`. PYTEST_DONT_REWRITE
"""

import json
import re
import sys
from contextlib import ExitStack, contextmanager
from textwrap import dedent

import httpx2
import pytest

from agentd.base.outcomes import Decision
from agentd.journal.folder import Folder
from agentd.serve.functions import ModuleService
from agentd.serve.loading import load_module
from agentd.serve.replay.store import CheckpointStore
from tests.support.command import eventually

PRELUDE = """\
import asyncio, os, pathlib, time
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from agentd import Rejected, interrupt, node, resource, step, tool

def did(what):
    with pathlib.Path(__file__).with_name("done").open("a") as file:
        print(what, file=file)
    return what

def wait_for(name):
    while not pathlib.Path(__file__).with_name(name).exists():
        time.sleep(0.01)
"""


class Shop(ExitStack):
    """A folder with `shop.py` and its store."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.file, self.store = folder, folder / "shop.py", folder / "store"
        self._running = self.enter_context(ExitStack())

    def write(self, source):
        self.file.write_text(PRELUDE + dedent(source), "utf-8")
        return self.file

    def serve(self, source=None, ttl=3600):
        """Stops the service from before, and starts another on the same store."""
        self._running.close()
        self._running.enter_context(passing_imports(self.folder))
        module = load_module(self.write(source) if source else self.file)
        return ModuleService(module, self._running.enter_context(CheckpointStore(Folder(self.store), ttl)))

    def start(self, agentd, *flags, **options):
        process = agentd.start("serve", "http", self.file, "--port", 0, *flags, **options)
        return self.enter_context(Server(process))

    @property
    def done(self):
        """What the module's code has passed to `did`."""
        return (self.folder / "done").read_text().splitlines() if (self.folder / "done").exists() else []


class Server(httpx2.Client):
    def __init__(self, process):
        self.process = process
        first = eventually(lambda: process.stderr)
        assert " at http://" in first, process.finish()
        self.url = re.search(r"http://\S+", first)[0]
        super().__init__(base_url=self.url, trust_env=False, verify=False, timeout=60)

    def pause(self, node="main", **arguments):
        return self.post(f"/node/{node}", json=arguments).json()["value"]["interrupts"]

    def resume(self, interrupts, **response):
        body = {"interrupts": interrupts, "responses": [{"type": "approve"} | response]}
        return self.post("/resume", content=json.dumps(body))


@contextmanager
def passing_imports(folder):
    """Forgets what was imported from the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(sys, "dont_write_bytecode", True)
        try:
            yield
        finally:
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(str(folder)):
                    del sys.modules[name]


def approving(paused, value=True):
    return {each.id: Decision("approved", value) for each in paused.interrupts}


def rejecting(paused):
    return {each.id: Decision("rejected") for each in paused.interrupts}


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as made:
        yield made
