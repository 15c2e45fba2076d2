"""The prices and context windows of known models. They are looked up beside the calls, and delay none."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from agentd.base import wire
from agentd.base.prices import DAY, Listing, Product
from agentd.process.child import SpawnError
from agentd.process.kernel import Kernel, Program, python_environment
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log

_PROGRAM = "agentd.runtime.effects.price_lookup"
_TIMEOUT = 30.0
_AFTER_A_FAILURE = 60.0


class _Entry(NamedTuple):
    listing: Listing
    looked_up_at: float
    expires_at: float


class PriceList:
    """Keeps the listing of each product in use. Prices change by the date, so a listing lasts until midnight in UTC."""

    def __init__(self, kernel: Kernel, owner: asyncio.TaskGroup, log: Log) -> None:
        self._kernel = kernel
        self._owner = owner
        self._log = log
        self._entries: dict[Product, _Entry] = {}
        self._lookups: dict[Product, asyncio.Task[None]] = {}

    def prepare(self, endpoints: Iterable[wire.Endpoint]) -> None:
        """Starts to look up whatever the settings of these endpoints leave open."""
        self._refresh(each.product for each in endpoints if each.product and not (each.prices and each.context_window))

    def windows(self, endpoints: Sequence[wire.Endpoint]) -> dict[str, int]:
        """By the model's name, those that are known by now."""
        known = ((each.product, self._entries.get(each.product)) for each in endpoints if each.product)
        return {product.model: entry.listing.window for product, entry in known if entry and entry.listing.window}

    async def listing(self, product: Product) -> Listing:
        """It is empty if the product is not listed."""
        self._refresh([product])
        if lookup := self._lookups.get(product):
            await asyncio.wait([lookup])
        return self._last_known(product)

    def close(self) -> None:
        for lookup in self._lookups.values():
            lookup.cancel()

    def _last_known(self, product: Product) -> Listing:
        return self._entries[product].listing if product in self._entries else Listing()

    def _refresh(self, products: Iterable[Product]) -> None:
        now = time.time()
        if due := list({each for each in products if each.model and self._is_due(each, now)}):
            self._lookups |= dict.fromkeys(due, self._owner.create_task(self._look_up(due, now)))

    def _is_due(self, product: Product, now: float) -> bool:
        entry = self._entries.get(product)
        return product not in self._lookups and not (entry and entry.looked_up_at <= now < entry.expires_at)

    async def _look_up(self, products: list[Product], now: float) -> None:
        midnight, errors = now // DAY * DAY, deque[str](maxlen=1)
        try:
            listings, expires_at = await self._ask_child(products, midnight, errors), midnight + DAY
        except (SpawnError, TimeoutError, msgspec.DecodeError) as error:
            self._log.warn("prices.error", error=errors[0] if errors else str(error) or "it took too long")
            listings, expires_at = list(map(self._last_known, products)), now + _AFTER_A_FAILURE
        for product, listing in zip(products, listings, strict=True):
            self._entries[product] = _Entry(listing, now, expires_at)
            del self._lookups[product]

    async def _ask_child(self, products: list[Product], midnight: float, errors: deque[str]) -> list[Listing]:
        program = Program([sys.executable, "-P", "-m", _PROGRAM], python_environment())
        child = self._kernel.spawn(program, patience=0, grace=0)
        async with asyncio.timeout(_TIMEOUT), relay_stderr(child, self._log, "prices.stderr", errors):
            child.write(msgspec.json.encode([midnight, products]) + b"\n")
            return msgspec.json.decode(await child.stdout.read(), type=list[Listing])
