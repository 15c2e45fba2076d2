"""What a dialect is given and what it gives back. A dialect is a wire format, and does no IO."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import msgspec

from agentd.base.messages import Assistant, Attachment, ToolCall, ToolResult, ToolSpec
from agentd.base.outcomes import Ending
from agentd.base.prices import Tokens
from agentd.base.text import well_formed
from agentd.base.values import Json, parse_json
from agentd.models.errors import broke_off
from agentd.models.structured import Format

OnText = Callable[[str], None]

_TICKS_IN_A_DOLLAR = 10**10


class Heard(NamedTuple):
    """All that the model is told between two of its replies: the results in call order, then files, then text."""

    results: tuple[ToolResult, ...]
    text: str
    attachments: tuple[Attachment, ...] = ()
    """Images and PDFs. A text file is part of `text`."""
    tools: tuple[ToolSpec, ...] = ()
    """Those that become available here, for a dialect that can place them."""


class Prompt(NamedTuple):
    """With a `format`, the endpoint holds the answer to a schema. If it `forbids_calls`, the tools are only shown."""

    system: str
    items: Sequence[msgspec.Raw]
    tools: Sequence[ToolSpec]
    max_output: int | None
    streams: bool
    format: Format | None
    forbids_calls: bool
    deferred: Sequence[ToolSpec] = ()
    """Tools that the model sees only from the result that refers to them."""
    cache_key: str | None = None


class Answer(NamedTuple):
    message: Assistant
    ending: Ending
    tokens: Tokens | None


class Assembly(Protocol):
    """Takes the events of a stream, or one whole body. Raises `ModelError` unless they make a whole reply.

    On data of another shape it may raise whatever Python does, and `assemble` words that.
    """

    is_over: bool

    def add(self, event: Json) -> None: ...
    def finish(self) -> Answer: ...


class Dialect(Protocol):
    """Each is a module."""

    ROUTE: str
    NAME: str

    def encode(self, entry: Assistant | Heard, quirks: Collection[str], caches: bool) -> list[Json]:
        """The items that stand for it in a request. With `caches`, the provider should keep all up to here."""

    def request(self, prompt: Prompt, quirks: Collection[str]) -> dict[str, Json]: ...
    def assembly(self, on_text: OnText) -> Assembly: ...


def valid_arguments(call: ToolCall) -> str:
    """Some servers parse past calls, and one broken call would fail every later request."""
    with suppress(ValueError):
        if isinstance(parse_json(call.arguments), dict):
            return call.arguments
    return "{}"


def ending_for(reason: str, endings: Mapping[str, Ending], *, announces_calls: bool, has_calls: bool) -> Ending:
    """Text is a finished answer only if the provider says so, in a word that we know. Raises `ModelError`."""
    if announces_calls and not has_calls:
        raise broke_off(f"{reason}, with no call")
    if reason not in endings and not has_calls:
        raise broke_off(reason)
    return endings.get(reason, "cut")  # The calls of a reply that was cut run if they are whole.


def without_withheld(layout: list[Json], call_type: str, calls: int) -> list[Json]:
    """A reply's blocks, up to the place of the first call that was taken out of it."""
    places = [place for place, block in enumerate(layout) if block["type"] == call_type]
    return layout[: places[calls]] if calls < len(places) else layout


def flagged(result: ToolResult) -> str:
    """For a dialect that has no field for an error."""
    return f"Error: {result.text}" if result.is_error else result.text


def data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{file.data}"


def pdf_for_openai(file: Attachment) -> dict[str, str]:
    """Both of its dialects refuse data that has no name, and tell a file's type by that name."""
    name = file.name or "document"
    return {"filename": name if name.endswith(".pdf") else f"{name}.pdf", "file_data": data_url(file)}


def string(value: Json) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError(value)
    return value or ""


def joined(parts: Sequence[str]) -> str:
    return well_formed("".join(parts))  # A surrogate pair can be split between two chunks.


def counted(value: Json) -> int:
    return value if type(value) is int and 0 <= value < 2**40 else 0


def tokens_from(usage: Json, prompt: str, completion: str) -> Tokens | None:
    """OpenAI's two dialects count alike, under other names. Gemini shows its reasoning only in the total."""
    details = usage.get(f"{prompt}_details") or {}
    read, wrote = counted(usage.get(prompt)), counted(usage.get(completion))
    if not read:
        return None
    wrote = max(wrote, counted(usage.get("total_tokens")) - read)
    cached = min(counted(details.get("cached_tokens")), read)
    written = min(counted(details.get("cache_write_tokens")), read - cached)
    return Tokens(read, wrote, cached, written, cost=reported_cost(usage))


def reported_cost(usage: Json) -> float | None:
    """What the provider says that a call cost, in US dollars."""
    match usage:
        case {"is_byok": True, "cost": fee}:  # OpenRouter, with the user's own key: its cost is only its fee.
            details = usage.get("cost_details")
            upstream = _amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
            return None if upstream is None else upstream + (_amount(fee) or 0)
        case {"cost_in_usd_ticks": int(ticks)}:  # xAI
            return _amount(ticks / _TICKS_IN_A_DOLLAR) if abs(ticks) < 2**63 else None
        case {"cost": {"total_cost": cost}} | {"cost": cost}:  # Perplexity, and then OpenRouter and gateways
            return _amount(cost)
    return None


def _amount(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 10**6 else None
