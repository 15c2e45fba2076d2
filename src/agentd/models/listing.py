"""What an endpoint's `/models` says of its model."""

from urllib.parse import quote

from msgspec.structs import replace

from agentd.base.values import Json
from agentd.base.wire import Endpoint, Facts, has_model_in_path
from agentd.models.dialect import counted
from agentd.models.errors import SMALLEST_WINDOW, ModelError
from agentd.models.lenient import encodable
from agentd.models.transport import Transport

_TIMEOUT = 10.0
_WINDOWS = (
    "max_input_tokens",  # Anthropic and LiteLLM
    "max_model_len",  # vLLM
    "n_ctx",  # llama.cpp
    "context_length",  # OpenRouter and Together
    "context_window",  # Groq
    "max_context_length",  # Mistral
)


def listed(transport: Transport, endpoint: Endpoint, facts: Facts) -> Facts:
    """Many endpoints list nothing, and answer all the same. Raises `ModelError` only if a call could not go on."""
    if has_model_in_path(endpoint.url, endpoint.dialect):
        return replace(facts, is_listed=True)
    is_anthropic = endpoint.dialect == "anthropic"
    route = f"/models/{quote(endpoint.model, safe='')}" if is_anthropic and endpoint.model else "/models"
    try:
        body = transport.get(route, min(_TIMEOUT, endpoint.timeout))
    except ModelError as error:
        if error.kind == "unreachable" or (error.status in (429, 502, 503, 504) and not endpoint.model):
            raise  # It may list its model once it is ready.
        return replace(facts, is_listed=error.status != 503)
    entry = body if route != "/models" else _entry(body, endpoint.model)
    if not isinstance(entry, dict):
        return replace(facts, is_listed=True)
    fields = _part(entry, "top_provider") | entry | _part(entry, "meta")  # OpenRouter's, and llama.cpp's
    windows = (size for name in _WINDOWS if (size := counted(fields.get(name))) >= SMALLEST_WINDOW)
    return replace(
        facts,
        is_listed=True,
        model=encodable(entry["id"]) if isinstance(entry.get("id"), str) else "",
        window=facts.window or (None if endpoint.context_window else next(windows, None)),
        max_output=counted(fields.get("max_tokens")) or counted(fields.get("max_completion_tokens")) or None,
    )


def _part(entry: dict[str, Json], name: str) -> dict[str, Json]:
    return part if isinstance(part := entry.get(name), dict) else {}


def _entry(body: Json, model: str | None) -> Json:
    """A server with one model, as llama.cpp is, answers to any name."""
    entries = body.get("data") if isinstance(body, dict) else body
    if not isinstance(entries, list):
        return None
    named = (each for each in entries if model and isinstance(each, dict) and each.get("id") == model)
    return entries[0] if len(entries) == 1 else next(named, None)
