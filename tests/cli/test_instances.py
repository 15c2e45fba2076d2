"""`start`, `stop`, `restart`, `status`, `logs`, `ps` and `memory`, on real processes."""

import json
import os
import signal
import socket
from contextlib import suppress

import pytest

from agentd.testing import Reply
from tests.support.command import eventually

pytestmark = pytest.mark.slow


def workflow(name, start, **step):
    steps = {"start": start, "work": {**step, "depends_on": "start"}, "done": {"kind": "finish", "depends_on": "work"}}
    return {"name": name, "steps": steps}


HELLO = workflow("hello", {"kind": "schedule", "every": "2h"}, kind="template", text="Hello.")
RECALL = workflow("recall", {"kind": "manual"}, kind="memory.get", key="plan")


@pytest.fixture
def agentd(agentd):
    """It also kills what `agentd start` leaves running."""
    yield agentd
    for path in agentd.folder.rglob("instance.json"):
        if (record := json.loads(path.read_text()))["is_detached"] and not record["exit"]:
            with suppress(ProcessLookupError):
                os.kill(record["pid"], signal.SIGKILL)


def reported(agentd, *arguments, code=0, **options):
    run = agentd.run(*arguments, "--json", **options)
    assert run.code == code, run
    return json.loads(run.stdout)


def test_ps_shows_what_is_due_the_last_result_requests_and_todays_cost(agentd, model):
    think = workflow("think", {"kind": "manual"}, kind="think", prompt="Well?")
    ask = workflow("ask", {"kind": "manual"}, kind="human", question="Go on?")
    priced = {"endpoints": model([Reply("Yes.", usage=(1000, 0))]).url, "pricing": {"input": 2000, "output": 0}}
    agentd.config({"agent": {"name": "clerk"}, "intelligence": priced, "workflows": [HELLO, think, ask]})
    assert reported(agentd, "start")["state"] == "running"
    agentd.run("runs", "start", "ask")
    agentd.run("run", "think")
    headings, row = agentd.run("ps").stdout.splitlines()
    assert headings.split() == ["NAME", "STATE", "NEXT", "DUE", "LAST", "RESULT", "REQUESTS", "TODAY", "CONFIG"]
    name, state, _, due, result, _, _, requests, cost, config = row.split()
    assert (name, state, due[:2], result) == ("clerk", "running", "1h", "completed")
    assert (requests, cost, config) == ("1", "2.00", "~/agentd.yaml")
    stopped = reported(agentd, "stop", "clerk")
    assert (stopped["state"], stopped["overview"]["due"], stopped["overview"]["cost"]) == ("stopped", [], 2)
    assert stopped["overview"]["requests"] == 1


def test_start_says_why_it_is_not_ready_whatever_the_log_level(agentd):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        shown = {"metrics_addr": taken.getsockname()[1], "log_level": "error"}
        agentd.config({"workflows": [HELLO], "observability": shown})
        run = agentd.run("start")
    assert (run.code, "did not start: observability.metrics_addr: cannot listen" in run.stderr) == (2, True), run
    assert reported(agentd, "status", code=3)["state"] == "failed"
    assert reported(agentd, "start")["state"] == "running"


def test_starting_twice_leaves_one_process_and_a_kill_shows(agentd):
    agentd.config({"workflows": [HELLO]})
    pid = reported(agentd, "start")["pid"]
    assert reported(agentd, "start")["pid"] == pid
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: agentd.run("status").code == 3)
    assert [each["state"] for each in reported(agentd, "ps")] == ["died"]


def test_a_restart_that_would_fail_leaves_it_running_and_broken_settings_can_be_stopped(agentd):
    config = agentd.config({"agent": {"name": "clerk"}, "workflows": [HELLO]})
    first = reported(agentd, "start", env={"AGENTD_LOG_LEVEL": "warn"})["pid"]
    assert "started with AGENTD_LOG_LEVEL" in agentd.run("restart").stderr
    second = reported(agentd, "restart", "clerk", env={"AGENTD_LOG_LEVEL": "info"})["pid"]
    config.write_text("agent: [")
    assert agentd.run("restart", env={"AGENTD_LOG_LEVEL": "info"}).code == 2
    assert reported(agentd, "status")["pid"] == second != first
    assert reported(agentd, "stop")["state"] == "stopped"


def test_it_can_be_started_by_name_after_one_workflow_has_run_alone(agentd):
    agentd.config({"agent": {"name": "clerk"}, "store": {"file": {"path": "state"}}, "workflows": [HELLO]})
    assert agentd.run("run", "hello").stdout == "Hello.\n"
    assert reported(agentd, "start", "clerk")["overview"]["last"]["status"] == "completed"


def test_one_that_is_stuck_shows_as_unwell_and_stop_kills_it(agentd):
    agentd.config({"workflows": [HELLO]})
    os.kill(reported(agentd, "start")["pid"], signal.SIGSTOP)
    assert [(each["state"], each["reason"]) for each in reported(agentd, "ps")] == [("unwell", "it does not answer")]
    assert "was killed" in agentd.run("stop", "--timeout", "100ms").stderr
    assert agentd.run("status").code == 3


def test_a_jobs_result_is_in_its_log_as_text(agentd):
    agentd.config({"workflows": [workflow("once", {"kind": "once"}, kind="template", text="Done.\x1b[2J")]})
    assert agentd.run("start").code == 0
    eventually(lambda: agentd.run("status").code == 3)
    assert "\nDone.\\x1b[2J\n" in agentd.run("logs").stdout
    assert json.loads(agentd.run("logs", "-n", "1", "--json").stdout)["event"] == "proc.exit"


@pytest.mark.parametrize("flags", [["--store.file.path", "elsewhere"], ["--agent.name", "other"]])
def test_runs_finds_a_running_instance_however_its_store_was_set(agentd, flags):
    daemon = agentd.start("-c", agentd.config({"workflows": [RECALL]}), *flags)
    daemon.wait_for("proc.ready")
    daemon.wait_for("run.end", run_id=reported(agentd, "runs", "start", "recall")["id"])
    assert len(list(agentd.folder.rglob("journal.db"))) == 1
    assert "was not started by agentd start" in agentd.run("restart").stderr
    assert "journalctl" in agentd.run("logs").stderr
    assert (agentd.run("stop").code, daemon.finish().status) == (0, "drained")


def test_memory_is_the_same_for_an_operator_and_a_run_whether_or_not_it_is_up(agentd):
    agentd.config({"workflows": [RECALL]})
    kept = reported(agentd, "memory", "set", "plan", '{"beds": 2}')
    assert (kept["key"], kept["value"], kept["source"].split()[0], kept["taint"]) == (
        "plan",
        {"beds": 2},
        "operator",
        "",
    )
    agentd.run("start")
    assert json.loads(agentd.run("run", "recall").stdout) == {"found": True, "value": {"beds": 2}}
    assert reported(agentd, "memory", "set", "pin", "1234", "--text")["value"] == "1234"
    assert (agentd.run("memory", "list").stdout, reported(agentd, "memory", "list", "pl")) == ("pin\nplan\n", ["plan"])
    assert agentd.run("memory", "delete", "plan").stdout == "Deleted plan.\n"
    agentd.run("stop")
    assert agentd.run("memory", "get", "pin").stdout == "1234\n"
    gone = agentd.run("memory", "get", "plan")
    assert (gone.code, gone.stderr) == (1, "agentd: memory has no key 'plan'\n")


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["start"], 2, "There is no agentd.yaml here."),
        (["stop", "nobody"], 1, "no instance is named 'nobody'"),
        (["logs", "nobody", "-c", "a.yaml"], 2, "and not both"),
    ],
)
def test_a_command_with_no_instance_says_what_to_give(agentd, arguments, code, said):
    run = agentd.run(*arguments)
    assert (run.code, said in run.stderr) == (code, True), run
