"""Heavy work in a real child, through the real command."""

import json
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.support.command import eventually
from tests.support.durable import chain
from tests.support.family import is_alive
from tests.support.servers import Servers

pytest_plugins = ["tests.support.durable"]
pytestmark = pytest.mark.slow

SECRET = "s3cret-value-of-the-key"
ENDLESS = {"kind": "validate", "value": "a" * 60 + "!", "schema": {"pattern": "^(a+)+$"}}


def computing(daemon):
    return [
        each for each in psutil.Process(daemon.pid).children(recursive=True) if "compute_process" in str(each.cmdline())
    ]


def echo(text, times):
    return {"kind": "mcp.tool", "server": "stub", "tool": "echo", "args": {"text": text, "times": times}}


@pytest.fixture
def stub(site, tmp_path, request):
    with Servers(tmp_path) as servers:
        site.configure(mcp={"servers": [servers.stub(**getattr(request, "param", {})).entry()]})
        yield


def test_other_runs_go_on_beside_a_computation_and_a_cancel_kills_it(site):
    site.configure(chain("heavy", ENDLESS), chain("light"), lifecycle={"run_until": "drained"})
    daemon, heavy = site.daemon(), site.start("heavy")
    [child] = eventually(lambda: computing(daemon))
    site.until("completed", site.start("light"))
    assert site.statuses()[heavy] == "running"
    site.runs("cancel", heavy)
    eventually(lambda: not is_alive(child))


def test_the_death_of_the_child_fails_only_its_step(site):
    site.configure(chain("heavy", ENDLESS), lifecycle={"run_until": "drained"})
    daemon, heavy = site.daemon(), site.start("heavy")
    [child] = eventually(lambda: computing(daemon))
    eventually(lambda: child.nice() > psutil.Process(daemon.pid).nice() or child.nice() == 19)
    child.kill()
    assert "the process that computed it was ended by signal 9" in site.ending(heavy)["error"]


def test_a_deadline_ends_a_computation(site):
    site.configure(chain("heavy", ENDLESS, start="once", limits={"deadline": "1s"}))
    assert site.job().status == "deadline"


def test_a_computation_is_held_to_the_memory_limit(site, stub):
    blow_up = {"kind": "parse", "text": "[{{steps.s1.output}} []]"}
    site.configure(chain("heavy", echo("[],", 3_000_000), blow_up, start="once", limits={"memory": "128MB"}))
    assert "more memory than limits.memory" in site.job().wait_for("run.end")["error"]


def test_a_large_result_is_redacted_stored_once_in_pieces_and_shown_in_part(site, stub):
    site.agentd.env["KEY"] = SECRET
    head, tail = SECRET[:9], SECRET[9:]
    join = {"kind": "template", "text": f'["{{{{steps.s1.output}}}}{head}{{{{"{tail}"}}}}", {{"$blob":"{"0" * 64}"}}]'}
    passes = [{"kind": "assign", "value": f"{{{{steps.s{at}.output}}}}"} for at in range(3, 8)]
    workflow = chain("heavy", echo("é word ", 150_000), join, {"kind": "parse", "text": "{{steps.s2.output}}"}, *passes)
    site.configure(workflow, intelligence={"token": "{{secret:KEY}}"}, lifecycle={"run_until": "drained"})
    daemon, run = site.daemon(), site.start("heavy")
    daemon.wait_for("run.end", status="completed")
    assert site.ending(run)["output"] == ["é word " * 150_000 + "[redacted:KEY]", {"$blob": "0" * 64}]
    assert 'run completed: ["é word é word' in site.text("show", run)
    daemon.stop()
    assert SECRET.encode() not in site.stored_bytes()
    with closing(sqlite3.connect(site.store / "journal.db")) as db:
        longest, total = db.execute("SELECT MAX(length(value)), SUM(length(value)) FROM blobs").fetchone()
    assert longest <= 2**18 and total < 3.1 * len(json.dumps("e word " * 150_000))


@pytest.mark.parametrize("stub", [{"transport": "stdio"}, {"transport": "http", "sse": True}], indirect=True, ids=str)
@pytest.mark.parametrize("depth", [1, 101])
def test_large_structured_content_is_read_as_small_is(site, stub, depth):
    nested = {"kind": "parse", "text": "[" * (depth - 1) + '"deep"' + "]" * (depth - 1)}
    result = {"content": [], "structuredContent": {"text": "{{steps.s1.output}}", "nested": "{{steps.s2.output}}"}}
    reply = {"kind": "mcp.tool", "server": "stub", "tool": "reply", "args": result}
    site.configure(chain("heavy", echo("word ", 300_000), nested, reply, start="once"))
    job = site.job()
    if depth == 1:
        assert json.loads(job.stdout) == {"text": "word " * 300_000, "nested": "deep"}
    else:
        assert "nested more than 100 deep" in job.wait_for("step.end", step="s3")["error"]
