"""What a step can add to its call: to a tool, a prompt, a URL, a peer or a model."""

import pytest

from agentd.base.effects import ReadResource, SecretRef, Signature
from agentd.base.messages import System
from agentd.base.outcomes import Failure, PeerTask, ToolOutput
from tests.support.flows import HANG, problems_of, run, tool

OK = ToolOutput("", {"status": 200, "headers": {}})
POST = {"kind": "http", "url": "https://host.example/", "body": "x"}
PEERS = {"peers": [{"name": "friend", "endpoint": "https://friend.example/"}]}
THINK = {"kind": "think", "prompt": "How many?", "output_schema": {"type": "integer"}}
SUMMARY = {"kind": "summarize", "input": "Text."}
AGENT = {"kind": "agent", "instruction": "Work."}


@pytest.mark.parametrize("name", ["put", "box.put", "box__put"])
def test_a_tool_step_finds_its_tool_by_name_and_repeats_it_as_mcp_tool_does(name):
    flow = run({"kind": "tool", "name": name, "args": {"n": 1}}, replies=[HANG, "ok"]).crash().go()
    first, again = flow.work
    assert (flow.output, first.server, first.tool, first.arguments, again) == ("ok", "box", "put", {"n": 1}, first)


@pytest.mark.parametrize("settings", [{}, {"agent": {"tools": {"deny": ["box.send"]}}}])
def test_a_tool_step_finds_no_tool_that_is_missing_or_denied(settings):
    step = {"kind": "tool", "name": "send" if settings else "s*"}
    assert "no tool that may be used here is named" in run(step, **settings).error


def test_a_tool_is_given_the_applications_own_key():
    step = tool(idempotency={"value": "{{inputs.order}}"})
    assert run(step, inputs={"order": 7}, replies="x").work[0].own_key == "7"
    assert "idempotency.value is empty" in run(step, inputs={"order": None}).error


def test_a_request_is_given_its_key_where_the_step_says():
    def sent(**idempotency):
        step = POST | {"idempotency": idempotency, "retry": {"max": 1}}
        flow = run(step, replies=[ToolOutput("", {"status": 503, "headers": {}}), OK]).after(1)
        assert flow.work[0] == flow.work[1]
        return flow.work[0]

    assert sent(value="order-7").headers == {"idempotency-key": ("order-7",)}
    assert len(sent(header="X-Key").headers["x-key"][0]) == len(sent(query="key").query["key"][0]) == 32


def test_a_signed_request_records_only_the_name_of_its_secret():
    [request] = run(POST | {"sign": {"secret": "{{secret:KEY}}"}}, replies=[OK]).work
    assert request.signature == Signature((SecretRef("{{secret:KEY}}"),), "x-hub-signature-256", "sha256=")


def test_a_prompt_is_fetched_with_its_arguments_as_text():
    step = {"kind": "mcp.resource", "server": "box", "op": "prompt", "name": "review", "arguments": {"n": "CEL: 1"}}
    flow = run(step, replies=[{"messages": []}])
    assert (flow.output, flow.work) == ({"messages": []}, [ReadResource("box", prompt="review", arguments={"n": "1"})])


@pytest.mark.parametrize(("idempotency", "keys"), [(False, 2), (True, 1)])
def test_with_idempotency_a_retry_keeps_the_id_of_a_message(idempotency, keys):
    step = {"kind": "a2a.send", "to": "friend", "parts": "Hi.", "idempotency": idempotency, "retry": {"max": 1}}
    flow = run(step, a2a=PEERS, replies=[ToolOutput("busy", error="refused"), PeerTask("t", "working")]).after(1)
    assert len({each.idempotency_key for each in flow.work}) == keys


@pytest.mark.parametrize(
    "step",
    [AGENT, AGENT | {"kind": "subagent"}, AGENT | {"kind": "subagent", "mode": "async"}, THINK, SUMMARY],
)
def test_a_model_step_adds_its_system_text_and_its_skills_to_the_system_message(step, tmp_path):
    (folder := tmp_path / "tone").mkdir()
    (folder / "SKILL.md").write_text("---\nname: tone\ndescription: How to write.\n---\nWrite warmly.")
    step = step | {"system": "You serve {{inputs.who}}.", "skills": "tone"}
    flow = run(step, inputs={"who": "Acme"}, skills={"dir": str(tmp_path)}, replies=[HANG, "1"]).crash().go()
    system = flow.work[0].messages[0]
    assert isinstance(system, System) and system.text.endswith("You serve Acme.\n\nThe skill tone:\nWrite warmly.")
    assert flow.ended.status == "completed"


@pytest.mark.parametrize(
    ("step", "asked"),
    [
        (AGENT | {"output_contract": "Two lines."}, "Work.\n\nWhat the answer must be like: Two lines."),
        (SUMMARY | {"prompt": "Keep the figures."}, "paragraph.\nKeep the figures.\n"),
    ],
)
def test_a_steps_guidance_follows_its_task(step, asked):
    assert asked in run(step, replies="x").work[0].messages[-1].text


def test_a_peer_is_given_the_output_contract():
    step = {"kind": "a2a.delegate", "peer": "friend", "objective": "Count.", "output_contract": {"n": "a number"}}
    [sent] = run(step, a2a=PEERS, replies=[PeerTask("", "completed", 1)]).work
    assert sent.parts[0]["text"].endswith('be like: {"n":"a number"}')


def test_an_answer_that_fails_its_check_goes_back_as_often_as_retries_says():
    step = THINK | {"check": "output > inputs.least", "retries": 1}
    flow = run(step, inputs={"least": 2}, replies=["1", HANG, "3"]).crash().go()
    assert flow.output == 3 and "`output > inputs.least` must be true" in flow.work[1].messages[-1].text
    assert "no usable answer in 2 tries" in run(step, inputs={"least": 2}, replies="12").error


@pytest.mark.parametrize(("mode", "status"), [("async", "failed"), ("detached", "completed")])
def test_the_failure_of_a_detached_subagent_is_not_the_runs(mode, status):
    assert run(AGENT | {"kind": "subagent", "mode": mode}, replies=[Failure("failed", "no")]).ended.status == status


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (THINK | {"skills": "tone"}, "no skill is named 'tone'"),
        (POST | {"idempotency": {"header": "a", "query": "b"}}, "header or query, not both"),
        ({"kind": "mcp.resource", "server": "box", "op": "prompt"}, "prompt needs a name"),
        ({"kind": "mcp.resource", "server": "box", "uri": "a://b", "arguments": {"n": 1}}, "only prompt takes"),
    ],
)
def test_an_option_that_could_not_work_is_refused_at_load(step, problem):
    assert problem in problems_of(step)
