"""A scripted reply in the Chat Completions format."""

import json
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any

from agentd.testing.script import Call, Raw, Reply

_PIECE = 24


def render(reply: Reply, request: dict[str, Any]) -> Raw:
    envelope = {
        "id": f"chatcmpl-{secrets.token_hex(8)}",
        "created": int(time.time()),
        "model": request.get("model", ""),
    }
    calls = [_call(call) for call in reply.calls]
    ending = {"index": 0, "finish_reason": reply.finish_reason or ("tool_calls" if calls else "stop")}
    usage = reply.usage and {
        "prompt_tokens": reply.usage[0],
        "completion_tokens": reply.usage[1],
        "total_tokens": sum(reply.usage),
    }
    if not request.get("stream"):
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
        return Raw(envelope | {"object": "chat.completion", "choices": [ending | {"message": message}], "usage": usage})
    chunks: list[dict[str, Any]] = [
        *({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in _deltas(reply, calls)),
        {"choices": [ending | {"delta": {}}]},
    ]
    if usage and (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [json.dumps(envelope | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return Raw(body, headers={"content-type": "text/event-stream"}, pace=reply.pace)


def _call(call: Call) -> dict[str, Any]:
    arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))
    function = {"name": call.name, "arguments": arguments}
    return {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}


def _deltas(reply: Reply, calls: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant"}
    yield from (
        {"content": piece} for piece in (re.findall(r"\s*\S+|\s+", reply.text) if reply.pace else _pieces(reply.text))
    )
    for index, call in enumerate(calls):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in _pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _pieces(text: str) -> Iterator[str]:
    size = max(_PIECE, len(text) // 100)
    return (text[at : at + size] for at in range(0, len(text), size))
