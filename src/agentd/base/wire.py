"""What the supervisor and a worker say to each other: one JSON object a line, on the worker's stdio."""

import msgspec

from agentd.base.effects import Failure, Reply
from agentd.base.messages import Message, ToolSpec
from agentd.base.values import Json, Value

HEARTBEAT_INTERVAL = 5.0
OUT_OF_MEMORY = 12
"""A worker's exit code when it has run into its memory limit."""
MAX_FRAME = 64 * 2**20


class Endpoint(Value, frozen=True):
    """A model endpoint. `headers` holds its credential, the only one that a worker is given."""

    url: str
    model: str | None
    headers: dict[str, str]
    params: dict[str, Json]
    timeout: float


class Briefing(Value, frozen=True, tag=True):
    """The first frame down."""

    endpoints: tuple[Endpoint, ...]
    tls_ca: str | None
    memory: int | None = None
    cpu: float | None = None


class Ask(Value, frozen=True, tag=True):
    """Add `messages` to the transcript and call the model. `tools` is `None` when they have not changed."""

    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] | None
    seconds_left: float
    wants_text: bool = False


class Text(Value, frozen=True, tag=True):
    """More of the reply's text. A `Setback` discards what has come so far."""

    text: str


class Heartbeat(Value, frozen=True, tag=True):
    """The worker is still waiting on the model."""


class Setback(Value, frozen=True, tag=True):
    """An attempt failed. It is made again after `delay`, or with no delay, on the next endpoint."""

    endpoint: str
    error: str
    delay: float | None


Down = Briefing | Ask
Up = Heartbeat | Text | Setback | Reply | Failure

DOWN: msgspec.json.Decoder[Down] = msgspec.json.Decoder(Down)
UP: msgspec.json.Decoder[Up] = msgspec.json.Decoder(Up)


def encode(frame: Down | Up) -> bytes:
    return msgspec.json.encode(frame) + b"\n"
