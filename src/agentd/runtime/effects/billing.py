"""Putting a price on each reply, and refusing to go on where a limit on cost cannot be kept for lack of one."""

import time
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from agentd.base import wire
from agentd.base.outcomes import Failure, Reply
from agentd.base.prices import Product
from agentd.base.text import clip
from agentd.runtime.effects.endpoints import endpoints_of
from agentd.runtime.effects.price_list import PriceList
from agentd.runtime.effects.providers import REPORTING_COSTS
from agentd.runtime.settings.model_checks import HOW_TO_PRICE, cost_limits
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

MOST_UNPRICED = 3
"""One reply may come without its cost. After this many in a row, the model has no price."""


class Billing:
    """Adds the list's price to what workers could not price, and counts the replies that are left with none."""

    def __init__(self, price_list: PriceList, settings: Settings, log: Log) -> None:
        self._price_list = price_list
        self._log = log
        self._has_cost_limit = any(cost_limits(settings))
        self._unpriced = Counter[str]()
        """By named model, its latest replies that had no price, under a limit on cost."""

    def refusal(self, model: str, has_own_limit: bool) -> Failure | None:
        if self._unpriced[model] < MOST_UNPRICED or not (self._has_cost_limit or has_own_limit):
            return None
        problem = f"the last {MOST_UNPRICED} replies of its model had no price, so a limit on cost cannot be kept."
        return Failure("exhausted_cost", f"{problem} {HOW_TO_PRICE}")

    async def priced(self, reply: Reply, unpriced: Sequence[wire.Unpriced]) -> Reply:
        usage = reply.usage
        for each in unpriced:
            listing = await self._price_list.listing(each.product)
            if (cost := listing.cost_of(each.tokens, time.time())) is not None:
                left = usage.unpriced - each.tokens.input - each.tokens.output
                usage = replace(usage, cost=round((usage.cost or 0) + cost, 12), unpriced_tokens=max(left, 0) or None)
        return replace(reply, usage=usage) if unpriced else reply

    def review(
        self, model: str, reply: Reply, unpriced: Sequence[wire.Unpriced], has_own_limit: bool
    ) -> Failure | None:
        """Notes a reply that a limit on cost cannot count. It fails its step if no later one could be, either."""
        if reply.usage.cost is not None or not (self._has_cost_limit or has_own_limit):
            del self._unpriced[model]
            return None
        self._unpriced[model] += 1
        self._log.warn("model.unpriced", model=reply.model or None, tokens=reply.usage.total_tokens)
        unlisted = next((each.product for each in unpriced if each.product.provider not in REPORTING_COSTS), None)
        return Failure("exhausted_cost", _no_price_for(unlisted)) if unlisted else None


async def missing_prices(settings: Settings, price_list: PriceList) -> list[str]:
    """What keeps the limits on cost from being kept, if there are any. It may wait for the list."""
    if not any(cost_limits(settings)):
        return []
    endpoints = [each for each in endpoints_of(settings) if not (each.prices or each.provider in REPORTING_COSTS)]
    price_list.prepare(endpoints)
    products = dict.fromkeys(each.product for each in endpoints if each.product and each.product.model)
    return [_no_price_for(each) for each in products if not (await price_list.listing(each)).periods]


def _no_price_for(product: Product) -> str:
    sold = f"{clip(product.model, 100) or 'the model'} at {product.provider or product.url}"
    return f"a limit on cost cannot be kept: no price is known for {sold}. {HOW_TO_PRICE}"
