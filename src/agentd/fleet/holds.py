"""Which replica holds each run and each duty. A hold is a key of the state, and lasts while its replica is present."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from agentd.base.values import Json
from agentd.fleet.presence import Presence
from agentd.journal.shared import SharedJournal
from agentd.runtime.runs.conversations import digest
from agentd.runtime.runs.duties import Duties


class Holds:
    """The holds on things of one kind, by name. They change only in a turn."""

    def __init__(self, prefix: str, journal: SharedJournal, presence: Presence, *, is_urgent: bool) -> None:
        self.holders: dict[str, str] = {}
        self._prefix = prefix
        self._journal = journal
        self._presence = presence
        journal.follow(prefix, self._take_in, is_urgent=is_urgent)

    async def load(self) -> None:
        await self._take_in(await self._journal.items(self._prefix))

    def is_ours(self, name: str) -> bool:
        return self.holders.get(name) == self._presence.name

    def seems_free(self, name: str) -> bool:
        return name not in self.holders or not self._presence.is_present(self.holders[name])

    async def detain_holder(self, name: str) -> float | None:
        """Keeps any other replica that holds it from writing during this turn. Gives how long that has been silent."""
        if name not in self.holders or self.is_ours(name):
            return None
        return await self._journal.detain(self.holders[name])

    async def claim(self, name: str) -> bool:
        """Takes the hold, unless a replica that is present has it."""
        if is_free := self._presence.is_gone(await self.detain_holder(name)):
            self.holders[name] = self._presence.name
            self._journal.put(self._prefix + name, self._presence.name)
        return is_free

    def release(self, name: str) -> None:
        if self.holders.pop(name, None):
            self._journal.put(self._prefix + name, None)

    async def _take_in(self, changed: dict[str, Json]) -> None:
        for name, holder in changed.items():
            if holder is None:
                self.holders.pop(name, None)
            else:
                self.holders[name] = holder


class SharedDuties(Duties):
    """A fleet's duties. Each goes to the first replica that finds it free, whatever the others have."""

    def __init__(self, journal: SharedJournal, presence: Presence) -> None:
        self._holds = Holds("hold/duty/", journal, presence, is_urgent=True)
        self._journal = journal
        self._offers: list[Callable[[], Iterable[str]]] = []
        self._doubts_holders = True
        presence.on_beat.append(lambda _: self._doubt_holders())

    @property
    def has_deserted(self) -> bool:
        """Whether the holder of some duty seems to be gone."""
        return any(map(self._holds.seems_free, self._holds.holders))

    async def load(self) -> None:
        await self._holds.load()

    def offer(self, names: Callable[[], Iterable[str]]) -> None:
        self._offers.append(names)

    def is_ours(self, name: str) -> bool:
        return self._holds.is_ours(_key_of(name))

    async def review(self, *, is_leaving: bool) -> None:
        """Takes the duties that are free, and gives up those that are over. Call it at the end of each pass."""
        holds = self._holds
        if not any(self._differences(is_leaving)):
            return
        await self._journal.take_turn()
        to_claim, to_release = self._differences(is_leaving)
        for key in to_claim:
            await holds.claim(key)
        for key in to_release | self._differences(is_leaving)[1]:  # A deserted duty may also be over.
            holds.release(key)
        self._doubts_holders = False

    def _differences(self, is_leaving: bool) -> tuple[set[str], set[str]]:
        holds = self._holds
        ours = set(filter(holds.is_ours, holds.holders))
        if is_leaving:
            return set(), ours
        wanted = {_key_of(name) for names in self._offers for name in names()}
        deserted = set(filter(holds.seems_free, holds.holders)) if self._doubts_holders else set()
        return (wanted - holds.holders.keys()) | deserted, ours - wanted

    def _doubt_holders(self) -> None:
        """Only once for each beat, since a replica that has just joined seems absent until the next."""
        self._doubts_holders = True


@lru_cache(maxsize=4096)
def _key_of(name: str) -> str:
    return digest(name)
