"""Progress for long work, on stderr."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

import click

T = TypeVar("T")
_ON_A_TERMINAL, _IN_A_LOG = 0.2, 15.0
"""Seconds between updates."""


class Tally:
    """Says how much is done: in one line that is rewritten on a terminal, and otherwise in a line now and then."""

    def __init__(self, things: str) -> None:
        self._things = things
        self._is_terminal = sys.stderr.isatty()
        self._shown_at = time.monotonic()

    def show(self, done: int, total: int) -> None:
        if time.monotonic() - self._shown_at >= (_ON_A_TERMINAL if self._is_terminal else _IN_A_LOG):
            self._shown_at = time.monotonic()
            self.clear()
            click.echo(f"{done:,} of {total:,} {self._things}", err=True, nl=not self._is_terminal)

    def clear(self) -> None:
        """Call it before anything else is printed."""
        if self._is_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)

    def over(self, items: Sequence[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self.show(done, len(items))
            yield item
        self.clear()
