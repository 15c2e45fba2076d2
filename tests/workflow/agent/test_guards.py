"""What the command does with a model's calls, and how it ends a run that goes wrong."""

import json
import re

import pytest

from agentd.testing import Call, Reply
from tests.support.command import job
from tests.support.servers import declare

NAP = Call("sleep", {"duration": "1ms"})
ECHO = Call("stub__echo", {"text": "same"})
WRITE = Call("stub__write", {"text": "x"})


def finish(status, output="The output."):
    return Call("finish", {"status": status, "output": output})


def test_awkward_names_are_made_legal_and_lead_back_to_their_tools(agentd, model, servers):
    names = ["repo.create", "repo/create", "x" * 100, "x" * 101]
    server = servers.stub(tools=[{"name": name, "inputSchema": {"type": "object"}} for name in names])
    llm = model([lambda request: [Call(n) for n in request.tools if re.match("stub__(repo|x)", n)], "Done."])
    agentd.run(*job(llm, *server.flags))

    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in llm.requests[0].tools)
    assert server.called == names


@pytest.mark.slow
def test_read_only_calls_run_together_and_any_other_turn_in_order(agentd, model, servers):
    meeting = [Call("stub__flag", {"wave": "a", "await_": "b"}), Call("stub__flag", {"wave": "b", "await_": "a"})]
    llm = model([meeting, [ECHO, WRITE, Call("stub__tick")], "Done."])
    run = agentd.run(*job(llm, *servers.stub().flags))

    assert llm.requests[1].results == ["a b", "b a"]
    events = [(event["event"], event["tool"]) for event in run.events() if event["event"].startswith("tool.")]
    assert events[4:] == [(e, tool) for tool in ("echo", "write", "tick") for e in ("tool.call", "tool.result")]


def test_each_bad_call_becomes_a_result_in_call_order_and_never_reaches_the_server(agentd, model, servers):
    server = servers.stub()
    cases = [
        (Call("stub__write", '{"text": "cut'), "not valid JSON"),
        (Call("stub__write", '{"text": NaN}'), "not valid JSON"),
        (Call("stub__write", r'{"text": "\ud83d"}'), "not valid JSON"),
        (Call("stub__write", "[" * 5000), "nested"),
        (Call("stub__write", "[1]"), "must be a JSON object"),
        (Call("stub__write", ""), "'text' is a required property"),
        (Call("stub__write", {"text": 1.5}), "text: 1.5 is not of type 'string'"),
        (Call("stub__wirte"), "Did you mean 'stub__write'?"),
        (Call("stub__crash"), "no tool named 'stub__crash'"),
        (Call("result_read", {"id": "1.1"}), "No result has the id '1.1'"),
        (Call("sleep", {"duration": "soon"}), "soon"),
        (Call("sleep", {"duration": "-1s"}), "-1s"),
        (Call("sleep", {"duration": "9" * 400 + "d"}), "999"),
        (Call("sleep"), "'duration' is a required property"),
        (finish("splendid"), "status must be one of"),
        (Call("finish", {"status": ["completed"]}), "status must be one of"),
        (finish("completed"), "Another call in this turn failed"),
    ]
    llm = model([[call for call, _ in cases], "Done."])
    run = agentd.run(*job(llm, *server.flags, "--agent.tools.deny", "stub.crash"))

    assert (run.code, run.stdout, server.calls) == (3, "Done.\n", [])
    for (_, advice), result in zip(cases, llm.requests[1].results, strict=True):
        assert advice in result
    assert len(run.events("tool.refused")) == len(cases)


def test_a_timeout_an_error_and_an_empty_result_are_told_to_the_model(agentd, model, servers):
    stuck, quick = servers.stub(name="stuck"), servers.stub()
    calls = [
        Call("stuck__flag", {"await_": "never"}),
        Call("stub__reply", {"content": [{"type": "text", "text": "Disk full."}], "isError": True}),
        Call("stub__reply", {"content": []}),
    ]
    llm = model([calls, "Done."])
    entries = stuck.entry(), quick.entry(timeout="60s")
    run = agentd.run(*job(llm, *declare(*entries), "--mcp.default_timeout", "100ms"))

    late, failed, empty = llm.requests[1].results
    assert run.code == 0
    assert "timed out after 100ms" in late and "may have run" in late
    assert "Disk full." in failed and empty == "(no output)"


def test_a_large_result_comes_as_its_ends_and_result_read_gives_the_rest(agentd, model, servers):
    text = "".join(f"{n:05}" for n in range(20_000))

    def read_on(request):
        return Call("result_read", json.loads(re.search(r"\{.*\}", request.results[0])[0]))

    llm = model([Call("stub__echo", {"text": text}), read_on, "Done."])
    agentd.run(*job(llm, *servers.stub().flags))

    before, cut, paged = llm.requests
    head, _, tail = cut.results[0].split("\n")
    assert len(cut.results[0]) <= 2**16 and text.endswith(tail)
    assert head + paged.results[0].split("\n")[0] == text
    assert cut.tools == before.tools


@pytest.mark.slow
def test_resource_read_lists_and_reads_only_where_there_are_resources(agentd, model, servers):
    bare, notes = servers.stub(name="bare"), servers.stub(resources={"note://1": "Hello."})
    arguments = [{}, {"uri": "note://1"}, {"uri": "note://2"}, {"server": "bare"}]
    llm = model([[Call("resource_read", {"server": "stub"} | each) for each in arguments], "Done."])
    agentd.run(*job(llm, *bare.flags, *notes.flags))

    listing, text, missing, wrong = llm.requests[1].results
    assert json.loads(listing) == [{"uri": "note://1", "name": "note://1"}]
    assert text == "Hello." and "Not found" in missing and "is not one of ['stub']" in wrong


def test_control_tools_that_internal_leaves_out_are_not_offered_or_obeyed(agentd, model, servers):
    server = servers.stub(resources={"note://1": "Hello."})
    llm = model([[Call("stub__echo", {"text": "x", "times": 2**17}), finish("refused")], "Done."])
    run = agentd.run(*job(llm, *server.flags, "--agent.tools.internal", "sleep"))

    assert run.code == 0
    assert [name for name in llm.requests[1].tools if "__" not in name] == ["sleep"]
    cut, refused = llm.requests[1].results
    assert "left out" in cut and "result_read" not in cut and "no tool named 'finish'" in refused


@pytest.mark.parametrize("cycle", [[ECHO], [ECHO, WRITE]], ids=["call", "cycle"])
def test_repetition_is_pointed_out_at_the_third_and_ends_the_run_at_the_sixth(agentd, model, servers, cycle):
    server, llm = servers.stub(), model(cycle * 10)
    run = agentd.run(*job(llm, *server.flags))

    assert (run.code, run.status) == (3, "loop_detected")
    assert len(server.calls) == 6 * len(cycle)
    warned = ["same results" in request.results[0] for request in llm.requests[1:]]
    assert warned.index(True) + 1 == 3 * len(cycle)


@pytest.mark.slow
def test_polling_is_not_a_loop_if_the_result_changes_or_the_agent_sleeps(agentd, model, servers):
    llm = model([*[Call("stub__tick")] * 7, *[ECHO, NAP] * 7, *[[NAP, ECHO]] * 7, "Done."])
    run = agentd.run(*job(llm, *servers.stub().flags))

    assert run.code == 0
    assert "same results" not in json.dumps(llm.requests[-1].messages)
    assert llm.requests[-1].results == ["Slept for 1ms.", "same"]


@pytest.mark.parametrize(("status", "code"), [("completed", 0), ("partial", 3), ("refused", 5)])
def test_finish_ends_the_run_with_its_status_and_output(agentd, model, status, code):
    llm = model([finish(status)])
    run = agentd.run(*job(llm))

    assert (run.code, run.status, run.stdout) == (code, status, "The output.\n")
    assert sorted(llm.requests[0].tools) == ["finish", "result_read", "sleep", "subagent_run", "subagent_send"]


def test_the_calls_beside_a_finish_still_run(agentd, model, servers):
    server = servers.stub()
    run = agentd.run(*job(model([[finish("completed"), WRITE]]), *server.flags))
    assert (run.code, server.called) == (0, ["write"])


def test_an_empty_reply_is_asked_again_and_three_in_a_row_stall_the_run(agentd, model):
    llm = model(["", " \n", NAP, "", "", "", "Too late."])
    run = agentd.run(*job(llm))

    assert (run.code, run.status, run.stdout, len(llm.requests)) == (3, "stalled", "", 6)
    assert "empty" in llm.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("flags", "way", "reply"),
    [([], "call finish", finish("completed", "")), (["--agent.tools.internal", "sleep"], "(empty)", "(empty)")],
)
def test_an_agent_with_nothing_to_say_is_told_how_to_complete(agentd, model, servers, flags, way, reply):
    llm = model([ECHO, "", reply])
    run = agentd.run(*job(llm, *servers.stub().flags, *flags))

    assert (run.code, run.status, run.stdout) == (0, "completed", "")
    assert way in llm.requests[2].messages[-1]["content"]


@pytest.mark.parametrize("cycle", [[WRITE], [WRITE, Call("stub__write", {"text": "y"})]], ids=["call", "cycle"])
def test_of_a_turn_that_repeats_itself_forty_times_each_call_runs_once(agentd, model, servers, cycle):
    server, llm = servers.stub(), model([cycle * 40, "Done."])
    agentd.run(*job(llm, *server.flags))

    assert server.called == ["write"] * len(cycle)
    assert all("repeats an earlier call" in each for each in llm.requests[1].results[len(cycle) :])


def test_a_turn_may_make_the_same_call_a_few_times(agentd, model, servers):
    server = servers.stub()
    agentd.run(*job(model([[WRITE] * 3, "Done."]), *server.flags))
    assert server.called == ["write"] * 3


def test_the_token_limit_refuses_a_cut_call_and_makes_a_cut_answer_partial(agentd, model):
    cut_call = Reply(calls=[NAP, Call("sleep", '{"dura')], finish_reason="length")
    llm = model([cut_call, Reply("Half an", finish_reason="length")])
    run = agentd.run(*job(llm))

    assert (run.code, run.status, run.stdout) == (3, "partial", "Half an\n")
    whole, cut = llm.requests[1].results
    assert "Slept" in whole and "not run" in cut


def test_the_calls_of_a_filtered_reply_do_not_run(agentd, model):
    run = agentd.run(*job(model([Reply(calls=[NAP], finish_reason="content_filter")])))
    assert (run.code, run.status, run.events("run.sleep")) == (5, "refused", [])


def test_steps_counts_model_calls(agentd, model):
    llm = model(lambda _: [NAP, NAP])
    run = agentd.run(*job(llm, "--max-steps", 3))
    assert (run.code, run.status, len(llm.requests)) == (7, "exhausted_steps", 3)


def test_no_call_runs_once_the_tokens_are_spent(agentd, model, servers):
    server, llm = servers.stub(), model(lambda _: Reply(calls=[WRITE], usage=(50, 10)))
    run = agentd.run(*job(llm, *server.flags, "--max-tokens", 100))
    assert (run.code, run.status, len(llm.requests), server.called) == (7, "exhausted_tokens", 2, ["write"])


@pytest.mark.slow
def test_the_deadline_cuts_a_call_short(agentd, model, servers):
    server = servers.stub()
    llm = model([[Call("stub__flag", {"await_": "never"}), WRITE]])
    run = agentd.run(*job(llm, *server.flags, "--deadline", "3s", "--mcp.default_timeout", "1h"))
    assert (run.code, run.status, server.called) == (7, "deadline", ["flag"])


@pytest.mark.slow
def test_a_sleep_does_not_count_against_the_deadline(agentd, model):
    run = agentd.run(*job(model([Call("sleep", {"duration": "3s"}), "Rested."]), "--deadline", "3s"))
    assert (run.code, run.stdout) == (0, "Rested.\n")
