"""What the supervisor knows of its model endpoints: how to reach each, what workers have learnt, and which are down."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agentd.base import wire
from agentd.base.prices import Prices, Product
from agentd.base.urls import show_url
from agentd.config.secrets import reveal
from agentd.runtime.effects.providers import provider_of
from agentd.runtime.settings.intelligence import EndpointSettings, ModelSettings, Pricing, base_and_dialect
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

SHORTEST_REST = 30.0
LONGEST_REST = 3600.0
_REST_FOR_EACH_SECOND_LOST = 10
"""So an endpoint that hangs is probed seldom, and one that refuses at once, often."""
_ANTHROPIC_VERSION = "2023-06-01"
_PRICED_PARAMS = "service_tier", "speed"


def endpoints_of(settings: Settings) -> list[wire.Endpoint]:
    """Those of every model."""
    return [resolved(each, model) for model in settings.intelligence.named().values() for each in model.endpoints]


def resolved(each: EndpointSettings, shared: ModelSettings) -> wire.Endpoint:
    url, dialect = base_and_dialect(each.url.value, each.dialect or shared.dialect)
    token, pricing = shared.access_to(each).token, each.pricing or shared.pricing
    headers = {"authorization": f"Bearer {token.value}"} if token and token.value else {}
    headers |= {"anthropic-version": _ANTHROPIC_VERSION} if dialect == "anthropic" else {}
    headers |= {name.lower(): value for name, value in reveal(shared.headers_for(each)).items()}
    model, params = each.model or shared.model, shared.params | each.params
    provider = each.provider or shared.provider or provider_of(url)
    options = tuple((name, params[name]) for name in _PRICED_PARAMS if isinstance(params.get(name), str))
    return wire.Endpoint(
        url,
        model,
        headers,
        params,
        shared.timeout,
        dialect,
        each.context_window or shared.context_window,
        each.max_output_tokens or shared.max_output_tokens,
        _prices(pricing) if pricing else None,
        each.tool_calls or shared.tool_calls or "native",
        each.parallel_calls or shared.parallel_calls or "all",
        provider,
        Product(provider, show_url(url), model or "", options) if shared.may_be_listed(each) else None,
        compact_at=shared.compact_at,
    )


def _prices(pricing: Pricing) -> Prices:
    cached = pricing.input if pricing.cached_input is None else pricing.cached_input
    written = pricing.input * 1.25 if pricing.cache_write is None else pricing.cache_write
    written_1h = pricing.input * 2 if pricing.cache_write_1h is None else pricing.cache_write_1h
    return Prices(pricing.input, pricing.output, cached, written, written_1h)


@dataclass
class _Standing:
    """What is known of one endpoint, and its breaker's state."""

    facts: wire.Facts = wire.Facts()  # noqa: RUF009 - it is frozen
    rest: float = 0
    """Unless this is zero, its breaker is open."""
    probe_at: float = 0
    retry_at: float = 0
    """Until when it asked to be left alone."""
    has_answered: bool = False


class Breakers:
    """A circuit breaker for each model endpoint.

    Every worker shares them, so that only the first call pays to find an endpoint down, or to learn its ways.
    """

    def __init__(self, log: Log, clock: Callable[[], float] = time.monotonic) -> None:
        self._log = log
        self._clock = clock
        self._standings: dict[tuple[int, str, str | None], _Standing] = {}

    def routes(self, endpoints: Sequence[wire.Endpoint]) -> tuple[wire.Route, ...]:
        """One that is down goes last, and is never left out. After its rest, one call tries it once, in its place."""
        now, standings = self._clock(), [self._standing(endpoints, place) for place in range(len(endpoints))]
        has_fallback, routes = any(not each.rest for each in standings), list[wire.Route]()
        for place, standing in enumerate(standings):
            breaker: wire.Breaker = "open" if standing.rest else "closed"
            is_next = not any(each.breaker == "closed" for each in routes)
            if standing.rest and standing.probe_at <= now and has_fallback and is_next:
                breaker, standing.probe_at = "probing", now + standing.rest
            routes.append(wire.Route(place, standing.facts, breaker))
        return tuple(sorted(routes, key=lambda route: route.breaker == "open"))

    def probes(self, endpoints: Sequence[wire.Endpoint]) -> tuple[wire.Route, ...]:
        """For when all are down: one attempt at each, but for those that asked for a longer wait than the rest."""
        standings = [self._standing(endpoints, place) for place in range(len(endpoints))]
        due = max(self._clock(), min(each.retry_at for each in standings))
        return tuple(wire.Route(at, each.facts, "probing") for at, each in enumerate(standings) if each.retry_at <= due)

    def is_up(self, endpoints: Sequence[wire.Endpoint], place: int) -> bool | None:
        """Whether an endpoint answered its last call, or `None` if it has had none."""
        standing = self._standing(endpoints, place)
        return False if standing.rest else standing.has_answered or None

    def note_reply(self, endpoints: Sequence[wire.Endpoint]) -> None:
        """A call got a reply. It came from the first that is not down, since each failure is heard of before it."""
        for place in range(len(endpoints)):
            if not (standing := self._standing(endpoints, place)).rest:
                standing.has_answered = True
                return

    def hear(self, endpoints: Sequence[wire.Endpoint], news: wire.Finding | wire.Outage) -> None:
        standing, name = self._standing(endpoints, news.place), show_url(endpoints[news.place].url)
        was_open, now = bool(standing.rest), self._clock()
        if isinstance(news, wire.Outage):
            standing.facts = wire.Facts()  # It may come back with another model.
            wanted = max(SHORTEST_REST, news.seconds_lost * _REST_FOR_EACH_SECOND_LOST, news.retry_after)
            standing.rest = min(wanted, LONGEST_REST)
            standing.probe_at = now + standing.rest
            standing.retry_at = now + min(news.retry_after, LONGEST_REST)
        elif news.has_answered:
            standing.facts, standing.rest = news.facts, 0
        else:  # The call was not sent, so the next may probe.
            standing.facts, standing.probe_at = news.facts, now
        if len(endpoints) > 1 and standing.rest and not was_open:
            self._log.warn("model.breaker", endpoint=name, state="open", duration_ms=round(standing.rest * 1000))
        elif len(endpoints) > 1 and was_open and not standing.rest:
            self._log.info("model.breaker", endpoint=name, state="closed")

    def _standing(self, endpoints: Sequence[wire.Endpoint], place: int) -> _Standing:
        """A call may outlast a reload, so a place alone does not name an endpoint."""
        return self._standings.setdefault((place, endpoints[place].url, endpoints[place].model), _Standing())
