"""How attachments pass between tools, steps, agents and the turns of a conversation."""

import mcp_types as types
import pytest
from msgspec.structs import replace

from agentd.base.attachments import attachment_of
from agentd.base.messages import Assistant, System, ToolCall, User, attached_to, weight
from agentd.base.outcomes import Failure, Overflow
from agentd.runtime.runs.turn_transcripts import transcript_after
from agentd.tools import content
from agentd.workflow.agent.compaction import Reduction
from agentd.workflow.agent.pager import ResultPager
from agentd.workflow.state import Run
from tests.support.files import as_part, encoded, pdf
from tests.support.flows import Flow, run

SCAN = attachment_of("", pdf(2))
BLOB = {"type": "resource", "resource": {"uri": "a://b", "mimeType": "application/pdf", "blob": encoded(pdf(2))}}
RESULT = content.of_call(types.CallToolResult.model_validate({"content": [BLOB]}))
READ = Assistant("", (ToolCall("c", "box__read", "{}"),))
AGENT = {"kind": "agent", "instruction": "Read it."}


def test_a_tools_pdf_goes_to_the_agent_that_called_it():
    flow = run(AGENT, replies=[READ, RESULT, "Read."])
    assert (flow.output, flow.work[-1].messages[0].attachments) == ("Read.", (SCAN,))


def test_a_step_attaches_what_a_tool_step_gave():
    read = {"kind": "mcp.tool", "server": "box", "tool": "read"}
    flow = run(
        read, {"kind": "summarize", "input": "A scan", "attach": "{{steps.s1.output}}"}, replies=[RESULT, "Short."]
    )
    assert (flow.output, flow.work[-1].messages[0].attachments) == ("Short.", (SCAN,))


@pytest.mark.parametrize(("read_only", "status"), [(True, "failed"), (False, "completed")], ids=["a read", "a change"])
def test_a_step_that_read_only_what_is_left_out_fails(read_only, status):
    sound = {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF")}
    result = replace(content.of_call(types.CallToolResult.model_validate({"content": [sound]})), read_only=read_only)
    assert run({"kind": "mcp.tool", "server": "box", "tool": "read"}, replies=[result]).ended.status == status


def test_a_file_in_the_payload_that_a_step_also_attaches_is_sent_once():
    step = AGENT | {"kind": "subagent", "mode": "warm", "attach": "{{inputs.scan}}"}
    flow = run(step, inputs={"scan": as_part("", pdf(2))}, replies=["Read."])
    assert flow.work[0].messages[-1].attachments == (SCAN,)


def test_a_step_that_attaches_a_path_fails_before_any_call():
    flow = run(AGENT | {"attach": "scan.pdf"})
    assert ("attach: a file is a map" in flow.error, flow.work) == (True, [])


def test_a_long_text_file_is_paged():
    flow = run(AGENT, inputs={"log": as_part("log", b"x" * 100_000)}, replies=["Read."])
    [shown] = flow.work[0].messages[-1].attachments
    assert (len(shown.data) <= 2**16, 'result_read with {"id": "attachment1"' in shown.data) == (True, True)


def test_a_tools_file_that_the_model_refused_is_not_passed_to_the_next_turn():
    steps = {"start": {"kind": "manual"}, "agent": AGENT | {"depends_on": ["start"]}}
    steps["end"] = {"kind": "finish", "depends_on": ["agent"]}
    flow = Flow({"name": "talk", "steps": steps}, replies=[READ, RESULT, Failure("failed", "it takes no PDFs")])
    ended = Run.fold(flow.id, flow.records)
    assert ended.node("agent").transcript[-1].attachments == (SCAN,)
    assert not any(map(attached_to, transcript_after(ended)))


def test_compaction_takes_the_files_of_earlier_turns_and_keeps_the_tasks():
    messages = [
        System("Be good."),
        User("Old", attachments=(SCAN,)),
        Assistant("Read."),
        User("New", attachments=(SCAN,)),
    ]
    plan = Reduction(messages, [3], 0, Overflow(sum(map(weight, messages)) // 4, 6000), 1, ResultPager(2**16, True))
    assert plan.transcript([]) == (0, User("Old\n[Its attachments were left out, to save room.]"), 2, 3)
