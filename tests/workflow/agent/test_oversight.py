"""An agent sees and stops what it started, and nothing else."""

import re

import pytest

from agentd.base import events, outcomes
from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage
from agentd.workflow.replay import first_difference
from agentd.workflow.state import Run
from tests.support.flows import HANG, Flow, chain, run, sleep, value, wait
from tests.support.hijacked import agent, call
from tests.support.temporal import local_only

TOOLS = {"tools": {"internal": ["subagent_run", "workflow_run", "sleep", "work_status", "work_cancel"]}}


def results(flow):
    return [each.text for each in Run.fold(flow.id, flow.records).node("s1").transcript if isinstance(each, ToolResult)]


def offered(flow):
    return {tool.name: tool for tool in Run.fold(flow.id, flow.records).node("s1").tools}


def started(flow):
    return re.search(r"sub-\w+|(?<=Started )\w+", results(flow)[0])[0]


def say(flow, reply):
    """Answers the lead agent's call, which has been left hanging."""
    [key] = (key for key in Run.fold(flow.id, flow.records).work if "@" not in key)
    reply = Assistant(reply) if isinstance(reply, str) else reply
    flow.supervisor.post(flow.id, events.Resolved(key, outcomes.Reply(reply, Usage(1, 1))))
    return flow.go()


def leading(first, *workflows):
    """A run whose model has made one call. Every later piece of work hangs."""
    return Flow(chain(agent()), *workflows, replies=[first, *[HANG] * 30], agent=TOOLS)


def assert_replays(flow):
    entry = flow.supervisor.instance.registry.entries["main"]
    assert first_difference(flow.id, flow.records, entry.workflow, entry.config) is None


@local_only
@pytest.mark.parametrize("crashes", [False, True])
def test_a_subagent_is_listed_and_cancelled_and_is_then_not_waited_for(crashes):
    flow = leading(call("subagent_run", instruction="Dig.", mode="async"))
    sub = started(flow)
    for reply in (call("work_status"), call("work_status", id=sub), call("work_cancel", id=sub), call("work_status")):
        say(flow.crash().go() if crashes else flow, reply)
    cancelled = "Cancelled. A call that it was making may have run."
    assert results(flow)[1:] == [f"{sub}, running: Dig.", f"{sub} is running.", cancelled, f"{sub}, cancelled: Dig."]
    assert say(flow.crash().go() if crashes else flow, "Done.").output == "Done."
    assert_replays(flow)


@local_only
def test_an_idle_warm_subagent_is_cancelled_and_calls_no_model_after_a_restart():
    flow = run(
        agent(), replies=[call("subagent_run", instruction="Dig.", mode="warm"), "Dug.", *[HANG] * 9], agent=TOOLS
    )
    say(say(flow, call("work_status")), call("work_cancel", id=(sub := started(flow))))
    say(flow.crash().go(), call("work_cancel", id=sub))
    assert (results(flow)[1], results(flow)[3]) == (f"{sub}, idle: Dig.", "It had already ended.")
    assert say(flow, "Done.").output == "Done."
    assert_replays(flow)


@local_only
def test_waiting_for_a_subagent_gives_its_answer_once():
    flow = leading(call("subagent_run", instruction="Dig.", mode="async"))
    say(flow, call("work_status", id=(sub := started(flow)), wait=True))
    [key] = Run.fold(flow.id, flow.records).work
    flow.supervisor.post(flow.id, events.Resolved(key, outcomes.Reply(Assistant("Gold."), Usage(1, 1))))
    assert (results(flow.go())[1:], say(flow, "Done.").output) == ([f"{sub} answered: Gold."], "Done.")


@local_only
def test_a_run_is_started_without_waiting_then_looked_at_and_waited_for():
    flow = leading(call("workflow_run", name="slow", wait=False), chain(sleep("1h"), value("Gold."), name="slow"))
    other = started(flow)
    for reply in (call("work_status"), call("work_status", id=other), call("work_status", id=other, wait=True)):
        say(flow.crash().go(), reply)
    say(flow.after(3600), call("work_status", id=other))
    assert results(flow)[1:] == [f"{other}, waiting: slow", f"{other} is waiting.", "Gold.", "Gold."]


@local_only
def test_its_own_run_is_cancelled_and_any_other_is_refused():
    flow = leading(call("workflow_run", name="slow", wait=False), chain(wait(), name="slow"))
    own, foreign = started(flow), flow.supervisor.start("slow", {})
    for reply in (call("work_cancel", id=foreign), call("work_status", id=foreign), call("work_cancel", id=own)):
        say(flow, reply)
    assert all(each.startswith("You started nothing with the id") for each in results(flow)[1:3])
    assert set(flow.supervisor.runs.live) == {flow.id, foreign}


def test_they_are_offered_only_to_an_agent_that_can_start_something():
    flow = run(agent(), replies=[HANG], agent={"tools": {"internal": ["work_status", "work_cancel", "workflow_run"]}})
    assert list(offered(flow)) == ["box__read", "box__put", "box__send"]


def test_without_work_status_a_run_is_always_waited_for():
    flow = Flow(
        chain(agent()),
        chain(value("Gold."), name="other"),
        replies=[call("workflow_run", name="other", wait=False), HANG],
    )
    assert (results(flow), "wait" in offered(flow)["workflow_run"].schema["properties"]) == (["Gold."], False)


@local_only
@pytest.mark.limit("What `work_status` and `memory_search` list")
def test_only_the_latest_subagents_are_listed():
    calls = [ToolCall(f"c{n}", "subagent_run", f'{{"instruction": "Dig {n}.", "mode": "async"}}') for n in range(51)]
    flow = Flow(chain(agent()), replies=[Assistant("", tuple(calls)), *[HANG] * 60], agent=TOOLS)
    *listed, note = results(say(flow, call("work_status")))[-1].splitlines()
    assert (len(listed), listed[-1].endswith("Dig 50."), note) == (50, True, "Earlier ones are left out.")
