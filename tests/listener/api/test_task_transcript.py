from types import SimpleNamespace

from agentd.base.messages import Assistant, ToolCall
from agentd.base.outcomes import Overflow
from agentd.listener.api.task_transcript import is_said_to_caller, transcript
from agentd.runtime.definitions.registry import CONVERSATION
from tests.support.flows import run


def test_a_reply_that_followed_a_compaction_is_shown_and_the_summary_is_not():
    def reading(text):
        return [Assistant(text, (ToolCall(text[:5], "box__read", "{}"),)), "read"]

    replies = [*reading("Long. " * 2000), Overflow(1000, 100), "The summary.", *reading("Short."), "Done."]
    flow = run({"kind": "agent", "instruction": "Work."}, replies=replies)
    items = transcript(SimpleNamespace(workflow="main"), flow.records, {}, in_full=True).items
    assert [getattr(each, "text", None) or each.state for each in items[1:]] == ["completed", "Short.", "completed"]
    keys = "agent/2", "agent/2+fit1", "agent/2+compact1/1/ask"
    assert [is_said_to_caller(SimpleNamespace(workflow=CONVERSATION), key) for key in keys] == [True, True, False]
