"""Where events go: JSON lines, plain text, or live progress on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from agentd.telemetry.log import Line, Sink


@contextmanager
def stderr_sink(log_format: str) -> Iterator[Sink]:
    terminal = sys.stderr.isatty()
    if log_format == "json" or (log_format == "auto" and not terminal):
        yield lambda line: _write(msgspec.json.encode(line))
    elif terminal:
        from agentd.telemetry.progress import Progress

        with Progress() as progress:
            yield progress.show
    else:
        yield _write_text


def _write_text(line: Line) -> None:
    from agentd.telemetry.prose import describe

    _write(f"{line['ts']} {line['level']:<5} {describe(line)}".encode())


def _write(line: bytes) -> None:
    with suppress(OSError):  # A log reader that went away must not end the agent.
        sys.stderr.buffer.write(line + b"\n")
        sys.stderr.buffer.flush()
