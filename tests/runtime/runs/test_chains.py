"""However each run starts the next, a chain stops after 100."""

from collections import Counter
from itertools import count, cycle

import pytest

from agentd.base.events import Resolved
from agentd.base.messages import Assistant, ToolCall, Usage
from agentd.base.outcomes import Reply
from agentd.base.values import as_text
from agentd.journal.sqlite import SqliteStore
from tests.support.chains import agent, chain
from tests.support.clockwork import bench_fixture  # noqa: F401
from tests.support.command import free_port
from tests.support.durable import on_both_engines
from tests.support.world import EPOCH, Supervisor, checked_settings

pytest_plugins = "tests.support.durable"
NAP = {"kind": "sleep", "duration": "1s"}
CHAIN = 101
"""The first run, and 100 that follow from it."""


def on(name, **fields):
    return {"kind": "signal", "name": name, **fields}


def send(name):
    return {"kind": "workflow.signal", "name": name}


def start(name):
    return {"kind": "workflow", "name": name, "mode": "async"}


@pytest.mark.anyio
@pytest.mark.parametrize(
    "workflows",
    [
        [chain("a", on("go"), NAP, send("go"))],
        [chain("a", on("go"), NAP, send("back")), chain("b", on("back"), NAP, send("go"))],
        [chain("a", on("go"), NAP, start("b")), chain("b", "manual", NAP, send("go"))],
        [
            chain("a", on("go"), NAP),
            chain("b", {"kind": "event", "on": "workflow.finished", "filter": "payload.workflow == 'a'"}, send("go")),
        ],
    ],
    ids=["itself", "two signals", "workflow step", "event"],
)
async def test_a_chain_through_a_signal_stops_at_the_limit_even_across_a_restart(bench, workflows):
    workflows = [chain("first", "once", send("go")), *workflows]
    await bench.boot(*workflows)
    await bench.live(20)
    await bench.boot(*workflows)
    await bench.live(200)
    assert len(bench.started) == CHAIN
    assert "100 runs in a row" in bench.ended[-1][1].error


@pytest.mark.anyio
async def test_one_run_may_signal_any_number_of_others(bench):
    each = {"kind": "iterate", "max_iterations": 120, "body": {"steps": {"send": send("go")}}}
    await bench.boot(chain("first", "once", each), chain("a", on("go")))
    assert [ended.status for _, ended in bench.ended] == ["completed"] * 121


@pytest.mark.slow
@on_both_engines
def test_a_daemon_stops_a_workflow_that_signals_itself(site):
    site.configure(chain("a", on("go"), send("go")))
    daemon = site.daemon()
    site.runs("signal", "go")
    for ended in range(20, CHAIN, 20):
        daemon.wait_for("run.end", ended)
    assert "100 runs in a row" in daemon.wait_for("run.end", status="failed")["error"]
    assert len(site.statuses()) == CHAIN


@pytest.mark.slow
@on_both_engines
def test_a_daemon_stops_a_workflow_that_calls_its_own_webhook(site):
    address = f"http://127.0.0.1:{free_port()}"
    post = {"kind": "http", "method": "POST", "url": f"{address}/again", "allow_private": True}
    site.configure(chain("a", {"kind": "webhook", "path": "/again"}, post), webhooks={"listen": address})
    daemon = site.daemon()
    site.start("a")
    for ended in [*range(20, CHAIN, 20), CHAIN]:
        daemon.wait_for("run.end", ended)
    assert Counter(site.statuses().values()) == {"completed": CHAIN - 1, "failed": 1}


def runs_of_agents_that_call(tool, arguments):
    """Each agent makes the call and then answers. The supervisor restarts before each reply."""
    tools = {"tools": {"internal": ["workflow_define", "workflow_run"]}}
    model = {"endpoints": "http://127.0.0.1:1", "model": "unused"}
    workflows = [chain(name, "manual", agent()) for name in ("first", "second")]
    settings = checked_settings(workflows=workflows, agent=tools, intelligence=model)
    supervisor, called = Supervisor(settings, SqliteStore(), EPOCH), set()
    supervisor.start("first", {})
    while len(called) <= CHAIN + 10 and (work := list(supervisor.settle()) or list(supervisor.settle())):
        supervisor = supervisor.restarted(0)
        for run, key, _ in work:
            calls = () if run.id in called else (ToolCall("1", tool, as_text(arguments())),)
            called.add(run.id)
            supervisor.post(run.id, Resolved(key, Reply(Assistant("Done.", calls), Usage())))
    return len(called)


@pytest.mark.slow
def test_a_chain_of_workflow_run_calls_stops_at_the_limit():
    names = cycle(["second", "first"])
    assert runs_of_agents_that_call("workflow_run", lambda: {"name": next(names)}) == CHAIN


@pytest.mark.slow
def test_a_chain_of_workflows_that_each_define_the_next_stops_at_the_limit():
    numbers = count()

    def definition():
        steps = {(name := f"start{next(numbers)}"): {"kind": "once"}, "work": agent(depends_on=name)}
        return {"name": "next", "steps": steps | {"end": {"kind": "finish", "depends_on": "work"}}}

    assert runs_of_agents_that_call("workflow_define", definition) == CHAIN
