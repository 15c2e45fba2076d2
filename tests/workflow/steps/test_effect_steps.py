"""Steps that call, wait, or act on the instance."""

import pytest

from agentd.base.effects import ReadResource
from agentd.base.events import Resolved
from agentd.base.outcomes import Done, ToolOutput
from tests.support.flows import Flow, chain, run, sleep, tool, value, wait

FAIL = {"kind": "fail", "message": "no"}
CHILD = {"kind": "workflow", "name": "child"}
HUMAN = {"kind": "human", "question": "Ship {{run.workflow}}?"}


@pytest.mark.parametrize(
    ("reply", "output"), [(ToolOutput("text", {"a": 1}), {"a": 1}), ("[1]", [1]), ("plain {", "plain {")]
)
def test_a_tools_output_is_its_structured_content_or_its_json_or_its_text(reply, output):
    flow = run(tool(args={"n": "CEL: 1 + 1"}), replies=[reply], agent={"approve": "all"})
    assert (flow.output, flow.work[0].arguments) == (output, {"n": 2})


def test_a_resource_is_read_or_listed():
    read = {"kind": "mcp.resource", "server": "box", "uri": "box://{{steps.s1.output[0]}}"}
    flow = run({"kind": "mcp.resource", "server": "box", "op": "list"}, read, replies=[["a"], {"n": 1}])
    assert (flow.output, flow.work) == ({"n": 1}, [ReadResource("box"), ReadResource("box", "box://a")])


def test_http_builds_its_request_and_judges_the_status():
    step = {"kind": "http", "url": "https://host.example/{{inputs.id}}", "json": {"a": "{{inputs.id}}"}}
    options = {"inputs": {"id": "a/b"}, "replies": [ToolOutput("[1]", {"status": 404, "headers": {}})]}
    assert "gave HTTP 404" in run(step, **options).error
    flow = run(step | {"expect": [200, 404]}, **options)
    assert flow.output == {"status": 404, "headers": {}, "body": "[1]", "json": [1]}
    [sent] = flow.work
    assert (sent.method, "".join(sent.url), sent.body) == ("POST", "https://host.example/a%2Fb", '{"a":"a/b"}')


def test_a_sleep_ends_when_it_would_have_without_the_restart():
    flow = run(sleep("1m")).crash(down=30).go()
    assert flow.after(29).ended is None and flow.after(1).ended
    assert "is not a duration" in run(sleep("{{inputs}}")).error


def test_signals_sent_before_the_wait_are_kept_in_order():
    flow = run(sleep(1), wait(), wait(), value("{{steps.s2.output}}{{steps.s3.output}}"))
    assert flow.signal("x", name="other").signal("a").signal("b").crash().go().after(1).output == "ab"


def test_a_wait_on_a_resource_outputs_its_update():
    flow = run({"kind": "wait", "on": "resource", "server": "box", "uri": "box://a"}, replies=["old"])
    [(run_id, key)] = flow.supervisor.runs.waiters.on("resource", "box", "box://a")
    flow.supervisor.post(run_id, Resolved(key, Done({"content": "new"})))
    assert flow.go().output == {"content": "new"}


def test_a_human_step_outputs_the_answer_and_tells_a_rejection_from_an_expiry():
    flow = run(HUMAN | {"schema": {"type": "integer"}})
    [(_, request)] = flow.questions
    assert (request.question, request.schema) == ("Ship main?", {"type": "integer"})
    assert flow.decide(answer=3).go().output == 3
    assert "rejected" in run(HUMAN).decide("rejected").go().error
    assert "nobody answered in time" in run(HUMAN | {"timeout": 5}).after(5).error


def test_memory_is_set_listed_expired_and_deleted():
    def memory(op, **fields):
        return {"kind": f"memory.{op}"} | fields

    steps = [memory("set", key="a/1", value=[1]), memory("set", key="a/2", value=2, ttl=5), memory("list", prefix="a/")]
    steps += [sleep(5), memory("get", key="a/2"), memory("get", key="a/1"), memory("delete", key="a/1"), memory("list")]
    flow = run(*steps, value([f"{{{{steps.s{number}.output}}}}" for number in (3, 5, 6, 7, 8)])).after(5)
    gone, found = {"found": False, "value": None}, {"found": True, "value": [1]}
    assert flow.output == [["a/1", "a/2"], gone, found, {"found": True}, []]


def test_a_child_run_gives_its_output_or_its_failure():
    assert Flow(chain(CHILD | {"inputs": {"n": 2}}), chain(value("CEL: inputs.n * 2"), name="child")).output == 4
    assert "ended as failed: step s1: no" in Flow(chain(CHILD), chain(FAIL, name="child")).error


def test_a_child_is_cancelled_when_its_step_times_out():
    flow = Flow(chain(CHILD | {"timeout": 1}), chain(wait(), name="child")).after(1)
    assert "timed out" in flow.error and not flow.supervisor.runs.live


def test_an_async_child_can_be_signalled_cancelled_and_joined():
    def flow(step):
        join = {"kind": "join", "handles": ["{{steps.s1.output}}"]}
        steps = CHILD | {"mode": "async"}, step | {"run": "{{steps.s1.output}}"}, join
        return Flow(chain(*steps), chain(wait(), name="child"))

    assert flow({"kind": "workflow.signal", "name": "go", "payload": 5}).output == [5]
    assert "ended as cancelled" in flow({"kind": "workflow.cancel"}).error
