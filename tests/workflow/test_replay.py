import json

import pytest

from agentd.base.messages import Assistant, ToolCall
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.workflow.replay import first_difference
from tests.support.flows import HANG, Flow, chain, run, sleep, tool, value
from tests.support.temporal import local_only
from tests.support.world import checked_settings

STEPS = [tool(args={"n": 1}), sleep(5), {"kind": "think", "prompt": "About {{steps.s1.output}}."}, value({"ok": 1})]


def difference(flow, *steps):
    entry = WorkflowRegistry(checked_settings(workflows=[chain(*steps)]), "").entries["main"]
    return first_difference(flow.id, flow.records, entry.workflow, entry.config)


@pytest.fixture
def flow():
    return run(*STEPS, replies=["this", "Fine."]).crash(down=9000).go()


def test_a_change_that_does_nothing_is_no_difference(flow):
    assert difference(flow, *(step | {"description": "New."} for step in STEPS)) is None


def test_adding_retry_is_a_difference_only_for_a_step_that_failed(flow):
    assert difference(flow, *(step | {"retry": {"max": 2}} for step in STEPS[:3]), STEPS[3]) is None
    failing = tool(args={"n": "{{inputs.missing}}"})
    assert "would now be tried again" in difference(run(failing), failing | {"retry": {"max": 2}})


@pytest.mark.parametrize(
    ("place", "step", "told"),
    [
        (0, tool(args={"n": 2}), "the effect s1/call differs at arguments.n: it was '1', and is now '2'"),
        (1, sleep(5.5), "the effect s2/timer differs at seconds: it was '5.0', and is now '5.5'"),
        (1, tool(), "the effect s2/call is new"),
        (2, {"kind": "think", "prompt": "Other."}, "it was 'About this.', and is now 'Other.'"),
        (3, value({"ok": True}), "the step s4 differs at output.ok"),
        (3, value({"ok": 1, "more": None}), "the step s4 differs at output.more"),
    ],
)
def test_the_first_difference_is_named(flow, place, step, told):
    assert told in difference(flow, *STEPS[:place], step, *STEPS[place + 1 :])


def test_an_unfinished_run_is_compared_as_far_as_it_has_come():
    flow = run(*STEPS, replies=[HANG])
    assert difference(flow, *STEPS) is None
    assert "differs" in difference(flow, tool("put"))


@local_only
def test_each_offer_of_tools_is_compared_with_its_own():
    define = Assistant("", (ToolCall("1", "workflow_define", json.dumps(chain(name="mine"))),))
    workflows = chain({"kind": "agent", "instruction": "Define."}), chain(name="other")
    flow = Flow(
        *workflows, replies=[define, "Done."], agent={"tools": {"internal": ["workflow_define", "workflow_run"]}}
    )
    entry = WorkflowRegistry(flow.settings, "").entries["main"]
    assert first_difference(flow.id, flow.records, entry.workflow, entry.config) is None
