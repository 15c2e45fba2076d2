"""A Chat Completions endpoint that asks for a set number of tool calls, one a turn, and then answers.

It decides from the transcript in each request, so a contestant advances only by sending its results back.
"""

import json
import time
from http import HTTPStatus

from benchmarks.stubs.server import Json, Reply, Stub
from benchmarks.stubs.tools import TOOL_NAME, value_of

ANSWER = "I have looked up every key."
ENVELOPE = {"id": "chatcmpl-stub", "created": 1_800_000_000, "model": "m"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


class ModelStub(Stub):
    path = "/v1/chat/completions"

    def __init__(self, calls: int, *, silent: bool = False) -> None:
        self._calls = calls
        self._silent = silent
        self.arrivals: list[float] = []
        self.tool_name: str | None = None
        self.saw_every_result = False

    @property
    def url(self) -> str:
        return f"{self.origin}/v1"

    def respond(self, request: Json) -> Reply | None:
        self.arrivals.append(time.perf_counter())
        # A contestant may prefix the tool's name, and offer tools of its own beside it.
        offered = (tool["function"]["name"] for tool in request.get("tools", []))
        self.tool_name = next((name for name in offered if name.endswith(TOOL_NAME)), None)
        if self.tool_name is None:
            error = {"message": f"The request does not offer {TOOL_NAME}."}
            return Reply(json.dumps({"error": error}), status=HTTPStatus.BAD_REQUEST)
        if self._silent:
            return None
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        if len(results) < self._calls:
            return render(request, _call(self.tool_name, key=len(results)), "tool_calls")
        self.saw_every_result = all(value_of(key) in str(result) for key, result in enumerate(results))
        return render(request, {"role": "assistant", "content": ANSWER}, "stop")


def render(request: Json, message: Json, finish_reason: str, usage: Json = USAGE) -> Reply:
    return (_streamed if request.get("stream") else _whole)(message, finish_reason, usage)


def _call(tool_name: str, key: int) -> Json:
    """The key differs each turn, because agentd ends a run that keeps repeating one call."""
    function = {"name": tool_name, "arguments": json.dumps({"key": key})}
    call = {"id": f"call_{key}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _whole(message: Json, finish_reason: str, usage: Json) -> Reply:
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Reply(json.dumps({**ENVELOPE, "object": "chat.completion", "choices": [choice], "usage": usage}))


def _streamed(message: Json, finish_reason: str, usage: Json) -> Reply:
    if calls := message.get("tool_calls"):
        message = {**message, "tool_calls": [{"index": index, **call} for index, call in enumerate(calls)]}
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]},
        {"choices": [], "usage": usage},
    ]
    events = [json.dumps({**ENVELOPE, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return Reply("".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]), "text/event-stream")
