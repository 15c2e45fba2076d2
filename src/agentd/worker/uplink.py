"""All that a worker tells its supervisor: heartbeats, the reply's text as it comes, and outcomes.

It runs on a signal, not a thread, so a beat proves that the main thread can still run.
"""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from agentd.base import wire
from agentd.base.text import well_formed

TEXT_INTERVAL = 0.05
"""Text gathers for this long, so that a fast stream makes few frames."""


class OutOfTime(BaseException):
    """Not an `Exception`, so that no retry can swallow it."""


class Uplink:
    def __init__(self) -> None:
        self._deadline = 0.0
        self._wants_text = False
        self._unsent: list[str] = []

    @contextmanager
    def waiting(self, seconds_left: float, wants_text: bool) -> Iterator[None]:
        """Beats until the block ends, and interrupts it when the time is up."""
        self._deadline, self._wants_text = time.monotonic() + seconds_left, wants_text
        signal.signal(signal.SIGALRM, self._beat)
        self._arm(wire.HEARTBEAT_INTERVAL)
        try:
            yield
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            signal.setitimer(signal.ITIMER_REAL, 0)

    def say(self, text: str) -> None:
        if self._wants_text:
            self._unsent.append(text)
            if signal.getitimer(signal.ITIMER_REAL)[0] > TEXT_INTERVAL:
                self._arm(TEXT_INTERVAL)

    def send(self, frame: wire.Up) -> None:
        """Any text that has gathered goes first."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])  # No beat inside another frame.
        try:
            text = "".join(self._unsent)
            self._unsent.clear()
            if isinstance(frame, wire.Heartbeat) and "\ud800" <= text[-1:] < "\udc00":  # Its other half is to come.
                self._unsent.append(text[-1])
                text = text[:-1]
            frames = [wire.Text(well_formed(text)), frame] if text else [frame]
            sys.stdout.buffer.write(b"".join(map(wire.encode, frames)))
            sys.stdout.buffer.flush()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _arm(self, seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, min(max(self._deadline - time.monotonic(), 0.001), seconds))

    def _beat(self, *_: object) -> None:
        if time.monotonic() >= self._deadline:
            raise OutOfTime
        self.send(wire.Heartbeat())
        self._arm(wire.HEARTBEAT_INTERVAL)
