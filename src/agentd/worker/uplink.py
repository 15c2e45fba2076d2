"""All that a worker tells its supervisor: heartbeats, each reply's text as it comes, and outcomes."""

import math
import sys
import time

from agentd.base import wire
from agentd.base.text import well_formed

TEXT_INTERVAL = 0.05
"""Text gathers for this long, so that a fast stream makes few frames."""


class Uplink:
    """The hub calls `tend`, so a beat proves that the calls can still run."""

    def __init__(self) -> None:
        self._unsent: dict[int, list[str]] = {}
        self._flush_at = math.inf
        self._beat_at = math.inf

    def say(self, placement: int, text: str) -> None:
        self._unsent.setdefault(placement, []).append(text)
        self._flush_at = min(self._flush_at, time.monotonic() + TEXT_INTERVAL)

    def send(self, placement: int, frame: wire.Up) -> None:
        """Any of the placement's text that has gathered goes first."""
        _write(_text_line(placement, "".join(self._unsent.pop(placement, ()))) + wire.encode_up(placement, frame))

    def tend(self, is_busy: bool) -> float:
        """Sends what is due, and returns when more will be. An idle worker does not beat."""
        now = time.monotonic()
        if self._flush_at <= now:
            self._flush()
        if self._beat_at <= now:
            self._beat_at = math.inf
            self.send(wire.NO_SEAT, wire.Heartbeat())
        self._beat_at = min(self._beat_at, now + wire.HEARTBEAT_INTERVAL) if is_busy else math.inf
        return min(self._flush_at, self._beat_at)

    def _flush(self) -> None:
        gathered, self._unsent, self._flush_at = self._unsent, {}, math.inf
        lines = []
        for placement, pieces in gathered.items():
            text = "".join(pieces)
            if "\ud800" <= text[-1:] < "\udc00":  # Its other half is to come.
                text, self._unsent[placement] = text[:-1], [text[-1]]
            lines.append(_text_line(placement, text))
        _write(b"".join(lines))


def _text_line(placement: int, text: str) -> bytes:
    return wire.encode_up(placement, wire.Text(well_formed(text))) if text else b""


def _write(lines: bytes) -> None:
    sys.stdout.buffer.write(lines)
    sys.stdout.buffer.flush()
