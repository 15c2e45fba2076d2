"""The log of a supervisor that has no terminal and no service manager. It never takes more than two files' room."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agentd.telemetry.log import Line, Sink

LARGEST = 10 * 2**20
_FOLLOW_INTERVAL = 0.2
_STDOUT, _STDERR = 1, 2


class LogFile:
    """`agentd.log` in an instance's folder. Once it is full it becomes `agentd.log.1`, in place of the last."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "agentd.log"
        self._older = folder / "agentd.log.1"

    def open(self) -> int:
        """A descriptor to append to. Raises `OSError`."""
        return os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def capture_output(self) -> None:
        """Makes it this process's stdout and stderr, so that even a crash's last words are in it."""
        descriptor = self.open()
        os.dup2(descriptor, _STDOUT)
        os.dup2(descriptor, _STDERR)
        os.close(descriptor)

    def bounding(self, sink: Sink) -> Sink:
        """Wraps a sink that writes to the captured stderr."""

        def write(line: Line) -> None:
            with suppress(OSError):  # As for any log, a full disk must not end the agent.
                status = os.fstat(_STDERR)
                if status.st_size >= LARGEST or not status.st_nlink:
                    if self._is_at_path(status):
                        self.path.replace(self._older)
                    self.capture_output()
            sink(line)

        return write

    def read(self, last: int | None, follows: Callable[[], bool] = lambda: False) -> Iterator[bytes]:
        """The `last` lines, or all. For as long as it `follows`, then each new one. Raises `OSError`."""
        file = self.path.open("rb")
        try:
            lines: deque[bytes] = deque(maxlen=last)
            with suppress(FileNotFoundError), self._older.open("rb") as older:
                lines.extend(older)
            lines.extend(_whole_lines(file))
            yield from lines
            while follows():
                is_replaced = self.path.exists() and not self._is_at_path(os.fstat(file.fileno()))
                yield from _whole_lines(file)
                if is_replaced:
                    file.close()
                    file = self.path.open("rb")
                else:
                    time.sleep(_FOLLOW_INTERVAL)
        finally:
            file.close()

    def _is_at_path(self, status: os.stat_result) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(status, self.path.stat())
        return False


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """One that is still being written is left for the next time."""
    while (line := file.readline()).endswith(b"\n"):
        yield line
    file.seek(-len(line), os.SEEK_CUR)
