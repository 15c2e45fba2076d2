"""What the supervisor and a worker say to each other: one JSON object a line, on the worker's stdio.

Each placement of an agent in a worker has a number that is never used again. A line that goes up starts with it.
"""

from typing import Literal
from urllib.parse import urlsplit

import msgspec

from agentd.base.effects import OnOverflow, Shape
from agentd.base.identity import Credential, NoCredential
from agentd.base.messages import Message, ToolSpec
from agentd.base.outcomes import Failure, Overflow, Reply
from agentd.base.prices import Prices, Product, Tokens
from agentd.base.values import Json, Value

HEARTBEAT_INTERVAL = 5.0
OUT_OF_MEMORY = 12
"""A worker's exit code when it has run into its memory limit."""
MAX_FRAME = 64 * 2**20
NO_SEAT = 0

Dialect = Literal["openai", "responses", "anthropic", "bedrock"]
CLAUDE_ON_VERTEX = "/publishers/anthropic"
"""How the path of such an endpoint ends."""
ToolCalls = Literal["native", "text", "both"]
ParallelCalls = Literal["all", "reads"]
Breaker = Literal["closed", "open", "probing"]


class Endpoint(Value, frozen=True):
    """A model endpoint at its base URL. `headers` holds its credential, the only one that a worker is given."""

    url: str
    model: str | None
    headers: dict[str, str]
    params: dict[str, Json]
    timeout: float
    dialect: Dialect = "openai"
    context_window: int | None = None
    max_output_tokens: int | None = None
    prices: Prices | None = None
    tool_calls: ToolCalls = "native"
    parallel_calls: ParallelCalls = "all"
    provider: str = ""
    """Who serves it, if that is known, as `genai-prices` names them."""
    product: Product | None = None
    """What the price list may know it by."""
    compact_at: float | None = None
    """The share of the window that a prompt may take, if the operator chose it."""


def has_model_in_path(url: str, dialect: Dialect) -> bool:
    """Whether the endpoint is Bedrock's or Claude's on Vertex. Neither lists its models."""
    return dialect == "bedrock" or (dialect == "anthropic" and urlsplit(url).path.endswith(CLAUDE_ON_VERTEX))


class Facts(Value, frozen=True):
    """What workers have learnt of an endpoint, from its `/models` and its answers."""

    is_listed: bool = False
    model: str = ""
    window: int | None = None
    max_output: int | None = None
    quirks: frozenset[str] = frozenset()
    seems_to_cut: bool = False


class Route(Value, frozen=True):
    """An endpoint to try, by its place in the briefing. One that is `probing` gets a single attempt."""

    place: int
    facts: Facts = Facts()
    breaker: Breaker = "closed"
    credential: Credential | NoCredential | None = None
    """From the endpoint's cloud identity. It comes with each call, so a renewal needs no new worker."""


class Briefing(Value, frozen=True, tag=True):
    """The first frame down."""

    endpoints: tuple[Endpoint, ...]
    tls_ca: str | None
    memory: int | None = None
    cpu: float | None = None
    is_traced: bool = False
    """Whether each request is to be told of, in an `Exchange`."""


class Ask(Value, frozen=True, tag=True):
    """Add `messages` to the transcript, or start it `anew` with them, and call the model by the first route that works.

    `tools` is `None` when they have not changed.
    """

    placement: int
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] | None
    wants_text: bool = False
    routes: tuple[Route, ...] = (Route(0),)
    on_overflow: OnOverflow = "foresee"
    anew: bool = False
    shape: Shape | None = None
    can_park: bool = False
    """Whether the run can wait without its worker, so that a long wait should be left to the supervisor."""
    windows: dict[str, int] = {}
    """The context windows that the price list gives, by the model's name."""


class Leave(Value, frozen=True, tag=True):
    """Stop the placement's call, if it has one, and forget its transcript."""

    placement: int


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


class Finding(Value, frozen=True, tag=True):
    """What is now known of the endpoint at `place`."""

    place: int
    facts: Facts
    has_answered: bool


class Outage(Value, frozen=True, tag=True):
    """The endpoint at `place` was given up on, through no fault of the request."""

    place: int
    seconds_lost: float
    retry_after: float


class Adapted(Value, frozen=True, tag=True):
    """An endpoint refused a request, and took it with a `change`. If that `is_loss`, the model saw less."""

    endpoint: str
    change: str
    error: str
    is_loss: bool


class Unpriced(Value, frozen=True, tag=True):
    """Tokens were spent that only the price list can put a price on."""

    product: Product
    tokens: Tokens


class Exchange(Value, frozen=True, tag=True):
    """One request and its reply, for a trace. It holds nothing that was said."""

    endpoint: str
    provider: str
    model: str
    options: dict[str, int | float]
    stop: tuple[str, ...]
    streams: bool
    wants_json: bool
    response_id: str | None
    response_model: str | None
    seconds_to_first_chunk: float | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class Notice(Value, frozen=True, tag=True):
    """A worker's warning about an endpoint, for the log."""

    endpoint: str
    problem: str


Down = Ask | Leave
Answer = Reply | Overflow | Failure
Up = Heartbeat | Text | Setback | Finding | Outage | Adapted | Unpriced | Exchange | Notice | Answer

BRIEFING = msgspec.json.Decoder(Briefing)
DOWN: msgspec.json.Decoder[Down] = msgspec.json.Decoder(Down)
UP: msgspec.json.Decoder[Up] = msgspec.json.Decoder(Up)


def encode(frame: Briefing | Down | Up) -> bytes:
    return msgspec.json.encode(frame) + b"\n"


def encode_up(placement: int, frame: Up) -> bytes:
    return b"%d %b" % (placement, encode(frame))


def decode_up(line: bytes) -> tuple[int, Up]:
    """Raises `ValueError` or `RecursionError`."""
    placement, _, frame = line.partition(b" ")
    try:
        return int(placement), UP.decode(frame)
    except msgspec.DecodeError as error:
        raise ValueError(error) from None
