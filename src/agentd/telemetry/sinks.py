"""Where events go: JSON lines, plain text, or live progress on a terminal."""

import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from agentd.telemetry.log import Line, Sink

PATIENCE = 2.0
MAX_BACKLOG = 4 * 2**20


@contextmanager
def stderr_sink(log_format: str) -> Iterator[Sink]:
    """The sink still works after the block, which only ends the live display."""
    terminal = sys.stderr.isatty()
    if log_format == "json" or (log_format == "auto" and not terminal):
        yield Outlet(sys.stderr.fileno(), msgspec.json.encode).write
    elif terminal:
        from agentd.telemetry.progress import Progress

        with Progress() as progress:
            yield progress.show
    else:
        yield Outlet(sys.stderr.fileno(), _as_text).write


class Outlet:
    """Writes whole lines in order. A reader that stalls or goes away can neither hang nor end the agent.

    A stall is waited out once, for `PATIENCE`. Lines then queue, and past `MAX_BACKLOG` they are dropped:
    the next line that fits says how many.
    """

    def __init__(self, descriptor: int, encode: Callable[[Line], bytes]) -> None:
        self._descriptor = descriptor
        self._encode = encode
        self._backlog = bytearray()
        self._dropped = 0

    def write(self, line: Line) -> None:
        last = line["event"] == "proc.exit"
        patience = PATIENCE if last or not self._backlog else 0
        self._flush(0)
        if len(self._backlog) > MAX_BACKLOG and not last:
            self._dropped += 1
            return
        if self._dropped:
            line, self._dropped = line | {"dropped_lines": self._dropped}, 0
        self._backlog += self._encode(line) + b"\n"
        self._flush(patience)

    def _flush(self, patience: float) -> None:
        try:
            while self._backlog and select.select([], [self._descriptor], [], patience)[1]:
                # A pipe that is ready takes this much without blocking.
                del self._backlog[: os.write(self._descriptor, self._backlog[: select.PIPE_BUF])]
        except OSError:
            self._backlog.clear()


def _as_text(line: Line) -> bytes:
    from agentd.telemetry.prose import describe

    return f"{line['ts']} {line['level']:<5} {line['run_id']} {line['agent_id']}: {describe(line)}".encode()
