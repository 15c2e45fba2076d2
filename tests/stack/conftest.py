import os

import pytest

from tests.support.dev import leaving_no_daemon
from tests.support.stack import Shop, without_containers


@pytest.fixture(autouse=True)
def scratch_home(agentd, monkeypatch):
    monkeypatch.setenv("HOME", str(agentd.folder))
    agentd.env = without_containers(agentd.env, agentd.folder)
    with leaving_no_daemon(agentd.folder):
        yield


@pytest.fixture(scope="session")
def stack_socket(tmp_path_factory):
    with leaving_no_daemon(folder := tmp_path_factory.mktemp("daemon")):
        Shop(folder, dict(os.environ), folder / "dev.sock").client.ask("info", {"keep": True})
        yield folder / "dev.sock"


@pytest.fixture
def shops(agentd, stack_socket):
    """Makes projects, on a daemon that tests share."""
    made = []
    yield lambda name: made.append(Shop(agentd.folder / name, agentd.env, stack_socket)) or made[-1]
    assert [shop.call("down")["errors"] for shop in made] == [[]] * len(made)
    complaints = (log := stack_socket.with_suffix(".sock.log")).read_text()
    log.write_text("")
    assert complaints == ""


@pytest.fixture
def shop(shops):
    return shops("shop")
