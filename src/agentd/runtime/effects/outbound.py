"""How many calls to servers, URLs and peers are in flight. Each may hold a descriptor, so the rest queue."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agentd.base.effects import Priority
from agentd.process import descriptors

CALLS_TO_A_SERVER = 256


class Outbound:
    """The turns for calls that leave the supervisor. One server that hangs can take only half of them.

    The calls of `high` runs count only each other, so a crowd of other agents cannot hold them up.
    """

    def __init__(self) -> None:
        ordinary = _Turns(descriptors.limit() * 5 // 16)
        self._turns = {"low": ordinary, "normal": ordinary, "high": _Turns(descriptors.limit() // 16)}

    @asynccontextmanager
    async def turn(self, priority: Priority, server: str | None = None) -> AsyncIterator[None]:
        """`server` is `None` for a URL or a peer."""
        turns = self._turns[priority]
        async with turns.to_server[server] if server else turns.elsewhere, turns.in_all:
            yield


class _Turns:
    def __init__(self, most: int) -> None:
        half = max(1, most // 2)
        self.in_all = asyncio.Semaphore(2 * half)
        self.elsewhere = asyncio.Semaphore(half)
        self.to_server = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(min(half, CALLS_TO_A_SERVER)))
