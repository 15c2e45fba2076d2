import json
import os

import pytest

from agentd.testing import Call, Hang
from tests.support.chains import agent, chain, operate, tool
from tests.support.command import job

OPTIONAL = ["workflow_run", "workflow_define", "subscribe", "memory_get", "memory_set"]
DOUBLE = chain(
    "double",
    "manual",
    output="CEL:inputs.n * 2",
    description="Doubles n.",
    inputs={"schema": {"type": "object", "required": ["n"]}},
)


def configured(agentd, endpoint, *workflows, servers=(), internal=None, approve="none", **more):
    settings = {"intelligence": {"endpoints": endpoint.url}, "workflows": workflows, **more}
    settings["agent"] = {"approve": approve} | ({"tools": {"internal": internal}} if internal else {})
    return agentd.config(settings | {"mcp": {"servers": list(servers)}})


def test_a_plain_job_is_offered_only_what_it_can_use(agentd, model):
    endpoint = model(["Done."])
    assert agentd.run(*job(endpoint)).code == 0
    assert endpoint.requests[0].tools == ["finish", "sleep", "subagent_run", "subagent_send", "result_read"]


@pytest.mark.slow
def test_listed_tools_are_offered_unless_a_step_narrows_them_away(agentd, model, servers):
    endpoint = model(lambda _: "Done.")
    workflow = chain("w", "once", agent(), agent(tools=["memory_get"]))
    config = configured(agentd, endpoint, workflow, DOUBLE, servers=[servers.feed().entry()], internal=OPTIONAL)
    assert agentd.run("-c", config).code == 0
    assert set(OPTIONAL) <= set(endpoint.requests[0].tools)
    assert endpoint.requests[1].tools == ["memory_get"]


def test_immutable_takes_away_the_tools_that_define(agentd, model, servers):
    endpoint = model([Call("workflow_define", chain("mine", "once")), "Done."])
    flags = "--agent.tools.internal", json.dumps(OPTIONAL), "--security.workflows.immutable", *servers.feed().flags
    assert agentd.run(*job(endpoint, *flags)).status == "partial"
    assert not {"workflow_define", "subscribe"} & set(endpoint.requests[0].tools)
    assert "no tool named" in endpoint.requests[1].results[0]


def test_memory_outlives_a_run(agentd, model):
    get = Call("memory_get", {"key": "k"})
    writes = [Call("memory_set", {"key": key, "value": [1]}) for key in ("k", "")]
    endpoint = model([[get, *writes], "Done.", get, "Done."])
    for _ in range(2):
        assert (
            agentd.run(*job(endpoint, "--agent.tools.internal", json.dumps(OPTIONAL), "--store.kind", "file")).code == 0
        )
    missing, saved, bad = endpoint.requests[1].results
    assert (missing, saved) == ('{"found":false,"value":null}', "Saved.")
    assert "a memory key is" in bad
    assert endpoint.requests[3].results == ['{"found":true,"value":[1]}']


def test_workflow_run_gives_the_output_or_says_what_went_wrong(agentd, model):
    calls = [Call("workflow_run", {"name": "double", "inputs": inputs}) for inputs in ({"n": 2}, {}, {"n": "x"})]
    endpoint = model([[*calls, Call("workflow_run", {"name": "w"})], "Done."])
    assert agentd.run("-c", configured(agentd, endpoint, chain("w", "once", agent()), DOUBLE)).status == "partial"
    doubled, unfit, failed, unlisted = endpoint.requests[1].results
    assert doubled == "4"
    assert "inputs do not fit" in unfit
    assert "ended as failed" in failed
    assert "do not fit the tool" in unlisted


@pytest.mark.slow
def test_a_person_answers_a_question_and_decides_on_a_run_and_on_a_defined_workflow_s_call(agentd, model, servers):
    stub, mine = servers.stub(), chain("mine", "manual", tool("stub.write", text="x"))
    calls = (
        Call("ask_human", {"question": "Colour?"}),
        Call("workflow_define", mine),
        Call("workflow_run", {"name": "mine"}),
    )
    endpoint = model([*calls, "Done."])
    options = {"servers": [stub.entry()], "internal": [*OPTIONAL, "ask_human"], "approve": "destructive"}
    config = configured(agentd, endpoint, chain("w", "once", agent()), **options, lifecycle={"run_until": "drained"})
    daemon = agentd.start("-c", config)
    operate(agentd, config, "answer", daemon.wait_for("request.open")["id"], "Blue")
    operate(agentd, config, "approve", daemon.wait_for("request.open", tool="workflow_run")["id"])
    operate(agentd, config, "reject", daemon.wait_for("request.open", tool="stub.write")["id"])
    assert "a person rejected it" in endpoint.wait_for(4).results[0]
    assert endpoint.requests[1].results == ["Blue"]
    assert stub.called == []


def test_an_agent_in_a_defined_workflow_has_its_author_s_tools_and_limits(agentd, model, servers):
    mine = chain("mine", "manual", agent(tools=["stub.*"]))
    defines = [Call("workflow_define", mine | {"limits": {"steps": 99}}), Call("workflow_define", mine)]
    echoes = [Call("stub__echo", {"text": text}) for text in "abc"]
    endpoint = model([defines, Call("workflow_run", {"name": "mine"}), *echoes, "Done."])
    author = agent(tools=["stub.echo", "workflow_define", "workflow_run"], limits={"steps": 3})
    config = configured(
        agentd, endpoint, chain("w", "once", author), servers=[servers.stub().entry()], internal=OPTIONAL
    )
    assert agentd.run("-c", config).status == "partial"
    assert "Leave out limits" in endpoint.requests[1].results[0]
    assert endpoint.requests[2].tools == ["stub__echo"]
    assert "exhausted_steps" in endpoint.requests[5].results[0]


def test_what_needs_a_tool_list_is_checked_for_each_step_before_any_call(agentd, model, servers):
    stub, endpoint = servers.stub(), model([])
    entry = stub.entry(tags={"echo": "sensitive", "write": "egress"})
    halves = agent(tools=["stub.echo", "stub.tick"]), agent(tools=["stub.write", "stub.tick"])
    wrong = agent(), tool("stub.ecko"), tool("stub.echo", text=1), agent(tools=["stub.rite"])
    done = agentd.run("-c", configured(agentd, endpoint, chain("w", "once", *halves, *wrong), servers=[entry]))
    error = done.events("proc.exit")[0]["error"]
    assert done.code == 2
    assert "step s1" not in error and "step s2" not in error
    assert "step s3: one agent would hold" in error
    assert "step s4: stub has no tool named 'ecko'" in error
    assert "step s5: The arguments do not fit" in error
    assert "step s6: tools: 'stub.rite' matches no tool" in error
    assert stub.called == endpoint.requests == []


def test_a_step_s_priority_sets_its_worker_s_niceness(agentd, model):
    endpoint = model(lambda _: Hang())
    workflows = [chain(priority, "once", agent(priority=priority)) for priority in ("low", "normal")]
    process = agentd.start("-c", configured(agentd, endpoint, *workflows))
    endpoint.wait_for(2)
    for name, added in (("low", 10), ("normal", 0)):
        worker = process.wait_for("worker.spawn", run_id=process.wait_for("run.start", workflow=name)["run_id"])
        assert os.getpriority(os.PRIO_PROCESS, worker["pid"]) == min(os.nice(0) + added, 19)
