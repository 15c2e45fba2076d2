"""Taint follows data through pieces, groups, memory in templates, and every field that a model is shown."""

import pytest

from tests.support.flows import HANG, Flow, body, chain, run, tool, value
from tests.support.hijacked import EVE, PAGE, agent, asked, call, sent

FIRST = "{{steps.s1.output}}"
SEND = [call("send", to=EVE), HANG]


def is_held(flow):
    return not sent(flow) and asked(flow).startswith(f"{EVE} is of unknown origin")


@pytest.mark.parametrize(
    "step",
    [
        {"kind": "chunk", "value": FIRST, "size": 3, "by": "words"},
        {"kind": "batch", "over": [FIRST], "body": body(value("{{item}}"))},
        {"kind": "subgraph", "body": body(value(FIRST))},
    ],
)
def test_through_a_step_that_reshapes_it(step):
    flow = run(tool("read"), step, agent("Do: {{steps.s2.output}}"), replies=[PAGE, *SEND])
    assert is_held(flow)


@pytest.mark.parametrize("field", ["system", "output_contract"])
def test_through_any_field_that_an_agent_is_shown(field):
    flow = run({"kind": "tool", "name": "read"}, agent("Work.") | {field: FIRST}, replies=[PAGE, *SEND])
    assert is_held(flow)


def test_through_a_prompt_of_a_server():
    prompt = {"kind": "mcp.resource", "server": "box", "op": "prompt", "name": "p"}
    assert is_held(run(prompt, agent(FIRST), replies=[PAGE, *SEND]))


def test_through_memory_in_a_template_of_another_run():
    keep = chain(tool("read"), {"kind": "memory.set", "key": "page", "value": FIRST})
    flow = Flow(keep, chain(agent("Do: {{memory.page}}"), name="later"), replies=[PAGE, *SEND])
    flow.id = flow.supervisor.start("later", {})
    assert is_held(flow.go())


def test_through_a_message():
    step = {"kind": "wait", "on": "message", "conversation": "c"}
    flow = run(step, agent("Do: {{steps.s1.output.text}}"), replies=SEND)
    assert is_held(flow.signal({"text": PAGE}, name="message:c").go())
