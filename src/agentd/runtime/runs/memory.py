"""An instance's memory: values that outlive runs, each with who wrote it and what they had read."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import assert_never

import msgspec
from msgspec.structs import replace

from agentd.base.effects import MOST_HITS, UseMemory
from agentd.base.outcomes import Done
from agentd.base.provenance import Provenance
from agentd.base.values import Json, Value
from agentd.base.words import stems_in
from agentd.journal.journal import Journal
from agentd.journal.memory_index import PREFIX, searched_text, words_wanted
from agentd.runtime.access import Denied

LONGEST_KEY = 512
LARGEST_VALUE = 2**20
LONGEST_EXCERPT = 400
_LISTED_EXCERPT = 80
_BEFORE_A_MATCH = 100
_UNLABELLED = Provenance("a value in memory", by_model=True)


class Entry(msgspec.Struct):
    """One value, as it is stored. Never rename a field."""

    value: Json
    expires: float | None
    provenance: Provenance | None = _UNLABELLED
    """An earlier release wrote none, and then the worst is assumed."""
    source: str = "unknown"

    @property
    def taint(self) -> str:
        return self.provenance.taint if self.provenance else ""

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and self.expires <= now


class Hit(Value, frozen=True, omit_defaults=False):
    """An entry that a search found. `text` is the part of its value around the match."""

    key: str
    text: str
    source: str
    taint: str


class Memory:
    """The memory in one journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def use(self, effect: UseMemory, source: str, now: float) -> Done:
        """Carries out a read or a write. Raises `Denied`.

        Whoever is given part of an entry, if only its key, is given its provenance too.
        """
        key, is_prefix = effect.key, effect.op in ("list", "search")
        if len(key) > LONGEST_KEY or not key.isprintable() or not (key or is_prefix):
            raise Denied(f"a memory key is 1 to {LONGEST_KEY} printable characters")
        match effect.op:
            case "set":
                if len(msgspec.json.encode(effect.value)) > LARGEST_VALUE:
                    raise Denied("a value in memory may be at most 1 MiB")
                expires = None if effect.ttl is None else now + effect.ttl
                self._journal.put(PREFIX + key, Entry(effect.value, expires, effect.provenance, source))
                return Done()
            case "get":
                if entry := await self.find(key, now):
                    return Done({"found": True, "value": entry.value}, entry.provenance)
                return Done({"found": False, "value": None})
            case "delete":
                entry = await self.find(key, now)
                self._journal.put(PREFIX + key, None)
                return Done({"found": entry is not None})
            case "list":
                live = [each for each in (await self._under(key)).items() if not each[1].has_expired(now)]
                tainted = (entry.provenance for _, entry in live[: effect.limit] if entry.taint)
                return Done([key for key, _ in live[: effect.limit]], next(tainted, None))
            case "search":
                return await self._search(effect, now)
            case _:
                assert_never(effect.op)

    async def find(self, key: str, now: float) -> Entry | None:
        entry = msgspec.convert(await self._journal.get(PREFIX + key), Entry | None)
        return None if entry is None or entry.has_expired(now) else entry

    async def follow_clock(self, seconds: float) -> None:
        for key, entry in (await self._under("")).items():
            if entry.expires is not None:
                self._journal.put(PREFIX + key, replace(entry, expires=entry.expires + seconds))

    async def prune(self, now: float) -> None:
        for key, entry in (await self._under("")).items():
            if entry.has_expired(now):
                self._journal.put(PREFIX + key, None)

    async def _under(self, prefix: str) -> dict[str, Entry]:
        saved = msgspec.convert(await self._journal.items(PREFIX + prefix), dict[str, Entry])
        return {prefix + rest: entry for rest, entry in saved.items()}

    async def _search(self, effect: UseMemory, now: float) -> Done:
        """With no query, it gives the first entries under the prefix, in order."""
        words, most = words_wanted(effect.query), min(effect.limit or MOST_HITS, MOST_HITS)
        if effect.query.strip():
            keys = await self._journal.search_memory(words, effect.key)
        else:
            keys = [key.removeprefix(PREFIX) for key in await self._journal.names(PREFIX + effect.key)]
        found = {key: entry async for key, entry in self._first_live(keys, most, now)}
        hits = [Hit(key, _excerpt(entry.value, words), entry.source, entry.taint) for key, entry in found.items()]
        return Done(msgspec.to_builtins(hits), _label_of_all([entry.provenance for entry in found.values()]))

    async def _first_live(self, keys: Iterable[str], most: int, now: float) -> AsyncIterator[tuple[str, Entry]]:
        for key in keys:
            if entry := await self.find(key, now):
                yield key, entry
                if (most := most - 1) == 0:
                    return


def _excerpt(value: Json, words: Sequence[str]) -> str:
    """All of a short value. Of a long one, the stretch that has most of the words.

    That is cut at spaces, so that no part of an address or a number passes for a whole one.
    """
    longest, text = LONGEST_EXCERPT if words else _LISTED_EXCERPT, searched_text(value)
    if len(text) <= longest:
        return msgspec.json.encode(value).decode() if _is_short_data(value, longest) else text
    start = _best_start(text, words) if words else 0
    part = text[start : start + longest]
    if start + longest < len(text):
        part = f"{part.rpartition(' ')[0] or part}…"
    return f"…{part}" if start else part


def _is_short_data(value: Json, longest: int) -> bool:
    """Whether it is better shown as the JSON that it is."""
    return not isinstance(value, str) and len(msgspec.json.encode(value)) <= longest


def _best_start(text: str, words: Sequence[str]) -> int:
    starts = range(0, len(text), LONGEST_EXCERPT - 2 * _BEFORE_A_MATCH)
    middles = (text[at : at + LONGEST_EXCERPT - _BEFORE_A_MATCH] for at in starts)
    counts = [len(set(words).intersection(stems_in(middle))) for middle in middles]
    best = starts[counts.index(max(counts))]
    space = re.search(r"\s", text[max(best - _BEFORE_A_MATCH, 0) : best])
    return max(best - _BEFORE_A_MATCH, 0) + space.end() if space else best


def _label_of_all(labels: Sequence[Provenance | None]) -> Provenance | None:
    """One label for several entries. They are a person's own words only if every one is."""
    if not (given := [label for label in labels if label]):
        return None
    return Provenance(
        taint=next((label.taint for label in given if label.taint), ""),
        addresses={key: seen for label in given for key, seen in label.addresses.items()},
        by_model=any(label.by_model for label in given),
        is_trusted=all(label and label.is_trusted for label in labels),
    )
