"""Putting a Chat Completions reply together from its chunks. No IO."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from agentd.base.messages import Assistant, ToolCall, Usage
from agentd.base.text import well_formed
from agentd.base.values import Json, as_text
from agentd.models.errors import ModelError, from_body
from agentd.models.lenient import encodable

Ending = Literal["whole", "cut", "refused"]

_ENDINGS: dict[str, Ending] = {
    "length": "cut",
    "max_tokens": "cut",
    "model_length": "cut",
    "content_filter": "refused",
    "refusal": "refused",
}
_BROKEN_OFF = {"error", "abort", "insufficient_system_resource"}
_CALL_FIELDS = {"id", "index", "type", "function"}
_REASONING_FIELDS = ("reasoning_content",)
"""Streamed text that a provider refuses the next request without."""
_SIGNATURE_FIELDS = ("extra_content",)
"""Likewise, but each comes whole."""


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: dict[str, Json] = field(default_factory=dict)


class Assembly:
    """Takes the chunks of a stream, or one whole body. Raises `ModelError` unless they make a whole reply."""

    def __init__(self, on_text: Callable[[str], None] | None = None) -> None:
        self._on_text = on_text
        self.usage: Usage | None = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._signatures: dict[str, Json] = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._finish_reason = ""

    def add(self, chunk: Json) -> None:
        try:
            if isinstance(chunk, list) or chunk.get("error"):
                raise from_body(chunk)
            self._add_usage(chunk.get("usage") or {})
            for choice in chunk.get("choices") or ():
                if not choice.get("index"):
                    self._add_choice(choice)
        except (AttributeError, TypeError, KeyError) as error:
            raise ModelError("transient", "the reply is not in the Chat Completions format") from error

    def finish(self, origin: str) -> tuple[Assistant, Ending]:
        if not self._finish_reason or self._finish_reason in _BROKEN_OFF:
            raise ModelError("transient", f"the reply broke off ({self._finish_reason or 'no finish reason'})")
        if refusal := _join(self._refusal):
            return Assistant(refusal), "refused"
        calls = tuple(ToolCall(call.id, call.name, _join(call.arguments), call.extra) for call in self._calls)
        extra = {name: _join(parts) for name, parts in self._reasoning.items()} | self._signatures
        private = extra or any(call.extra for call in calls)
        message = Assistant(_join(self._text), calls, extra, origin if private else "")
        return message, _ENDINGS.get(self._finish_reason, "whole")

    def _add_usage(self, usage: Json) -> None:
        counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if all(type(number) is int and number >= 0 for number in counts) and any(counts):
            self.usage = Usage(*counts)

    def _add_choice(self, choice: Json) -> None:
        if choice.get("error"):
            raise from_body(choice)
        self._finish_reason = _string(choice.get("finish_reason")).lower() or self._finish_reason
        delta = choice.get("delta") or choice.get("message") or {}
        content = delta.get("content")
        parts = [part.get("text") for part in content] if isinstance(content, list) else [content]
        if text := "".join(map(_string, parts)):
            self._text.append(text)
            if self._on_text:
                self._on_text(text)
        self._refusal.append(_string(delta.get("refusal")))
        for name in _REASONING_FIELDS:
            if isinstance(delta.get(name), str):
                self._reasoning.setdefault(name, []).append(delta[name])
        self._signatures |= {name: encodable(delta[name]) for name in _SIGNATURE_FIELDS if delta.get(name)}
        for place, part in enumerate(delta.get("tool_calls") or ()):
            self._add_call(part if choice.get("delta") else part | {"index": place})

    def _add_call(self, part: Json) -> None:
        function = part.get("function") or {}
        name, arguments = well_formed(_string(function.get("name"))), function.get("arguments")
        call = self._call_for(well_formed(_string(part.get("id"))), part.get("index"), name)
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


def _string(value: Json) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError(value)
    return value or ""


def _join(parts: list[str]) -> str:
    return well_formed("".join(parts))  # A surrogate pair can be split between two chunks.
