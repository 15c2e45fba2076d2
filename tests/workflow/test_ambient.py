"""`env`, `memory` and `run` in templates."""

import pytest

from agentd.base.outcomes import ToolOutput
from tests.support.flows import HANG, Flow, body, graph, problems_of, run, sleep, tool, value
from tests.support.world import EPOCH

BROKEN = ToolOutput("broken", error="failed")


def remember(key, it):
    return {"kind": "memory.set", "key": key, "value": it}


def test_a_template_reads_a_key_of_memory():
    reading = value(["{{memory.a.n}}", '{{memory["x/y"]}}', "{{memory.none | 0}}", "CEL: has(memory.none)"])
    assert run(remember("a", {"n": 1}), remember("x/y", 2), reading).output == [1, 2, 0, False]
    assert "there is no 'none'" in run(value("{{memory.none}}")).error


def test_a_guard_reads_memory():
    flow = run(remember("on", False), tool(when="memory.on", retry={"max": 1}), tool(when="!memory.on"), replies="x")
    assert (flow.statuses["s2"], flow.statuses["s3"]) == ("skipped", "completed")


def test_a_finish_whose_guard_reads_memory_is_not_overtaken():
    guarded = {"kind": "finish", "depends_on": "set", "when": "memory.done", "output": "first"}
    plain = {"kind": "finish", "depends_on": "set", "output": "second"}
    for done, output in ((True, "first"), (False, "second")):
        assert Flow(graph(set=remember("done", done) | {"depends_on": "start"}, a=plain, b=guarded)).output == output


def test_a_loops_condition_reads_memory_anew_for_each_pass():
    step = {"kind": "iterate", "until": "memory.n == 2", "body": body(remember("n", "{{index}}"))}
    assert run(step).output == 2


def test_a_cache_key_reads_memory():
    cached = tool("read", cache={"key": "{{memory.v}}"})
    step = {"kind": "foreach", "over": [1, 1, 2], "body": body(remember("v", "{{item}}"), cached)}
    assert run(step, replies="ab").output == ["a", "a", "b"]


def test_a_call_that_a_crash_repeats_is_sent_what_it_first_read():
    call = tool("put", depends_on="set", args={"v": "{{memory.v}}", "at": "{{env.ts}}"})
    steps = {"set": remember("v", 1) | {"depends_on": "start"}, "call": call, "nap": sleep(1, depends_on="set")}
    steps |= {"change": remember("v", 2) | {"depends_on": "nap"}, "end": {"kind": "finish", "depends_on": "call"}}
    flow = Flow(graph(**steps), replies=[HANG, "ok"]).after(2).crash().go()
    assert [each.arguments for each in flow.work] == [{"v": 1, "at": EPOCH * 1000}] * 2


@pytest.mark.parametrize("wrap", [lambda step: step, lambda step: {"kind": "subgraph", "body": body(step)}])
def test_env_counts_the_attempts_of_its_own_step(wrap):
    step = tool(args={"n": "{{env.attempt}}", "at": "{{env.ts}}"}, retry={"max": 1, "backoff": 2})
    flow = run(wrap(step), replies=[BROKEN, "ok"]).after(2)
    assert [each.arguments for each in flow.work] == [{"n": 1, "at": EPOCH * 1000}, {"n": 2, "at": (EPOCH + 2) * 1000}]


def test_env_and_run_say_where_a_step_is():
    flow = run(tool(args={"env": "{{env}}", "run": "{{run}}"}), replies="x")
    [call] = flow.work
    env, about = call.arguments["env"], call.arguments["run"]
    assert (env["step"], env["run"], env["idempotency_key"]) == ("s1", flow.id, call.idempotency_key)
    assert (about["start"], about["principal"]) == ("start", None)


def test_a_name_that_a_workflow_chose_hides_env_and_memory():
    inner = body(value("{{env.name}}"), value("CEL: [{'a': steps.b1.output}].map(memory, memory.a)"))
    assert run({"kind": "foreach", "over": [{"name": "prod"}], "as": "env", "body": inner}).output == [["prod"]]


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{{env.HOME}}", "holds none of the process's variables"),
        ("{{memory}}", "reads all of memory"),
        ("CEL: memory[inputs.key]", "reads all of memory"),
        ("{{run.task}}", "a run has only"),
    ],
)
def test_what_cannot_be_read_is_refused_at_load(template, problem):
    assert problem in problems_of(value(template))
