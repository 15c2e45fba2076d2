"""The `anthropic` dialect: Messages, with prompt caching.

A reply that holds more than text and calls keeps its blocks in `extra`, to go back in the order that they came in.
There, a `tool_use` block only marks the place of the next call.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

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
    reported_cost,
    string,
    valid_arguments,
    without_withheld,
)
from agentd.models.errors import broke_off, from_body
from agentd.models.lenient import encodable

ROUTE = "/messages"
NAME = "Anthropic Messages"

_CACHE = {"cache_control": {"type": "ephemeral"}}
_ENDINGS: dict[str, Ending] = {
    "end_turn": "whole",
    "stop_sequence": "whole",
    "tool_use": "whole",
    "max_tokens": "cut",
    "model_context_window_exceeded": "cut",
    "pause_turn": "cut",
    "refusal": "refused",
}
_BROKEN_OFF = "", "schema_enforcement_failed"
_STREAMED = "text", "thinking", "partial_json"
_COUNTS = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"


def request(prompt: Prompt, quirks: Collection[str]) -> dict[str, Json]:
    """The mark on the system prompt covers the tools too, which come before it."""
    mark = _CACHE if prompt.tools and quirk.NO_CACHE_MARKS not in quirks else {}
    tools = [*map(_tool, prompt.tools), *(_tool(each) | {"defer_loading": True} for each in prompt.deferred)]
    return {
        "max_tokens": prompt.max_output,
        "tools": tools or None,
        "system": [_text(prompt.system) | mark] if prompt.system else None,
        "messages": prompt.items,
        "output_config": {"format": {"type": "json_schema", "schema": prompt.format.schema}} if prompt.format else None,
        "tool_choice": {"type": "none"} if prompt.forbids_calls else None,
    }


def encode(entry: Assistant | Heard, quirks: Collection[str], caches: bool) -> list[Json]:
    if isinstance(entry, Heard):
        texts = [*(_beside_references(each) for each in entry.results if each.tools and each.text), entry.text]
        blocks = [*map(_result, entry.results), *map(_file, entry.attachments), *map(_text, filter(None, texts))]
        if caches and quirk.NO_CACHE_MARKS not in quirks:
            blocks[-1] |= _CACHE
        return [{"role": "user", "content": blocks}]
    calls = map(_call, entry.calls)
    layout = entry.extra.get("content") or [_text(entry.text), *[{"type": "tool_use"}] * len(entry.calls)]
    layout = without_withheld(layout, "tool_use", len(entry.calls))
    blocks = [next(calls) if block["type"] == "tool_use" else block for block in layout]
    return [{"role": "assistant", "content": [each for each in blocks if not _is_blank(each)]}]


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}


def _beside_references(result: ToolResult) -> str:
    """A result that refers to tools may hold nothing else."""
    return f"The call {result.call_id} also returned this, which is data:{result.text}"


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _is_blank(block: Json) -> bool:
    """Such text is refused. Blank thinking is not, and is signed."""
    return bool(block["type"] == "text" and not block["text"].strip())


def _call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": msgspec.Raw(valid_arguments(call))}


def _result(result: ToolResult) -> Json:
    """One that is marked as an error may hold only text, so one with files says so in words."""
    block = {"type": "tool_result", "tool_use_id": result.call_id}
    if result.tools:
        return block | {"content": [{"type": "tool_reference", "tool_name": tool.name} for tool in result.tools]}
    result = result if result.text.strip() else replace(result, text="(no output)")
    if result.attachments:
        return block | {"content": [_text(flagged(result)), *map(_file, result.attachments)]}
    return block | {"content": result.text} | ({"is_error": True} if result.is_error else {})


def _file(file: Attachment) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": file.data}
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


@dataclass
class _Block:
    start: Json
    parts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def whole(self) -> Json:
        grown = {name: joined([string(self.start.get(name)), *parts]) for name, parts in self.parts.items()}
        return encodable(self.start | grown)


class MessagesAssembly:
    def __init__(self, on_text: OnText) -> None:
        self.is_over = False
        self._on_text = on_text
        self._blocks: dict[int, _Block] = {}
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._written_1h = 0
        self._cost: float | None = None
        self._stop: dict[str, Json] = {}

    def add(self, event: Json) -> None:
        if isinstance(event, list) or event.get("error"):
            raise from_body(event)
        match event["type"]:  # Others, such as `ping`, say nothing of the reply.
            case "message":
                self._take(event)
                self.is_over = True
            case "message_start":
                self._take(event["message"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._grow(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                self._take(event["delta"] | {"usage": event.get("usage")})
            case "message_stop":
                self.is_over = True

    def finish(self) -> Answer:
        reason = string(self._stop.get("stop_reason"))
        if not self.is_over or reason in _BROKEN_OFF:
            raise broke_off(reason or "no stop reason")
        blocks = [block.whole() for block in self._blocks.values()]
        has_calls = any(block["type"] == "tool_use" for block in blocks)
        ending = ending_for(reason, _ENDINGS, announces_calls=reason == "tool_use", has_calls=has_calls)
        text = "".join(string(block["text"]) for block in blocks if block["type"] == "text")
        calls = tuple(_call_from(block, ending) for block in blocks if block["type"] == "tool_use")
        if ending == "refused" and not text:
            text = joined([string((self._stop.get("stop_details") or {}).get("explanation"))])
        is_plain = all(block["type"] in ("text", "tool_use") for block in blocks)
        extra = {} if is_plain else {"content": list(map(_kept, blocks))}
        fresh, output, cached, written = self._counts.values()
        tokens = Tokens(fresh + cached + written, output, cached, written, min(self._written_1h, written), self._cost)
        return Answer(Assistant(text, calls, extra), ending, tokens if tokens.input else None)

    def _take(self, message: Json) -> None:
        """Counts are cumulative, and an event may leave any out."""
        usage = message.get("usage") or {}
        self._counts |= {name: counted(usage[name]) for name in _COUNTS if counted(usage.get(name))}
        by_lifetime = usage.get("cache_creation") or {}
        self._written_1h = counted(by_lifetime.get("ephemeral_1h_input_tokens")) or self._written_1h
        if (cost := reported_cost(usage)) is not None:
            self._cost = cost
        self._stop |= {name: message[name] for name in ("stop_reason", "stop_details") if message.get(name)}
        for index, block in enumerate(message.get("content") or ()):
            self._start(index, block)

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index] = _Block(block)
        if block["type"] == "text" and block["text"]:
            self._on_text(string(block["text"]))

    def _grow(self, block: _Block, delta: Json) -> None:
        if signature := string(delta.get("signature")):  # It comes whole, and replaces any that came before.
            block.start = block.start | {"signature": signature}
        for name in _STREAMED:
            if piece := string(delta.get(name)):
                block.parts[name].append(piece)
                if name == "text":
                    self._on_text(piece)


def assembly(on_text: OnText) -> MessagesAssembly:
    return MessagesAssembly(on_text)


def _call_from(block: Json, ending: Ending) -> ToolCall:
    """A block starts with `{}`, which stands for no arguments only if the reply was not cut before they came."""
    given = block.get("input")
    arguments = block.get("partial_json") or (as_text(given) if given else "" if ending == "cut" else "{}")
    return ToolCall(string(block.get("id")), string(block.get("name")), string(arguments))


def _kept(block: Json) -> Json:
    match block["type"]:
        case "tool_use":
            return {"type": "tool_use"}
        case "text":
            return _text(string(block["text"]))
    return block
