"""A durable instance to test: its settings, its supervisors, its server, and `agentd runs` in this process.

A test module gets the `site` fixture by naming this one in `pytest_plugins`. PYTEST_DONT_REWRITE
"""

import json
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentd.cli.runs import command
from agentd.testing import ScriptedModel
from tests.support.command import Agentd, eventually
from tests.support.dumps import restore
from tests.support.postgres import shared_postgres
from tests.support.servers import HttpServer
from tests.support.temporal import ENGINES, shared_server


class Bank(HttpServer):
    """`programs/bank.py` lists its tools."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        super().__init__(
            "bank", [sys.executable, "-I", "-S", Path(__file__).with_name("programs") / "bank.py", folder], folder
        )

    def release(self, hold):
        (self.folder / hold).touch()

    def lose_an_answer(self):
        (self.folder / "lose").touch()

    def keys_of(self, what):
        """The idempotency key of each call made for this."""
        return [call["_meta"]["agent/idempotency_key"] for call in self.calls if call["arguments"]["for"] == what]


def chain(name, /, *steps, start="manual", **fields):
    """A workflow whose steps, `s1` and on, follow each other."""
    all_steps = [start if isinstance(start, dict) else {"kind": start}, *steps, {"kind": "finish"}]
    linked = {f"s{at}": step | ({"depends_on": [f"s{at - 1}"]} if at else {}) for at, step in enumerate(all_steps)}
    return {"name": name, "steps": linked, **fields}


def tool(name, what, hold=None, **fields):
    args = {"for": what} | ({"hold": hold} if hold else {})
    return {"kind": "mcp.tool", "server": "bank", "tool": name, "args": args, **fields}


def agent(instruction):
    return {"kind": "agent", "instruction": instruction}


def wait(signal):
    return {"kind": "wait", "on": "signal", "signal": signal}


def playing(**scripts):
    """A model that follows the script which its instruction names, and then answers with all that its tools said."""

    def turn(request):
        roles = [message["role"] for message in request.messages]
        script = scripts[request.messages[1]["content"].split()[0]]
        if (done := roles.count("assistant")) < len(script):
            return script[done]
        return "\n".join(message["content"] for message in request.messages if message["role"] == "tool")

    return turn


class Site(ExitStack):
    """One instance in a folder, with a file store unless its settings say otherwise."""

    is_fleet = False

    def __init__(self, folder):
        super().__init__()
        self.agentd = self.enter_context(Agentd(folder))
        self.store = folder / "store"
        self.config = folder / "agentd.yaml"
        self.settings = {"store": {"file": {"path": "store"}}}
        self.configure()

    def configure(self, *workflows, **settings):
        self.settings |= settings | ({"workflows": workflows} if workflows else {})
        self.agentd.config(self.settings)

    def with_bank(self, **entry):
        self.bank = Bank(self.agentd.folder / "bank")
        self.callback(self.bank.close)
        self.bank.start()
        self.configure(mcp={"servers": [self.bank.entry(**entry)]})
        return self.bank

    def with_model(self, script):
        self.model = self.enter_context(ScriptedModel(script))
        self.configure(intelligence={"endpoints": self.model.url, "model": "scripted"})
        return self.model

    def launch(self, *flags, **options):
        return self.agentd.start("-c", self.config, *flags, **options)

    def daemon(self, *flags, **options):
        (process := self.launch(*flags, **options)).wait_for("proc.ready")
        return process

    def job(self, *flags, **options):
        return self.launch(*flags, **options).finish()

    def invoke(self, *arguments):
        env = {"HOME": str(self.agentd.folder), "XDG_STATE_HOME": None}
        arguments = [*map(str, arguments), "-c", str(self.config)]
        with ThreadPoolExecutor(1) as thread:  # The command starts a loop, and Playwright has one on this thread.
            return thread.submit(CliRunner().invoke, command, arguments, env=env, catch_exceptions=False).result()

    def text(self, *arguments):
        result = self.invoke(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def runs(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def denial(self, *arguments):
        result = self.invoke(*arguments)
        assert result.exit_code != 0, result.output
        return result.stderr

    def start(self, workflow, **inputs):
        return self.runs("start", workflow, "--inputs", json.dumps(inputs))["id"]

    def statuses(self):
        return {run["id"]: run["status"] for run in self.runs("list", "--limit", 0)}

    def until(self, status, *runs):
        eventually(lambda: all(now[run] == status for now in [self.statuses()] for run in runs))

    def request(self, run):
        """Waits for the run's open request."""
        return eventually(lambda: [each for each in self.runs("pending") if each["run"] == run])[0]

    def ending(self, run):
        """Waits for the run's last event."""
        return eventually(lambda: [each for each in self.runs("show", run) if each["type"] == "run.ended"])[0]

    def restore(self, path):
        self.store.mkdir()
        restore(path, self.store / "journal.db")

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in sorted(self.store.iterdir()) if path.is_file())


class FleetSite(Site):
    """Each daemon is a replica. They share a schema of their own in PostgreSQL."""

    is_fleet = True

    def __init__(self, folder, temporal, postgres):
        self.temporal, self.postgres, self.name = temporal, postgres, f"test{secrets.token_hex(4)}"
        self._reach = ()
        (folder / "postgres-url").write_text(postgres.url)
        super().__init__(folder)

    def configure(self, *workflows, **settings):
        self.settings |= settings | ({"workflows": workflows} if workflows else {})
        ours = {
            "engine": {"kind": "temporal", "address": self.temporal.address} | self.settings.get("engine", {}),
            "agent": self.settings.get("agent", {}) | {"name": self.name},
            "store": self.settings["store"] | {"postgres": {"url": "{{secret-file:postgres-url}}"}},
        }
        self.agentd.config(self.settings | ours)

    def replicas(self, count, **options):
        """Each has a folder, and so a socket, of its own. Commands then go to the last, until `use`."""
        folders = [f"replica-{secrets.token_hex(2)}" for _ in range(count)]
        started = [self.launch("--store.file.path", folder, **options) for folder in folders]
        for process, folder in zip(started, folders, strict=True):
            process.folder = self.agentd.folder / folder
            process.wait_for("proc.ready")
        self.use(started[-1])
        return started

    def use(self, replica):
        self._reach = "--store.file.path", replica.folder

    def invoke(self, *arguments):
        return super().invoke(*arguments, *self._reach)

    def sql(self, statement):
        """`{}` stands for its schema."""
        return self.postgres.sql(statement.format(f"agentd_{self.name}"))

    def histories(self):
        return self.temporal.histories(f"agentd.{self.name}")

    def stored_bytes(self):
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = '{}'")
        return repr([self.sql(f"SELECT * FROM {{}}.{table}") for (table,) in tables]).encode()


on_a_fleet = [pytest.mark.slow, pytest.mark.parametrize("site", ["temporal"], indirect=True)]
on_both_engines = pytest.mark.parametrize("site", ENGINES, indirect=True)


def site_for(request, folder):
    if getattr(request, "param", "") == "temporal":
        return FleetSite(folder, shared_server(request), shared_postgres(request))
    return Site(folder)


@pytest.fixture
def site(tmp_path, request):
    with site_for(request, tmp_path) as made:
        yield made
