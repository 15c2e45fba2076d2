"""With `parallel_calls: reads`, a model that answers without its change is asked whether the task needs one."""

import pytest

from agentd.base.effects import AskModel
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply
from tests.support.flows import run
from tests.workflow.agent.test_ledger import AGENT, PUT, READ, SEND, calling

QUESTION = "Does the task ask you to write, send or change anything? Answer yes or no."


def small(said, withheld=()):
    return Reply(Assistant(said) if isinstance(said, str) else said, Usage(), reads_first=True, withheld=withheld)


BLIND = small(READ, withheld=SEND.calls)


def told(flow):
    return [each.messages[-1].text for each in flow.work if isinstance(each, AskModel)][1:]


@pytest.mark.parametrize("answer", ["It is 3.", calling("finish", '{"output": "It is 3."}')])
@pytest.mark.parametrize("verdict", ["No.", "It is still 3.", calling("finish", '{"output": "no"}')])
def test_its_answer_stands_unless_it_says_yes(answer, verdict):
    flow = run(AGENT, replies=[small(READ), "3", small(answer), small(verdict)])
    assert (flow.output, told(flow)[-1]) == ("It is 3.", QUESTION)


@pytest.mark.parametrize("yes", ["Yes.", calling("finish", '{"output": "yes"}')])
def test_after_a_yes_it_is_told_to_make_the_call_that_was_withheld(yes):
    flow = run(AGENT, replies=[BLIND, "3", small("Sent."), small(yes), small(SEND), "sent", small("Now it is sent.")])
    assert flow.output == "Now it is sent."
    assert told(flow)[1:] == [
        QUESTION,
        "Then call box__send now, to carry out this answer of yours:\nSent.",
        "sent",
    ]


@pytest.mark.parametrize(("task", "ending"), [("Work.", "asks for: Work."), ("Work. " * 500, "asks for.")])
def test_after_a_read_it_is_told_the_task_again_if_that_is_short(task, ending):
    flow = run(AGENT | {"instruction": task}, replies=[small(READ), "3", small(SEND), "sent", small("Done.")])
    after_reading, after_sending = told(flow)
    assert (flow.output, after_reading.endswith(ending), after_sending) == ("Done.", True, "sent")


def test_a_change_that_was_withheld_is_asked_for_again_by_name():
    flow = run(AGENT, replies=[BLIND, "3", small(SEND), "sent", small("Done.")])
    assert (flow.output, told(flow)[0].startswith("Now call box__send ")) == ("Done.", True)


def test_it_may_reply_to_the_question_with_the_call():
    assert run(AGENT, replies=[small("Sent."), small(SEND), "sent", small("Now it is.")]).output == "Now it is."


def test_it_is_never_told_to_call_a_tool_that_it_did_not_choose():
    flow = run(AGENT, replies=[small("It is 3."), small("Yes.")])
    assert (flow.ended.status, flow.ended.output, told(flow)) == ("partial", "It is 3.", [QUESTION])
    assert "needs a change, and never made it" in flow.ended.error


def test_a_yes_that_two_reminders_bring_no_call_for_is_partial():
    flow = run(AGENT, replies=[BLIND, "3", small("Sent."), small("**Yes**"), small("It is sent."), small("Truly.")])
    assert (flow.ended.status, flow.ended.output) == ("partial", "Truly.")
    assert "needs a call to box__send, and never made it" in flow.ended.error


def test_after_one_change_it_is_asked_about_another_that_was_withheld():
    blind = small(READ, withheld=(*PUT.calls, *SEND.calls))
    flow = run(AGENT, replies=[blind, "3", small(PUT), "put", small("Done."), small("no")])
    assert (flow.output, told(flow)[-1]) == ("Done.", "Does the task need a call to box__send? Answer yes or no.")


def test_the_question_is_not_held_to_the_answers_schema():
    flow = run(AGENT | {"output_schema": {"type": "integer"}}, replies=[small("3"), small("No")])
    assert (flow.output, [bool(each.shape) for each in flow.work]) == (3, [True, False])


@pytest.mark.parametrize(
    ("step", "replies"),
    [
        (AGENT, ["Done."]),
        (AGENT, [small(SEND), "sent", small("Done.")]),
        (AGENT | {"tools": ["box.read"]}, [small("Done.")]),
        (AGENT | {"verify": {"server": "box", "tool": "read"}}, [small("Done."), "ok"]),
    ],
    ids=["hosted", "it made a change", "it can only read", "a check knows better"],
)
def test_otherwise_no_question_is_asked(step, replies):
    flow = run(step, replies=replies)
    assert (flow.output, QUESTION in told(flow)) == ("Done.", False)
