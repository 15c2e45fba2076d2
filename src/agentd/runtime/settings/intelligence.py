"""The `intelligence` section of the settings: the model endpoints, and what may be spent on them."""

import re
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agentd.base.urls import is_loopback
from agentd.base.values import Json
from agentd.base.wire import CLAUDE_ON_VERTEX, Dialect, ParallelCalls, ToolCalls
from agentd.config.credentials import is_credential
from agentd.config.fields import (
    Amount,
    Cost,
    Count,
    Data,
    Many,
    Section,
    Shorthand,
    Timeout,
    Word,
    required,
    section,
    setting,
)
from agentd.config.origin import Text, origin_of
from agentd.config.secrets import Headers, ModelUrl, NoSecret, Secret, Token, TokenFile
from agentd.runtime.settings.model_auth import ModelAuth

DEFAULT = ""
"""The name of the model that `intelligence` itself describes."""
_ROUTES: dict[str, Dialect] = {"/chat/completions": "openai", "/responses": "responses", "/messages": "anthropic"}
_OF_ONE_MODEL = "pricing", "context_window"
"""These would be wrong for any other model, so none inherits them."""
_OF_ONE_HOST = "token", "token_file", "auth", "headers", "dialect", "provider"
"""These would be wrong at any other host, and some are secret."""
_VENDORS = {"aws": (".amazonaws.com", ".api.aws"), "google": (".googleapis.com",), "azure": (".azure.com",)}
"""How the hosts end that a cloud identity is meant for."""


def origin_of_url(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def base_and_dialect(url: str, chosen: Dialect | None) -> tuple[str, Dialect]:
    """An endpoint's URL without the route that it may end in, and the dialect that it shows if none is chosen."""
    parts = urlsplit(url)
    path, host = parts.path.rstrip("/"), parts.hostname or ""
    route = next((route for route in _ROUTES if path.endswith(route)), "")
    dialect = chosen or _ROUTES.get(route) or _dialect_at(host, path)
    if dialect == "anthropic" and not route and not path.endswith(("/v1", CLAUDE_ON_VERTEX)):
        path += "/v1"  # As its SDK's base URLs are written.
    return parts._replace(path=path.removesuffix(route)).geturl(), dialect


def _dialect_at(host: str, path: str) -> Dialect:
    if host == "api.anthropic.com" or path.endswith(CLAUDE_ON_VERTEX):
        return "anthropic"
    return "bedrock" if re.search(r"(?:^|\.)bedrock-runtime(?:-fips)?\.", host) and not path else "openai"


def _is_embedded(url: str) -> bool:
    return urlsplit(url).scheme not in ("http", "https")


def split_commas(value: Json) -> Json:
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


def _model_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise ValueError("is not a name for a model. Use up to 64 letters, digits, dots, dashes and underscores.")
    return name


ModelName = Annotated[Word, AfterValidator(_model_name)]
Provider = Annotated[str, NoSecret, AfterValidator(lambda name: name.lower())]
Params = Annotated[dict[str, Data], NoSecret, AfterValidator(_own_params)]


class Pricing(Section):
    """A model's prices, for a million tokens."""

    input: Amount = required("The price of a million tokens in. Listed and reported prices are in US dollars.")
    output: Amount = required("Of a million tokens out, reasoning included.")
    cached_input: Amount | None = setting(None, "Of a million read from the provider's cache. By default, `input`.")
    cache_write: Amount | None = setting(None, "Of a million written to it. By default, 1.25 times `input`.")
    cache_write_1h: Amount | None = setting(None, "Of a million written to it for an hour. By default, twice `input`.")


class EndpointSettings(Section):
    """One model endpoint, and the settings in which it differs from `intelligence`."""

    url: ModelUrl = required("A base URL such as `https://host/v1`, or a full one.")
    model: Annotated[str, NoSecret] | None = setting(None, "In place of `intelligence.model`.")
    token: Token | None = setting(None, "In place of `intelligence.token`.")
    auth: ModelAuth | None = setting(None, "In place of `intelligence.auth`.")
    dialect: Dialect | None = setting(None, "In place of `intelligence.dialect`.")
    provider: Provider | None = setting(None, "In place of `intelligence.provider`.")
    headers: Headers = setting({}, "Added to `intelligence.headers`.")
    params: Params = setting({}, "Added to `intelligence.params`.")
    context_window: Count | None = setting(None, "In place of `intelligence.context_window`.")
    max_output_tokens: Count | None = setting(None, "In place of `intelligence.max_output_tokens`.")
    pricing: Pricing | None = setting(None, "In place of `intelligence.pricing`.")
    tool_calls: ToolCalls | None = setting(None, "In place of `intelligence.tool_calls`.")
    parallel_calls: ParallelCalls | None = setting(None, "In place of `intelligence.parallel_calls`.")

    @property
    def host(self) -> str:
        """It is empty for a model that agentd runs itself."""
        return "" if _is_embedded(self.url.value) else urlsplit(self.url.value).hostname or ""


Period = Literal["hour", "day", "week", "month"]
OnExhausted = Literal["wait", "fail", "degrade"]


class BudgetWindow(Section):
    """A limit on the tokens or the money spent in each hour, day, week or month."""

    per: Period = required("By the calendar, in UTC. A week starts on Monday.")
    tokens: Count | None = setting(None, "Tokens in each.")
    cost: Cost | None = setting(None, "What may be [spent](cost.md#prices) in each.")
    workflow: Word | None = setting(None, "Counts and holds back only the runs of this workflow.")
    on_exhausted: OnExhausted | None = setting(None, "In place of `intelligence.budget.on_exhausted`.")

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.tokens or self.cost):
            raise ValueError("needs tokens or cost.")
        return self

    def doubled(self) -> Self:
        """Twice the size, and calls wait once it is spent."""
        sizes = {"tokens": self.tokens and self.tokens * 2, "cost": self.cost and self.cost * 2}
        return self.model_copy(update=sizes | {"on_exhausted": "wait"})


class BudgetSettings(Section):
    """Limits on what runs spend together."""

    lifetime_tokens: Count | None = setting(None, "Tokens over all runs, for this generation of the store.")
    windows: Many[BudgetWindow] = setting([], "Tokens or money over all runs, in each hour, day, week or month.")
    on_exhausted: OnExhausted = setting(
        "wait",
        "Whether a model call waits for the next window, fails, or goes to `degrade_to`. "
        "A spent lifetime always fails it.",
    )
    degrade_to: Word | None = setting(None, "The named model that takes the calls once a window degrades.")

    @property
    def degrades(self) -> bool:
        return any(map(self._degrades, self.windows))

    @property
    def implied_caps(self) -> list[BudgetWindow]:
        """A window of twice the size above each that degrades, unless another window stops the same runs."""
        capped = {each.workflow for each in self.windows if not self._degrades(each)}
        return [each.doubled() for each in self.windows if self._degrades(each) and not capped & {None, each.workflow}]

    def _degrades(self, window: BudgetWindow) -> bool:
        return (window.on_exhausted or self.on_exhausted) == "degrade"


class Access(NamedTuple):
    """How an endpoint is told who calls. It has one of these at most."""

    token: Secret | None
    auth: ModelAuth | None


class ModelSettings(Section):
    """A model: its endpoints, and how to call them."""

    endpoints: Annotated[Many[Annotated[EndpointSettings, Shorthand("url")]], BeforeValidator(split_commas)] = setting(
        [], "Model endpoints, in failover order. Each is a URL or a map."
    )
    token: Token | None = setting(None, "Sent as a bearer token, to [one host](providers.md#retries-and-failover).")
    token_file: TokenFile | None = setting(None, "A file that holds the token.")
    auth: ModelAuth | None = setting(None, "A [cloud identity](providers.md#cloud-identity), in place of a token.")
    model: Annotated[str, NoSecret] | None = setting(None, "By default, the only one that `/models` lists.")
    dialect: Dialect | None = setting(None, "The wire format. By default the URL decides, and else it is `openai`.")
    provider: Provider | None = setting(
        None, "Whose prices apply behind a gateway, such as `anthropic` or `openai`. By default the URL decides."
    )
    headers: Headers = setting(
        {}, "Sent with each request. One that is a credential goes to one host, as `token` does."
    )
    params: Params = setting({}, "Merged into each request, such as `temperature`. A `null` leaves that field out.")
    timeout: Timeout = setting("10m", "How long an endpoint may send nothing of its reply before the call is retried.")
    context_window: Count | None = setting(
        None, "The tokens that the model can hold. By default, what `/models` or the price list says."
    )
    compact_at: Annotated[float, Field(ge=0.1, le=0.95)] | None = setting(
        None, "The share of the window at which an agent's context is compacted. By default 0.8."
    )
    max_output_tokens: Count | None = setting(None, "The longest reply, sent under the name that the endpoint takes.")
    pricing: Pricing | None = setting(None, "Its prices, in place of those of the price list.")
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

    @property
    def is_free(self) -> bool:
        """Whether `pricing` says so, for every endpoint."""
        given = [each.pricing or self.pricing for each in self.endpoints]
        return bool(given) and all(pricing and not any(dict(pricing).values()) for pricing in given)

    def access_to(self, endpoint: EndpointSettings | None = None) -> Access:
        """An endpoint's own token or identity takes the place of both of the model's."""
        if endpoint and (endpoint.token or endpoint.auth):
            return Access(endpoint.token, None if endpoint.token else endpoint.auth)
        shared = Access(self.token or self.token_file, self.auth)
        return shared if endpoint is None or endpoint.host in self._hosts_given(shared) else Access(None, None)

    def headers_for(self, endpoint: EndpointSettings) -> Headers:
        """Like the token, a header of the model's that is a credential goes to the first host to use it."""

        def is_given(name: str) -> bool:
            users = (it.host for it in self.endpoints if it.host and name.lower() not in map(str.lower, it.headers))
            return not is_credential(name) or endpoint.host == next(users, None)

        return {name: value for name, value in self.headers.items() if is_given(name)} | endpoint.headers

    def _hosts_given(self, shared: Access) -> list[str]:
        """The host of the first endpoint to use it, or a cloud identity's own vendor's. No other provider sees it."""
        users = (it for it in self.endpoints if it.token in (None, shared.token) and it.auth in (None, shared.auth))
        hosts, vendor = [it.host for it in users if it.host], _VENDORS.get(shared.auth.kind, ()) if shared.auth else ()
        return [host for host in hosts if host.endswith(vendor)] or hosts[:1]

    def with_only(self, endpoint: EndpointSettings) -> Self:
        """The model with just this one of its endpoints, which has the access that it has among them all."""
        alone = endpoint.model_copy(update=self.access_to(endpoint)._asdict() | {"headers": self.headers_for(endpoint)})
        shared: dict[str, Json] = {"token": None, "token_file": None, "auth": None, "headers": {}}
        return self.model_copy(update={"endpoints": (alone,), **shared})

    def may_be_listed(self, endpoint: EndpointSettings) -> bool:
        """A model on this machine is not the one that a provider sells under the same name."""
        url = endpoint.url.value
        return not _is_embedded(url) and bool(endpoint.provider or self.provider or not is_loopback(url))


class IntelligenceSettings(ModelSettings):
    """The default model, the named ones, and what may be spent on them."""

    models: dict[ModelName, Annotated[ModelSettings, Shorthand("model")]] = setting(
        {}, "[Further models](providers.md#named-models), by the name that a step gives as its `model`."
    )
    budget: BudgetSettings = section()

    def named(self) -> dict[str, ModelSettings]:
        """Every model, with all that it inherits. The first is the default."""
        return {DEFAULT: self, **{name: self._inherited_by(model) for name, model in self.models.items()}}

    def free_models(self) -> frozenset[str]:
        return frozenset(name for name, model in self.named().items() if model.is_free)

    def _inherited_by(self, model: ModelSettings) -> ModelSettings:
        """What belongs to a host or to a model is handed down on each endpoint, and the rest on the whole."""
        own = {key: getattr(model, key) for key in model.model_fields_set}
        common = ModelSettings.model_fields.keys() - {*_OF_ONE_MODEL, *_OF_ONE_HOST}
        if model.endpoints:
            endpoints = [self._with_access(each, model) for each in model.endpoints]
        else:
            endpoints = [self._lent(each, model) for each in self.endpoints]
        merged = {"params": self.params | model.params, "endpoints": tuple(endpoints)}
        return model.model_copy(update={key: getattr(self, key) for key in common} | own | merged)

    def _whole(self, endpoint: EndpointSettings) -> dict[str, Json]:
        """The settings of one of the default's endpoints, with those that it takes from `intelligence`."""
        taken = {key: getattr(self, key) for key in (*_OF_ONE_MODEL, "model", "dialect", "provider")}
        given = {key: value for key, value in endpoint if value is not None}
        return taken | given | self.access_to(endpoint)._asdict() | {"headers": self.headers_for(endpoint)}

    def _lent(self, endpoint: EndpointSettings, model: ModelSettings) -> EndpointSettings:
        """One of the default's endpoints, for a model with none. What that model says outranks the endpoint."""
        whole = self._whole(endpoint)
        if model.model not in (None, whole["model"]) and not _is_embedded(endpoint.url.value):
            whole |= dict.fromkeys(_OF_ONE_MODEL)
        own = {key: value for key, value in model if key in EndpointSettings.model_fields and value is not None}
        own |= _or_inherited(model.access_to(), whole)
        own |= {"headers": whole["headers"] | model.headers, "params": endpoint.params | model.params}
        return endpoint.model_copy(update=whole | own)

    def _with_access(self, endpoint: EndpointSettings, model: ModelSettings) -> EndpointSettings:
        """A model's own endpoint. It gets a credential only from an endpoint of the default's on the same host."""
        origin = origin_of_url(endpoint.url.value)
        beside = [each for each in self.endpoints if origin_of_url(each.url.value) == origin]
        if not beside:
            return endpoint
        same = next((each for each in beside if each.url == endpoint.url), None)
        whole = self._whole(same or beside[0])
        update = _or_inherited(model.access_to(endpoint), whole)
        update["headers"] = whole["headers"] | model.headers_for(endpoint)
        for key in ("dialect", "provider") if same else ():
            update[key] = getattr(endpoint, key) or getattr(model, key) or whole[key]
        return endpoint.model_copy(update=update)


def _or_inherited(own: Access, inherited: dict[str, Json]) -> dict[str, Json]:
    return own._asdict() if any(own) else {key: inherited[key] for key in Access._fields}
