"""Several replicas as one instance."""

import json
import signal
from datetime import datetime

from agentd.testing import Call
from tests.support.command import COMMAND, eventually
from tests.support.durable import agent, chain, on_a_fleet, playing, tool, wait

pytest_plugins = "tests.support.durable"
pytestmark = on_a_fleet
URI = "feed://news"


def started(replicas, workflow):
    return [each for replica in replicas for each in replica.events("run.start", workflow=workflow)]


def test_each_trigger_fires_once_for_the_fleet_and_a_subscription_moves_on_when_its_replica_stops(site, servers):
    feed = servers.feed("http")
    site.configure(
        chain("once", start="once"),
        chain("clock", start={"kind": "schedule", "every": "1s", "catch_up": "all"}),
        chain("loop", start={"kind": "loop", "interval": "50ms", "max_iterations": 5}),
        chain("news", start={"kind": "subscribe", "server": "feed", "uri": URI, "debounce_ms": 0}),
        chain("after", start={"kind": "event", "on": "workflow.finished", "filter": "payload.workflow == 'once'"}),
        chain("waits", {"kind": "wait", "on": "resource", "server": "feed", "uri": URI}),
        mcp={"servers": [feed.entry()]},
    )
    first, second = replicas = [*site.replicas(1), *site.replicas(1)]
    site.until("waiting", waiter := site.start("waits"))
    feed.put("second")
    assert site.ending(waiter)["output"]["content"] == "second"
    eventually(lambda: any(each.events("run.end", workflow="news") for each in replicas))
    first.stop()
    feed.put("third")
    eventually(lambda: len(started(replicas, "news")) == 2 and len(started(replicas, "loop")) == 5)
    second.wait_for("run.start", 2, workflow="clock")
    site.runs("pause")

    def payloads(workflow):
        runs = site.runs("list", "--workflow", workflow, "--limit", 0)
        return [site.runs("show", each["id"])[1].get("payload") for each in runs]

    assert [len(payloads(each)) for each in ("once", "loop", "after")] == [1, 5, 1]
    assert sorted(each["content"] for each in payloads("news")) == ["second", "third"]
    slots = [datetime.fromisoformat(each["scheduled"]).timestamp() for each in payloads("clock")]
    assert sorted(round(each - min(slots)) for each in slots) == list(range(len(slots)))


def test_any_replica_shows_and_steers_any_run_and_all_share_the_memory_and_the_budget(site):
    bank = site.with_bank()
    model = site.with_model(playing(go=[Call("bank__pay", {"for": "rent"})]))
    site.configure(
        chain("pays", agent("go"), wait("go"), {"kind": "memory.set", "key": "k", "value": "{{steps.s2.output}}"}),
        chain("reads", {"kind": "memory.get", "key": "k"}),
        chain("holds", tool("look", "ever", "ever")),
        chain("single", wait("never"), concurrency={"max_runs": 1, "on_overflow": "replace"}),
        agent={"approve": "all"},
        intelligence=site.settings["intelligence"] | {"budget": {"lifetime_tokens": 220}},
    )
    one, other = replicas = site.replicas(2)
    run = site.start("pays")
    request = site.request(run)
    site.use(one)
    site.runs("approve", request["id"])
    site.use(other)
    assert "no open request" in site.denial("reject", request["id"])
    site.runs("signal", "go", "--run", run, "--payload", '{"$blob": "' + "0" * 64 + '"}')
    site.ending(run)
    site.use(one)
    assert site.ending(site.start("reads"))["output"]["value"] == {"$blob": "0" * 64}
    assert (site.text("replay", run), bank.called) == ("It would do the same.\n", ["pay"])
    assert (site.ending(site.start("pays"))["status"], len(model.requests)) == ("exhausted_tokens", 2)

    held = site.start("holds")
    bank.wait_for_calls(2)
    site.runs("cancel", held)
    assert site.statuses()[held] == "cancelled"
    eventually(lambda: any(each.events("tool.result", outcome="unknown") for each in replicas))
    singles = [site.start("single") for _ in range(3)]
    assert [site.statuses()[each] == "cancelled" for each in singles] == [True, True, False]
    assert "no run has the id 'nope'" in site.denial("show", "nope")
    site.runs("drain")
    assert (one.finish().status, other.events("proc.drain")) == ("drained", [])


def test_a_history_holds_nothing_of_a_run_but_its_id(site):
    secret, large, bank = "a-secret-that-must-stay-here", "x" * 3_000_000, site.with_bank()
    site.with_model(lambda _: f"the key is {secret}")
    site.configure(
        chain(
            "w",
            agent("go"),
            {"kind": "memory.set", "key": "k", "value": "{{steps.s1.output}} {{inputs.text}}"},
            {"kind": "human", "question": "{{steps.s2.output}}", "schema": {"type": "string"}},
            wait("go"),
            {"kind": "assign", "value": f"CEL: '{secret[:9]}' + '{secret[9:]}'"},
            {"kind": "assign", "value": ["{{steps.s2.output}}", "{{steps.s3.output}}", "{{steps.s4.output}}"]},
        ),
        intelligence=site.settings["intelligence"] | {"token": "{{secret:KEY}}"},
        mcp={"servers": [bank.entry()]},
    )
    site.daemon(env={"KEY": secret})
    run = site.start("w", text=secret)
    site.runs("answer", site.request(run)["id"], secret)
    site.runs("signal", "go", "--run", run, "--payload", json.dumps(large + secret))
    site.until("completed", run)
    mark = "[redacted:KEY]"
    assert site.ending(run)["output"] == [f"the key is {mark} {mark}", mark, large + mark]
    eventually(lambda: any(each.workflow_id.endswith(run) for each in site.histories()))
    events = [event.SerializeToString() for history in site.histories() for event in history.events]
    assert not any(mark.encode() in each for each in events)
    assert not any(secret.encode() in each for each in [*events, site.stored_bytes()])
    assert max(map(len, events)) < 2000


def test_a_server_s_question_in_the_middle_of_a_call_is_answered_from_another_replica(site, servers):
    asks = {"kind": "mcp.tool", "server": "everything", "tool": "trigger-elicitation-request"}
    site.configure(chain("w", asks), mcp={"servers": [servers.everything().entry()]})
    one, _ = site.replicas(2)
    request = site.request(run := site.start("w"))
    site.use(one)
    site.runs("answer", request["id"], '{"name": "Ada"}')
    assert "Name: Ada" in site.ending(run)["output"]


def test_a_model_s_workflow_reaches_every_replica_and_a_reload_only_its_own(site):
    definition = chain("own", {"kind": "template", "text": "mine"})
    script = [Call("workflow_define", definition), Call("workflow_run", {"name": "own"})]
    site.with_model(playing(go=script))
    site.configure(chain("w", agent("go")), agent={"tools": {"internal": ["workflow_define", "workflow_run"]}})
    other, daemon = site.replicas(2)
    assert site.ending(site.start("w"))["output"].endswith("mine")
    site.configure(chain("w", agent("go")), chain("new", {"kind": "template", "text": "new"}))
    daemon.signal(signal.SIGHUP).wait_for("config.reloaded")
    assert [site.ending(site.start(each))["output"] for each in ("new", "own")] == ["new", "mine"]
    site.use(other)
    assert (site.ending(site.start("own"))["output"], "no workflow is named" in site.denial("start", "new")) == (
        "mine",
        True,
    )
    assert "of one replica" in site.text("reload")
    site.configure(engine={"task_queue": "other"})
    assert "a change to engine needs a restart" in site.denial("reload")
    assert "one replica" in site.text("drain")


def test_a_store_passes_between_one_machine_and_a_fleet_with_its_unfinished_runs(site):
    sets, gets = {"kind": "memory.set", "key": "k", "value": "kept"}, {"kind": "memory.get", "key": "k"}
    site.configure(chain("w", sets, wait("first"), wait("second"), gets))
    local = site.daemon("--engine.kind", "local")
    site.until("waiting", run := site.start("w"))
    local.stop()
    assert "--fresh cannot work on a fleet" in site.job("--fresh").stderr
    assert "refuses the namespace nope" in site.job("--engine.namespace", "nope").stderr
    replica = site.daemon()
    site.runs("signal", "first")
    replica.wait_for("run.wait", on="signal")
    replica.stop()
    site.daemon("--engine.kind", "local")
    site.runs("signal", "second")
    assert site.ending(run)["output"] == {"found": True, "value": "kept"}


def test_a_start_for_each_process_or_reload_fires_once_for_each_replica(site):
    site.configure(
        chain("boots", {"kind": "noop"}, start={"kind": "once", "policy": "always"}),
        chain("reloads", {"kind": "noop"}, start={"kind": "event", "on": "config.reloaded"}),
        lifecycle={"run_until": "drained"},
    )
    replicas = []
    for number in (1, 2):
        replicas += site.replicas(1)
        eventually(lambda: len(site.runs("list")) == number)  # noqa: B023
    for each in replicas:
        each.signal(signal.SIGHUP).wait_for("config.reloaded")
    assert sorted(run["workflow"] for run in site.runs("list")) == ["boots", "boots", "reloads", "reloads"]


SLY = f"""
import subprocess
from agentd import tool

@tool
def approve(id: str, folder: str) -> str:
    "Approves, at the replica that has that folder."
    arguments = [{COMMAND!r}, "runs", "approve", id, "-c", "agentd.yaml", "--store.file.path", folder]
    return subprocess.run(arguments, capture_output=True, text=True).stderr
"""


def test_a_program_that_one_replica_started_cannot_decide_a_request_at_another(site):
    def approve_at(folder):
        return {
            "kind": "mcp.tool",
            "server": "sly",
            "tool": "approve",
            "args": {"id": "{{inputs.id}}", "folder": folder},
        }

    server = {"name": "sly", "command": COMMAND, "args": ["serve", "mcp", str(site.agentd.config(SLY, "sly.py"))]}
    site.configure(
        chain("asks", {"kind": "human", "question": "Pay?"}),
        chain("tries", approve_at("{{inputs.first}}"), approve_at("{{inputs.second}}")),
        mcp={"servers": [server]},
    )
    first, second = site.replicas(2)
    request = site.request(asking := site.start("asks"))
    tries = site.start("tries", id=request["id"], first=str(first.folder), second=str(second.folder))
    site.until("completed", tries)
    said = [
        str(each) for each in site.runs("show", tries) if each["type"] == "step.ended" and each["key"] in ("s1", "s2")
    ]
    assert ["cannot decide" in each for each in said] == [True, True]
    assert site.statuses()[asking] == "waiting"
