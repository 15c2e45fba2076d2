"""Fixtures for every test: the installed command, a scripted model, and a seeded Hypothesis."""

import gc
import resource
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from hypothesis import settings

from agentd.base.collector import start_collecting
from agentd.testing import ScriptedModel
from tests.support import replicas
from tests.support.command import COMMAND, PATIENCE, Agentd, Process
from tests.support.forks import ForkServers
from tests.support.postgres import shared_postgres
from tests.support.servers import Servers
from tests.support.temporal import shared_server

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.register_profile("long", derandomize=False, max_examples=1000, deadline=None, database=None)
settings.load_profile("quick")

_FORK_SERVERS = ForkServers(COMMAND)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")
    parser.addoption("--browser", choices=["chromium", "firefox"], default="chromium", help="For the web tests.")
    parser.addoption("--lag", action="store_true", help="Delay the clients, to find the races in their tests.")
    parser.addoption("--replicas", type=int, help="Make each daemon with a listener a fleet of this many.")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector off the modules and the tests, which stay to the end and are slow to scan."""
    gc.disable()
    try:
        return (yield)
    finally:
        start_collecting()


def pytest_collection_modifyitems(config, items):
    if config.getoption("--replicas"):
        replicas.deselect_those_for_one_machine(config, items)


@pytest.fixture(scope="session", autouse=True)
def _on_a_fleet(request):
    if size := request.config.getoption("--replicas"):
        replicas.Fleet.of_each_site = shared_server(request), shared_postgres(request), size


def pytest_configure():
    """`nohup` and a script's `&` ignore signals that tests send. A child inherits that, but never a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _capped(request):
    """A test of a limit may take 1 GiB more, and so may each process that it starts. Every test has a timeout."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if request.node.get_closest_marker("limit") and psutil.LINUX:
        resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2**30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.fixture(scope="session", autouse=True)
def fork_servers():
    with _FORK_SERVERS:
        yield _FORK_SERVERS


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A quick test's commands are forks, as are its fixtures'. The others start from nothing, as a user's do."""
    is_quick = not {mark.name for mark in item.iter_markers()} & {"slow", "by_hand"}
    Process.fork_servers = _FORK_SERVERS if is_quick and psutil.LINUX else None


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def agentd(tmp_path):
    with Agentd(tmp_path) as command:
        yield command


@pytest.fixture
def bash(agentd, fork_servers, tmp_path_factory):
    """Runs a script in the test's folder, where `agentd` is on the PATH and its commands are forks."""
    programs = tmp_path_factory.mktemp("programs")
    if psutil.LINUX:
        fork_servers.put_client_in(programs)
    return lambda script: subprocess.run(
        ["bash", "-c", script],
        cwd=agentd.folder,
        env=agentd.env | {"PATH": f"{programs}:{Path(COMMAND).parent}:{agentd.env['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@pytest.fixture
def forked_supervisors(monkeypatch):
    """In a quick test, the supervisors that `agentd.run` starts are forks."""
    if Process.fork_servers:
        supervisor = [*Process.fork_servers.python(), "-m", "agentd.app.hosted"]
        monkeypatch.setattr("agentd.app.library.host._SUPERVISOR", supervisor)


@pytest.fixture
def model():
    """Starts a scripted endpoint: `model([...turns])`."""
    with ExitStack() as stack:
        yield lambda script, **options: stack.enter_context(ScriptedModel(script, **options))


@pytest.fixture
def servers(tmp_path_factory):
    """Makes MCP servers: `servers.stub("http")`."""
    with Servers(tmp_path_factory.mktemp("servers")) as made:
        yield made
