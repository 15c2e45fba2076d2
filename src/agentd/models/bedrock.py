"""The `bedrock` dialect: Converse, with prompt caching.

A reply that has reasoning keeps its blocks in `extra`, to go back in the order that they came in. There, a `toolUse`
block only marks the place of the next call.
"""

import hashlib
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection

import msgspec

from agentd.base.messages import PDF, Assistant, Attachment, ToolCall, ToolResult, ToolSpec
from agentd.base.outcomes import Ending
from agentd.base.prices import Tokens
from agentd.base.values import Json, as_text
from agentd.models import quirks as quirk
from agentd.models.dialect import (
    Answer,
    Heard,
    OnText,
    Prompt,
    counted,
    ending_for,
    flagged,
    joined,
    string,
    valid_arguments,
    without_withheld,
)
from agentd.models.errors import ModelError, broke_off
from agentd.models.lenient import encodable

ROUTE = "/converse"
NAME = "Bedrock Converse"

_CACHE = {"cachePoint": {"type": "default"}}
_ENDINGS: dict[str, Ending] = {
    "end_turn": "whole",
    "stop_sequence": "whole",
    "tool_use": "whole",
    "max_tokens": "cut",
    "model_context_window_exceeded": "cut",
    "guardrail_intervened": "refused",
    "content_filtered": "refused",
}
_MALFORMED = "malformed_model_output", "malformed_tool_use"
_INFERENCE = {"max_tokens": "maxTokens", "temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
_OWN_FIELDS = {
    *("messages", "system", "inferenceConfig", "toolConfig", "guardrailConfig", "outputConfig", "performanceConfig"),
    *("additionalModelRequestFields", "additionalModelResponseFieldPaths", "projectIdentifier", "promptVariables"),
    *("requestMetadata", "serviceTier"),
}


def request(prompt: Prompt, quirks: Collection[str]) -> dict[str, Json]:
    """The mark after the system prompt covers the tools too. Converse has no way to forbid calls."""
    marks = [_CACHE] if prompt.tools and quirk.NO_CACHE_MARKS not in quirks else []
    schema = {"name": "answer", "schema": as_text(prompt.format.schema)} if prompt.format else None
    return {
        "max_tokens": prompt.max_output,
        "toolConfig": {"tools": list(map(_tool, prompt.tools))} if prompt.tools else None,
        "system": [{"text": prompt.system}, *marks] if prompt.system else None,
        "messages": prompt.items,
        "outputConfig": schema and {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}},
    }


def with_params_placed(request: dict[str, Json]) -> dict[str, Json]:
    """Converse has a place for the common options, and another for those that only the model knows."""
    body = {name: value for name, value in request.items() if name in _OWN_FIELDS}
    for name, value in request.items():
        if name in _INFERENCE:
            value = [value] if name == "stop" and isinstance(value, str) else value
            body["inferenceConfig"] = {_INFERENCE[name]: value} | body.get("inferenceConfig", {})
        elif name not in _OWN_FIELDS:
            body["additionalModelRequestFields"] = {name: value} | body.get("additionalModelRequestFields", {})
    return body


def encode(entry: Assistant | Heard, quirks: Collection[str], caches: bool) -> list[Json]:
    if isinstance(entry, Heard):
        files = [*(file for result in entry.results for file in result.attachments), *entry.attachments]
        seed = "".join([entry.text, *(result.call_id for result in entry.results)])
        text = entry.text if entry.text.strip() or not files else "The calls returned these files, which are data."
        blocks = [*map(_result, entry.results), *(_file(each, f"{seed}{at}") for at, each in enumerate(files))]
        marks = [_CACHE] if caches and quirk.NO_CACHE_MARKS not in quirks else []
        return [{"role": "user", "content": [*blocks, *_texts(text), *marks]}]
    calls, content = map(_call, entry.calls), list[Json]()
    layout = entry.extra.get("content") or [
        {"type": "text", "text": entry.text},
        *[{"type": "toolUse"}] * len(entry.calls),
    ]
    for block in without_withheld(layout, "toolUse", len(entry.calls)):
        if block["type"] == "text":
            content += _texts(block["text"])
        else:
            content.append(next(calls) if block["type"] == "toolUse" else {"reasoningContent": block["reasoning"]})
    return [{"role": "assistant", "content": content}]


def _texts(text: str) -> list[Json]:
    """Blank text is refused."""
    return [{"text": text}] if text.strip() else []


def _tool(tool: ToolSpec) -> Json:
    described = {"description": tool.description} if tool.description else {}
    return {"toolSpec": {"name": tool.name, **described, "inputSchema": {"json": tool.schema}}}


def _call(call: ToolCall) -> Json:
    return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": msgspec.Raw(valid_arguments(call))}}


def _result(result: ToolResult) -> Json:
    """Only some models take a `status`, or files here, so an error is said in words and files follow the results."""
    return {"toolResult": {"toolUseId": result.call_id, "content": _texts(flagged(result)) or _texts("(no output)")}}


def _file(file: Attachment, place: str) -> Json:
    """No two documents of a request may have the same name, and few characters are allowed in one."""
    if file.media_type != PDF:
        return {"image": {"format": file.media_type.removeprefix("image/"), "source": {"bytes": file.data}}}
    name = f"document-{hashlib.sha256((place + file.data).encode()).hexdigest()[:12]}"
    return {"document": {"format": "pdf", "name": name, "source": {"bytes": file.data}}}


class ConverseAssembly:
    """Takes a stream's events, or one whole response. Each block is kept as the pieces of its fields."""

    def __init__(self, on_text: OnText) -> None:
        self.is_over = False
        self._on_text = on_text
        self._blocks = defaultdict[int, defaultdict[str, list[str]]](lambda: defaultdict(list))
        self._reason = ""
        self._usage: dict[str, Json] = {}

    def add(self, event: Json) -> None:
        match event:
            case {"contentBlockStart": {"contentBlockIndex": int(index), "start": block}}:
                self._grow(index, block)
            case {"contentBlockDelta": {"contentBlockIndex": int(index), "delta": block}}:
                self._grow(index, block)
            case {"messageStop": stop}:
                self._reason = string(stop["stopReason"])
            case {"metadata": metadata}:
                self._usage, self.is_over = metadata.get("usage") or {}, bool(self._reason)
            case {"output": output}:
                for index, block in enumerate(output["message"]["content"]):
                    self._grow(index, block)
                self._reason, self._usage, self.is_over = string(event["stopReason"]), event.get("usage") or {}, True

    def finish(self) -> Answer:
        if self._reason in _MALFORMED:
            raise ModelError("garbled", f"the model wrote what the endpoint could not use ({self._reason})")
        if not self._reason:
            raise broke_off("no stop reason")
        blocks = [block for _, block in sorted(self._blocks.items()) if block]
        uses = [block for block in blocks if "name" in block]
        ending = ending_for(self._reason, _ENDINGS, announces_calls=self._reason == "tool_use", has_calls=bool(uses))
        no_arguments = "" if ending == "cut" else "{}"
        calls = (
            ToolCall(joined(it["toolUseId"]), joined(it["name"]), joined(it["input"]) or no_arguments) for it in uses
        )
        layout = list(map(_kept, blocks))
        text = "".join(block["text"] for block in layout if block["type"] == "text")
        extra = {"content": layout} if any(block["type"] == "reasoning" for block in layout) else {}
        return Answer(Assistant(text, tuple(calls), extra), ending, self._tokens())

    def _grow(self, index: int, piece: Json) -> None:
        block = self._blocks[index]
        if text := string(piece.get("text")):
            block["text"].append(text)
            self._on_text(text)
        for name, value in (piece.get("toolUse") or {}).items():
            block[name].append(value if isinstance(value, str) else as_text(encodable(value)))
        reasoning = piece.get("reasoningContent") or {}
        for name, value in (reasoning.get("reasoningText") or reasoning).items():
            block["thought" if name == "text" else name].append(string(value))

    def _tokens(self) -> Tokens | None:
        """`inputTokens` are only those that were neither read from the cache nor written to it."""
        usage = self._usage
        cached, written = counted(usage.get("cacheReadInputTokens")), counted(usage.get("cacheWriteInputTokens"))
        read = counted(usage.get("inputTokens")) + cached + written
        return Tokens(read, counted(usage.get("outputTokens")), cached, written) if read else None


def assembly(on_text: OnText) -> ConverseAssembly:
    return ConverseAssembly(on_text)


def _kept(block: dict[str, list[str]]) -> dict[str, Json]:
    if "name" in block:
        return {"type": "toolUse"}
    if "redactedContent" in block:
        return {"type": "reasoning", "reasoning": {"redactedContent": _joined_base64(block["redactedContent"])}}
    if "thought" in block or "signature" in block:
        signature = {"signature": joined(block["signature"])} if "signature" in block else {}
        thought = {"text": joined(block.get("thought", ())), **signature}
        return {"type": "reasoning", "reasoning": {"reasoningText": thought}}
    return {"type": "text", "text": joined(block.get("text", ()))}


def _joined_base64(pieces: list[str]) -> str:
    try:
        return b64encode(b"".join(map(b64decode, pieces))).decode()
    except ValueError:
        raise TypeError(pieces) from None
