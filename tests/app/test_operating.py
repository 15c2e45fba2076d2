"""Following a run in a store on a server, with no supervisor on this machine."""

import secrets
import signal
from contextlib import closing

import psutil
import pytest

from agentd.app import operating
from agentd.app.sources import Sources
from agentd.runtime.control import ops
from tests.app.test_api import alive
from tests.cli.test_store import STATE_SERVER
from tests.support.command import eventually
from tests.support.durable import chain, wait
from tests.support.postgres import shared_postgres
from tests.support.screen import Screen

pytest_plugins = "tests.support.durable"


@pytest.mark.slow
def test_follow_dials_the_store_once_and_sees_what_a_supervisor_elsewhere_writes(site, request, monkeypatch):
    site.agentd.env["DATABASE_URL"] = url = shared_postgres(request).url
    monkeypatch.setenv("DATABASE_URL", url)
    monkeypatch.setenv("XDG_STATE_HOME", str(site.agentd.folder / "another machine"))
    store = {"postgres": {"url": "{{secret:DATABASE_URL}}"}}
    site.configure(chain("w", wait("go")), agent={"name": f"test{secrets.token_hex(4)}"}, store=store)
    site.daemon()
    dials, dial = [], operating.dial
    monkeypatch.setattr(operating, "dial", lambda *given: dials.append(given) or dial(*given))
    run = site.start("w")
    with closing(operating.Local(Sources([site.config])).follow(ops.GetRun(run))) as batches:
        assert not next(batches).run.ended
        site.runs("signal", "go", "--run", run)
        assert [each.run.status for each in batches][-1] == "completed"
    assert len(dials) == 1


@pytest.mark.slow
def test_ctrl_c_ends_a_follow_that_has_started_a_state_server(site):
    server = {"name": "state", "command": "agentd", "args": ["serve", "mcp", str(STATE_SERVER)]}
    site.configure(chain("w", wait("go")), store={"mcp": {"server": "state"}}, mcp={"servers": [server]})
    daemon = site.daemon()
    site.until("waiting", run := site.start("w"))
    daemon.stop()
    follower = Screen(site, "runs", "show", run, "--follow")
    follower.until("wait for the signal go")
    started = psutil.Process(follower.process.pid).children(recursive=True)
    follower.process.send_signal(signal.SIGINT)
    assert "Traceback" not in follower.finish() and started
    eventually(lambda: not alive(started))
