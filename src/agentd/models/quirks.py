"""What differs between providers of one dialect, as data: how each words a refusal, and the change that meets it.

A quirk is learnt from the refusal, so it works through a gateway too. A quirk's name is what the log says.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import urlsplit

from agentd.base.messages import ToolSpec
from agentd.base.values import Json, digest_of
from agentd.base.wire import Endpoint
from agentd.models.errors import NO_CACHING, ModelError
from agentd.models.late_tools import Way

NEW_LIMIT_NAME = "max_completion_tokens for max_tokens"
OLD_LIMIT_NAME = "max_tokens for max_completion_tokens"
NO_STREAM_OPTIONS = "no stream_options"
NO_INCLUDE = "no include"
NO_CACHE_MARKS = "no cache_control"
NO_STREAMING = "no streaming"
NO_CACHE_KEY = "no prompt_cache_key"
NO_DEFERRED_TOOLS = "no deferred tools"
SHORT_IDS = "call ids of nine characters"
REPLY_AFTER_RESULTS = "a reply between results and a user's message"
UNSIGNED_CALLS = "a stand-in for missing signatures"
BLANK_REASONING = "reasoning_content on every reply"
NO_REASONING_FIELDS = "no reasoning fields"
NO_REASONING_SO_FAR = "the reasoning so far left out"
CALLS_AS_TEXT = "tools and calls as text"
TIME_FIRST = "the time before the task"
_THE_TOOL = "the tool "
_NO_FORMAT = "no structured output for the schema "

SO_FAR = (NO_REASONING_SO_FAR,)
"""These hold for the messages that were refused, and not for later ones."""

_NOT_KNOWN = r"unsupported|not supported|unrecognized|unknown|extra_forbidden|not permitted|not allowed"


def _unknown(field: str) -> str:
    return rf"\A(?=.*(?:{field}))(?=.*(?:{_NOT_KNOWN}))"


_SIGNS = {
    # These go first, since a refusal of one may list all that is supported, and so seem to be about another.
    NO_DEFERRED_TOOLS: r"defer_loading|deferred|tool_reference|additional_tools",
    NO_CACHE_KEY: "prompt_cache_key",
    NEW_LIMIT_NAME: _unknown("max_tokens"),  # OpenAI's reasoning models
    OLD_LIMIT_NAME: _unknown("max_completion_tokens"),  # Mistral
    NO_STREAM_OPTIONS: _unknown("stream_options"),
    NO_INCLUDE: _unknown(r'"include"|encrypted content is'),
    NO_CACHE_MARKS: _unknown("cache_control|cachePoint") + f"|{NO_CACHING}",
    NO_STREAMING: r"tool use in streaming mode|unsupported for streaming",  # Bedrock
    SHORT_IDS: r"tool call id.{0,200}length of 9",  # Mistral
    REPLY_AFTER_RESULTS: r"role 'user' after role 'tool'|roles must alternate",  # Mistral, and its chat templates
    UNSIGNED_CALLS: r"missing (?:a )?.?thought_signature",  # Gemini
    BLANK_REASONING: r"missing.{0,9}reasoning_content|reasoning_content.{0,60}(?:missing|passed back)",  # DeepSeek
    NO_REASONING_FIELDS: _unknown("reasoning"),  # Cerebras, Groq and Mistral
    # Anthropic signs thinking together with all that came before it, which compaction changes.
    NO_REASONING_SO_FAR: r"signature|thinking.{0,3} block|encrypted.content|item.{0,20}\brs_",
}
_FIELDS = {
    NEW_LIMIT_NAME: ("max_tokens", "max_completion_tokens"),
    OLD_LIMIT_NAME: ("max_completion_tokens", "max_tokens"),
    NO_STREAM_OPTIONS: ("stream_options", None),
    NO_STREAMING: ("stream", None),
    NO_INCLUDE: ("include", None),
    NO_CACHE_KEY: ("prompt_cache_key", None),
}
_OPENAI = "api.openai.com", ".openai.azure.com"
_BAD_FORMAT = r"response_format|output_config|text\.format|json.?schema|structured.output|grammar|guided"
_BAD_SCHEMA = r"schema|parameters|properties"
_TOOL_AT = r"tools(?:\[0\]\.function_declarations)?[.\[]([0-9]{1,6})"


def implied_by(endpoint: Endpoint) -> Iterator[str]:
    """Those that need no refusal to be known."""
    if endpoint.tool_calls == "text":
        yield CALLS_AS_TEXT
    if endpoint.parallel_calls == "reads":  # It is for small models, which do better if the task has the last word.
        yield TIME_FIRST
    if _host(endpoint).endswith(_OPENAI) and endpoint.dialect == "openai" and "max_tokens" not in endpoint.params:
        yield NEW_LIMIT_NAME
    if "cache_control" in endpoint.params:  # Marks with a shorter life than the operator's would be refused.
        yield NO_CACHE_MARKS


def calls_tools_under_a_format(endpoint: Endpoint) -> bool:
    """Elsewhere a format may hold the whole reply to the schema, so that the model can only make its answer up."""
    return _host(endpoint).endswith((*_OPENAI, "api.anthropic.com")) and endpoint.tool_calls != "text"


def way_for_late_tools(endpoint: Endpoint, quirks: Collection[str]) -> Way:
    """A gateway may take a provider's own way and silently lose the tools, so only the provider is sent it."""
    if endpoint.parallel_calls == "reads":  # A small model can hardly call one tool through another.
        return "listed"
    if NO_DEFERRED_TOOLS in quirks or CALLS_AS_TEXT in quirks:
        return "described"
    if endpoint.dialect == "anthropic" and _host(endpoint) == "api.anthropic.com":
        return "deferred"
    return "placed" if endpoint.dialect == "responses" and _host(endpoint).endswith(_OPENAI) else "described"


def takes_cache_key(endpoint: Endpoint) -> bool:
    """Others, such as Gemini and Groq, refuse a request that has one."""
    return _host(endpoint).endswith((*_OPENAI, "api.mistral.ai"))


def _host(endpoint: Endpoint) -> str:
    return urlsplit(endpoint.url).hostname or ""


def no_format(schema: Json) -> str:
    """An endpoint that refuses one schema may take another."""
    return _NO_FORMAT + digest_of(schema, 8)


def may_blame_format(error: ModelError) -> bool:
    """There are too many ways to word that refusal, so any complaint about the request counts."""
    return error.kind == "rejected" or bool(re.search(_BAD_FORMAT, error.evidence, re.IGNORECASE))


def suggested_by(error: ModelError) -> Iterator[str]:
    return (quirk for quirk, sign in _SIGNS.items() if re.search(sign, error.evidence, re.IGNORECASE | re.DOTALL))


def is_lasting(quirk: str) -> bool:
    """Whether it is the endpoint's own, and so holds for other agents too."""
    return quirk.startswith(_NO_FORMAT) or (quirk in _SIGNS and quirk not in SO_FAR)


def leaves_a_tool_out(quirk: str) -> bool:
    return quirk.startswith(_THE_TOOL)


def without(tool: ToolSpec) -> str:
    return f"{_THE_TOOL}{tool.name} left out"


def blamed_tool(error: ModelError, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """The one whose schema the provider cannot take."""
    if error.kind != "rejected" or not re.search(_BAD_SCHEMA, error.evidence):
        return None
    if named := re.search(r"(?:function|tool) '([\w-]+)'", error.evidence):
        return next((tool for tool in tools if tool.name == named[1]), None)
    place = re.search(_TOOL_AT, error.evidence)
    return tools[int(place[1])] if place and int(place[1]) < len(tools) else None


def renamed(request: dict[str, Json], quirks: Collection[str]) -> dict[str, Json]:
    for quirk, (old, new) in _FIELDS.items():
        if quirk in quirks and (value := request.pop(old, None)) is not None and new:
            request[new] = value
    return request
