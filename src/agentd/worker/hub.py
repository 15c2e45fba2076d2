"""The scheduler of a worker's greenlets.

Each call is straight-line code on a greenlet, which waits here for a descriptor or a time. That takes a fraction of a
thread's memory, none of the machine's threads, and can be stopped wherever it waits.
"""

import math
import selectors
import time
from collections.abc import Callable

from greenlet import getcurrent, greenlet


class Hub:
    """Make it, and `run` it, on the main greenlet. An error in any other ends `run`."""

    def __init__(self) -> None:
        self._main = getcurrent()
        self._selector = selectors.DefaultSelector()
        self._due: dict[greenlet, float] = {}
        self._soonest = math.inf
        """No wait is due before this. It may be that none is due then either."""

    def start(self, work: Callable[[], None]) -> None:
        """From the main greenlet, runs `work` until it first waits. To stop it there, `throw` into its greenlet."""
        greenlet(work).switch()

    def wait_for(self, descriptor: int, event: int, seconds: float | None) -> None:
        """Raises `TimeoutError`. It always lets the others run, so a fast stream starves nobody."""
        self._selector.register(descriptor, event, getcurrent())
        try:
            if not self._pause(seconds):
                raise TimeoutError("timed out")
        finally:
            self._selector.unregister(descriptor)

    def sleep(self, seconds: float) -> None:
        self._pause(seconds)

    def run(self, inlet: int, on_readable: Callable[[], bool], tend: Callable[[], float]) -> None:
        """Until `on_readable`, which reads `inlet`, returns false. `tend` returns when it next must be called."""
        self._selector.register(inlet, selectors.EVENT_READ)
        while True:
            wake_at, now = min(tend(), self._soonest), time.monotonic()
            for key, _ in self._selector.select(None if wake_at == math.inf else min(wake_at - now, 3600)):
                if key.data is None and not on_readable():
                    return
                if key.data in self._due:  # Otherwise it has just been stopped.
                    key.data.switch(True)
                    tend()
            if self._soonest <= now:  # By the time before that look, so that nothing times out for our own slowness.
                self._expire(now)

    def _pause(self, seconds: float | None) -> bool:
        """Returns false if the time ran out."""
        due = self._due[getcurrent()] = math.inf if seconds is None else time.monotonic() + seconds
        self._soonest = min(self._soonest, due)
        try:
            return bool(self._main.switch())
        finally:
            del self._due[getcurrent()]

    def _expire(self, now: float) -> None:
        for late in [each for each, due in self._due.items() if due <= now]:
            late.switch(False)
        self._soonest = min(self._due.values(), default=math.inf)
