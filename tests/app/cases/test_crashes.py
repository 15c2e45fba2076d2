"""What `agentd test --crashes` finds, and that the setting which it names mends that."""

import asyncio

import pytest

from agentd.app.cases.case import case_from
from agentd.app.cases.crashes import survey
from agentd.app.cases.runner import run_case
from tests.support.flows import chain
from tests.support.world import checked_settings

SEND = {"kind": "mcp.tool", "server": "box", "tool": "send"}
READ = SEND | {"tool": "read"}


def findings(steps, **fields):
    async def surveyed():
        assert (await run_case(case, settings)).problems == []
        return [each async for each in survey(case, settings)][-1]

    settings = checked_settings(workflows=[chain(*steps)])
    case = case_from({"tools": {"box.read": {"read_only": True}}, **fields})
    found = asyncio.run(surveyed())
    assert found.crashes + found.failures == found.total > 4
    return [each.kind for each in found.findings]


@pytest.mark.parametrize(
    ("step", "kinds"),
    [
        (SEND, ["in doubt"]),
        (SEND | {"on_replay": "retry"}, ["repeated"]),
        (SEND | {"on_replay": "ask"}, []),
        (SEND | {"idempotent": True}, []),
        (READ, []),
    ],
)
def test_a_call_that_changes_something_needs_a_policy(step, kinds):
    assert findings([step], calls=[f"box.{step['tool']}"]) == kinds


def test_an_agents_call_is_in_doubt_too():
    steps = [{"kind": "agent", "instruction": "Send."}]
    assert findings(steps, model=[{"call": "box.send"}, "Sent."], calls=["box.send"]) == ["in doubt"]


def test_with_no_step_to_edit_the_mend_names_the_tools_annotation():
    async def surveyed():
        return [each async for each in survey(case, settings)][-1]

    model = {"endpoints": "http://127.0.0.1:1/v1", "model": "any"}
    settings = checked_settings(intelligence=model, a2a={"listen": "http://127.0.0.1:0"})
    answers = {"model": [{"call": "box.send"}, "Sent."], "people": ["approve"], "calls": ["box.send"]}
    case = case_from({"workflow": "conversation", "inputs": {"text": "Go.", "skills": ""}, **answers})
    [finding] = asyncio.run(surveyed()).findings
    assert finding.kind == "in doubt"
    assert "`annotations`" in finding.mend and "conversation's step" not in finding.mend


def test_what_a_person_or_a_signal_said_outlives_a_crash():
    steps = [{"kind": "human", "question": "Go?"}, {"kind": "wait", "on": "signal", "signal": "go"}]
    assert findings(steps, people=["approve"], calls=["signal go"]) == []


@pytest.mark.parametrize(("fields", "kinds"), [({}, ["stuck"]), ({"timeout": "1h"}, [])])
def test_a_wait_that_only_a_failure_leads_to_needs_a_timeout(fields, kinds):
    wait = {"kind": "wait", "on": "signal", "signal": "mended", "when": "steps.s1.status == 'failed'"}
    assert findings([READ | {"on_error": "continue"}, wait | fields], calls=["box.read"]) == kinds


def test_a_loop_that_a_failure_sends_round_again_repeats_its_changes():
    check = READ | {"depends_on": ["send"], "on_error": "continue"}
    body = {"steps": {"send": SEND | {"on_replay": "ask"}, "check": check}}
    loop = {"kind": "iterate", "body": body, "until": "steps.check.status == 'completed'", "max_iterations": 2}
    assert findings([loop], calls=["box.send", "box.read"]) == ["repeated"]
