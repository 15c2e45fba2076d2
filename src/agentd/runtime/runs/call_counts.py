"""The counts behind `max_calls`. They are kept beside the runs, since the runs that a model starts share its own."""

from collections.abc import Iterable

from agentd.journal.journal import Journal
from agentd.runtime.runs.conversations import digest


class CallCounts:
    """The counters of one `root` run, as one call sees them. However often that call is asked for, it counts once."""

    def __init__(self, journal: Journal, root: str, call: str) -> None:
        """`call` is the call's idempotency key."""
        self._journal = journal
        self._prefix = f"calls/{digest(root)}/"
        self._receipt = f"{self._prefix}call/{digest(call)}"

    async def before_this_call(self, counters: Iterable[str]) -> dict[str, int]:
        counted = await self._counted()
        return {name: await self._total(name) - (1 if name in counted else 0) for name in counters}

    async def add_this_call(self, counters: Iterable[str], now: float) -> None:
        counted = await self._counted()
        for name in set(counters) - set(counted):
            self._journal.put_dated(self._prefix + name, {"calls": await self._total(name) + 1, "at": now})
        self._journal.put_dated(self._receipt, {"counters": sorted({*counted, *counters}), "at": now})

    async def _total(self, counter: str) -> int:
        return int((await self._journal.get(self._prefix + counter) or {}).get("calls", 0))

    async def _counted(self) -> list[str]:
        return list((await self._journal.get(self._receipt) or {}).get("counters", ()))
