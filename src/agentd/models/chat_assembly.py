"""Putting a Chat Completions reply together from its chunks. No IO."""

import re
from dataclasses import dataclass, field

from agentd.base.messages import Assistant, ToolCall
from agentd.base.outcomes import Ending
from agentd.base.prices import Tokens
from agentd.base.text import well_formed
from agentd.base.values import Json, as_text
from agentd.models.dialect import Answer, OnText, ending_for, joined, string, tokens_from
from agentd.models.errors import broke_off, from_body
from agentd.models.lenient import encodable

_CALLING = "tool_calls", "tool_call", "tool_use", "function_call"
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(["stop", "stop_sequence", "end_turn", "end", "eos", "eos_token", "complete", *_CALLING], "whole"),
    **dict.fromkeys(["length", "max_tokens", "model_length"], "cut"),
    **dict.fromkeys(["content_filter", "refusal", "safety", "recitation", "prohibited_content"], "refused"),
    **dict.fromkeys(["blocklist", "spii", "sensitive", "content_filtered", "guardrail_intervened"], "refused"),
}
_BROKEN_OFF = {"", "error", "abort", "insufficient_system_resource", "function_call_filter", "malformed_function_call"}
"""The last two are Gemini's, for a call that it dropped. The text that led up to that call is no answer."""
_CALL_FIELDS = {"id", "index", "type", "function"}
_PRIVATE = re.compile("reasoning|thinking|thought|signature|extra_content")
"""In the name of a field that a provider may refuse the next request without."""
_STREAMED = "text", "summary", "thinking"


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Json] = field(default_factory=dict)


@dataclass
class _Detail:
    """A block of reasoning, as in OpenRouter's `reasoning_details`. Its signature holds only for all of its pieces."""

    fields: dict[str, Json] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)

    def goes_on_in(self, piece: Json) -> bool:
        is_same = all(piece.get(name) == self.fields.get(name) for name in ("type", "index"))
        return is_same and not (self.fields.get("signature") or self.fields.get("data") or piece.get("data"))

    def add(self, piece: Json) -> None:
        for name, value in piece.items():
            if name in _STREAMED and isinstance(value, str):
                self.texts.setdefault(name, []).append(value)
            elif value not in (None, ""):
                self.fields[name] = value

    def whole(self) -> Json:
        return encodable(self.fields) | {name: joined(parts) for name, parts in self.texts.items()}


def _extend(details: list[_Detail], piece: Json) -> None:
    if not (details and details[-1].goes_on_in(piece)):
        details.append(_Detail())
    details[-1].add(piece)


def _as_content(thinking: Json) -> Json:
    return thinking | {"thinking": [{"type": "text", "text": thinking["thinking"]}]}


class ChatAssembly:
    is_over = False
    """Usage may follow the finish reason, so only the stream's end is."""

    def __init__(self, on_text: OnText) -> None:
        self._on_text = on_text
        self._tokens: Tokens | None = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: dict[str, list[_Detail]] = {}
        self._thinking: list[_Detail] = []
        self._signatures: dict[str, Json] = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._finish_reason = ""

    def add(self, chunk: Json) -> None:
        if isinstance(chunk, list) or chunk.get("error") or chunk.get("object") == "error":
            raise from_body(chunk)
        self._tokens = tokens_from(chunk.get("usage") or {}, "prompt_tokens", "completion_tokens") or self._tokens
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                self._add_choice(choice)

    def finish(self) -> Answer:
        if (reason := self._finish_reason.partition(":")[0]) in _BROKEN_OFF:
            raise broke_off(self._finish_reason or "no finish reason")
        if refusal := joined(self._refusal):
            return Answer(Assistant(refusal), "refused", self._tokens)
        ending = ending_for(reason, _ENDINGS, announces_calls=reason in _CALLING, has_calls=bool(self._calls))
        calls = tuple(ToolCall(call.id, call.name, joined(call.arguments), call.extra) for call in self._calls)
        extra = {name: joined(parts) for name, parts in self._reasoning.items()} | self._signatures
        extra |= {name: [detail.whole() for detail in details] for name, details in self._details.items()}
        if "reasoning_details" in extra:
            extra.pop("reasoning", None)  # The same text again.
        if self._thinking:
            extra["content"] = [_as_content(each.whole()) for each in self._thinking]
        return Answer(Assistant(joined(self._text), calls, extra), ending, self._tokens)

    def _add_choice(self, choice: Json) -> None:
        if choice.get("error"):
            raise from_body(choice)
        self._finish_reason = string(choice.get("finish_reason")).lower() or self._finish_reason
        delta = choice.get("delta") or choice.get("message") or {}
        content = delta.get("content")
        for part in content if isinstance(content, list) else [{"text": content}]:
            self._add_content(part)
        self._refusal.append(string(delta.get("refusal")))
        for name in filter(_PRIVATE.search, delta):
            self._add_private(well_formed(name), delta[name], is_piece=bool(choice.get("delta")))
        for place, part in enumerate(delta.get("tool_calls") or ()):
            self._add_call(part if choice.get("delta") else part | {"index": place})

    def _add_content(self, part: Json) -> None:
        if isinstance(thinking := part.get("thinking"), list):  # Mistral's reasoning, which has parts of its own.
            text = "".join(string(each.get("text")) for each in thinking)
            _extend(self._thinking, {"type": "thinking", "thinking": text, "signature": part.get("signature")})
        elif text := string(part.get("text")):
            self._text.append(text)
            self._on_text(text)

    def _add_private(self, name: str, value: Json, is_piece: bool) -> None:
        if isinstance(value, str):
            self._reasoning.setdefault(name, []).append(value)
        elif is_piece and isinstance(value, list) and all(isinstance(piece, dict) for piece in value):
            for piece in value:
                _extend(self._details.setdefault(name, []), piece)
        elif value:
            self._signatures[name] = encodable(value)

    def _add_call(self, part: Json) -> None:
        function = part.get("function") or {}
        name, arguments = well_formed(string(function.get("name"))), function.get("arguments")
        call = self._call_for(well_formed(string(part.get("id"))), part.get("index"), name)
        call.name = call.name or name
        if arguments is not None:
            call.arguments.append(arguments if isinstance(arguments, str) else as_text(encodable(arguments)))
        if extra := {key: value for key, value in part.items() if key not in _CALL_FIELDS and value}:
            call.extra |= encodable(extra)

    def _call_for(self, call_id: str, index: int | None, name: str) -> _Call:
        """A new id opens a new call. Otherwise the index decides, and with neither, a name opens one."""
        last = self._calls[-1] if self._calls else None
        call = last if index is None else self._by_index.get(index)
        if call and call_id not in ("", call.id):
            call = None if name else next((each for each in self._calls if each.id == call_id), None)
        elif call and index is None and name and call.name and not call_id:
            call = None
        if call is None:
            self._calls.append(call := _Call(call_id))
        if index is not None:
            self._by_index[index] = call
        return call
