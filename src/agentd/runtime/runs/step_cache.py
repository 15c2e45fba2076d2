"""The outputs that steps with a `cache` have kept. They are part of the instance's state, so they outlast a restart."""

import msgspec

from agentd.base.effects import WriteCache
from agentd.base.outcomes import Done
from agentd.base.provenance import Provenance
from agentd.base.values import Json, Value
from agentd.journal.journal import Journal

MOST_ENTRIES = 10_000
MOST_BYTES = 64 * 2**20
_TERMS, _OUTPUTS = "cache/terms/", "cache/output/"


class _Terms(Value, frozen=True):
    """When an entry was kept, for how long, and its bytes."""

    at: float
    ttl: float
    size: int


class _Output(Value, frozen=True):
    """What a step gave, in which run, and with what label."""

    output: Json
    run: str
    provenance: Provenance | None = None


class StepCache:
    """The cache of one instance. Only the age and size of each entry are in memory, and the oldest makes room first."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._terms: dict[str, _Terms] = {}
        self._bytes = 0
        journal.follow(_TERMS, self._take_in, is_urgent=False)

    async def load(self) -> None:
        await self._take_in(await self._journal.items(_TERMS))

    async def _take_in(self, saved: dict[str, Json]) -> None:
        self._bytes -= sum(self._terms.pop(entry).size for entry in saved.keys() & self._terms.keys())
        kept = {entry: msgspec.convert(terms, _Terms) for entry, terms in saved.items() if terms is not None}
        self._terms.update(sorted(kept.items(), key=lambda item: item[1].at))
        self._bytes += sum(terms.size for terms in kept.values())

    async def read(self, entry: str, now: float) -> Done:
        if (terms := self._terms.get(entry)) is None or now >= terms.at + terms.ttl:
            return Done()
        kept = msgspec.convert(await self._journal.get(_OUTPUTS + entry), _Output)
        return Done({"output": kept.output, "run": kept.run, "age": max(0, now - terms.at)}, kept.provenance)

    def write(self, effect: WriteCache, run: str, now: float) -> None:
        kept = msgspec.json.encode(_Output(effect.output, run, effect.provenance))
        self._forget(effect.entry)
        if not self._has_room_for(len(kept)):
            self.prune(now)
        while self._terms and not self._has_room_for(len(kept)):
            self._forget(next(iter(self._terms)))
        self._bytes += len(kept)
        self._set_terms(effect.entry, _Terms(now, effect.ttl, len(kept)))
        self._journal.put(_OUTPUTS + effect.entry, msgspec.Raw(kept))

    def prune(self, now: float) -> None:
        for entry in [entry for entry, terms in self._terms.items() if now >= terms.at + terms.ttl]:
            self._forget(entry)

    def follow_clock(self, seconds: float) -> None:
        """The clock was set by this much, and no entry has aged for that."""
        for entry, terms in self._terms.items():
            self._set_terms(entry, _Terms(terms.at + seconds, terms.ttl, terms.size))

    def _has_room_for(self, size: int) -> bool:
        return len(self._terms) < MOST_ENTRIES and self._bytes + size <= MOST_BYTES

    def _set_terms(self, entry: str, terms: _Terms) -> None:
        self._terms[entry] = terms
        self._journal.put(_TERMS + entry, terms)

    def _forget(self, entry: str) -> None:
        if terms := self._terms.pop(entry, None):
            self._bytes -= terms.size
            self._journal.put(_TERMS + entry, None)
            self._journal.put(_OUTPUTS + entry, None)
