"""The children that work out heavy computations. None is started until there is one, and an idle one soon ends."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from agentd.process.child import Child
from agentd.process.kernel import Kernel, Program, python_environment

LINGER = 10.0
"""How long an idle child is kept, since starting one takes some tenths of a second."""
_PROGRAM = "from agentd.workflow.compute_process import main; main()"


class ComputePool:
    """Lends each child to one user at a time. With one for each core, and at least two, further users queue."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._room = asyncio.Semaphore(max(2, os.cpu_count() or 1))
        self._idle: dict[Child, tuple[AsyncExitStack, asyncio.TimerHandle]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def child(self) -> AsyncIterator[Child]:
        """The child is killed if the block is cancelled or fails. Raises `SpawnError`."""
        async with self._room:
            child, owner = self._take_idle() or await self._start()
            try:
                yield child
            except BaseException:
                self._end(owner)
                raise
            self._idle[child] = owner, asyncio.get_running_loop().call_later(LINGER, self._retire, child)

    async def close(self) -> None:
        for child in list(self._idle):
            self._retire(child)
        await asyncio.gather(*self._ending)

    def _take_idle(self) -> tuple[Child, AsyncExitStack] | None:
        for child in [each for each in self._idle if each.code is not None]:
            self._retire(child)
        if not self._idle:
            return None
        child, (owner, timer) = self._idle.popitem()
        timer.cancel()
        return child, owner

    async def _start(self) -> tuple[Child, AsyncExitStack]:
        program, owner = Program([sys.executable, "-P", "-c", _PROGRAM], python_environment()), AsyncExitStack()
        return await owner.enter_async_context(self._kernel.spawn(program, patience=0, grace=0)), owner

    def _retire(self, child: Child) -> None:
        owner, timer = self._idle.pop(child)
        timer.cancel()
        self._end(owner)

    def _end(self, owner: AsyncExitStack) -> None:
        self._ending.add(task := asyncio.create_task(owner.aclose()))
        task.add_done_callback(self._ending.discard)
