"""A case answers a named tool, a server's prompt and a wait for a message, and gives templates its memory."""

from tests.app.cases.test_export import rerun_fixture  # noqa: F401
from tests.app.cases.test_runner import run_fixture  # noqa: F401
from tests.support.flows import Flow, chain, value

NAMED = {"kind": "tool", "name": "send", "args": {"n": 1}}
PROMPT = {"kind": "mcp.resource", "server": "box", "op": "prompt", "name": "review", "arguments": {"topic": "tea"}}
LISTENER = {"a2a": {"listen": "http://127.0.0.1:0"}}


def test_a_case_answers_each_of_them(run):
    steps = NAMED, PROMPT, {"kind": "wait", "on": "message"}, {"kind": "emit"}
    outputs = value(["{{steps.s1.output}}", "{{steps.s2.output}}", "{{steps.s3.output.text}}", "{{memory.k}}"])
    calls = [
        {"call": "box.send", "result": "a"},
        {"call": "prompt box review", "args": {"topic": "tea"}, "result": "b"},
        {"call": "signal message:test", "result": {"text": "c"}},
    ]
    assert run(*steps, outputs, calls=calls, memory={"k": "d"}, settings=LISTENER).output == list("abcd")


def test_a_run_with_them_is_exported_as_a_case_that_passes(rerun):
    flow = Flow(chain(NAMED, PROMPT), replies=["a", {"messages": []}])
    assert rerun(flow).output == {"messages": []}
