"""How many calls to servers, URLs and peers are in flight. Each may hold a descriptor, so the rest queue."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from agentd.base.effects import Priority
from agentd.process import descriptors
from agentd.tools.connection import NoteQueued

CALLS_TO_A_SERVER = 256


class QueueNote(NamedTuple):
    """How a call's run is told whether the call is queued, so that one which was never sent is not in doubt."""

    is_set: bool
    """Whether an earlier supervisor left the call queued."""
    save: NoteQueued


class Outbound:
    """The turns for calls that leave the supervisor. One server that hangs can take only half of them.

    The calls of `high` runs count only each other, so a crowd of other agents cannot hold them up.
    """

    def __init__(self) -> None:
        ordinary = _Turns(descriptors.limit() * 5 // 16)
        self._turns = {"low": ordinary, "normal": ordinary, "high": _Turns(descriptors.limit() // 16)}

    @asynccontextmanager
    async def turn(self, priority: Priority, server: str | None, note: QueueNote | None) -> AsyncIterator[None]:
        """`server` is `None` for a URL or a peer. A call that need not wait adds nothing to its run's journal."""
        turns = self._turns[priority]
        own = turns.to_server[server] if server else turns.elsewhere
        must_wait = own.locked() or turns.in_all.locked()
        if note and must_wait:
            note.save(True)
        async with own, turns.in_all:
            if note and (must_wait or note.is_set):
                await note.save(False)
            yield


class _Turns:
    def __init__(self, most: int) -> None:
        half = max(1, most // 2)
        self.in_all = asyncio.Semaphore(2 * half)
        self.elsewhere = asyncio.Semaphore(half)
        self.to_server = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(min(half, CALLS_TO_A_SERVER)))
