"""What each turn of a conversation starts from: the transcript that the last one left.

Every turn's records hold all that came before it. So that this costs only what is new, the transcript is saved in
blocks, which later turns refer to again. Small blocks merge into larger ones, so there are never many.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import msgspec

from agentd.base import large
from agentd.base.large import Vetted
from agentd.base.messages import Message, attached_to
from agentd.base.outcomes import History
from agentd.journal.summary import RunSummary
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.turn_transcripts import transcript_after
from agentd.workflow.node import TURN
from agentd.workflow.state import Run

_MOST_KEPT = 64
"""Conversations in memory. Any other is read from the store at its next turn."""
_BASE = 4

Span = tuple[int, int]
Blocks = dict[Span, tuple[str, ...]]


@dataclass(frozen=True)
class _Kept:
    """A conversation as one of its turns left it."""

    turn: str
    history: History
    markers: frozenset[str]
    """The redactor's at the time. It makes a new set whenever it learns a secret."""
    blocks: Blocks
    """The digests of the blocks in the store, which hold the messages of `saved`."""
    saved: Vetted | None


class Histories:
    """Gives each turn its conversation's history, and keeps those of the latest conversations at hand."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._kept: dict[str, _Kept] = {}
        runs.journal.on_drop.append(self._drop_all)
        runs.on_mirror.append(self._on_mirror)

    def note_end(self, conversation: str, turn: Run) -> None:
        if (old := self._kept.get(conversation)) and turn.node(TURN).transcript:
            self._kept[conversation] = _Kept(turn.id, _history_after(turn), old.markers, old.blocks, old.saved)

    async def after(self, conversation: str, last: str, turn: str) -> History:
        """The history for `turn`, which follows the turn `last`."""
        journal, redactor = self._runs.journal, self._runs.redactor
        old = self._drop(conversation)
        if old and old.turn == last and old.markers is redactor.markers and await journal.summary(last):
            history = old.history
        elif records := await journal.read(last):
            old, history = None, redactor.with_markers(_history_after(Run.fold(last, records)))
        else:  # It was pruned.
            return History()
        blocks, saved = self._save(turn, history.messages[1:], old)
        self._kept[conversation] = _Kept("", history, redactor.markers, blocks, saved)
        if len(self._kept) > _MOST_KEPT:
            self._drop(next(iter(self._kept)))
        return history

    def _save(self, turn: str, said: tuple[Message, ...], old: _Kept | None) -> tuple[Blocks, Vetted | None]:
        """Stages the blocks that are new. The system's message is in none, since each turn writes its own."""
        goes_on = old and old.saved and said[: len(old.saved.value)] == old.saved.value  # Or else it was compacted.
        known, blocks, new = old.blocks if old and goes_on else {}, Blocks(), dict[str, str]()
        for start, end in _spans(len(said)):
            if (digests := known.get((start, end))) is None:
                pieces = _pieces(said[start:end], b"," if start else b"")
                digests = tuple(hashlib.sha256(each).hexdigest() for each in pieces)
                new |= zip(digests, (each.decode() for each in pieces), strict=True)
            blocks[start, end] = digests
        if not blocks:
            return blocks, None
        if new:
            self._runs.journal.add_blobs(turn, new)
        large.remember_messages(saved := Vetted(said[: len(said) - len(said) % _BASE], (*chain(*blocks.values()),)))
        return blocks, saved

    def _on_mirror(self, old: RunSummary | None, new: RunSummary | None) -> None:
        """Forgets the transcript of a turn that another replica has retried, since it will leave another."""
        if new and (kept := self._kept.get(new.lineage.conversation)) and kept.turn == new.id:
            self._drop(new.lineage.conversation)

    def _drop_all(self) -> None:
        """A pass that was dropped may have ended a turn, or staged blocks, that the store never got."""
        for conversation in list(self._kept):
            self._drop(conversation)

    def _drop(self, conversation: str) -> _Kept | None:
        if (old := self._kept.pop(conversation, None)) and old.saved:
            large.forget_messages(old.saved)
        return old


def _pieces(block: tuple[Message, ...], separator: bytes) -> list[bytes]:
    """A block's text. Each attachment is a piece by itself, so that it is the blob that the store already has."""
    pieces, rest = list[bytes](), separator + msgspec.json.encode(block)[1:-1]
    for file in chain(*map(attached_to, block)):
        before, data, rest = rest.partition(msgspec.json.encode(file.data))
        pieces += before, data
    return [*pieces, rest]


def _spans(count: int) -> Iterator[Span]:
    """Blocks for the first of that many messages, the longest first. Fewer than `_BASE` are left over."""
    start, size = 0, _BASE
    while size * _BASE <= count:
        size *= _BASE
    while size >= _BASE:
        while start + size <= count:
            yield start, (start := start + size)
        size //= _BASE


def _history_after(run: Run) -> History:
    messages, began_with = transcript_after(run), run.node(f"{TURN}/turn").outcome
    earlier = began_with if isinstance(began_with, History) else History()
    count = len(earlier.messages)
    new = messages[count:] if messages[1:count] == earlier.messages[1:] else messages
    return History(messages, run.provenance.label_of_transcript(new, earlier.provenance))
