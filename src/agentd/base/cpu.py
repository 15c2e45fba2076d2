"""Bounding work that never yields, such as matching a regular expression from outside.

Only the main thread can be interrupted, and a supervisor does such work there. On another, as when a caller's own
program runs a test case, the work has no bound.
"""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType


class Overrun(BaseException):
    """Ends a `trial`. It is no `Exception`, so that the work cannot take it for a failure of its own."""


def cpu_limit(seconds: float) -> AbstractContextManager[None]:
    """Raises `TimeoutError` inside the block once it has used this much CPU time."""
    return _interrupted(seconds, TimeoutError)


def trial(seconds: float) -> AbstractContextManager[None]:
    """Raises `Overrun` inside the block once it has used this much CPU time."""
    return _interrupted(seconds, Overrun)


@contextmanager
def _interrupted(seconds: float, error: type[BaseException]) -> Iterator[None]:
    """Within another limit, only that one counts."""

    def expire(_: int, frame: FrameType | None) -> None:
        # An import that was cut short would leave its module broken.
        if not any(each.f_code.co_name == "_find_and_load" for each, _ in traceback.walk_stack(frame)):
            raise error("it takes too long to check")

    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_VIRTUAL)[1]:
        yield
        return
    previous = signal.signal(signal.SIGVTALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
