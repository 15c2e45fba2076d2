"""Reading the text files that users write."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from agentd.base.errors import ConfigError
from agentd.base.units import show_size

MAX_FILE = 10 * 2**20
CURLY = ("\u201c", "\u2018")
"""The opening quotes that word processors put in place of straight ones."""
_TRACKED: ContextVar[tuple[list[Path], ...]] = ContextVar("tracked", default=())


def folder_of(path: Path) -> Path:
    """What the paths in a file are relative to. A pipe has no folder of its own."""
    return path.absolute().parent if path.is_file() else Path.cwd()


@contextmanager
def tracking() -> Iterator[list[Path]]:
    """Gathers each path that is read, or `track`ed, in the block."""
    token = _TRACKED.set((*_TRACKED.get(), paths := list[Path]()))
    try:
        yield paths
    finally:
        _TRACKED.reset(token)


def track(path: Path) -> None:
    for paths in _TRACKED.get():
        paths.append(path.absolute())


def read_file(path: Path) -> str:
    track(path)
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path))
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None


def read_stream(stream: BinaryIO, name: str) -> str:
    """UTF-8 text, without its byte-order mark and with every line ending as a newline."""
    data = stream.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise ConfigError(f"{name}: is over the limit of {show_size(MAX_FILE)}.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{name}:{line}: is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise ConfigError(f"{name}: holds NUL bytes, as UTF-16 and binary files do. Save it as UTF-8.")
    return text
