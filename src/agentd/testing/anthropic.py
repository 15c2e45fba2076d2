"""A scripted reply in the format of Anthropic's Messages."""

import json
from collections.abc import Iterator
from typing import Any

from agentd.testing.script import Raw, Reply
from agentd.testing.streams import arguments_of, new_id, pieces, stream

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


def render(reply: Reply, request: dict[str, Any]) -> Raw:
    reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    stop = {"stop_reason": _STOP_REASONS.get(reason, reason), "stop_sequence": None}
    read, wrote = reply.usage or (0, 0)
    usage = {"input_tokens": read - reply.cached_tokens, "cache_read_input_tokens": reply.cached_tokens}
    message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "model": request.get("model", "")}
    blocks = list(_blocks(reply))
    if not request.get("stream"):
        content = [block | {"input": json.loads(block["input"])} if "input" in block else block for block in blocks]
        return Raw(message | stop | {"content": content, "usage": usage | {"output_tokens": wrote}})
    start: dict[str, Any] = message | {
        "content": [],
        "stop_reason": None,
        "usage": usage | {"output_tokens": min(wrote, 1)},
    }
    events: list[dict[str, Any]] = [
        {"type": "message_start", "message": start},
        {"type": "ping"},
        *(event | {"index": index} for index, block in enumerate(blocks) for event in _events(block, reply.pace)),
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": wrote}},
        {"type": "message_stop"},
    ]
    return stream(reply, events)


def _blocks(reply: Reply) -> Iterator[dict[str, Any]]:
    if reply.reasoning is not None:
        yield {"type": "thinking", "thinking": reply.reasoning, "signature": new_id("signed")}
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for call in reply.calls:
        yield {"type": "tool_use", "id": new_id("toolu_"), "name": call.name, "input": arguments_of(call)}


def _events(block: dict[str, Any], pace: float) -> Iterator[dict[str, Any]]:
    empty: dict[str, Any] = {"text": "", "thinking": "", "signature": "", "input": {}}
    yield {"type": "content_block_start", "content_block": {name: empty.get(name, it) for name, it in block.items()}}
    deltas = [
        *({"type": "text_delta", "text": piece} for piece in pieces(block.get("text", ""), pace)),
        *({"type": "thinking_delta", "thinking": piece} for piece in pieces(block.get("thinking", ""))),
        *({"type": "input_json_delta", "partial_json": piece} for piece in pieces(block.get("input", ""))),
        *([{"type": "signature_delta", "signature": block["signature"]}] if "signature" in block else []),
    ]
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
