"""Which messages that got no reply are told to the next turn's model."""

import pytest

from agentd.journal.summary import RunSummary
from agentd.runtime.definitions.registry import CONVERSATION
from agentd.runtime.runs.asides import after_end
from agentd.runtime.runs.conversation_index import Conversation


@pytest.mark.parametrize(
    ("status", "is_told"),
    [("intelligence_unavailable", True), ("deadline", True), ("cancelled", False), ("failed", False)],
)
def test_a_message_with_no_reply_is_told_unless_it_was_withdrawn_or_may_be_refused_again(status, is_told):
    record = after_end(Conversation("chat", "ann", "Hello", 0), RunSummary("turn", CONVERSATION, status, 0, 0))
    assert record.asides == (("turn",) if is_told else ())
