"""Who serves an endpoint, as its host shows. The names are those of `genai-prices`, which knows further hosts."""

from urllib.parse import urlsplit

REPORTING_COSTS = {"openrouter", "perplexity", "x-ai"}
"""Each of their replies says what it cost."""

_DOMAINS = {
    "anthropic": ("api.anthropic.com",),
    "azure": ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
    "cohere": ("api.cohere.ai", "api.cohere.com"),
    "deepseek": ("api.deepseek.com",),
    "google": ("generativelanguage.googleapis.com", "aiplatform.googleapis.com"),
    "groq": ("api.groq.com",),
    "mistral": ("api.mistral.ai",),
    "openai": ("api.openai.com",),
    "openrouter": ("openrouter.ai",),
    "perplexity": ("api.perplexity.ai",),
    "x-ai": ("api.x.ai",),
}


def provider_of(url: str) -> str:
    """It is empty for any other host."""
    host = f".{urlsplit(url).hostname}"
    return next((name for name, domains in _DOMAINS.items() if any(host.endswith(f".{it}") for it in domains)), "")
