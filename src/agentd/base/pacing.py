"""Sharing the event loop between long work and all else."""

import asyncio
import time

_STRETCH = 0.001


class Pace:
    """Has work that comes in small steps rest after each millisecond of them.

    A bare `sleep(0)` would not do. Whatever else is under way takes dozens of turns of the loop, and would wait for a
    step at each.
    """

    def __init__(self) -> None:
        self._rested_at = time.monotonic()

    async def step(self) -> None:
        if time.monotonic() - self._rested_at >= _STRETCH:
            await asyncio.sleep(_STRETCH)
            self._rested_at = time.monotonic()
