"""Steps, replies and checks that the tests of retrying share."""

from agentd.base.effects import CallTool
from agentd.base.messages import Assistant, ToolCall
from agentd.base.outcomes import Failure, ToolOutput
from agentd.workflow.replay import first_difference
from tests.support.flows import tool

BROKEN = ToolOutput("broken", error="failed")
DOWN = Failure("intelligence_unavailable", "HTTP 503")
AGENT = {"kind": "agent", "instruction": "Pay."}
FIRST, SECOND = tool(args={"n": 1}), tool(args={"n": 2})


def calling(name="box__send", arguments="{}"):
    return Assistant("", (ToolCall("1", name, arguments),))


def calls(flow):
    return [each for each in flow.work if isinstance(each, CallTool)]


def numbers(flow):
    return [call.arguments["n"] for call in calls(flow)]


def difference(flow):
    """What `agentd runs replay` would find."""
    entry = flow.supervisor.instance.registry.entries["main"]
    return first_difference(flow.id, flow.records, entry.workflow, entry.config)
