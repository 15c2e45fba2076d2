"""Drafts: the replies that models are still writing, and the pieces in which they arrive."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from agentd.base.outcomes import Reply
from agentd.base.redaction import Redactor, StreamRedactor
from agentd.base.values import Value
from agentd.base.wire import Setback

DraftNews = str | Setback | Reply
"""More of a draft's text, a setback that takes it all back, or the reply that ends it."""


class Pulse(NamedTuple):
    """When a model call last gave news, which may be the `error` of an attempt and the `delay` before the next."""

    at: float
    error: str = ""
    delay: float = 0


class Piece(Value, frozen=True):
    """The draft at `key` is its first `at` characters, and then `text`. A fleet stores it: never rename a field."""

    run: str
    key: str
    at: int
    text: str
    pulse: Pulse


class Draft(NamedTuple):
    """What there is of a reply so far, and its latest news."""

    text: str
    pulse: Pulse


@dataclass
class _Writing:
    """A draft that this process is hearing."""

    pulse: Pulse
    redactor: StreamRedactor
    texts: list[str] = field(default_factory=list)
    length: int = 0


class Drafts:
    """The drafts of this process's model calls. Their text is redacted before it is kept or passed on."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._writing: dict[tuple[str, str], _Writing] = {}

    def hear(self, run: str, key: str, news: DraftNews) -> Piece | None:
        """A secret may arrive in pieces, so the last words are held back until more follow, or the reply is whole."""
        pulse = Pulse(time.time())
        if isinstance(news, Setback):
            self.forget(run, key)
            pulse = Pulse(pulse.at, self._redactor.with_markers(news.error), news.delay or 0)
        writing = self._writing.setdefault((run, key), _Writing(pulse, StreamRedactor(self._redactor)))
        text = writing.redactor.add(news) if isinstance(news, str) else writing.redactor.flush()
        if isinstance(news, Reply) and not text:
            return None
        piece = Piece(run, key, writing.length, text, pulse)
        writing.texts.append(text)
        writing.pulse, writing.length = pulse, writing.length + len(text)
        return piece

    def get(self, run: str, keys: Iterable[str]) -> dict[str, Draft]:
        found = {key: self._writing[run, key] for key in keys if (run, key) in self._writing}
        return {key: Draft("".join(each.texts), each.pulse) for key, each in found.items()}

    def forget(self, run: str, key: str) -> None:
        self._writing.pop((run, key), None)

    def forget_run(self, run: str) -> None:
        self._writing = {place: each for place, each in self._writing.items() if place[0] != run}


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """The same in fewer pieces: one that goes on from the last of its draft becomes part of that."""
    done: list[Piece] = []
    latest: dict[tuple[str, str], int] = {}
    for piece in pieces:
        place = latest.get((piece.run, piece.key))
        if place is not None and piece.at and piece.at == done[place].at + len(done[place].text):
            done[place] = Piece(piece.run, piece.key, done[place].at, done[place].text + piece.text, piece.pulse)
        else:
            latest[piece.run, piece.key] = len(done)
            done.append(piece)
    return done


def drafts_of(pieces: Iterable[Piece]) -> dict[str, Draft]:
    """What the pieces of one run come to. A draft that lacks one of them ends before the gap."""
    drafts: dict[str, Draft] = {}
    for piece in joined(pieces):
        before = drafts[piece.key].text if piece.key in drafts else ""
        drafts[piece.key] = Draft(before if piece.at > len(before) else before[: piece.at] + piece.text, piece.pulse)
    return drafts
