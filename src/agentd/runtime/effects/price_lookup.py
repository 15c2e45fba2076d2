"""A short-lived child that looks products up in `genai-prices`, which is too slow and large to load in the supervisor.

It reads a day's start and a list of products from stdin, and writes a listing for each. It uses the data that came with
the package, and nothing from the network.
"""

import gc
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from agentd.base.prices import DAY, PERIOD, Listing, Prices, Product, Tier

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_KEYS = "input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"


def main() -> None:
    gc.disable()
    midnight, products = msgspec.json.decode(sys.stdin.buffer.readline(), type=tuple[float, list[Product]])
    sys.stdout.buffer.write(msgspec.json.encode([look_up(each, midnight) for each in products]))


def look_up(product: Product, midnight: float) -> Listing:
    from genai_prices.data_snapshot import get_snapshot

    by_name_or_url = (product.provider, None) if product.provider else (None, product.url)
    try:
        _, model = get_snapshot().find_provider_model(product.model, None, *by_name_or_url)
    except LookupError:
        return Listing()
    times = (datetime.fromtimestamp(midnight + seconds, UTC) for seconds in range(0, DAY, PERIOD))
    periods = tuple(_tiers(model.get_prices(at, dict(product.options))) for at in times)
    return Listing(model.context_window, periods if all(periods) else ())


def _tiers(listed: "ModelPrice") -> tuple[Tier, ...]:
    """There are none if it lacks a price for tokens in or out. An entry with no prices is not taken to be free."""
    if listed.input_mtok is None or listed.output_mtok is None:
        return ()
    starts = {tier.start for key in _KEYS for tier in getattr(getattr(listed, key), "tiers", ())}
    return tuple(_tier(listed, above) for above in sorted({0, *starts}))


def _tier(listed: "ModelPrice", above: int) -> Tier:
    from genai_prices.types import calc_unit_price

    def price(key: str, otherwise: float = 0) -> float:
        given = getattr(listed, key)
        return otherwise if given is None else float(calc_unit_price(given, 1, above + 1, per=1))

    fresh = price("input_mtok")
    written = price("cache_write_mtok", fresh)
    cached, written_1h = price("cache_read_mtok", fresh), price("cache_write_1h_mtok", written)
    prices = Prices(fresh, price("output_mtok"), cached, written, written_1h)
    return Tier(above, prices, fee=price("requests_kcount") / 1000)


if __name__ == "__main__":
    main()
