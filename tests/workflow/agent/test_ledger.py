"""An agent whose attempts to act all came to nothing has not completed, whatever it says."""

import pytest

from agentd.base.effects import AskModel
from agentd.base.messages import Assistant, ToolCall
from agentd.base.outcomes import ToolOutput
from agentd.testing import Call
from tests.support.command import job
from tests.support.flows import run

AGENT = {"kind": "agent", "instruction": "Work."}
FAILED = ToolOutput("Disk full.", error="failed")
AS_TEXT = '<tool_call>{"name": "box__send", "arguments": {}}</tool_call>'


def calling(name, arguments="{}"):
    return Assistant("", (ToolCall("c", name, arguments),))


READ, SEND, PUT = map(calling, ("box__read", "box__send", "box__put"))


@pytest.mark.parametrize(
    ("attempts", "cause"),
    [
        ([SEND, FAILED], "box__send, which failed"),
        ([READ, "seen", SEND, FAILED], "box__send, which failed"),
        ([PUT, "put", SEND, FAILED], "box__send, which failed"),
        ([calling("box__send", "{")], "box__send, which was refused"),
        ([calling("write_file")], "write_file, which was refused"),
        ([AS_TEXT], "wrote a call to box__send as text"),
        ([READ, "seen", AS_TEXT], "wrote a call to box__send as text"),
    ],
)
@pytest.mark.parametrize("claim", ["It is sent.", calling("finish", '{"output": "It is sent."}')])
def test_a_claim_of_success_after_nothing_but_failures_is_partial(attempts, cause, claim):
    flow = run(AGENT, replies=[*attempts, claim])
    assert (flow.ended.status, flow.ended.output) == ("partial", "It is sent.")
    assert cause in flow.ended.error


@pytest.mark.parametrize(
    "attempts",
    [
        [],
        [READ, FAILED],
        [SEND, FAILED, SEND, "sent"],
        [SEND, FAILED, PUT, "put"],
        [AS_TEXT, SEND, "sent"],
        [calling("box__read", "{"), READ, "seen"],
    ],
)
def test_an_agent_that_needed_no_tool_or_found_a_way_has_completed(attempts):
    assert run(AGENT, replies=[*attempts, "Done."]).output == "Done."


def test_an_agent_is_held_to_its_schema_only_once_it_has_used_a_tool():
    flow = run(AGENT | {"output_schema": {"type": "integer"}}, replies=["Let me look.", READ, "3", "It is 3.", "3"])
    assert [each.shape.is_due for each in flow.work if isinstance(each, AskModel)] == [False, False, True, True]


def test_a_check_that_passes_knows_better():
    flow = run(AGENT | {"verify": {"server": "box", "tool": "read"}}, replies=[SEND, FAILED, "Done.", "ok"])
    assert flow.output == "Done."


def test_a_persons_no_is_no_shortfall():
    flow = run(AGENT, replies=[SEND, "I was told not to."], agent={"approve": ["box.send"]}).decide("rejected").go()
    assert flow.output == "I was told not to."


@pytest.mark.parametrize("by_subagent", [False, True])
def test_a_job_whose_call_needed_an_approval_that_nobody_could_give_exits_3(agentd, model, servers, by_subagent):
    server, attempt = servers.stub(), [Call("stub__tick"), Call("stub__write", {"text": "x"}), "All done."]
    script = [Call("subagent_run", {"instruction": "Write."}), *attempt, "All done."] if by_subagent else attempt
    done = agentd.run(*job(model(script), *server.flags, "--agent.approve", "stub.write"))
    assert (done.code, done.status, server.called) == (3, "partial", ["tick"])
    assert "a call to stub.write needed an approval" in done.events("proc.exit")[0]["error"]
