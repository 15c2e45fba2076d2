"""One attempt at a model call, on one endpoint, in its dialect."""

import secrets
import sys
from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from agentd.base import wire
from agentd.base.effects import Overflow, Reply
from agentd.base.messages import BYTES_PER_TOKEN, Assistant, Message, System, ToolCall, ToolSpec, Usage, weight
from agentd.base.urls import show_url
from agentd.models import anthropic, chat, quirks, responses
from agentd.models.dialect import Answer, Dialect, OnText, Prompt, Tokens, counted
from agentd.models.encoder import Encoder, Quirks, short_id
from agentd.models.errors import SMALLEST_WINDOW, ModelError
from agentd.models.gauge import Gauge
from agentd.models.listing import listed
from agentd.models.schemas import portable
from agentd.models.transport import Transport

DIALECTS: dict[wire.Dialect, Dialect] = {"openai": chat, "responses": responses, "anthropic": anthropic}
MOST_TOOLS_LEFT_OUT = 8

_ALWAYS = sys.maxsize
_FITS_ANY_WINDOW = 1500
"""A prompt of fewer tokens is not worth a request to `/models`."""
_FOR_THE_REPLY = 0.2
_USUAL_LIMIT = 8192
_LONGEST_ID = 64
_CUT = (
    "it counted {:,} tokens in a prompt of about {:,}, so it may have dropped the rest. "
    "If this is Ollama, raise OLLAMA_CONTEXT_LENGTH, and set intelligence.context_window to match"
)


class Client:
    """Serves one transcript, which only grows until `forget` is called. It adds what it learns to `facts`."""

    def __init__(
        self, endpoint: wire.Endpoint, tls_ca: str | None, on_text: OnText, report: Callable[[wire.Up], None]
    ) -> None:
        self.name = show_url(endpoint.url)
        self.facts = wire.Facts()
        self._endpoint = endpoint
        self._dialect = DIALECTS[endpoint.dialect]
        self._transport = Transport(endpoint, tls_ca)
        self._on_text = on_text
        self._report = report
        self._tools: tuple[Sequence[ToolSpec], list[ToolSpec]] = (), []
        self._guessed_window: int | None = None
        self._quirks: Quirks = dict.fromkeys(quirks.implied_by(endpoint), _ALWAYS)
        self.forget()

    def forget(self) -> None:
        self._quirks = {name: before for name, before in self._quirks.items() if name not in quirks.SO_FAR}
        self._encoder: Encoder | None = None
        self._gauge = Gauge()

    def complete(self, transcript: Sequence[Message], tools: Sequence[ToolSpec], foresees: bool) -> Reply | Overflow:
        """Raises `ModelError`. If it `foresees` that the prompt would crowd the window, it does not send it."""
        self._gauge.follow(transcript, tools)
        if self._wants_listing(foresees):
            self.facts = listed(self._transport, self._endpoint, self.facts)
        if foresees and (window := self._window) and self._gauge.tokens > self._room(window):
            return Overflow(self._gauge.tokens, self._room(window))
        if tools is not self._tools[0]:
            self._tools = tools, [replace(tool, schema=portable(tool.schema)) for tool in tools]
        message, ending, tokens = self._exchange(transcript)
        if ending == "whole" and tokens and self._has_run_out(tokens):
            ending = "cut"
        message = replace(message, calls=tuple(_with_unique_ids(message.calls, transcript)))
        message = replace(message, origin=self._origin if message.calls or message.extra else "")
        return Reply(message, self._usage(tokens, message), ending, self._model, self._endpoint.dialect)

    def overflow(self, error: ModelError) -> Overflow:
        """Learns from a prompt that was refused for its length. Only the provider's own figure is passed on."""
        tokens = max(self._gauge.tokens, SMALLEST_WINDOW)
        window = min(error.window or tokens, self._window or _ALWAYS)
        if error.window:
            self.facts = replace(self.facts, window=window)
        elif error.kind == "overflow":
            self._guessed_window = window
        return Overflow(max(tokens, window), self._room(window), refused=True)

    @property
    def _model(self) -> str:
        return self._endpoint.model or self.facts.model

    @property
    def _origin(self) -> str:
        return f"{self.name}{self._dialect.ROUTE} {self._model}"

    @property
    def _window(self) -> int | None:
        return min(filter(None, (self._endpoint.context_window, self.facts.window, self._guessed_window)), default=None)

    @property
    def _longest_reply(self) -> int:
        """As the operator set it, or else zero."""
        params = self._endpoint.params
        asked = (params.get(name) for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        return next(filter(None, map(counted, asked)), self._endpoint.max_output_tokens or 0)

    def _room(self, window: int) -> int:
        """The tokens that a prompt may take. Some servers count the longest reply as if it had been given."""
        return window - max(round(window * _FOR_THE_REPLY), min(self._longest_reply, window // 2))

    def _default_limit(self) -> int | None:
        """Only Anthropic's dialect must name the longest reply."""
        spare = round((self._window or _ALWAYS) * _FOR_THE_REPLY)
        return min(self.facts.max_output or _USUAL_LIMIT, spare) if self._dialect is anthropic else None

    def _has_run_out(self, tokens: Tokens) -> bool:
        """In Responses, llama.cpp calls every reply complete."""
        is_full = tokens.output == self._longest_reply > 0 or tokens.input + tokens.output == self._window
        return is_full and self._dialect is responses

    def _wants_listing(self, foresees: bool) -> bool:
        endpoint = self._endpoint
        needs_limit = endpoint.dialect == "anthropic" and not endpoint.max_output_tokens
        needs_window = foresees and not self._window and self._gauge.tokens > _FITS_ANY_WINDOW
        return not self.facts.is_listed and (not endpoint.model or needs_limit or needs_window)

    def _exchange(self, transcript: Sequence[Message]) -> Answer:
        """Meets each refusal that a quirk explains. A quirk is kept only if the call then succeeds."""
        tried = {**self._quirks, **dict.fromkeys(self.facts.quirks, _ALWAYS)}
        body, causes = self._body(transcript, tried), {}
        while True:
            try:
                answer = self._transport.post(self._dialect, body, self._on_text)
                break
            except ModelError as error:
                for quirk in self._remedies(error, tried):
                    other = tried | {quirk: len(transcript) if quirk in quirks.SO_FAR else _ALWAYS}
                    if (changed := self._body(transcript, other)) != body:
                        tried, body, causes[quirk] = other, changed, str(error)
                        break
                else:
                    raise
        self._quirks = tried
        self.facts = replace(self.facts, quirks=self.facts.quirks | set(filter(quirks.is_lasting, causes)))
        for quirk, cause in causes.items():
            self._report(wire.Adapted(self.name, quirk, cause, quirks.is_loss(quirk)))
        return answer

    def _remedies(self, error: ModelError, tried: Quirks) -> Iterator[str]:
        """Leaving out tool after tool would only hide a fault that they all share."""
        offered, every = self._offered(tried), len(self._tools[1])
        if (tool := quirks.blamed_tool(error, offered)) and every - len(offered) < min(MOST_TOOLS_LEFT_OUT, every // 2):
            yield quirks.without(tool)
        yield from quirks.suggested_by(error)

    def _offered(self, tried: Quirks) -> list[ToolSpec]:
        return [tool for tool in self._tools[1] if quirks.without(tool) not in tried] if tried else self._tools[1]

    def _body(self, transcript: Sequence[Message], tried: Quirks) -> bytes:
        endpoint, encoder = self._endpoint, self._encoder
        if encoder is None or (encoder.origin, encoder.quirks) != (self._origin, tried):
            encoder = self._encoder = Encoder(self._dialect, self._origin, tried)
        tools = self._offered(tried)
        prompt = Prompt(
            transcript[0].text if isinstance(transcript[0], System) else "",
            encoder.items(transcript, caches=bool(tools)),  # A lone question is never asked again, to gain from it.
            tools,
            endpoint.max_output_tokens or self._default_limit(),
            bool(endpoint.params.get("stream", True)),
        )
        request = {"model": self._model or None, **self._dialect.request(prompt, tried), "stream": True}
        if "max_completion_tokens" in endpoint.params and endpoint.dialect == "openai":
            del request["max_tokens"]
        request = quirks.renamed(request | endpoint.params, tried)
        return msgspec.json.encode({key: value for key, value in request.items() if value is not None})

    def _usage(self, tokens: Tokens | None, message: Assistant) -> Usage:
        if tokens is None:
            tokens = Tokens(self._gauge.tokens, weight(message) // BYTES_PER_TOKEN)
        else:
            if self._gauge.seems_cut_to(tokens.input) and not self.facts.seems_to_cut:
                self.facts = replace(self.facts, seems_to_cut=True)
                self._report(wire.Notice(self.name, _CUT.format(tokens.input, self._gauge.size // BYTES_PER_TOKEN)))
            self._gauge.count(tokens.input)
        prices = self._endpoint.prices
        return Usage(tokens.input, tokens.output, tokens.cached, _cost(tokens, prices) if prices else None)


def _cost(tokens: Tokens, prices: wire.Prices) -> float:
    fresh = tokens.input - tokens.cached - tokens.written
    spent = fresh * prices.input + tokens.output * prices.output
    return round((spent + tokens.cached * prices.cached_input + tokens.written * prices.cache_write) / 1e6, 12)


def _with_unique_ids(calls: Sequence[ToolCall], transcript: Sequence[Message]) -> Iterator[ToolCall]:
    taken = {call.id for message in transcript if isinstance(message, Assistant) for call in message.calls}
    for call in calls:
        if not 0 < len(call.id) <= _LONGEST_ID or call.id in taken:
            call = replace(call, id=short_id(secrets.token_hex()))
        taken.add(call.id)
        yield call
