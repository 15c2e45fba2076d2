"""The requests that a server still owes an answer, so that it can stop as soon as there are none."""

import asyncio
from collections.abc import Hashable


class Underway:
    def __init__(self) -> None:
        self._requests: set[Hashable] = set()
        self._is_empty = asyncio.Event()
        self._is_empty.set()

    def __len__(self) -> int:
        return len(self._requests)

    def begin(self, request: Hashable) -> None:
        self._requests.add(request)
        self._is_empty.clear()

    def end(self, request: Hashable) -> None:
        self._requests.discard(request)
        if not self._requests:
            self._is_empty.set()

    async def answered(self) -> None:
        while self._requests:
            await self._is_empty.wait()
