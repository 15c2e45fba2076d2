"""`agentd ui`, with a script in place of the browser that it opens."""

import signal
from urllib.parse import unquote

import httpx2
import pytest

from tests.support.command import DIRECT, eventually
from tests.support.listening import TOKENS

pytest_plugins = ["tests.support.listening"]


@pytest.fixture
def opened(agent):
    """Waits for the address that a browser was given."""
    (browser := agent.agentd.folder / "browser").write_text('#!/bin/sh\necho "$1" > given.new; mv given.new given')
    browser.chmod(0o700)
    agent.agentd.env["BROWSER"] = str(browser)
    given = browser.with_name("given")
    return lambda: eventually(given.exists) and given.read_text().strip()


def follow(url):
    return httpx2.get(url, **DIRECT)


def token_in(link):
    return unquote(link.strip().partition("/ui/#token=")[2])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--code", "123456"], "--code needs --endpoint"),
        (["--endpoint", "unix:///none"], "a browser cannot reach a unix socket"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(agentd, flags, complaint):
    run = agentd.run("ui", *flags)
    assert run.code == 2 and complaint in run.stderr


@pytest.mark.slow
def test_a_launched_daemon_takes_only_the_link_which_works_once_and_is_in_no_argument(agent, opened):
    agent.with_model([])
    launcher = agent.agentd.start("ui", "-c", agent.config)
    token = token_in(link := follow(opened()).headers["location"])
    assert link.startswith(agent.url) and token not in opened()
    assert agent.caller(token=token).command("session")["role"] == "operator"
    assert agent.caller().post("session").status_code == 401
    assert follow(opened()).status_code == 410
    launcher.signal(signal.SIGINT).finish()
    assert (launcher.code, launcher.stdout) == (0, f"{link}\n") and "opened twice" in launcher.stderr
    log = (agent.store / "agentd.log").read_text()
    assert '"status":"drained"' in log and token not in log


@pytest.mark.slow
def test_attaching_checks_the_credential_before_it_gives_a_link(agent):
    def attach(*flags):
        return agent.agentd.run("ui", "--endpoint", agent.url, *flags)

    agent.with_model([])
    agent.with_principals()
    assert "cannot reach" in attach().stderr
    daemon = agent.daemon()
    assert "web client is off" in attach("--bearer", TOKENS["operator"]).stderr
    agent.configure(interface={"enabled": True, "pairing": {"enabled": True, "role": "observer"}})
    daemon.stop()
    agent.daemon()
    assert (attach().stdout, attach("--bearer", "wrong").code) == (f"{agent.url}/ui/\n", 1)
    token = token_in(attach("--code", agent.caller("operator").command("pair")["code"]).stdout)
    assert agent.caller(token=token).command("session")["role"] == "observer"
    assert agent.caller().http.get("/ui/").status_code == 200
