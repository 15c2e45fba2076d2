import pytest

from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply, ToolOutput
from tests.support.flows import HANG, run

NUMBER = {"type": "integer"}
VERDICT = {"reason": "Clear.", "score": 0.9, "pass": True}
VERIFY = {"server": "box", "tool": "send", "args": {"said": "{{output}}"}, "expect": "result.ok", "retries": 1}


def agent(**fields):
    return {"kind": "agent", "instruction": "Work."} | fields


def said(effect):
    return effect.messages[-1].text


@pytest.mark.parametrize(
    ("step", "reply", "output", "asked"),
    [
        ({"kind": "classify", "classes": ["spam", "ham"]}, " ham\n", "ham", "- spam\n- ham"),
        ({"kind": "classify", "classes": [1, 2]}, "2", "2", "- 1\n- 2"),
        ({"kind": "route", "choices": {"ops": "Outages"}}, '"ops"', "ops", "- ops: Outages"),
        ({"kind": "extract", "output_schema": NUMBER}, "```json\n7\n```", 7, '{"type":"integer"}'),
        ({"kind": "summarize", "length": 20}, "Short.", "Short.", "20 words"),
        ({"kind": "judge", "rubric": "Be clear."}, VERDICT, VERDICT, "Be clear."),
    ],
)
def test_a_preset_asks_one_question_and_reads_the_answer(step, reply, output, asked):
    flow = run(step | {"input": "{{inputs}}"}, inputs={"a": 1}, replies=[reply])
    assert flow.output == output
    assert asked in said(flow.work[0]) and 'Input:\n{"a":1}' in said(flow.work[0])


@pytest.mark.parametrize("step", [{"kind": "think", "prompt": "How many?"}, agent()])
def test_an_answer_that_misses_the_schema_is_asked_for_again_twice(step):
    flow = run(step | {"output_schema": NUMBER}, replies=["some", "many", "3"])
    assert flow.output == 3 and "does not fit the schema" in said(flow.work[1])
    assert "no usable answer in 3 tries" in run(step | {"output_schema": NUMBER}, replies="abc").error


@pytest.mark.parametrize(("ending", "status"), [("cut", "partial"), ("refused", "refused")])
def test_think_never_passes_off_half_an_answer(ending, status):
    flow = run({"kind": "think", "prompt": "Well?"}, replies=[Reply(Assistant("Half"), Usage(), ending)])
    assert (flow.ended.status, flow.ended.output) == (status, "Half")


@pytest.mark.parametrize(("context", "is_shown"), [("payload", True), ("none", False)])
def test_an_agent_is_shown_the_payload_unless_its_context_is_none(context, is_shown):
    assert ("marker" in said(run(agent(context=context), inputs={"a": "marker"}, replies="x").work[0])) == is_shown


def test_a_miss_of_verify_goes_back_to_the_model():
    flow = run(agent(verify=VERIFY), replies=["First.", {"ok": False}, "Second.", {"ok": True}])
    assert flow.output == "Second." and flow.work[1].arguments == {"said": "First."}
    assert '{"ok":false}' in said(flow.work[2])


@pytest.mark.parametrize("result", [{"ok": False}, {"other": 1}, ToolOutput("broken", error="failed")])
def test_out_of_retries_the_run_is_unverified(result):
    ended = run(agent(), agent={"verify": VERIFY}, replies=["First.", result, "Second.", result]).ended
    assert (ended.status, ended.output) == ("unverified", "Second.")


def test_an_idempotent_agents_check_is_made_again_after_a_crash():
    flow = run(agent(verify=VERIFY, idempotent=True), replies=["Done.", HANG, {"ok": True}])
    assert flow.crash().go().output == "Done."
