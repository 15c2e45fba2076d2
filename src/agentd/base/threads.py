"""Running blocking code beside a loop, where it may never return."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def on_a_thread(code: Callable[[], T]) -> T:
    """As `asyncio.to_thread`. But the thread is a daemon and in no pool, so one that is stuck holds nothing else up."""
    outcome: Future[tuple[T] | BaseException] = Future()  # Not every exception can be set on a future.
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result((code(),))
        except BaseException as error:
            outcome.set_result(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="agentd", daemon=True).start()
    if isinstance(result := await asyncio.wrap_future(outcome), BaseException):
        raise result
    return result[0]
