"""From what an endpoint sent to what the model meant: no thinking, no echo, no blind write, and an id for each call."""

import secrets
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentd.base.messages import Assistant, Message, ToolCall, ToolResult, ToolSpec, User, signature_of
from agentd.base.wire import Endpoint
from agentd.models.encoder import short_id
from agentd.models.text_calls import was_written, with_calls_read
from agentd.models.think_tags import without_thinking

_LONGEST_ID = 64


def understood(message: Assistant, endpoint: Endpoint, tools: Sequence[ToolSpec], may_be_json: bool) -> Assistant:
    """A call that the model only thought about is not made."""
    message = replace(message, text=without_thinking(message.text).lstrip("\n"))
    if tools and endpoint.tool_calls != "native" and not message.calls:
        return with_calls_read(message, {tool.name for tool in tools}, may_be_json)
    return message


def is_echo(message: Assistant, transcript: Sequence[Message]) -> bool:
    """Whether its words go on to spell out a call that has just succeeded, as a small model does to show its work."""
    if not (message.text and was_written(message)):
        return False
    failed = set()
    for earlier in reversed(transcript):
        match earlier:
            case ToolResult(call_id, is_error=True):
                failed.add(call_id)
            case Assistant(calls=calls) if calls:
                made = {signature_of(call) for call in calls if call.id not in failed}
                return not made.isdisjoint(map(signature_of, message.calls))
            case User(time=time) if time:  # A new task may need the same call again.
                break
    return False


class CallIds:
    """The ids of the calls in a transcript that only grows."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._seen = 0

    def made_unique(self, calls: Sequence[ToolCall], transcript: Sequence[Message]) -> Iterator[ToolCall]:
        """The calls of a reply to that transcript."""
        replies = (message for message in transcript[self._seen :] if isinstance(message, Assistant))
        self._taken.update(call.id for reply in replies for call in reply.calls)
        self._seen, in_reply = len(transcript), set()
        for call in calls:
            if not 0 < len(call.id) <= _LONGEST_ID or call.id in self._taken or call.id in in_reply:
                call = replace(call, id=short_id(secrets.token_hex()))
            in_reply.add(call.id)
            yield call


def first_blind_call(calls: Sequence[ToolCall], tools: Sequence[ToolSpec]) -> int:
    """The place of the first call that changes something after a read whose result the model has not seen.

    With none, it is the place after the last.
    """
    readers, has_read = {tool.name for tool in tools if tool.read_only}, False
    for place, call in enumerate(calls):
        if call.name in readers:
            has_read = True
        elif has_read:
            return place
    return len(calls)
