"""The settings of the model endpoints, and of what may be spent on them."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from agentd.base.values import Json
from agentd.config.fields import (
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
from agentd.config.secrets import Headers, ModelUrl, NoSecret, Secret, Token, TokenFile

Dialect = Literal["openai"]


def _chat_url(url: Secret) -> Secret:
    if url.value.partition("?")[0].rstrip("/").endswith(("/responses", "/messages")):
        raise ValueError("only Chat Completions is supported. Give the base URL, such as https://host/v1.")
    return url


def _split_commas(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    return [
        Text(url.strip(), origin_of(value))
        for url in re.split(r",(?=\s*(?:[\w+-]+://|local:|\{\{|$))", value)
        if url.strip()
    ]


def _own_params(params: dict[str, Json]) -> dict[str, Json]:
    if taken := sorted(params.keys() & {"messages", "tools"}):
        raise ValueError(f"agentd sets {' and '.join(taken)} itself.")
    return params


class Endpoint(Section):
    url: Annotated[ModelUrl, AfterValidator(_chat_url)] = required(
        "A base URL such as `https://host/v1`, or a full one."
    )
    model: Annotated[str, NoSecret] | None = setting(None, "In place of `intelligence.model`.")
    token: Token | None = setting(None, "In place of `intelligence.token`.")
    dialect: Dialect | None = setting(None, "In place of `intelligence.dialect`.")
    headers: Headers = setting({}, "Added to `intelligence.headers`.")


class BudgetWindow(Section):
    per: Literal["hour", "day"] = required("A clock hour, or a day, in UTC.")
    tokens: Count = required("Tokens in each.")


class Budget(Section):
    lifetime_tokens: Count | None = setting(None, "Tokens over all runs, for this generation of the store.")
    windows: Many[BudgetWindow] = setting([], "Tokens over all runs, in each hour or day.")
    on_exhausted: Literal["wait", "fail"] = setting(
        "wait", "Whether a model call waits for the next window. A spent lifetime always fails it."
    )


class Intelligence(Section):
    endpoints: Annotated[Many[Annotated[Endpoint, Shorthand("url")]], BeforeValidator(_split_commas)] = setting(
        [], "Model endpoints, in failover order. Each is a URL or a map."
    )
    token: Token | None = setting(None, "Sent as a bearer token.")
    token_file: TokenFile | None = setting(None, "A file that holds the token.")
    model: Annotated[str, NoSecret] | None = setting(None, "By default, the only one that `/models` lists.")
    dialect: Dialect = setting("openai", "The wire format: OpenAI's Chat Completions.")
    headers: Headers = setting({}, "Sent with each request.")
    params: Annotated[dict[str, Data], NoSecret, AfterValidator(_own_params)] = setting(
        {}, "Merged into each request, such as `temperature`. A `null` leaves that field out."
    )
    timeout: Timeout = setting("10m", "How long an endpoint may stay silent before the call is retried.")
    budget: Budget = section()
