"""An agent's transcript, in no provider's dialect."""

import msgspec
from msgspec.structs import astuple

from agentd.base.values import Json, Value, as_text, canonical, json_or_text, parse_json

BYTES_PER_TOKEN = 4
EMPTY = "(empty)"
"""Stands for a message with no text, which most providers refuse."""
_FRAMING = 24
_PAGE = 2000 * BYTES_PER_TOKEN
"""What an image or a page of a PDF is taken to weigh, whatever its bytes."""
PDF = "application/pdf"
TEXT = "text/plain"
TOOL_RUN = "tool_run"
"""The tool through which a model calls those that are not in its list."""


class Usage(Value, frozen=True):
    """Tokens spent. Where an endpoint reports none, they are estimated.

    `cached_tokens` are those of `input_tokens` that the provider read from its cache. `cost` is `None` if no price is
    known. If only some calls had one, `unpriced_tokens` are those that `cost` leaves out.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    unpriced_tokens: int | None = None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def uncached_tokens(self) -> int:
        return self.total_tokens - self.cached_tokens

    @property
    def unpriced(self) -> int:
        """The tokens whose price is unknown."""
        return self.total_tokens if self.cost is None else self.unpriced_tokens or 0

    def __add__(self, other: "Usage") -> "Usage":
        costs = [each.cost for each in (self, other) if each.cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            round(sum(costs), 12) if costs else None,
            (self.unpriced + other.unpriced or None) if costs else None,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(*(each and -each for each in astuple(other)))


class ToolSpec(Value, frozen=True):
    """A tool as the model sees it, and whether it only reads."""

    name: str
    description: str
    schema: dict[str, Json]
    read_only: bool = False
    idle: bool = False
    """It is of no use yet, and is offered only so that the list need not change. A small model is spared it."""


class ToolCall(Value, frozen=True):
    """A call as the model wrote it: `arguments` may not even be JSON."""

    id: str
    name: str
    arguments: str
    extra: dict[str, Json] = {}


class Attachment(Value, frozen=True):
    """A file for the model. Its `data` is base64, unless it is text."""

    media_type: str
    data: str
    name: str = ""
    pages: int = 1

    @property
    def is_text(self) -> bool:
        return self.media_type == TEXT

    @property
    def size(self) -> int:
        """Of the file, in bytes."""
        return len(self.data.encode()) if self.is_text else len(self.data) * 3 // 4 - self.data[-2:].count("=")


class System(Value, frozen=True, tag="system", tag_field="role"):
    """The system message, with which a transcript begins."""

    text: str


class User(Value, frozen=True, tag="user", tag_field="role"):
    """A message to the model. One that gives a task has the `time` at which its run began, in words."""

    text: str
    time: str = ""
    attachments: tuple[Attachment, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    """Those that joined the offer here."""


class Assistant(Value, frozen=True, tag="assistant", tag_field="role"):
    """What the model said. `extra`, here and on calls, goes back only to the endpoint named by `origin`."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    extra: dict[str, Json] = {}
    origin: str = ""


class ToolResult(Value, frozen=True, tag="tool", tag_field="role"):
    """What the model is told came of one of its calls."""

    call_id: str
    text: str
    is_error: bool = False
    attachments: tuple[Attachment, ...] = msgspec.field(default=(), name="images")
    tools: tuple[ToolSpec, ...] = ()
    """Those that a search found, which the model can call from here on."""


Message = System | User | Assistant | ToolResult


def arguments_of(call: ToolCall) -> dict[str, Json]:
    """Raises `ValueError`, with words for the model."""
    try:
        arguments = parse_json(call.arguments.strip() or "{}")
    except ValueError as error:
        raise ValueError(f"The arguments are not valid JSON ({error}). Send the call again.") from None
    if isinstance(arguments, str):  # They were encoded twice.
        arguments = json_or_text(arguments)
    if not isinstance(arguments, dict):
        raise ValueError("The arguments must be a JSON object.")
    return arguments


def signature_of(call: ToolCall) -> tuple[str, bytes | str]:
    """The same for two calls that differ only in their spelling."""
    try:
        return call.name, canonical(arguments_of(call))
    except ValueError:
        return call.name, call.arguments


def weight(item: Message | ToolSpec) -> int:
    """About how much of a context window it takes, in bytes of text."""
    match item:
        case ToolSpec(name, description, schema):
            texts = [name, description, as_text(schema)]
        case Assistant(text, calls):
            texts = [text, *(call.name + call.arguments for call in calls)]
        case _:
            texts = [item.text]
    files = (each.size if each.is_text else each.pages * _PAGE for each in attached_to(item))
    return sum(_FRAMING + len(text.encode()) for text in texts) + sum(files) + sum(map(weight, tools_in(item)))


def tools_in(item: Message | ToolSpec) -> tuple[ToolSpec, ...]:
    return item.tools if isinstance(item, User | ToolResult) else ()


def attached_to(item: Message | ToolSpec) -> tuple[Attachment, ...]:
    return item.attachments if isinstance(item, User | ToolResult) else ()
