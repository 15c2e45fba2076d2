"""A scripted reply in the Chat Completions format."""

import time
from collections.abc import Iterator
from typing import Any

from agentd.testing.script import Call, Raw, Reply
from agentd.testing.streams import arguments_of, new_id, pieces, stream


def render(reply: Reply, request: dict[str, Any]) -> Raw:
    envelope = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": request.get("model", "")}
    calls = [_call(call) for call in reply.calls]
    ending = {"index": 0, "finish_reason": reply.finish_reason or ("tool_calls" if calls else "stop")}
    usage = reply.usage and {
        "prompt_tokens": reply.usage[0],
        "completion_tokens": reply.usage[1],
        "total_tokens": sum(reply.usage),
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    if not request.get("stream"):
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None} | _reasoning(reply)
        return Raw(envelope | {"object": "chat.completion", "choices": [ending | {"message": message}], "usage": usage})
    chunks: list[dict[str, Any]] = [
        *({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in _deltas(reply, calls)),
        {"choices": [ending | {"delta": {}}]},
    ]
    if usage and (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    return stream(reply, (envelope | {"object": "chat.completion.chunk"} | each for each in chunks), "data: [DONE]\n\n")


def _reasoning(reply: Reply) -> dict[str, Any]:
    return {} if reply.reasoning is None else {"reasoning_content": reply.reasoning}


def _call(call: Call) -> dict[str, Any]:
    return {"id": new_id("call_"), "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}}


def _deltas(reply: Reply, calls: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant"} | _reasoning(reply)
    yield from ({"content": piece} for piece in pieces(reply.text, reply.pace))
    for index, call in enumerate(calls):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
