"""Bounding work that never yields, such as matching a regular expression from outside."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raises `TimeoutError` inside the block once it has used this much CPU time. Main thread only."""

    def expire(*_: object) -> NoReturn:
        raise TimeoutError("it takes too long to check")

    previous = signal.signal(signal.SIGVTALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
