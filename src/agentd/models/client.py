"""One attempt at a model call, on one endpoint, in its dialect."""

import hashlib
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from agentd.base import wire
from agentd.base.effects import Shape
from agentd.base.identity import Credential
from agentd.base.messages import BYTES_PER_TOKEN, Assistant, Message, System, ToolSpec, Usage, weight
from agentd.base.outcomes import Overflow, Reply
from agentd.base.prices import Tokens
from agentd.base.urls import show_url
from agentd.base.values import Json
from agentd.models import anthropic, bedrock, chat, quirks, replies, responses, text_calls
from agentd.models.addressing import addressed
from agentd.models.connections import Connections
from agentd.models.dialect import Answer, Dialect, OnText, Prompt
from agentd.models.encoder import Encoder, Quirks
from agentd.models.errors import SMALLEST_WINDOW, ModelError, refusal_of_files
from agentd.models.gauge import Gauge
from agentd.models.late_tools import LateTools, Layout
from agentd.models.listing import listed
from agentd.models.reply_limit import SHARE_OF_WINDOW, ReplyLimit
from agentd.models.schemas import portable
from agentd.models.structured import Format, can_be_asked_for
from agentd.models.think_tags import Preview
from agentd.models.transport import Transport
from agentd.models.witness import Witness

DIALECTS: dict[wire.Dialect, Dialect] = {
    "openai": chat,
    "responses": responses,
    "anthropic": anthropic,
    "bedrock": bedrock,
}
MOST_TOOLS_LEFT_OUT = 8

_ALWAYS = sys.maxsize
_RECENT_TOOLS = deque[tuple[Sequence[ToolSpec], list[ToolSpec]]](maxlen=16)
_FITS_ANY_WINDOW = 1500
"""A prompt of fewer tokens is not worth a request to `/models`."""
_START_OF_TASK = 200
_MERGED_FIELDS = "text", "output_config"
"""Each holds our format beside options that are the operator's."""
_CUT = (
    "it counted {:,} tokens in a prompt of about {:,}, so it may have dropped the rest. "
    "If this is Ollama, raise OLLAMA_CONTEXT_LENGTH, and set intelligence.context_window to match"
)


class Client:
    """Serves one transcript, which only grows until `forget` is called. It adds what it learns to `facts`."""

    def __init__(
        self,
        endpoint: wire.Endpoint,
        tls_ca: str | None,
        on_text: OnText,
        report: Callable[[wire.Up], None],
        connections: Connections | None = None,
        is_traced: bool = False,
    ) -> None:
        self.name = show_url(endpoint.url)
        self.facts = wire.Facts()
        self.listed_windows: Mapping[str, int] = {}
        """From the price list, which counts only if neither the operator nor the endpoint gives a window."""
        self._endpoint = endpoint
        self._dialect = DIALECTS[endpoint.dialect]
        self._transport = Transport(endpoint, tls_ca, connections or Connections())
        self._on_text = on_text
        self._report = report
        self._is_traced = is_traced
        self._tools: tuple[Sequence[ToolSpec], list[ToolSpec]] = (), []
        self._guessed_window: int | None = None
        self._limit = ReplyLimit(endpoint)
        self._unreported = Usage()
        self._quirks: Quirks = dict.fromkeys(quirks.implied_by(endpoint), _ALWAYS)
        self.forget()

    def lend(self, credential: Credential | None) -> None:
        """For the requests from now on."""
        self._transport.credential = credential

    def forget(self) -> None:
        self._quirks = {name: before for name, before in self._quirks.items() if name not in quirks.SO_FAR}
        self._encoder: Encoder | None = None
        self._gauge = Gauge()
        self._call_ids = replies.CallIds()
        self._late_tools = LateTools()

    def complete(
        self, transcript: Sequence[Message], tools: Sequence[ToolSpec], foresees: bool, shape: Shape | None
    ) -> Reply | Overflow:
        """Raises `ModelError`. If it `foresees` that the prompt would crowd the window, it does not send it."""
        self._gauge.follow(transcript, tools)
        self._late_tools.follow(transcript)
        if self._wants_listing(foresees):
            self.facts = listed(self._transport, self._endpoint, self.facts)
        if foresees and (window := self._window) and self._gauge.tokens > self._room(window):
            return Overflow(self._gauge.tokens, self._room(window))
        if tools is not self._tools[0]:
            is_small = self._endpoint.parallel_calls == "reads"
            self._tools = tools, [tool for tool in _portable(tools) if not tool.idle] if is_small else _portable(tools)
            self._encoder = None
        reply = self._ask(transcript, shape)
        if reply.ending == "cut" and self._finds_more_room(written := reply.usage.output_tokens):
            self._unreported += reply.usage
            self._report(wire.Setback(self.name, f"the reply was cut at {written:,} tokens, and may have more", 0.0))
            reply = self._ask(transcript, shape)
        reply, self._unreported = replace(reply, usage=reply.usage + self._unreported), Usage()
        return reply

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
    def _stated_window(self) -> int | None:
        return min(filter(None, (self._endpoint.context_window, self.facts.window, self._guessed_window)), default=None)

    @property
    def _window(self) -> int | None:
        return self._stated_window or self.listed_windows.get(self._model)

    def _room(self, window: int) -> int:
        """The tokens that a prompt may take. Some servers count the longest reply as if it had been given."""
        spare = 1 - self._endpoint.compact_at if self._endpoint.compact_at else SHARE_OF_WINDOW
        return window - max(round(window * spare), min(self._limit.chosen, window // 2))

    def _finds_more_room(self, written: int) -> bool:
        if not self._limit.can_be_raised:
            return False
        if not self.facts.is_listed:
            self.facts = listed(self._transport, self._endpoint, self.facts)
        return self._limit.raise_past(written, self.facts.max_output, self._window, self._gauge.tokens)

    def _has_run_out(self, tokens: Tokens) -> bool:
        """In Responses, llama.cpp calls every reply complete."""
        is_full = tokens.output == self._limit.chosen > 0 or tokens.input + tokens.output == self._window
        return is_full and self._dialect is responses

    def _wants_listing(self, foresees: bool) -> bool:
        endpoint = self._endpoint
        needs_limit = endpoint.dialect == "anthropic" and not endpoint.max_output_tokens
        needs_window = foresees and not self._stated_window and self._gauge.tokens > _FITS_ANY_WINDOW
        return not self.facts.is_listed and (not endpoint.model or needs_limit or needs_window)

    def _ask(self, transcript: Sequence[Message], shape: Shape | None) -> Reply:
        endpoint, (_, listed_tools, late_tools) = self._endpoint, self._layout({})
        tools = [*listed_tools, *late_tools]
        message, ending, tokens = self._exchange(transcript, shape)
        usage = self._usage(tokens, message)
        if ending == "whole" and tokens and self._has_run_out(tokens):
            ending = "cut"
        message = replies.understood(message, endpoint, tools, may_be_json=shape is not None)
        if form := self._format(shape, self._quirks):
            message = replace(message, text=form.answer_in(message.text))
        calls = tuple(self._call_ids.made_unique(message.calls, transcript))
        reads_first = endpoint.parallel_calls == "reads"
        kept = replies.first_blind_call(calls, tools) if reads_first else len(calls)
        if replies.is_echo(message, transcript):
            kept, ending = 0, "commentary"
        message = replace(message, calls=calls[:kept], origin=self._origin if calls or message.extra else "")
        return Reply(
            message, usage, ending, self._model, endpoint.dialect, reads_first, calls[kept:], endpoint.provider
        )

    def _format(self, shape: Shape | None, tried: Quirks) -> Format | None:
        """An agent that may still need its tools is held to its schema only where it can call them all the same."""
        if shape is None or quirks.no_format(shape.schema) in tried or not can_be_asked_for(shape.schema):
            return None
        if self._tools[1] and not shape.is_due and not quirks.calls_tools_under_a_format(self._endpoint):
            return None
        return Format(shape.schema)

    def _exchange(self, transcript: Sequence[Message], shape: Shape | None) -> Answer:
        """Meets each refusal that a quirk explains. A quirk is kept only if the call then succeeds."""
        tried = {**self._quirks, **dict.fromkeys(self.facts.quirks, _ALWAYS)}
        body, causes = self._body(transcript, shape, tried), {}
        while True:
            try:
                answer = self._post(body, wants_json=shape is not None)
                break
            except ModelError as error:
                for quirk in self._remedies(error, shape, tried):
                    other = tried | {quirk: len(transcript) if quirk in quirks.SO_FAR else _ALWAYS}
                    if (changed := self._body(transcript, shape, other)) != body:
                        tried, body, causes[quirk] = other, changed, str(error)
                        break
                else:
                    raise refusal_of_files(error, transcript) or error from None
        self._quirks = tried
        self.facts = replace(self.facts, quirks=self.facts.quirks | set(filter(quirks.is_lasting, causes)))
        for quirk, cause in causes.items():
            self._report(wire.Adapted(self.name, quirk, cause, quirks.leaves_a_tool_out(quirk)))
        return answer

    def _post(self, request: dict[str, Json], wants_json: bool) -> Answer:
        route, fields = addressed(self._endpoint, self._dialect, request)
        body, preview = msgspec.json.encode(fields), Preview(self._on_text)
        if not self._is_traced:
            return self._transport.post(self._dialect, body, preview, route=route)
        witness, answer = Witness(self._endpoint, request, wants_json), None
        try:
            return (answer := self._transport.post(self._dialect, body, preview, witness.hear, route))
        finally:
            self._report(witness.account(answer.tokens if answer else None))

    def _remedies(self, error: ModelError, shape: Shape | None, tried: Quirks) -> Iterator[str]:
        """Leaving out tool after tool would only hide a fault that they all share."""
        layout = self._layout(tried)
        offered, left_out = [*layout.listed, *layout.late], sum(map(quirks.leaves_a_tool_out, tried))
        most = min(MOST_TOOLS_LEFT_OUT, (len(offered) + left_out) // 2)
        if (tool := quirks.blamed_tool(error, offered)) and left_out < most:
            yield quirks.without(tool)
        yield from quirks.suggested_by(error)
        if shape and quirks.may_blame_format(error):
            yield quirks.no_format(shape.schema)
        if error.kind == "rejected" and layout.way in ("deferred", "placed"):
            yield quirks.NO_DEFERRED_TOOLS

    def _layout(self, tried: Quirks) -> Layout:
        layout = self._late_tools.layout(self._tools[1], quirks.way_for_late_tools(self._endpoint, tried))
        if not any(map(quirks.leaves_a_tool_out, tried)):
            return layout
        kept = ([tool for tool in tools if quirks.without(tool) not in tried] for tools in (layout.listed, layout.late))
        return Layout(layout.way, *kept)

    def _body(self, transcript: Sequence[Message], shape: Shape | None, tried: Quirks) -> dict[str, Json]:
        endpoint, encoder = self._endpoint, self._encoder
        if encoder is None or (encoder.origin, encoder.quirks) != (self._origin, tried):
            encoder = self._encoder = Encoder(self._dialect, self._origin, tried, self._late_tools)
        system = transcript[0].text if isinstance(transcript[0], System) else ""
        layout, form = self._layout(tried), self._format(shape, tried)
        tools, items = layout.listed, encoder.items(transcript, layout)
        if tools and quirks.CALLS_AS_TEXT in tried:
            system, tools = f"{system}\n\n{text_calls.offer(tools)}".strip(), []
        prompt = Prompt(
            system,
            items,
            tools,
            max_output=self._limit.to_send(self.facts.max_output, self._window, self._gauge.tokens),
            streams=bool(endpoint.params.get("stream", True)),
            format=form,
            forbids_calls=bool(form and tools) and not quirks.calls_tools_under_a_format(endpoint),
            deferred=layout.late if layout.way == "deferred" else (),
            cache_key=_cache_key(transcript) if quirks.takes_cache_key(endpoint) else None,
        )
        request = {"model": self._model or None, **self._dialect.request(prompt, tried), "stream": True}
        if "max_completion_tokens" in endpoint.params and endpoint.dialect == "openai":
            del request["max_tokens"]
        request = quirks.renamed(_with_params(request, endpoint.params), tried)
        return {key: value for key, value in request.items() if value is not None}

    def _usage(self, tokens: Tokens | None, message: Assistant) -> Usage:
        if tokens is None:
            tokens = Tokens(self._gauge.tokens, weight(message) // BYTES_PER_TOKEN)
        else:
            if self._gauge.seems_cut_to(tokens.input) and not self.facts.seems_to_cut:
                self.facts = replace(self.facts, seems_to_cut=True)
                self._report(wire.Notice(self.name, _CUT.format(tokens.input, self._gauge.size // BYTES_PER_TOKEN)))
            self._gauge.count(tokens.input)
        return Usage(tokens.input, tokens.output, tokens.cached, self._cost(tokens))

    def _cost(self, tokens: Tokens) -> float | None:
        """The provider's figure comes first, and then the operator's prices. The supervisor has the price list."""
        endpoint = self._endpoint
        if tokens.cost or (tokens.cost == 0 and endpoint.provider == "openrouter"):  # A gateway's 0 means "unknown".
            return tokens.cost
        mark = endpoint.params.get("cache_control")
        if isinstance(mark, dict) and mark.get("ttl") == "1h" and not tokens.written_1h:  # Not all say how long for.
            tokens = tokens._replace(written_1h=tokens.written)
        if endpoint.prices:
            return endpoint.prices.cost_of(tokens)
        if endpoint.product:
            self._report(wire.Unpriced(replace(endpoint.product, model=self._model), tokens))
        return None


def _cache_key(transcript: Sequence[Message]) -> str:
    """The same for every call of a step, in every run, so that they reach the machine that has their prefix."""
    system, task = (transcript[0].text, transcript[1:2]) if isinstance(transcript[0], System) else ("", transcript[:1])
    start = system + "".join(each.text[:_START_OF_TASK] for each in task)
    return f"agentd-{hashlib.sha256(start.encode()).hexdigest()[:24]}"


def _portable(tools: Sequence[ToolSpec]) -> list[ToolSpec]:
    """Agents that share a list of tools share this one too."""
    if (known := next((made for given, made in _RECENT_TOOLS if given is tools), None)) is None:
        _RECENT_TOOLS.appendleft((tools, known := [replace(tool, schema=portable(tool.schema)) for tool in tools]))
    return known


def _with_params(request: dict[str, Json], params: dict[str, Json]) -> dict[str, Json]:
    shared = (name for name in _MERGED_FIELDS if request.get(name) and isinstance(params.get(name), dict))
    return request | params | {name: request[name] | params[name] for name in shared}
