import json
import re
from unittest.mock import patch

import pytest

from agentd.base import effects, events, outcomes
from agentd.base.errors import ConfigError
from agentd.base.messages import Assistant, ToolCall, ToolResult, Usage
from agentd.workflow.state import Run
from tests.support.flows import HANG, Flow, chain, graph, run, sleep, value, wait
from tests.support.settings import URL, loaded, scratch_folder  # noqa: F401
from tests.support.temporal import local_only
from tests.support.world import now

FIRST = "{{steps.s1.output}}"


def agent(**fields):
    return {"kind": "agent", "instruction": "Lead."} | fields


def subagent(mode="sync", **fields):
    return {"kind": "subagent", "instruction": "Help.", "mode": mode} | fields


def message(text, **fields):
    return {"kind": "subagent", "to": "{{steps.s1.output.id}}", "instruction": text} | fields


def join(handles=FIRST, **fields):
    return {"kind": "join", "handles": handles} | fields


def call(name, **arguments):
    return Assistant("", (ToolCall("c", name, json.dumps(arguments)),))


def delegate(**arguments):
    return call("subagent_run", **{"instruction": "Help."} | arguments)


def heard(flow, key="s1"):
    """All that was added to one agent's transcript, but for its own replies."""
    asked = (r.event for r in flow.records if isinstance(r.event, events.Requested))
    own = (e.effect for e in asked if isinstance(e.effect, effects.AskModel) and e.key.rpartition("/")[0] == key)
    return [message for effect in own for message in effect.messages]


def results(flow, key="s1"):
    return [each.text for each in heard(flow, key) if isinstance(each, ToolResult)]


def starts(flow):
    """When each subagent started, by its key."""
    began = (r for r in flow.records if isinstance(r.event, events.StepStarted) and "subagent" in r.event.kind)
    return {r.event.key: r.at - flow.records[0].at for r in began}


def offered(flow):
    return [{tool.name for tool in r.event.tools} for r in flow.records if isinstance(r.event, events.Offered)]


def sends(flow):
    return [each for each in flow.work if isinstance(each, effects.CallTool) and each.tool == "send"]


def answer(flow, text):
    [key] = Run.fold(flow.id, flow.records).work
    flow.supervisor.post(flow.id, events.Resolved(key, outcomes.Reply(Assistant(text), Usage(1, 1))))
    return flow.go()


def test_only_the_answer_returns_and_the_subagent_starts_afresh():
    flow = run(agent(), replies=[delegate(), call("box__read"), "bulky data", "the gist", "done"])
    [key] = starts(flow)
    assert (flow.output, results(flow), results(flow, key)) == ("done", ["the gist"], ["bulky data"])
    assert heard(flow, key)[1].text == "Help."
    assert flow.ended.usage.total_tokens == 4 * 15


@pytest.mark.parametrize(
    ("narrowing", "left"),
    [
        ({}, {"box__read", "box__put"}),
        ({"tools": ["*"]}, {"box__read", "box__put"}),
        ({"servers": ["box"]}, {"box__read", "box__put"}),
        ({"tools": ["box__read"]}, {"box__read"}),
        ({"tools": ["box.p*"]}, {"box__put"}),
        ({"tools": []}, set()),
        ({"servers": []}, set()),
    ],
)
def test_a_grant_only_narrows(narrowing, left):
    flow = run(agent(tools=["box.read", "box.put"]), replies=[delegate(**narrowing), call("box__send"), "no", "done"])
    assert {name for name in offered(flow)[1] if name.startswith("box")} == left
    assert (flow.output, sends(flow)) == ("done", [])


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ({"tools": ["box__send"]}, "no tool that matches"),
        ({"servers": ["other"]}, "no server named"),
        ({"servers": list("zyxwvutsrqponmlk")}, "no server named 'z'"),
        ({"instruction": " "}, "empty"),
        ({"mode": "detached"}, "do not fit"),
        ({"tools": "box__read"}, "do not fit"),
    ],
)
def test_a_bad_order_is_refused(arguments, refusal):
    flow = run(agent(tools=["box.read"]), replies=[delegate(**arguments), "done"])
    assert refusal in results(flow)[0]
    assert starts(flow) == {}


@pytest.mark.parametrize("first", [agent(), subagent(), subagent("async"), subagent("warm")])
def test_a_subagent_can_start_nothing(first):
    lead = [delegate()] * (first["kind"] == "agent")
    internal = ["finish", "subagent_run", "workflow_run", "workflow_define", "subscribe", "memory_set"]
    flow = run(first, replies=[*lead, delegate(), "alone", "done"], agent={"tools": {"internal": internal}})
    assert {name for name in offered(flow)[-1] if not name.startswith("box")} == {"finish"}
    assert "no tool named" in results(flow, list(starts(flow))[-1])[0]


def test_a_subagent_spends_its_parents_tokens():
    flow = run(agent(limits={"tokens": 40}), replies=[delegate(), call("box__read"), "1", call("box__read"), "2"])
    assert (flow.ended.status, flow.ended.usage.total_tokens) == ("exhausted_tokens", 45)


def test_a_parent_hears_of_a_failure_and_goes_on():
    flow = run(agent(), replies=[delegate(), call("finish", status="partial", output="half"), "done"])
    assert re.fullmatch(r"sub-\w+ ended as partial: .*\nhalf", results(flow)[0])
    assert flow.output == "done"


def test_an_answer_does_not_stand_until_the_parent_has_heard_from_its_async_subagents():
    flow = run(agent(), replies=[delegate(mode="async"), "too early", HANG, "done"])
    assert flow.ended is None
    assert answer(flow, "late news").output == "done"
    assert "answered: late news" in heard(flow)[-1].text


def test_an_async_answer_comes_once_with_the_next_result():
    flow = run(agent(), replies=[delegate(mode="async"), call("sleep", duration="1s"), "news", "done"]).after(1)
    assert flow.output == "done"
    assert ["answered: news" in each for each in results(flow)] == [False, True]


def test_a_parent_that_fails_cancels_its_subagents():
    flow = run(agent(), replies=[delegate(mode="async"), call("finish", status="refused"), HANG])
    assert (flow.ended.status, [flow.statuses[key] for key in starts(flow)]) == ("refused", ["cancelled"])


def test_a_timeout_ends_a_subagent_and_does_not_retry_over_its_unsafe_call():
    flow = run(agent(timeout="5s", retry={"max": 2}), replies=[delegate(), call("box__send"), HANG]).after(60)
    assert "box.send may have run" in flow.error
    assert len(sends(flow)) == 1


def test_a_warm_subagent_keeps_its_context_for_the_model():
    [key] = starts(run(agent(), replies=[delegate(mode="warm"), HANG]))
    name = key.rpartition("@")[2]
    talk = [call("subagent_send", id=to, message=text) for to, text in [("x", "?"), (name, ""), (name, "More.")]]
    flow = run(agent(), replies=[delegate(mode="warm"), call("finish", output="one"), *talk, "two", "done"])
    first, wrong, empty, second = results(flow)
    assert (first, second) == (f"{name} answered: one", f"{name} answered: two")
    assert "No warm subagent" in wrong and "empty" in empty
    assert [each.text for each in heard(flow, key)[1:]] == ["Help.", "Delivered.", "More."]
    assert (flow.output, flow.statuses[key]) == ("done", "completed")


def test_async_steps_are_joined_in_order():
    handles = [FIRST, "{{steps.s2.output}}"]
    flow = run(subagent("async"), subagent("async"), join(handles), replies=[HANG, "second"])
    assert answer(flow, "first").output == ["first", "second"]


def test_a_run_waits_for_a_subagent_that_nobody_joins():
    flow = run(subagent("async"), value("mine"), replies=[HANG])
    assert flow.ended is None
    assert answer(flow, "late").output == "mine"


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ([subagent()], "refused"),
        ([subagent("warm")], "refused"),
        ([subagent("async")], "refused"),
        ([subagent("async"), join()], "refused"),
        ([subagent("async", on_error="continue")], "completed"),
        ([subagent("async"), join(on_error="continue")], "completed"),
    ],
)
def test_a_failure_ends_the_run_unless_a_step_allows_it(steps, status):
    flow = run(*steps, wait(), replies=[call("finish", status="refused")])
    assert (flow.ended or flow.crash().signal(1).go().ended).status == status


def test_a_cancelled_run_ends_its_subagents():
    flow = run(subagent("async"), subagent("warm"), replies=[HANG, HANG])
    flow.supervisor.post(flow.id, events.Cancelled("enough"))
    assert flow.go().ended.status == "cancelled"
    assert {flow.statuses[key] for key in starts(flow) if "@" in key} == {"cancelled"}


def test_a_warm_step_outlasts_a_crash_and_its_deadline_does_not_run_while_it_idles():
    flow = run(subagent("warm", limits={"deadline": "10s"}), sleep("1m"), message("More."), replies=["one", "two"])
    assert flow.after(30).crash().after(30).output == "two"
    assert len(flow.work) == 2


def test_a_message_needs_a_warm_subagent():
    assert "no warm subagent" in run(subagent("async"), message("More.", to=FIRST), replies=[HANG]).error


@pytest.mark.parametrize(
    "step",
    [subagent("warm", retry={"max": 1}), subagent("async", timeout=1), message("?", timeout=1), message("?", tools=[])],
)
def test_settings_that_could_not_hold_are_refused(step):
    with pytest.raises(ConfigError, match=r"only for a sync|cannot be changed"):
        loaded("--intelligence", URL, "--workflows", json.dumps(chain(subagent("warm"), step)))


@pytest.mark.limit("Subagents")
def test_one_past_the_breadth_is_refused_and_an_end_makes_room():
    limits = {"subagents": {"breadth": 1}}
    assert "limits.subagents.breadth" in run(subagent("async"), subagent(), replies=[HANG], limits=limits).error
    both = graph(
        a=subagent(depends_on="start"), b=subagent(depends_on="start"), end={"kind": "finish", "depends_on": ["a", "b"]}
    )
    assert "limits.subagents.breadth" in Flow(both, replies=[HANG], limits=limits).error
    script = [delegate(), "a", delegate(mode="warm"), "b", delegate(), "led", "last"]
    flow = run(agent(), subagent(), replies=script, limits=limits)
    assert "No subagent was started" in results(flow)[2]
    assert flow.output == "last"


@pytest.mark.limit("Subagents")
def test_the_rate_holds_across_a_crash():
    steps = subagent("async"), subagent("async"), sleep("1s"), subagent("async"), subagent("async"), subagent("async")
    flow = run(*steps, replies="abcde", limits={"subagents": {"rate": "2/10s"}}).crash().after(30)
    assert [at for key, at in starts(flow).items() if "@" in key] == [0, 0, 10, 10, 20]


@pytest.mark.parametrize(("on_replay", "status"), [(None, "completed"), ("fail", "failed"), ("skip", "skipped")])
def test_a_steps_on_replay_holds_for_its_subagents(on_replay, status):
    step = agent(on_replay=on_replay) if on_replay else agent()
    flow = run(step, replies=[delegate(), call("box__send"), HANG, "unsure", "done"]).crash().go()
    assert (flow.statuses["s1"], len(sends(flow))) == (status, 1)


def test_a_parent_is_told_of_a_call_that_a_failed_subagent_left_in_doubt():
    lost = outcomes.ToolOutput("lost", error="unknown")
    flow = run(agent(), replies=[delegate(), call("box__send"), lost, outcomes.Failure("stalled", "stuck"), "done"])
    assert "box.send may have run" in results(flow)[0]


@local_only
def test_a_crash_between_the_ends_of_a_warm_subagent_and_its_parent_repeats_nothing():
    script = [delegate(mode="warm"), call("box__send"), "sent", "one", HANG]
    with patch("agentd.workflow.execution.STRIDE", 1):
        flow = Flow(chain(agent(timeout="1m")), replies=script)
        [key], supervisor = starts(flow), flow.supervisor
        supervisor.post(flow.id, events.Resolved("s1/2", outcomes.Reply(Assistant("done"), Usage(1, 1))))
        supervisor.save()
        while key not in flow.statuses:
            now(supervisor.runs.advance(flow.id))
            supervisor.save()
        assert "s1" not in flow.statuses
        assert (flow.crash().go().output, len(sends(flow))) == ("done", 1)


@pytest.mark.parametrize("slip", ["", "not a number"])
def test_a_warm_subagent_is_forgiven_a_slip_once_it_has_answered(slip):
    steps = subagent("warm", output_schema={"type": "integer"}), message("More."), message("Last.")
    assert run(*steps, replies=[slip, 1, slip, 2, slip, 3]).output == 3


@local_only
def test_a_killed_subagent_is_not_said_to_have_timed_out():
    flow = run(subagent(timeout="1h"), replies=[call("sleep", duration="1m")])
    flow.supervisor.post(flow.id, events.Steered("s1", "ada"))
    assert (flow.go().ended.status, flow.ended.error) == ("interrupted", "step s1: it was killed by ada")
