"""A scripted reply in the format of OpenAI's Responses."""

import time
from collections.abc import Iterator
from typing import Any

from agentd.testing.script import Raw, Reply
from agentd.testing.streams import arguments_of, new_id, pieces, stream

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def render(reply: Reply, request: dict[str, Any]) -> Raw:
    begun = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.get("model", ""),
        "status": "in_progress",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.get("tools", []),
    }
    items, why = list(_items(reply)), _INCOMPLETE.get(reply.finish_reason or "")
    status = "incomplete" if why else "failed" if reply.finish_reason == "error" else "completed"
    ended = begun | {"status": status, "output": items, "incomplete_details": why and {"reason": why}}
    ended["usage"] = reply.usage and {
        "input_tokens": reply.usage[0],
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": reply.usage[1],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(reply.usage),
    }
    if not request.get("stream"):
        return Raw(ended)
    events: list[dict[str, Any]] = [
        {"type": "response.created", "response": begun},
        *(event | {"output_index": index} for index, item in enumerate(items) for event in _events(item, reply.pace)),
        {"type": f"response.{status}", "response": ended},
    ]
    return stream(reply, (event | {"sequence_number": number} for number, event in enumerate(events)))


def _items(reply: Reply) -> Iterator[dict[str, Any]]:
    if reply.reasoning is not None:
        summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
        yield {"type": "reasoning", "id": new_id("rs_"), "summary": summary, "encrypted_content": new_id("sealed")}
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield {"type": "message", "id": new_id("msg_"), "role": "assistant", "status": "completed", "content": content}
    for call in reply.calls:
        made = {"call_id": new_id("call_"), "name": call.name, "arguments": arguments_of(call)}
        yield {"type": "function_call", "id": new_id("fc_"), "status": "completed", **made}


def _events(item: dict[str, Any], pace: float) -> Iterator[dict[str, Any]]:
    empty: dict[str, Any] = {"content": [], "arguments": "", "status": "in_progress", "encrypted_content": None}
    yield {"type": "response.output_item.added", "item": {name: empty.get(name, it) for name, it in item.items()}}
    own = {"item_id": item["id"]}
    for part in item.get("content", ()):
        at, unscored = own | {"content_index": 0}, {"logprobs": list[Any]()}
        yield {"type": "response.content_part.added", "part": part | {"text": ""}} | at
        for piece in pieces(part["text"], pace):
            yield {"type": "response.output_text.delta", "delta": piece} | at | unscored
        yield {"type": "response.output_text.done", "text": part["text"]} | at | unscored
        yield {"type": "response.content_part.done", "part": part} | at
    if "arguments" in item:
        for piece in pieces(item["arguments"]):
            yield {"type": "response.function_call_arguments.delta", "delta": piece} | own
        yield {"type": "response.function_call_arguments.done", "arguments": item["arguments"]} | own
    yield {"type": "response.output_item.done", "item": item}
