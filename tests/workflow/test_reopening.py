"""A step's `retry` goes on from where the step failed."""

from pathlib import Path

import msgspec
import pytest

from agentd.base.effects import AskModel, ListTools
from agentd.base.events import Record, Resolved
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Catalogue, Reply, ToolOutput
from agentd.workflow.execution import Execution
from agentd.workflow.state import Run
from tests.support.flows import HANG, Flow, body, chain, run, tool, value
from tests.support.retrying import AGENT, BROKEN, DOWN, FIRST, SECOND, calling, calls, difference, numbers
from tests.support.world import TOOLS

EARLIER = Path(__file__).with_name("earlier_retries.json")
"""Journals from when each attempt began anew. Never write them again."""
RETRY = {"max": 2, "backoff": 1}
EACH = {"kind": "foreach", "over": [1, 2, 3, 4], "body": body(tool(args={"n": "{{item}}"}))}


@pytest.mark.parametrize("crashes", [False, True])
def test_an_agent_goes_on_from_its_last_turn_and_does_not_pay_again(crashes):
    flow = run(AGENT | {"retry": RETRY}, replies=[calling(), "paid", DOWN, "Done."])
    flow = (flow.crash() if crashes else flow).after(1)
    assert flow.output == "Done." and len(calls(flow)) == 1
    assert flow.work[-1] == flow.work[-2] and flow.ended.steps == 2
    assert difference(flow) is None


def test_the_transcript_holds_each_message_once():
    flow = run(AGENT | {"retry": RETRY}, replies=[calling(), "paid", DOWN, HANG]).after(1)
    transcript = flow.supervisor.result(flow.supervisor.runs.loaded(flow.id)).node("s1/#1").transcript
    assert [type(each).__name__ for each in transcript] == ["System", "User", "Assistant", "ToolResult"]


def test_attempts_that_go_on_are_counted_across_a_crash():
    flow = run(AGENT | {"retry": RETRY}, replies=[DOWN] * 3).after(1).crash().after(60)
    assert flow.ended.error == "step s1: HTTP 503 (after 3 attempts)"


def test_an_agent_that_its_own_replies_ended_is_told_why_and_gets_another_turn():
    flow = run(AGENT | {"retry": RETRY}, replies=[calling(), "paid", "", "", "", "Done."]).after(1)
    assert flow.output == "Done." and len(calls(flow)) == 1
    assert "That attempt failed: the model gave 3 replies" in flow.work[-1].messages[0].text
    assert difference(flow) is None


def test_a_subagent_whose_failure_the_model_never_heard_of_goes_on_too():
    delegating = calling("subagent_run", '{"instruction": "Pay."}')
    replies = [delegating, calling(), "paid", DOWN, DOWN, "Paid.", "Done."]
    flow = run(AGENT | {"retry": RETRY}, replies=replies).after(1)
    assert flow.output == "Done." and len(calls(flow)) == 1 and flow.work[-1].messages[0].text == "Paid."


def test_a_foreach_repeats_only_the_item_that_failed_under_its_key():
    flow = run(EACH | {"retry": RETRY}, replies=["a", "b", "c", BROKEN, "d"]).after(1)
    assert flow.output == ["a", "b", "c", "d"] and numbers(flow) == [1, 2, 3, 4, 4]
    assert flow.work[-1] == flow.work[-2] and difference(flow) is None


@pytest.mark.parametrize(
    "step",
    [
        {"kind": "iterate", "max_iterations": 1, "body": body(FIRST, SECOND)},
        {"kind": "parallel", "branches": {"a": body(FIRST), "b": body(SECOND)}},
        {"kind": "race", "branches": {"a": body(FIRST, SECOND)}},
        {"kind": "workflow", "name": "child"},
        {"kind": "foreach", "over": [1], "body": body({"kind": "workflow", "name": "child"})},
    ],
)
def test_no_step_with_a_body_or_a_child_repeats_a_finished_call(step):
    flow = Flow(chain(step | {"retry": RETRY}), chain(FIRST, SECOND, name="child"), replies=["a", BROKEN, "b"]).after(1)
    assert flow.output and numbers(flow) == [1, 2, 2] and flow.work[1] == flow.work[2]
    assert difference(flow) is None


def test_a_join_has_the_run_that_failed_go_on():
    start = {"kind": "workflow", "name": "child", "mode": "async"}
    join = {"kind": "join", "handles": "{{steps.s1.output}}", "retry": RETRY}
    flow = Flow(chain(start, join), chain(FIRST, SECOND, name="child"), replies=["a", BROKEN, "b"]).after(1)
    assert flow.output == ["b"] and numbers(flow) == [1, 2, 2]


def test_what_a_child_spent_is_counted_once():
    think = {"kind": "think", "prompt": "Well?"}
    parent = chain({"kind": "workflow", "name": "child", "retry": RETRY})
    flow = Flow(parent, chain(think, think, name="child"), replies=["a", DOWN, "b"]).after(1)
    assert flow.output == "b" and flow.ended.usage.total_tokens == 30


def test_a_finished_assignment_is_not_made_again():
    each = EACH | {"over": [1], "body": body(value("x", mode="append", writes="log"), tool()), "retry": RETRY}
    assert run(each, value("{{vars.log}}"), replies=[BROKEN, "ok"]).after(1).output == ["x"]


def test_a_foreach_that_may_fail_keeps_the_other_results_and_marks_the_failed():
    flow = run(EACH | {"on_error": "continue"}, value("{{steps.s1}}"), replies=["a", BROKEN, "c", "d"])
    failure = {"status": "failed", "error": "step s1/1/b1: box.send: broken"}
    assert flow.output == {
        "status": "failed",
        "error": f"1 of 4 items failed. The first: {failure['error']}",
        "output": ["a", failure, "c", "d"],
    }


def test_with_retry_it_goes_back_to_the_marked_items_alone():
    flow = run(EACH | {"on_error": "continue", "retry": RETRY}, replies=["a", BROKEN, "c", "d", "b"]).after(1)
    assert flow.output == ["a", "b", "c", "d"] and numbers(flow) == [1, 2, 3, 4, 2]


@pytest.mark.parametrize(("arguments", "is_a_repeat"), [('{"b": 2, "a": 1}', True), ('{"a": 1, "b": 3}', False)])
def test_a_model_that_repeats_a_call_in_doubt_repeats_its_key(arguments, is_a_repeat):
    replies = [calling(arguments='{"a": 1, "b": 2}'), HANG, calling(arguments=arguments), "sent", "Done."]
    flow = run(AGENT, replies=replies).crash().go()
    first, second = calls(flow)
    assert (first.idempotency_key == second.idempotency_key) is is_a_repeat


def test_once_that_call_is_answered_the_same_again_is_a_new_call():
    flow = run(AGENT, replies=[calling(), HANG, calling(), "sent", calling(), "sent", "Done."]).crash().go()
    assert len({call.idempotency_key for call in calls(flow)}) == 2 and isinstance(flow.work[-1], AskModel)


@pytest.mark.parametrize(
    ("moment", "replies", "output"),
    [
        ("agent in its backoff", ["Done."], "Done."),
        ("agent in its second attempt", ["Done."], "Done."),
        ("foreach in its backoff", ["c"], ["a", "b", "c"]),
        ("foreach in its second attempt", ["c"], ["a", "b", "c"]),
    ],
)
def test_a_retry_that_an_earlier_version_began_goes_on_and_repeats_no_finished_call(moment, replies, output):
    stored = msgspec.json.decode(EARLIER.read_bytes(), type=dict[str, list[Record]])[moment]
    execution, later = Execution(Run.fold("old", stored)), stored[-1].at + 60
    catalogue = Catalogue(tuple(TOOLS.values()))
    while not execution.run.ended:
        work = execution.advance(None, later := later + 1).effects
        assert work or execution.run.waits or execution.run.ended
        for key, effect in work.items():
            if isinstance(effect, ListTools):
                outcome = catalogue
            elif isinstance(effect, AskModel):
                outcome = Reply(Assistant(replies.pop(0)), Usage())
            else:
                outcome = ToolOutput(replies.pop(0))
            execution.accept(Resolved(key, outcome), later)
    assert execution.run.ended.output == output
