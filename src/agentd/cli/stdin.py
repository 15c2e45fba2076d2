"""A job's standard input: whether it is meant for the job, and how long to wait for it.

A job must read what is piped to it. It must not eat the lines of a `while read` loop around it, nor hang on a pipe that
its parent left open. Nothing marks which of these a pipe is, so this looks at who else holds it.
"""

import fcntl
import os
import select
import stat
import sys
import termios
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from agentd.base.errors import ConfigError
from agentd.base.units import show_duration
from agentd.cli import shells

GRACE = 1.0
"""Seconds for which a pipe is given to say something, if no program has it as its output."""
PATIENCE = 30.0
"""Seconds for which a program that feeds the pipe may be silent."""
_ADVICE = "Give --attach - to wait for it and read it all, or </dev/null to leave it out"

Warn = Callable[[str], None]


def read_piped(limit: int, warn: Warn, read_already: Iterable[Path] = ()) -> bytes:
    """What was piped or redirected to this job, up to one byte past the limit. Raises `ConfigError`."""
    mode = os.fstat(0).st_mode
    if any(map(shells.is_stdin, read_already)):
        return b""
    if stat.S_ISREG(mode):
        is_begun = os.lseek(0, 0, os.SEEK_CUR) > 0  # By a loop, whose other lines these are.
        return b"" if is_begun else read_all(limit)
    if not _is_pipe(mode) or (_is_ready(0) and not _bytes_waiting()):
        return b""
    if shells.may_be_reading_stdin():
        warn(f"stdin was not read, since the calling shell may be reading it, as a loop does. {_ADVICE}.")
        return b""
    if not _is_ready(GRACE) and not _has_producer():
        warn(f"stdin is open but sent nothing in {show_duration(GRACE)}, so it was not read. {_ADVICE}.")
        return b""
    return read_all(limit, PATIENCE)


def read_all(limit: int, patience: float | None = None) -> bytes:
    """Stdin to its end, or to one byte past the limit. Raises `ConfigError`."""
    content = bytearray()
    while len(content) <= limit:
        if not _is_ready(patience):
            raise ConfigError(f"stdin is still open, and has sent nothing for {show_duration(PATIENCE)}. {_ADVICE}.")
        try:
            if not (piece := os.read(0, limit + 1 - len(content))):
                break
        except OSError as error:
            raise ConfigError(f"stdin cannot be read: {error.strerror}.") from None
        content += piece
    return bytes(content)


def has_unread_data() -> bool:
    has_data = _is_pipe(os.fstat(0).st_mode) and (_bytes_waiting() > 0 or _has_producer())
    return has_data and not shells.may_be_reading_stdin()


def return_to_terminal() -> None:
    """Puts the terminal in place of a pipe or a file, so that a request can still be asked there."""
    mode = os.fstat(0).st_mode
    if sys.stderr.isatty() and (_is_pipe(mode) or stat.S_ISREG(mode)):
        with suppress(OSError):
            os.dup2(terminal := os.open("/dev/tty", os.O_RDONLY), 0)
            os.close(terminal)


def _is_pipe(mode: int) -> bool:
    """Node and ksh make their pipes of sockets."""
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _is_ready(seconds: float | None) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _bytes_waiting() -> int:
    with suppress(OSError):
        return int.from_bytes(fcntl.ioctl(0, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0


def _has_producer() -> bool:
    """Whether some program has the pipe as its stdout, as `curl` has in `curl URL | agentd`."""
    others = (each for each in Path("/proc").glob("[0-9]*") if each.name != str(os.getpid()))
    return any(shells.is_stdin(each / "fd/1") for each in others)
