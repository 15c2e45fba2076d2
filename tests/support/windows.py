"""A scripted model with a context window, which checks each request as a strict provider would."""

import json

from agentd.testing import Raw, Reply
from agentd.workflow.agent.compaction import HEADING


def wants_summary(request):
    return not request.tools


def has_summary(request):
    return json.dumps(HEADING)[1:-1] in json.dumps(request.messages)


def windowed(window, script):
    """It counts a token for every four bytes. `script` gives a `Reply`, or anything else to pass on."""

    def turn(request):
        check_pairs(request)
        if (tokens := len(json.dumps(request.body)) // 4) > window:
            return Raw({"error": {"message": f"prompt is too long: {tokens} tokens > {window} maximum"}}, status=400)
        reply = script(request)
        return Reply(reply.text, reply.calls, usage=(tokens, 10)) if isinstance(reply, Reply) else reply

    return turn


def check_pairs(request):
    """In Chat Completions."""
    owed = []
    for message in request.messages:
        if message["role"] == "tool":
            assert owed and owed.pop(0) == message["tool_call_id"], "a result has no call"
        else:
            assert not owed, "a call has no result"
            owed = [call["id"] for call in message.get("tool_calls", ())]
    assert not owed, "a call has no result"
