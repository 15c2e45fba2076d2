"""The `responses` dialect: OpenAI's Responses, with nothing stored at the provider.

A reply keeps its output items in `extra`, to go back in the order that they came in. There, a `function_call` item
lacks what the next call holds.
"""

from collections.abc import Collection

from agentd.base.messages import PDF, Assistant, Attachment, ToolCall, ToolResult, ToolSpec
from agentd.base.outcomes import Ending
from agentd.base.values import Json
from agentd.models.dialect import (
    Answer,
    Heard,
    OnText,
    Prompt,
    data_url,
    flagged,
    pdf_for_openai,
    string,
    tokens_from,
    valid_arguments,
    without_withheld,
)
from agentd.models.errors import broke_off, from_body
from agentd.models.lenient import encodable

ROUTE = "/responses"
NAME = "Responses"

_CALL = "function_call"
_LAST_EVENTS = "response.completed", "response.incomplete", "response.failed"


def request(prompt: Prompt, quirks: Collection[str]) -> dict[str, Json]:
    return {
        "instructions": prompt.system or None,
        "input": prompt.items,
        "tools": [_tool(tool) for tool in prompt.tools] or None,
        "max_output_tokens": prompt.max_output,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "text": {"format": {"type": "json_schema", **prompt.format.for_openai()}} if prompt.format else None,
        "tool_choice": "none" if prompt.forbids_calls else None,
        "prompt_cache_key": prompt.cache_key,
    }


def encode(entry: Assistant | Heard, quirks: Collection[str], caches: bool) -> list[Json]:
    if isinstance(entry, Heard):
        content = [*map(_file, entry.attachments), _text(entry.text)] if entry.attachments else entry.text
        added = [{"type": "additional_tools", "role": "developer", "tools": list(map(_tool, entry.tools))}]
        told = [{"role": "user", "content": content}]
        return [*map(_result, entry.results), *added * bool(entry.tools), *told * bool(content)]
    said = [{"type": "message", "role": "assistant", "content": entry.text}] * bool(entry.text)
    layout = entry.extra.get("output") or [*said, *[{"type": _CALL}] * len(entry.calls)]
    layout = without_withheld(layout, _CALL, len(entry.calls))
    calls = map(_call, entry.calls)
    return [item | next(calls) if item["type"] == _CALL else item for item in layout]


def _tool(tool: ToolSpec) -> Json:
    """Unless it is told otherwise, this API makes a schema strict, and so every optional argument required."""
    described = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", **described, "strict": False}


def _call(call: ToolCall) -> Json:
    return {"call_id": call.id, "name": call.name, "arguments": valid_arguments(call)}


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _file(file: Attachment) -> Json:
    if file.media_type == PDF:
        return {"type": "input_file", **pdf_for_openai(file)}
    return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}


def _result(result: ToolResult) -> Json:
    text = flagged(result)
    output = [_text(text), *map(_file, result.attachments)] if result.attachments else text
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


class ResponsesAssembly:
    """Deltas are only shown. The reply is made of the whole items that follow them."""

    def __init__(self, on_text: OnText) -> None:
        self.is_over = False
        self._on_text = on_text
        self._done: list[Json] = []
        self._response: Json = {}
        self._has_shown = False

    def add(self, event: Json) -> None:
        if isinstance(event, list) or event.get("error") or event.get("type") == "error":
            raise from_body(event)
        if "output" in event:
            self._response, self.is_over = event, True
        elif event["type"] in _LAST_EVENTS:
            self._response, self.is_over = event["response"], True
        elif event["type"] == "response.output_item.done":
            self._done.append(event["item"])
        elif event["type"] == "response.output_text.delta":
            self._has_shown = True
            self._on_text(string(event["delta"]))

    def finish(self) -> Answer:
        response = self._response
        if response.get("error"):
            raise from_body({"error": response["error"]})
        if (status := response.get("status")) not in ("completed", "incomplete"):
            raise broke_off(string(status) or "no last event")
        items = encodable(max(self._done, response.get("output") or [], key=len))
        messages = [item for item in items if item["type"] == "message"]
        answers = [each for each in messages if each.get("phase") != "commentary"]
        text, refusal = _gathered(answers or messages, "text"), _gathered(messages, "refusal")
        tokens = tokens_from(response.get("usage") or {}, "input_tokens", "output_tokens")
        if refusal:
            return Answer(Assistant(refusal), "refused", tokens)
        if text and not self._has_shown:
            self._on_text(text)
        calls = tuple(_call_from(item) for item in items if item["type"] == _CALL)
        is_plain = not any(item["type"] not in ("message", _CALL) or item.get("phase") for item in items)
        extra = {} if is_plain else {"output": list(map(_kept, items))}
        return Answer(Assistant(text, calls, extra), _ending(response, messages, answers), tokens)


def assembly(on_text: OnText) -> ResponsesAssembly:
    return ResponsesAssembly(on_text)


def _call_from(item: Json) -> ToolCall:
    return ToolCall(string(item.get("call_id")), string(item.get("name")), string(item.get("arguments")))


def _kept(item: Json) -> Json:
    held = ("call_id", "name", "arguments", "status") if item["type"] == _CALL else ()
    kept = {name: value for name, value in item.items() if value is not None and name not in held}
    return kept | {"type": string(item["type"])}


def _gathered(messages: list[Json], field: str) -> str:
    texts = ("".join(string(part.get(field)) for part in each["content"]) for each in messages)
    return "\n\n".join(filter(None, texts))


def _ending(response: Json, messages: list[Json], answers: list[Json]) -> Ending:
    if response["status"] != "completed":
        return "refused" if (response.get("incomplete_details") or {}).get("reason") == "content_filter" else "cut"
    if any(each.get("status") == "incomplete" for each in answers):
        return "cut"
    return "commentary" if messages and not answers else "whole"
