"""What a trace tells of one request to a model: where it went, its options, and what its reply said of itself."""

import time
from collections.abc import Mapping

from agentd.base import wire
from agentd.base.prices import Tokens
from agentd.base.text import clip, well_formed
from agentd.base.urls import show_url
from agentd.base.values import Json
from agentd.models.dialect import counted

_OPTIONS = "temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty"
_LIMITS = "max_tokens", "max_completion_tokens", "max_output_tokens"
_LONGEST_NAME = 200


class Witness:
    """Watches the events of one reply, in any dialect. They may have any shape, and it never raises."""

    def __init__(self, endpoint: wire.Endpoint, request: Mapping[str, Json], wants_json: bool) -> None:
        self._endpoint = endpoint
        self._request = request
        self._wants_json = wants_json
        self._began = time.monotonic()
        self._first_event: float | None = None
        self._names: dict[str, str] = {}
        self._reasoning = 0

    def hear(self, event: Json) -> None:
        self._first_event = self._first_event or time.monotonic() - self._began
        match event:
            case {"response": dict(reply)} | {"message": dict(reply)} | dict(reply):
                said = (name for name in ("id", "model") if isinstance(reply.get(name), str) and reply[name])
                self._names = {name: clip(well_formed(reply[name]), _LONGEST_NAME) for name in said} | self._names
                self._reasoning = _reasoning_in(reply.get("usage")) or self._reasoning

    def account(self, tokens: Tokens | None) -> wire.Exchange:
        request, streams = self._request, bool(self._request.get("stream"))
        options = {name: request.get(name) for name in _OPTIONS}
        options["max_tokens"] = next(filter(None, map(request.get, _LIMITS)), None)
        stop = request.get("stop") or request.get("stop_sequences") or ()
        return wire.Exchange(
            show_url(self._endpoint.url),
            self._endpoint.provider,
            str(request.get("model") or ""),
            {name: value for name, value in options.items() if isinstance(value, int | float)},
            tuple(map(str, stop if isinstance(stop, list | tuple) else [stop])),
            streams,
            self._wants_json,
            self._names.get("id"),
            self._names.get("model"),
            self._first_event if streams else None,
            (tokens and tokens.written) or None,
            self._reasoning or None,
        )


def _reasoning_in(usage: Json) -> int:
    match usage:
        case {"completion_tokens_details": {"reasoning_tokens": tokens}} | {
            "output_tokens_details": {"reasoning_tokens": tokens} | {"thinking_tokens": tokens}
        }:
            return counted(tokens)
    return 0
