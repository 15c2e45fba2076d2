"""The children that work out heavy computations. None is started until there is one, and an idle one soon ends."""

import asyncio
import os
import pickle
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple

import msgspec

from agentd.base.pacing import Pace
from agentd.base.pieces import Joiner, split
from agentd.base.values import Json
from agentd.process.child import Child, SpawnError
from agentd.process.kernel import Kernel, Program, python_environment
from agentd.runtime.effects.compute_process import LENGTH, Order, Report

LINGER = 10.0
"""How long an idle child is kept, since starting one takes some tenths of a second."""
_PROGRAM = "from agentd.runtime.effects.compute_process import main; main()"
_MOST_UNSENT, _RECHECK = 2**20, 0.005
"""A pipe's buffer is copied whole whenever it has to grow, so it is kept short."""


class NoAnswer(Exception):
    """No child could be started, or it ended before it had answered."""


class Shortage(NoAnswer):
    """The machine is out of processes, descriptors or memory, so a child may start later."""


class Answer(NamedTuple):
    """What a child made of an order. Each blob that the report names must be read."""

    report: Report
    value: Json
    next_blob: Callable[[], Awaitable[bytes]]


class ComputePool:
    """Lends each child to one user at a time. With one for each core, and at least two, further users queue."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._room = asyncio.Semaphore(max(2, os.cpu_count() or 1))
        self._idle: dict[Child, tuple[AsyncExitStack, asyncio.TimerHandle]] = {}
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def answer(self, order: Order, argument: Json) -> AsyncIterator[Answer]:
        """Cancelling it kills the child. Raises `NoAnswer`."""
        async with self._child() as child:
            pace, joiner = Pace(), Joiner()
            _write(child, pickle.dumps(order))
            for piece in split([argument]):
                _write(child, piece)
                await pace.step()
                while child.unsent > _MOST_UNSENT:
                    await asyncio.sleep(_RECHECK)
            _write(child, b"")
            report = msgspec.json.decode(await _receive(child), type=Report)
            while piece := await _receive(child):
                joiner.add(piece)
                await pace.step()
            yield Answer(report, joiner.items[0] if joiner.items else argument, partial(_receive, child))

    async def call(self, function: Callable[[Json], Json], argument: Json) -> Json:
        """The function's result. If no child gives one, it is called here, since what it works on must not be lost."""
        with suppress(NoAnswer):
            async with self.answer(Order(function), argument) as answer:
                if not answer.report.failure:
                    return answer.value
        return function(argument)

    def retire_idle(self) -> None:
        for child in list(self._idle):
            self._retire(child)

    async def close(self) -> None:
        self.retire_idle()
        await asyncio.gather(*self._ending)

    @asynccontextmanager
    async def _child(self) -> AsyncIterator[Child]:
        async with self._room:
            child, owner = self._take_idle() or await self._start()
            try:
                yield child
            except BaseException:
                self._end(owner)
                raise
            self._idle[child] = owner, asyncio.get_running_loop().call_later(LINGER, self._retire, child)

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
        try:
            return await owner.enter_async_context(self._kernel.spawn(program, patience=0, grace=0)), owner
        except SpawnError as error:
            if error.is_shortage:
                raise Shortage(str(error)) from None
            raise NoAnswer(f"cannot start a process to compute it: {error}") from None

    def _retire(self, child: Child) -> None:
        owner, timer = self._idle.pop(child)
        timer.cancel()
        self._end(owner)

    def _end(self, owner: AsyncExitStack) -> None:
        self._ending.add(task := asyncio.create_task(owner.aclose()))
        task.add_done_callback(self._ending.discard)


def _write(child: Child, message: bytes) -> None:
    child.write(LENGTH.pack(len(message)) + message)


async def _receive(child: Child) -> bytes:
    try:
        return await child.stdout.readexactly(*LENGTH.unpack(await child.stdout.readexactly(LENGTH.size)))
    except asyncio.IncompleteReadError:
        await child.exited.wait()
        last_words = (await child.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
        raise NoAnswer(f"the process that computed it {child.fate}" + (last_words and f": {last_words}")) from None
