"""The library's async code, for a caller that is not async.

It runs on a loop in another thread, so it works whether or not the caller's thread has a loop of its own. That thread
is left to run the caller's callbacks, and to take Ctrl-C, which cancels the work and waits for it to clean up.
"""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future
from contextlib import aclosing, closing
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal

A = TypeVar("A")
T = TypeVar("T")

CallBack = Callable[[Callable[[A], Any], A], Awaitable[Any]]
"""Calls a callback of the caller's, which may be async, in the caller's own thread."""


async def call_here(callback: Callable[[A], Any], argument: A) -> Any:
    """The `CallBack` for a caller that is async."""
    result = callback(argument)
    return await result if inspect.isawaitable(result) else result


def wait_for(work: Callable[[CallBack[Any]], Awaitable[T]]) -> T:
    results: list[T] = []

    async def keeping_the_result(call_back: CallBack[Any]) -> None:
        results.append(await work(call_back))

    with closing(_errands_of(keeping_the_result)) as errands:
        for errand in errands:
            errand()
    return results[0]


def iterate(open_items: Callable[[], AsyncGenerator[T]]) -> Generator[T]:
    arrived: list[T] = []

    async def hand_over(call_back: CallBack[T]) -> None:
        async with aclosing(open_items()) as items:
            async for item in items:
                await call_back(arrived.append, item)

    with closing(_errands_of(hand_over)) as errands:
        for errand in errands:
            errand()
            while arrived:
                yield arrived.pop()


def _errands_of(work: Callable[[CallBack[Any]], Awaitable[None]]) -> Generator[Callable[[], None]]:
    """Starts the work, and yields each thing that it needs done in this thread. Closing it cancels the work."""
    errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    async def call_back(callback: Callable[[A], Any], argument: A) -> Any:
        outcome: Future[Any] = Future()
        errands.put(partial(_settle, outcome, partial(callback, argument)))
        result = await asyncio.wrap_future(outcome)
        return await result if inspect.isawaitable(result) else result

    with start_blocking_portal(name="agentd") as portal:
        working = portal.start_task_soon(work, call_back)
        working.add_done_callback(lambda _: errands.put(None))
        yield from iter(errands.get, None)
        working.result()


def _settle(outcome: Future[Any], call: Callable[[], Any]) -> None:
    """If the call raises, so does this, and the work is cancelled."""
    if outcome.set_running_or_notify_cancel():
        outcome.set_result(call())
