"""The `intelligence` section of the settings: the model endpoints, and what may be spent on them."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from agentd.base.values import Json
from agentd.base.wire import Dialect, ParallelCalls, ToolCalls
from agentd.config.fields import (
    Amount,
    Count,
    Data,
    Many,
    Section,
    Shorthand,
    Timeout,
    required,
    section,
    setting,
)
from agentd.config.origin import Text, origin_of
from agentd.config.secrets import Headers, ModelUrl, NoSecret, Token, TokenFile


def _split_commas(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    return [
        Text(url.strip(), origin_of(value))
        for url in re.split(r",(?=\s*(?:[\w+-]+://|local:|scripted:|\{\{|$))", value)
        if url.strip()
    ]


def _own_params(params: dict[str, Json]) -> dict[str, Json]:
    if taken := sorted(params.keys() & {"messages", "input", "tools"}):
        raise ValueError(f"agentd sets {' and '.join(taken)} itself.")
    return params


Params = Annotated[dict[str, Data], NoSecret, AfterValidator(_own_params)]


class Pricing(Section):
    """A model's prices, for a million tokens."""

    input: Amount = required("The price of a million tokens in, in any one currency.")
    output: Amount = required("Of a million tokens out, reasoning included.")
    cached_input: Amount | None = setting(None, "Of a million read from the provider's cache. By default, `input`.")
    cache_write: Amount | None = setting(None, "Of a million written to it. By default, 1.25 times `input`.")


class EndpointSettings(Section):
    """One model endpoint, and the settings in which it differs from `intelligence`."""

    url: ModelUrl = required("A base URL such as `https://host/v1`, or a full one.")
    model: Annotated[str, NoSecret] | None = setting(None, "In place of `intelligence.model`.")
    token: Token | None = setting(None, "In place of `intelligence.token`.")
    dialect: Dialect | None = setting(None, "In place of `intelligence.dialect`.")
    headers: Headers = setting({}, "Added to `intelligence.headers`.")
    params: Params = setting({}, "Added to `intelligence.params`.")
    context_window: Count | None = setting(None, "In place of `intelligence.context_window`.")
    max_output_tokens: Count | None = setting(None, "In place of `intelligence.max_output_tokens`.")
    pricing: Pricing | None = setting(None, "In place of `intelligence.pricing`.")
    tool_calls: ToolCalls | None = setting(None, "In place of `intelligence.tool_calls`.")
    parallel_calls: ParallelCalls | None = setting(None, "In place of `intelligence.parallel_calls`.")


class BudgetWindow(Section):
    """A limit on the tokens spent in each hour or day."""

    per: Literal["hour", "day"] = required("A clock hour, or a day, in UTC.")
    tokens: Count = required("Tokens in each.")


class BudgetSettings(Section):
    """Limits on the tokens that all runs spend together."""

    lifetime_tokens: Count | None = setting(None, "Tokens over all runs, for this generation of the store.")
    windows: Many[BudgetWindow] = setting([], "Tokens over all runs, in each hour or day.")
    on_exhausted: Literal["wait", "fail"] = setting(
        "wait", "Whether a model call waits for the next window. A spent lifetime always fails it."
    )


class IntelligenceSettings(Section):
    """The model endpoints, how to call them, and what may be spent on them."""

    endpoints: Annotated[Many[Annotated[EndpointSettings, Shorthand("url")]], BeforeValidator(_split_commas)] = setting(
        [], "Model endpoints, in failover order. Each is a URL or a map."
    )
    token: Token | None = setting(None, "Sent as a bearer token.")
    token_file: TokenFile | None = setting(None, "A file that holds the token.")
    model: Annotated[str, NoSecret] | None = setting(None, "By default, the only one that `/models` lists.")
    dialect: Dialect | None = setting(None, "The wire format. By default the URL decides, and else it is `openai`.")
    headers: Headers = setting({}, "Sent with each request.")
    params: Params = setting({}, "Merged into each request, such as `temperature`. A `null` leaves that field out.")
    timeout: Timeout = setting("10m", "How long an endpoint may send nothing of its reply before the call is retried.")
    context_window: Count | None = setting(
        None, "The tokens that the model can hold. By default, what `/models` or an overflow error says."
    )
    max_output_tokens: Count | None = setting(None, "The longest reply, sent under the name that the endpoint takes.")
    pricing: Pricing | None = setting(None, "Prices, from which the cost of each call is worked out.")
    tool_calls: ToolCalls | None = setting(
        None,
        "Whether the server parses calls, agentd reads them from the reply's text, or both. "
        "By default `native`, and for `local:` what its chat template needs.",
    )
    parallel_calls: ParallelCalls | None = setting(
        None,
        "With `reads`, a turn that reads and then changes something runs only its reads. "
        "By default `all`, and for `local:`, `reads`.",
    )
    budget: BudgetSettings = section()

    @property
    def is_priced(self) -> bool:
        return all(each.pricing or self.pricing for each in self.endpoints)
