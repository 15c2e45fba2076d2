"""A sheet of rows that open, fetch the rest of a long text, or lead elsewhere, as a transcript's do."""

import textwrap
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text
from textual.message import Message

from agentd.runtime.control import ops
from agentd.runtime.runs.page_views import Excerpt, TextPlace
from agentd.ui.terminal.look import BLUE, one_line, plain
from agentd.ui.terminal.sheet import Block, Picker

_PIECE = 600
_LINES_IN_A_PIECE = 6


@dataclass(frozen=True)
class Fold:
    """Opens or closes the rows below."""

    key: Hashable


@dataclass(frozen=True)
class ShowRun:
    """Opens another run."""

    run: str


@dataclass(frozen=True)
class ShowTranscript:
    """Opens an agent's transcript, from the entry at `offset`."""

    key: str = ""
    offset: int | None = None


@dataclass(frozen=True)
class ShowStep:
    """Opens one pass of a step, with a page of the passes in that `state`."""

    key: str
    state: str | None = None
    offset: int = 0


@dataclass(frozen=True)
class RetryFrom:
    """Retries the run from that step."""

    step: str


@dataclass(frozen=True)
class Download:
    """Saves an artifact."""

    artifact: str


Action = Fold | TextPlace | ShowRun | ShowTranscript | ShowStep | RetryFrom | Download
"""What Enter does on a row. A `TextPlace` fetches more of that text."""


class Row(NamedTuple):
    """One stop of the cursor."""

    key: Hashable
    text: Text
    indent: int = 0
    action: Action | None = None


def link(key: Hashable, label: str, action: Action, indent: int = 0) -> Row:
    return Row(key, one_line((f"→ {label}", BLUE)), indent, action)


def passage(key: Hashable, text: str, indent: int = 0, style: str = "") -> Iterator[Row]:
    """In pieces that fit any screen, so that the cursor can reach every line."""
    lines = [
        piece
        for line in text.rstrip().split("\n")
        for piece in (textwrap.wrap(line, _PIECE, replace_whitespace=False) if len(line) > _PIECE else [line])
    ]
    piece: list[str] = []
    for at, line in enumerate(lines, 1):
        piece.append(line)
        if at == len(lines) or len(piece) == _LINES_IN_A_PIECE or sum(map(len, piece)) >= _PIECE // 2:
            yield Row((key, at), plain("\n".join(piece), style), indent)
            piece = []


class Outline(Picker):
    """A picker of rows. It remembers which are open, and the long texts that have been fetched."""

    @dataclass
    class Chosen(Message):
        """Enter was pressed on a row that has this action."""

        action: Action

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._flipped: set[Hashable] = set()
        self._is_all_unfolded = False
        self._fetched: dict[TextPlace, ops.TextPage] = {}

    def show_rows(self, rows: Iterable[Row]) -> None:
        self.show([Block(row.key, _drawn, row) for row in rows])

    def forget(self) -> None:
        self._flipped, self._fetched = set(), {}

    def is_open(self, key: Hashable, at_first: bool = False) -> bool:
        return (at_first or self._is_all_unfolded) != (key in self._flipped)

    def fold(self, key: Hashable) -> None:
        self._flipped ^= {key}

    def fold_all(self) -> None:
        self._is_all_unfolded, self._flipped = not self._is_all_unfolded, set()

    def fetched_of(self, place: TextPlace) -> int:
        return len(self._fetched[place].text) if place in self._fetched else 0

    def add_text(self, place: TextPlace, offset: int, page: ops.TextPage) -> None:
        before = self._fetched[place].text[:offset] if place in self._fetched else ""
        self._fetched[place] = ops.TextPage(before + page.text, page.length, page.next)

    def excerpt(self, key: Hashable, excerpt: Excerpt, indent: int = 0, style: str = "") -> Iterator[Row]:
        """As much as is known of a text, and a row that fetches more."""
        known = self._fetched.get(excerpt.whole) if excerpt.whole else None
        if text := known.text if known else excerpt.text:
            yield from passage(key, text, indent, style)
        if excerpt.whole and not (known and known.next is None):
            label = f"Show more, of {known.length:,} characters" if known else "Show all"
            yield link((key, "more", len(text)), label, excerpt.whole, indent)

    def on_picker_picked(self, event: Picker.Picked) -> None:
        event.stop()
        if self.chosen and (action := self.chosen.value.action):
            self.post_message(self.Chosen(action))


def _drawn(row: Row) -> RenderableType:
    return Padding(row.text, (0, 0, 0, row.indent))
