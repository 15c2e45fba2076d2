"""A case runs the real definition, gate and rules, and says in plain words why it fails."""

import asyncio
import json
import socket

import pytest

from agentd.base.errors import ConfigError
from agentd.testing import run_workflow
from tests.support.flows import chain, graph, sleep, tool, value, wait

AGENT = {"kind": "agent", "instruction": "Work."}
ASK = {"kind": "human", "question": "Go on?"}
SENDS = [{"call": "box.send", "args": {"n": 500}}, "Done."]


@pytest.fixture(name="run")
def run_fixture(tmp_path):
    def run(*steps, settings=None, workflows=None, **case):
        servers = [{"name": "box", "endpoint": "{{secret:BOX_URL}}", "headers": {"x-api-key": "{{secret:BOX_KEY}}"}}]
        config = {"workflows": workflows or [chain(*steps)], "mcp": {"servers": servers}} | (settings or {})
        (path := tmp_path / "agentd.json").write_text(json.dumps(config))
        return run_workflow("main", config=path, **case)

    return run


def send(n, name="send"):
    return tool(name, args={"n": n})


def sent(n, name="send"):
    return {"call": f"box.{name}", "args": {"n": n}}


@pytest.mark.parametrize(
    ("steps", "case", "said"),
    [
        ([send(1)], {}, 'box.send was called, and the case has no answer. Add under calls:\n  - { call: "box.send"'),
        ([send(1), send(1)], {"calls": [sent(1)]}, "box.send was called once more"),
        ([send(1)], {"calls": [sent(1)], "tools": {"bxo.send": {}}}, "no server is named 'bxo'"),
        ([send(1)], {"calls": [sent(2)]}, 'other arguments:\n    {\n  -   "n": 2\n  +   "n": 1\n'),
        ([send(True)], {"calls": [sent(1)]}, "other arguments"),
        ([send(1)], {"calls": [sent(1), sent(2)]}, 'box.send {"n": 2} was never called.'),
        ([send(1), send(2)], {"calls": [sent(2), sent(1)]}, 'box.send {"n": 1} came before box.send {"n": 2}'),
        ([send(1)], {"calls": [sent(1) | {"error": "no"}]}, "The run ended as failed: "),
        ([{"kind": "http", "url": "https://a.example/"}], {}, "GET https://a.example/ was called"),
        ([{"kind": "notify", "text": "Hi"}], {}, "notify was called"),
        ([ASK], {}, 'A person was asked "Go on?"'),
        ([ASK | {"schema": {"type": "integer"}}], {"people": [{"answer": []}]}, "is not taken"),
        ([value(1)], {"people": ["approve"]}, "Nobody was asked"),
        ([AGENT], {}, "The step s1 asked the model"),
        ([AGENT], {"model": ["One.", "Two."]}, "never asked for 1 turn, from number 2"),
        ([wait()], {}, "- { call: signal go, result: ... }"),
        ([value("a\nb")], {"expect": {"output": "a\nc"}}, "`output` is not as expected:\n    a\n  - c\n  + b"),
        ([value("x" * 900 + "a")], {"expect": {"output": "x" * 900 + "b"}}, "xb\n"),
        ([value("a b")], {"expect": {"output": "a\xa0b"}}, "- a\\xa0b\n  + a b"),
        ([value(3)], {"expect": ["output > 5"]}, "`output > 5` is false.\n  output is 3"),
        ([value(3)], {"expect": ["output"]}, "`output` is not as expected"),
        ([value(3)], {"expect": ["steps.nope.output == 1"]}, "nope"),
        ([send(1)], {"calls": [sent(1) | {"error": "no"}], "expect": ["steps.s1.status != ''"]}, "ended as failed"),
        ([AGENT], {"model": [{"text": "Hi.", "usage": {"input_tokens": 9}}], "expect": ["cost < 1.0"]}, "had no price"),
        ([value(3)], {"start": "strat"}, "no start named 'strat'"),
    ],
)
def test_a_failure_says_why(run, steps, case, said):
    with pytest.raises(AssertionError) as failure:
        run(*steps, **case)
    assert said in str(failure.value)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"cals": []}, "cals: unknown key"),
        ({"calls": ["send"]}, "must be SERVER.TOOL"),
        ({"calls": [sent(1) | {"status": 404}]}, "are for an HTTP request"),
        ({"calls": [sent(1) | {"result": 1, "error": "no"}]}, "only one of"),
        ({"expect": ["outptu == 1"]}, "'output'"),
        ({"expect": [3]}, "must be a CEL expression"),
        ({"now": "soon"}, "must be a time"),
        ({"people": ["maybe"]}, "approve"),
        ({"payload": {}, "inputs": {}}, "not both"),
    ],
)
def test_a_bad_case_is_refused(run, case, said):
    with pytest.raises(ConfigError, match=said):
        run(value(1), **case)


def test_nothing_is_dialled_and_no_secret_is_needed(run, monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")
    post = {"kind": "http", "url": "https://a.example/{{secret:HOOK}}", "json": {"a": 1}}
    settings = {"notify": "{{secret:CHAT}}", "store": {"postgres": {"url": "{{secret-file:absent}}"}}}
    answer = {"call": "POST https://a.example/*", "args": {"body": {"a": 1}}, "result": {"id": 7}}
    result = run({"kind": "notify", "text": "Hi"}, post, settings=settings, calls=["notify", answer])
    assert result.output["json"] == {"id": 7}
    assert result.calls[1].name == "POST https://a.example/{{secret:HOOK}}"


def test_days_pass_on_the_fake_clock(run):
    signal = {"call": "signal go", "result": 5, "takes": "1d"}
    result = run(sleep("2d"), wait(), calls=[signal])
    assert (result.output, result.seconds) == (5, 3 * 86400)


def test_a_slow_answer_meets_the_timeout(run):
    result = run(tool(timeout="10s"), calls=[{"call": "box.send", "takes": "1m"}], expect=["status != 'completed'"])
    assert result.seconds == 10


def test_a_retry_gets_the_next_answer(run):
    calls = [{"call": "box.send", "error": "busy"}, {"call": "box.send", "result": "ok"}]
    assert run(tool(retry={"max": 2}), calls=calls).output == "ok"


def test_a_rule_refuses_a_call_before_the_case_is_asked(run):
    rules = [{"tool": "box.send", "when": "args.n > 100", "then": "deny", "reason": "Too much."}]
    result = run(AGENT, settings={"agent": {"rules": rules}}, model=SENDS, expect=["status != ''"])
    assert (result.calls, [each.name for each in result.refused]) == ([], ["box.send"])


def test_the_schema_of_a_tool_is_held_to(run):
    tools = {"box.send": {"schema": {"type": "object", "required": ["to"]}}}
    with pytest.raises(AssertionError, match="do not fit the tool"):
        run(send(1), tools=tools, calls=["box.send"])


def test_a_person_corrects_a_call(run):
    settings, people = {"agent": {"approve": "destructive"}}, [{"answer": {"n": 5}}]
    result = run(AGENT, settings=settings, model=SENDS, people=people, calls=[sent(5)])
    assert result.asked[0].args == {"n": 500}


@pytest.mark.parametrize(
    ("people", "error"), [(["reject"], "rejected"), (["ignore"], "in time"), ("nobody", "nobody can answer")]
)
def test_a_request_can_go_ungranted(run, people, error):
    assert error in run(ASK, people=people, expect={"status": "failed"}).error


def test_reads_and_parallel_branches_may_come_in_any_order(run):
    reads = {"box.read": {"read_only": True}}
    assert run(send(1, "read"), send(2, "read"), calls=[sent(2, "read"), sent(1, "read")], tools=reads).passed
    branches = {name: send(n) | {"depends_on": "start"} for n, name in enumerate("ab")}
    fork = graph(**branches, end={"kind": "finish", "depends_on": ["a", "b"]})
    assert [each.args["n"] for each in run(workflows=[fork], calls=[sent(1), sent(0)]).calls] == [1, 0]


def test_cost_adds_up_and_a_rubric_is_left_unjudged(run):
    turn = {"text": "Done.", "usage": {"input_tokens": 7, "cost": 0.25}}
    result = run(AGENT, AGENT, model=[turn, turn], expect=["cost == 0.5 && tokens == 14", {"judge": "It is polite."}])
    assert result.unjudged == ["It is polite."]


def test_it_runs_inside_an_event_loop(run):
    async def test():
        return run(value(3)).output

    assert asyncio.run(test()) == 3


def test_a_notification_cannot_be_lost(run):
    with pytest.raises(ConfigError, match="cannot be lost"):
        run({"kind": "notify", "text": "Hi"}, calls=[{"call": "notify", "lost": True}])


def test_an_empty_rubric_is_refused(run):
    with pytest.raises(ConfigError, match="a rubric must say"):
        run(value(1), expect=[{"judge": " "}])


@pytest.mark.anyio
async def test_a_pattern_is_checked_in_a_case_that_an_async_test_runs(run):
    tools = {"box.send": {"schema": {"type": "object", "properties": {"n": {"type": "string", "pattern": "^a+$"}}}}}
    assert run(send("aa"), tools=tools, calls=[sent("aa")]).passed
    assert "does not match" in run(send("b"), tools=tools, expect={"status": "failed"}).error
