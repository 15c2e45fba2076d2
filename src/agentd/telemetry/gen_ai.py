"""The attributes that OpenTelemetry's GenAI conventions give a model call, from the events that tell of it."""

from urllib.parse import urlsplit

from agentd.telemetry.log import Line

_PROVIDERS = {"aws": "aws.bedrock", "azure": "azure.ai.openai", "mistral": "mistral_ai", "x-ai": "x_ai"}
"""Those that the conventions name otherwise than the price list does."""
_FINISH_REASONS = {"whole": "stop", "commentary": "stop", "cut": "length", "refused": "content_filter"}
_WHOLE_NUMBERS = "max_tokens", "seed"


def provider_name(exchange: Line) -> str | None:
    """A provider that is not known goes by its host. A dialect says nothing of who speaks it."""
    provider, host = exchange.get("provider"), urlsplit(exchange.get("endpoint", "")).hostname
    if provider == "google":
        return "gcp.vertex_ai" if "aiplatform" in str(host) else "gcp.gemini"
    return _PROVIDERS.get(provider or "", provider) or host


def chat_attributes(exchange: Line, result: Line) -> Line:
    """`exchange` is the call's last `model.exchange`, or empty if it sent nothing."""
    url, options = urlsplit(exchange.get("endpoint", "")), exchange.get("options", {})
    return {
        "gen_ai.provider.name": provider_name(exchange),
        "server.address": url.hostname,
        "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
        "gen_ai.request.model": exchange.get("model") or result.get("model"),
        **{f"gen_ai.request.{name}": (int if name in _WHOLE_NUMBERS else float)(it) for name, it in options.items()},
        "gen_ai.request.stop_sequences": exchange.get("stop") or None,
        "gen_ai.request.stream": exchange.get("streams") or None,
        "gen_ai.output.type": "json" if exchange.get("wants_json") else None,
        "gen_ai.response.id": exchange.get("response_id"),
        "gen_ai.response.model": exchange.get("response_model"),
        "gen_ai.response.finish_reasons": _finish_reasons(result),
        "gen_ai.response.time_to_first_chunk": exchange.get("seconds_to_first_chunk"),
        "gen_ai.usage.cache_creation.input_tokens": exchange.get("cache_write_tokens"),
        "gen_ai.usage.reasoning.output_tokens": exchange.get("reasoning_tokens"),
    }


def _finish_reasons(result: Line) -> list[str] | None:
    if (reason := _FINISH_REASONS.get(result.get("ending", ""))) is None:
        return None
    return ["tool_call" if reason == "stop" and result["calls"] else reason]
