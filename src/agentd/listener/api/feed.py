"""The feed: what has just happened, as numbered server-sent events.

The latest are kept in one bounded ring, which each reader follows at its own pace. Nothing waits for a reader. One that
falls off the ring's end, or whose number is from before a restart, is told to `reset`.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec

from agentd.base.effects import AskPerson
from agentd.base.events import Abandoned, Record, Resolved
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.base.wire import Setback
from agentd.journal.summary import RunSummary
from agentd.listener.api.holdups import Pulse
from agentd.listener.api.transcript import is_said_to_caller
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control.ports import Engine
from agentd.runtime.runs.summaries import flattened, run_info
from agentd.runtime.runs.views import Delta, FeedEvent, Recorded, Reset, RunChanged

MOST_KEPT = 20_000
MOST_BYTES_KEPT = 8 * 2**20
_BATCH = 500
_GATHER = 0.05
_PING_INTERVAL = 15
_LONGEST_TEXT = 2000
_LONGEST_LIST = 20


class _Entry(NamedTuple):
    """One event of the feed, encoded."""

    owner: str
    whole: bytes
    for_owner: bytes
    """What a principal who sees only its own is told of it."""
    changes_requests: bool = False
    """An approver is told only this, as a `reset`."""


class Feed:
    """The latest events of an instance, and the replies that are still being written."""

    def __init__(self, engine: Engine) -> None:
        self.seq = time.time_ns() // 1000
        """Of the latest event. Starting from the clock, no two supervisors give out the same."""
        self._runs = engine.instance.runs
        self._redactor = engine.instance.log.redactor
        self._ring: deque[_Entry] = deque()
        self._bytes = 0
        self._news = asyncio.Event()
        self._drafts: dict[str, dict[str, list[str]]] = {}
        self._lengths: dict[tuple[str, str], int] = {}
        self._held_back: dict[tuple[str, str], str] = {}
        self._pulses: dict[tuple[str, str], Pulse] = {}
        self._asking = {summary.id for summary in self._runs.live.values() if _is_asking(summary)}
        """The runs that have an open request."""
        self._is_closed = False
        engine.observe(self._on_saved)
        engine.overhear(self._on_text)

    def drafts(self, run: str) -> dict[str, str]:
        """The replies that are still being written, by key."""
        return {key: "".join(pieces) for key, pieces in self._drafts.get(run, {}).items()}

    def pulses(self, run: str) -> dict[str, Pulse]:
        """The latest news of each of those replies."""
        return {key: self._pulses[run, key] for key in self._drafts.get(run, {})}

    async def follow(self, after: int | None, who_now: Callable[[], Principal]) -> AsyncIterator[bytes]:
        seen = self.seq if after is None else after
        yield b"retry: 1000\n\n" + (_framed(Reset(seen)) if after is None else b"")
        with suppress(Denied):
            while not self._is_closed:
                who = who_now()
                if not 0 <= (behind := self.seq - seen) <= len(self._ring):
                    seen = self.seq
                    yield _framed(Reset(seen))
                elif behind:
                    batch = list(islice(reversed(self._ring), max(0, behind - _BATCH), behind))[::-1]
                    seen += len(batch)
                    yield _told_to(who, batch, seen)
                    is_caught_up = len(batch) < _BATCH
                    await asyncio.sleep(_GATHER if is_caught_up else 0)
                elif not await self._has_news():
                    yield b": ping\n\n"

    def close(self) -> None:
        self._is_closed = True
        self._news.set()

    def wake(self) -> None:
        self._news.set()
        self._news.clear()

    async def _has_news(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_PING_INTERVAL):
                return await self._news.wait()
        return False

    def _on_saved(self, summaries: list[RunSummary], records: list[tuple[RunSummary, Record]]) -> None:
        for summary, record in records:
            if isinstance(record.event, Resolved | Abandoned):
                self._forget_draft(summary.id, record.event.key)
            event = flattened(summary.id, record)
            outline: dict[str, Json] = {name: event[name] for name in ("ts", "type", "key") if name in event}
            about = self._next_about(summary)
            self._add(summary, Recorded(*about, _clipped(event)), Recorded(*about, outline))
        for summary in summaries:
            changed = RunChanged(*self._next_about(summary), run_info(summary, self._runs))
            was_asking = summary.id in self._asking
            if _is_asking(summary):
                self._asking.add(summary.id)
            else:
                self._asking.discard(summary.id)
            self._add(summary, changed, changed, changes_requests=was_asking or summary.id in self._asking)

    def _on_text(self, run: str, key: str, news: str | Setback) -> None:
        """A secret may arrive in pieces, so what could be the start of one is held back."""
        if (summary := self._runs.live.get(run)) is None:
            return
        if isinstance(news, Setback):
            self._forget_draft(run, key)
            text, pulse = "", Pulse(time.time(), self._redactor.with_markers(news.error), news.delay or 0)
        else:
            text, pulse = news, Pulse(time.time())
        self._pulses[run, key] = pulse
        text = self._redactor.with_markers(self._held_back.get((run, key), "") + text)
        cut, at = len(text) - self._redactor.unfinished(text), self._lengths.get((run, key), 0)
        self._held_back[run, key], self._lengths[run, key] = text[cut:], at + cut
        self._drafts.setdefault(run, {}).setdefault(key, []).append(text[:cut])
        delta = Delta(*self._next_about(summary), key, at, text[:cut])
        self._add(summary, delta, delta if is_said_to_caller(summary, key) else None)

    def _forget_draft(self, run: str, key: str) -> None:
        if self._drafts.get(run, {}).pop(key, None) is not None:
            del self._lengths[run, key], self._held_back[run, key], self._pulses[run, key]
            if not self._drafts[run]:
                del self._drafts[run]

    def _next_about(self, summary: RunSummary) -> tuple[int, str, str | None]:
        """The fields with which the next event begins, if it is about this run."""
        return self.seq + 1, summary.id, summary.lineage.conversation or None

    def _add(
        self, summary: RunSummary, whole: FeedEvent, for_owner: FeedEvent | None, *, changes_requests: bool = False
    ) -> None:
        self.seq = whole.seq
        entry = _Entry(summary.lineage.owner, _framed(whole), b"", changes_requests)
        if entry.owner and for_owner:
            entry = entry._replace(for_owner=entry.whole if for_owner is whole else _framed(for_owner))
        self._ring.append(entry)
        self._bytes += len(entry.whole)
        while len(self._ring) > MOST_KEPT or self._bytes > MOST_BYTES_KEPT:
            self._bytes -= len(self._ring.popleft().whole)
        self.wake()


def _is_asking(summary: RunSummary) -> bool:
    return any(isinstance(wait, AskPerson) for wait in summary.waits.values())


def _told_to(who: Principal, batch: list[_Entry], last_seq: int) -> bytes:
    if who.sees_all:
        return b"".join(each.whole for each in batch)
    if who.role == "approver":
        return _framed(Reset(last_seq)) if any(each.changes_requests for each in batch) else b""
    return b"".join(each.for_owner for each in batch if who.sees(each.owner))


def _framed(event: FeedEvent) -> bytes:
    return b"id: %d\ndata: %b\n\n" % (event.seq, msgspec.json.encode(event))


def _clipped(value: Json, depth: int = 8) -> Json:
    """The feed says what happened. `run.get` has it whole."""
    match value:
        case str():
            return clip(value, _LONGEST_TEXT)
        case list() | tuple() | dict() if not depth:
            return "…"
        case list() | tuple():
            latest = [_clipped(each, depth - 1) for each in value[-_LONGEST_LIST:]]
            return ["…", *latest] if len(value) > _LONGEST_LIST else latest
        case dict():
            return {clip(name, 200): _clipped(each, depth - 1) for name, each in islice(value.items(), _LONGEST_LIST)}
    return value
