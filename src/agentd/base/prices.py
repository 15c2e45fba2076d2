"""What a model call costs: the tokens that it is billed for, their prices, and what the price list knows it by."""

from typing import NamedTuple

from agentd.base.values import Value


class Tokens(NamedTuple):
    """What one call is billed for, and its `cost` if the provider says.

    `input` includes those read from the cache and those written to it, and `written` those kept for an hour.
    """

    input: int
    output: int
    cached: int = 0
    written: int = 0
    written_1h: int = 0
    cost: float | None = None


class Prices(Value, frozen=True):
    """What a million tokens of each kind cost."""

    input: float
    output: float
    cached_input: float
    cache_write: float
    cache_write_1h: float

    def cost_of(self, tokens: Tokens) -> float:
        millionths = (
            (tokens.input - tokens.cached - tokens.written) * self.input
            + tokens.output * self.output
            + tokens.cached * self.cached_input
            + (tokens.written - tokens.written_1h) * self.cache_write
            + tokens.written_1h * self.cache_write_1h
        )
        return round(millionths / 1e6, 12)


class Product(Value, frozen=True):
    """A model as one provider sells it. Without a `provider`, the `url` may tell who that is.

    `options` are those of a request that change its price, such as `service_tier`.
    """

    provider: str
    url: str
    model: str
    options: tuple[tuple[str, str], ...] = ()


class Tier(Value, frozen=True):
    """The prices of a call whose prompt has more than `above` tokens, and the `fee` for the call itself."""

    above: int
    prices: Prices
    fee: float = 0


PERIOD = 1800
"""Some providers are cheaper at night. None changes its prices but on the hour or the half hour."""
DAY = 86400


class Listing(Value, frozen=True):
    """What the price list says of a product on one day. It has tiers for each period of the day in UTC, or none."""

    window: int | None = None
    periods: tuple[tuple[Tier, ...], ...] = ()

    def cost_of(self, tokens: Tokens, at: float) -> float | None:
        if not self.periods:
            return None
        base, *higher = self.periods[int(at % DAY // PERIOD)]
        tier = next((each for each in reversed(higher) if tokens.input > each.above), base)
        return round(tier.prices.cost_of(tokens) + tier.fee, 12)
