"""All that a worker tells its supervisor: heartbeats, each reply's text as it comes, and outcomes."""

import os
import sys
import threading
import time

from agentd.base import wire
from agentd.base.text import well_formed

TEXT_INTERVAL = 0.05
"""Text gathers for this long, so that a fast stream makes few frames."""


class Uplink:
    """Any thread may `say` and `send`. The main thread calls `tend`, so a beat proves that it can still run."""

    def __init__(self) -> None:
        self.alarm, self._bell = os.pipe()
        """Becomes readable when there is new text to `tend`."""
        os.set_blocking(self._bell, False)
        self._lock = threading.Lock()
        self._unsent: dict[int, list[str]] = {}
        self._flush_at: float | None = None
        self._beat_at = 0.0

    def say(self, seat: int, text: str) -> None:
        with self._lock:
            self._unsent.setdefault(seat, []).append(text)
            if self._flush_at is None:
                self._flush_at = time.monotonic() + TEXT_INTERVAL
                os.write(self._bell, b".")

    def send(self, seat: int, frame: wire.Up) -> None:
        """Any of the seat's text that has gathered goes first."""
        line = wire.encode_up(seat, frame)
        with self._lock:
            self._write(_text_line(seat, "".join(self._unsent.pop(seat, ()))) + line)

    def tend(self, is_busy: bool) -> float | None:
        """Sends what is due, and returns the seconds until more may be. An idle worker does not beat."""
        now = time.monotonic()
        with self._lock:
            if self._flush_at is not None and self._flush_at <= now:
                self._flush()
            if not is_busy or not self._beat_at:
                self._beat_at = now + wire.HEARTBEAT_INTERVAL if is_busy else 0.0
            elif self._beat_at <= now:
                self._beat_at = now + wire.HEARTBEAT_INTERVAL
                self._write(wire.encode_up(wire.NO_SEAT, wire.Heartbeat()))
            return min((due - now for due in (self._flush_at, self._beat_at) if due), default=None)

    def _flush(self) -> None:
        gathered, self._unsent, self._flush_at = self._unsent, {}, None
        lines = []
        for seat, pieces in gathered.items():
            text = "".join(pieces)
            if "\ud800" <= text[-1:] < "\udc00":  # Its other half is to come.
                text, self._unsent[seat] = text[:-1], [text[-1]]
            lines.append(_text_line(seat, text))
        self._write(b"".join(lines))

    def _write(self, lines: bytes) -> None:
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()


def _text_line(seat: int, text: str) -> bytes:
    return wire.encode_up(seat, wire.Text(well_formed(text))) if text else b""
