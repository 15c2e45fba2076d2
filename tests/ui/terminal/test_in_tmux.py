"""The command itself, in a real terminal."""

import re
import signal
import socket
import sys

import psutil
import pytest

from agentd.testing import Call, Reply
from tests.support.command import eventually
from tests.support.listening import TOKENS, by_turn
from tests.support.piloting import AS_TEXT, HOSTILE
from tests.support.tmux import Tmux, needs_tmux

pytest_plugins = ["tests.support.listening"]
pytestmark = [needs_tmux, pytest.mark.slow]


@pytest.fixture
def agent(agent):
    agent.with_bank()
    pay = Reply("Paying.", [Call("bank__pay", {"for": "rent"})])
    agent.with_model(by_turn(pay=[pay], hold=[Call("bank__look", {"for": "x", "hold": "held"})], hostile=[HOSTILE]))
    agent.configure(agent={"approve": "destructive"}, interface={"pairing": {"enabled": True, "role": "user"}})
    return agent


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_launched_daemon_takes_only_its_client_and_stops_when_that_quits(agent):
    terminal = Tmux(agent, "tui", "-c", agent.config, "--agent.name", "flagged", size=(140, 40))
    assert "Debug" not in terminal.sees("Chat", "flagged", "Send a message to begin.")
    assert agent.caller().post("status").status_code == 401
    assert agent.caller().http.get("/ui/").status_code == 200
    terminal.say("hostile")
    terminal.sees(AS_TEXT)
    assert terminal.tmux("display-message", "-p", "#{pane_title}") != "t\n"
    terminal.say("pay")
    terminal.sees("Allow bank.pay?")
    terminal.say("\ty")
    terminal.sees("approved by operator (launcher)")
    terminal.tmux("resize-window", "-x", 60, "-y", 16)
    terminal.sees("Heard:", "Send a message, or type / @ # $" + " " * 26 + "│")
    family = terminal.process.children(recursive=True)
    terminal.press("C-c", "C-c")
    log = re.search(r"Its log is (\S+)", terminal.sees("exit 0"))[1]
    assert '"status":"drained"' in (agent.store / "agentd.log").read_text() and log == str(agent.store / "agentd.log")
    eventually(lambda: all(map(has_ended, family)))


@pytest.mark.parametrize("how", ["SIGKILL", "SIGTERM", "the window closes"])
def test_a_launched_daemon_never_outlives_its_client(agent, how):
    terminal = Tmux(agent, "tui", "-c", agent.config)
    terminal.sees("Send a message to begin.")
    family = [client := terminal.process, *client.children(recursive=True)]
    assert len(family) > 1
    client.send_signal(signal.Signals[how]) if how.startswith("SIG") else terminal.close()
    eventually(lambda: all(map(has_ended, family)))


def test_a_launched_daemon_that_dies_or_cannot_start_is_reported_with_its_log(agent):
    terminal = Tmux(agent, "tui", "-c", agent.config)
    terminal.sees("Send a message to begin.")
    terminal.process.children()[0].kill()
    terminal.sees("the agent ended with exit code 137. Its log is", "exit 137")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"http://127.0.0.1:{taken.getsockname()[1]}"
        Tmux(agent, "tui", "-c", agent.config, "--listen", listen).sees("in use", "Its log is", "exit 2")


def test_an_attached_client_outlasts_a_crash_loses_no_text_and_leaves_the_run_going(agent):
    daemon = agent.daemon()
    terminal = Tmux(agent, "tui", "--endpoint", agent.url)
    terminal.sees("Send a message to begin.")
    terminal.say("pay")
    terminal.sees("Allow bank.pay?")
    daemon.kill()
    terminal.sees("Offline")
    terminal.say("hold on")
    terminal.sees("Cannot reach", "│ hold on")
    agent.daemon()
    terminal.no_longer_sees("Offline")
    terminal.press("BTab", "y", "Enter")
    terminal.sees("Heard:")
    terminal.press("Enter")
    terminal.sees("● bank.look")
    terminal.press("C-q")
    terminal.sees("exit 0")
    [run, _] = agent.caller().command("run.list")
    assert run["status"] == "running"
    agent.bank.release("held")
    agent.until("completed", run["id"])
    assert len(agent.bank.keys_of("rent")) == 1


def test_a_code_signs_one_client_in_over_tls_until_pairing_is_turned_off(agent):
    agent.with_principals()
    agent.with_tls()
    agent.daemon()
    attach = "--endpoint", agent.url, "--tls-ca", "ca.pem"
    Tmux(agent, "tui", *attach).sees("sign in with --bearer", "exit 1")
    script = "-c", "from agentd.cli import tui; tui()"
    operator = Tmux(agent, *script, *attach, "--bearer", TOKENS["operator"], program=sys.executable)
    operator.sees("Send a message to begin.")
    operator.say("/pair")
    code = re.search(r"--code (\d{6})", operator.sees("--code"))[1]
    guest = Tmux(agent, "tui", *attach, "--code", code)
    assert "Runs" not in guest.sees("(user)", "Send a message to begin.")
    Tmux(agent, "tui", *attach, "--code", code).sees("the code is wrong, used or expired", "exit 1")
    guest.press("half a thought")
    guest.sees("half a thought")
    agent.configure(interface={})
    operator.say("/reload")
    guest.sees("This was not sent:\nhalf a thought", "has expired", "exit 1")


def test_the_demo_has_an_approval_a_branch_a_skill_and_a_subagent(agent):
    terminal = Tmux(agent, "demo", "--tui", size=(140, 44))
    terminal.sees("The last run of vents failed", "Order 40 m of drip line", "▪" * 20)
    terminal.press("F3")
    terminal.sees("/water", "@haiku")
    terminal.say("Hello")
    terminal.sees("Allow files.write_file?")
    terminal.say("\ty")
    terminal.sees("gives me a skill")
    [summary] = agent.agentd.folder.glob("agentd-demo-*/summary.md")
    assert summary.read_text().startswith("- The tomato harvest rose")
    for line, reply in {
        "@haiku about tomatoes": "west beds wait for May",
        "/water bed=east": "The east bed needs no water.",
        "/water bed=west": "at dawn. The rain tank",
        "Ask a subagent": "Press Tab to answer",
    }.items():
        terminal.say(line)
        terminal.sees(reply)
    terminal.press("F5")
    terminal.sees("idle")
    terminal.say("mAnd the east beds?")
    terminal.sees("Noted.")
    terminal.press("C-q")
    terminal.sees("no real model is called", "exit 0")
