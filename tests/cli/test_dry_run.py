"""`--dry-run`, through the real command."""

import json
import sqlite3
from contextlib import closing

import pytest

from agentd.testing import Call
from tests.support.command import free_port
from tests.support.durable import agent, chain, playing, site, tool, wait

__all__ = ["site"]
pytestmark = pytest.mark.slow


def dry_run(site, *words):
    result = site.agentd.run(*words, "-c", site.config, "--dry-run", "--json")
    lines = [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]
    assert result.code == 0, result.stderr
    changes = {each["action"]: each.get("details") for each in lines if each["event"] == "dry_run.change"}
    return json.loads(result.stdout), changes


def stored(site):
    with closing(sqlite3.connect(site.store / "journal.db")) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%_search%'")
        return {repr(row) for (name,) in names.fetchall() for row in db.execute(f"SELECT * FROM {name}")}


def test_reads_are_made_and_each_change_is_only_shown_though_a_daemon_is_up(site):
    bank, nowhere = site.with_bank(), f"127.0.0.1:{free_port()}"
    helper = Call("subagent_run", {"instruction": "help now"})
    site.with_model(playing(lead=[helper], help=[Call("bank__ensure", {"for": "subagent"})]))
    site.configure(
        chain(
            "main",
            tool("look", "read"),
            tool("add", "step"),
            {"kind": "http", "url": f"http://{nowhere}/", "json": {"n": 1}, "allow_private": True},
            {"kind": "notify", "text": "Hello."},
            {"kind": "memory.set", "key": "seen", "value": 2},
            {"kind": "a2a.send", "to": "other", "parts": "Hi."},
            {"kind": "workflow.signal", "name": "go"},
            {"kind": "workflow", "name": "child"},
            agent("lead now"),
        ),
        chain("child", tool("pay", "child")),
        chain("waits", wait("go")),
        notify=[f"json://{nowhere}/"],
        a2a={"peers": [{"name": "other", "endpoint": f"http://{nowhere}"}]},
        agent={"tools": {"internal": ["subagent_run"]}, "approve": []},
    )
    site.daemon()
    site.until("waiting", waiting := site.start("waits"))
    _, changes = dry_run(site, "run", "main")
    assert [call["name"] for call in bank.calls] == ["look"]
    assert {action.partition(" (")[0] for action in changes} == {
        "call bank.add",
        "send a POST request",
        "tell notify[0]",
        "set seen in memory",
        "send the peer other a message",
        "send the signal go",
        "call bank.pay",
        "call bank.ensure",
    }
    assert json.loads(changes["call bank.add"]) == {"for": "step"}
    assert site.statuses() == {waiting: "waiting"}
    assert not [row for row in stored(site) if "memory/" in row]
    assert [row for row in stored(site) if "budget/main" in row]


def test_a_job_reads_the_real_memory_and_changes_only_the_budget(site):
    site.with_model(["Fine."])
    site.configure(chain("w", {"kind": "memory.set", "key": "k", "value": "real"}, start="once"))
    site.job()
    steps = (
        {"kind": "memory.get", "key": "k"},
        {"kind": "memory.delete", "key": "k"},
        agent("{{steps.s1.output.value}}"),
    )
    site.configure(chain("w", *steps, start="once"))
    before = stored(site)
    _, changes = dry_run(site)
    assert (changes, site.model.requests[0].messages[1]["content"][:4]) == ({"delete k in memory": None}, "real")
    assert ["budget/w" in row for row in stored(site) ^ before] == [True]


def test_a_daemon_is_no_dry_run(site):
    site.configure(chain("w", wait("go")))
    result = site.agentd.run("-c", site.config, "--dry-run")
    assert (result.code, "agentd run WORKFLOW --dry-run" in result.stderr, site.store.exists()) == (2, True, False)


def test_a_step_that_reads_a_made_up_answer_is_told_why_it_failed(site):
    post = {"kind": "http", "url": f"http://127.0.0.1:{free_port()}/", "json": {"n": 1}, "allow_private": True}
    site.configure(chain("w", post, {"kind": "memory.set", "key": "id", "value": "{{steps.s1.output.json.id}}"}))
    result = site.agentd.run("run", "w", "-c", site.config, "--dry-run", "--json")
    assert (result.code, "made up the answer to s1," in json.loads(result.stdout)["error"]) == (1, True)
