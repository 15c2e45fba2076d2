import os

import pytest

from tests.support.dev import Dev, leaving_no_daemon


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with leaving_no_daemon(tmp_path):
        yield


@pytest.fixture
def fresh(agentd):
    """A client of a daemon that has yet to start."""
    return Dev(agentd.folder, agentd.env)


@pytest.fixture(scope="session")
def shared_socket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    with leaving_no_daemon(folder):
        yield folder / "dev.sock"


@pytest.fixture
def dev(tmp_path, shared_socket):
    """A client, in a folder of its own, of a daemon that tests share."""
    client = Dev(tmp_path, {"PATH": os.environ["PATH"]}, shared_socket)
    yield client
    for each in client.proc("list")["processes"]:
        client.ask("proc", action="stop", process_id=each["id"], force=True)
    for each in client.ask("proxy", action="list")["proxies"]:
        client.ask("proxy", action="stop", id=each["id"])
    complaints = (log := client.client.address.log).read_text()
    log.write_text("")
    assert complaints == ""
