"""The journal of a replica, which others write to as well. It keeps what the replica has in memory in step."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from agentd.base.events import RunEnded, RunStarted
from agentd.base.values import Json, Value
from agentd.journal import queries
from agentd.journal.changes import Changes
from agentd.journal.journal import Follower, Journal
from agentd.journal.queries import decode
from agentd.journal.shared_store import Logged, Overtaken, SharedStore, Write
from agentd.journal.store import Database, Query, RetryingStore
from agentd.journal.summary import RunSummary, Totals

RUN_HOLDS = "hold/run/"
"""The prefix of the state that names the replica which executes each run."""
_OF_SINGLE_RUNS = queries.EARLY_BLOBS, queries.LIVE_TOTALS


class _Entry(Value, frozen=True):
    """What one turn changed. Replicas of two releases may share a log, so never rename a field."""

    runs: list[RunSummary] = []
    state: dict[str, str | None] = {}
    """The keys that were deleted, and those that are followed, with their JSON."""
    touched: list[str] = []
    """The runs that have new records, or another holder."""


@dataclass
class News:
    """What other replicas have done to the runs. If it `is_whole`, it has every live run, and any may have changed."""

    summaries: list[RunSummary] = field(default_factory=list)
    touched: set[str] = field(default_factory=set)
    """The runs that have new records, or another holder."""
    is_whole: bool = False


class Mirror(Protocol):
    """The runs, as a replica has them in memory."""

    executing: dict[str, str]

    async def take_in(self, news: News) -> None: ...


class _Following(NamedTuple):
    prefix: str
    follower: Follower
    is_urgent: bool


class _HasRecord(Query[bool]):
    """Whether a run has a record at this place, or later."""

    def __init__(self, generation: int, run_id: str, position: int) -> None:
        self._place = generation, run_id, position

    def run(self, db: Database) -> bool:
        statement = "SELECT 1 FROM events WHERE generation = ? AND run = ? AND position >= ? LIMIT 1"
        return bool(db.select(statement, *self._place))


class SharedJournal(Journal):
    """A journal whose `take_turn` and `commit` may raise `Overtaken`. Then `drop` what is staged, and `catch_up`."""

    is_shared = True

    def __init__(self, store: RetryingStore, shared: SharedStore, generation: int) -> None:
        super().__init__(store, generation, is_new=False)
        self.is_new = shared.is_new  # The store has saved its first generation already.
        self.shared = shared
        self.has_turn = False
        self.mirrors: list[Mirror] = []
        self._retrier = store
        self._retry = store.retry
        self._followings: list[_Following] = []
        self._unlisted: list[str] = []
        self._followed_keys: set[str] = set()
        """Those that a follower may know of, and so must be told are gone when everything is read again."""
        self._detained: dict[str, float | None] = {}
        self._is_astray = False
        """Whether what is in memory has shared changes that were never saved."""

    @property
    def is_waiting(self) -> bool:
        """Whether it is waiting out an outage of the store."""
        return self._retrier.is_waiting

    def follow(self, prefix: str, follower: Follower, *, is_urgent: bool = True) -> None:
        self._followings.append(_Following(prefix, follower, is_urgent))
        self._unlisted.append(prefix)

    async def take_first_turn(self) -> None:
        """Call it before anything is loaded."""
        await self._retry(self.shared.take_first_turn)
        self.has_turn = True
        await self._list_followed_keys()

    async def take_turn(self) -> None:
        """In the middle of a pass, news of a run that executes here cannot be taken in: it may be advancing."""
        if self.has_turn:
            return
        entries = await self._fetch(takes_turn=True)
        if entries is None or (entries and (self._is_shared(self._staged) or self._disturbs(entries))):
            raise Overtaken
        await self._take_in(entries)
        self.has_turn = True

    async def catch_up(self, *, takes_turn: bool) -> None:
        """Takes in what others have changed. Call it before a pass."""
        await self._list_followed_keys()
        entries = None if self._is_astray else await self._fetch(takes_turn)
        if entries is None:
            await self._read_everything()
        else:
            await self._take_in(entries)
            self.has_turn = takes_turn

    async def detain(self, replica: str) -> float | None:
        """Keeps a replica from writing for the rest of this turn. See `SharedStore.detain`."""
        if replica not in self._detained:
            self._detained[replica] = await self._retry(partial(self.shared.detain, replica))
        return self._detained[replica]

    async def has_more(self, run_id: str, length: int) -> bool:
        """Whether the store has more than this many records of a run."""
        return await self._store.read(_HasRecord(self.generation, run_id, length))

    async def commit(self) -> None:
        if self.has_turn and self._staged.is_empty:
            await self._retry(self.shared.end_turn)
        await super().commit()
        self.has_turn = False
        self._detained.clear()

    def drop(self) -> None:
        """Forgets all that is unsaved."""
        for changes in self._unsaved():
            self._is_astray |= self._is_shared(changes)
            self._followed_keys.update(filter(self._is_followed, changes.state))
        self._saving, self._staged, self.has_turn = [], Changes(self.generation), False
        self._detained.clear()
        for forget in self.on_drop:
            forget()

    def show_totals(self, summary: RunSummary) -> None:
        """The other replicas can read them too. They are saved with the run's records, and need no turn."""
        super().show_totals(summary)
        self.put(queries.LIVE_TOTALS + summary.id, Totals(summary.steps, summary.usage))

    def save(self, summary: RunSummary, started: RunStarted | None = None, ended: RunEnded | None = None) -> None:
        if summary.steps or summary.id in self._with_live_totals:
            self.put(queries.LIVE_TOTALS + summary.id, None)
        super().save(summary, started, ended)

    async def summary(self, run_id: str) -> RunSummary | None:
        found = await super().summary(run_id)
        return found and (await self._with_totals([found]))[0]

    def forget_totals(self, run_id: str) -> None:
        """For a run that no longer executes here."""
        self._with_live_totals.pop(run_id, None)

    async def _write(self, changes: Changes) -> None:
        appended = list({chunk.run: None for chunk in changes.chunks})
        state = {
            key: None if row is None else row.value
            for key, row in changes.state.items()
            if row is None or self._is_followed(key)
        }
        logged = None
        if self.has_turn or self._is_shared(changes):
            moved = [key.removeprefix(RUN_HOLDS) for key in state if key.startswith(RUN_HOLDS)]
            entry = _Entry([row.summary for row in changes.runs.values()], state, sorted({*appended, *moved}))
            urgent = tuple(each.prefix for each in self._followings if each.is_urgent)
            is_urgent = bool(self._detained) or any(key.startswith(urgent) for key in state)
            logged = Logged(msgspec.json.encode(entry).decode(), is_urgent)
        await self._retry(partial(self.shared.save, Write(changes, logged, [RUN_HOLDS + run for run in appended])))
        self._note_keys(state)

    async def _fetch(self, takes_turn: bool) -> list[_Entry] | None:
        """`None` if the log no longer goes back far enough."""
        rows = await self._retry(partial(self.shared.news, takes_turn=takes_turn))
        if rows and rows[0][0] != self.shared.version + 1:
            return None
        return [decode(entry, _Entry, f"changes/{version}") for version, entry in rows]

    async def _take_in(self, entries: list[_Entry]) -> None:
        if not entries:
            return
        news, state = News(), dict[str, str | None]()
        for entry in entries:
            news.summaries += entry.runs
            news.touched.update(entry.touched)
            state |= entry.state
        await self._tell(state, news)
        self.shared.version += len(entries)

    async def _read_everything(self) -> None:
        await self.take_first_turn()
        state: dict[str, str | None] = dict.fromkeys(self._followed_keys)
        for prefix in {each.prefix for each in self._followings}:
            state |= await self._store.read(queries.StateValues(self.generation, prefix))
        self._with_live_totals.clear()
        await self._tell(state, News(await self.live(), is_whole=True))
        self._is_astray = False

    async def _tell(self, state: dict[str, str | None], news: News) -> None:
        self._note_keys(state)
        for prefix, follower, _ in self._followings:
            if texts := {key: text for key, text in state.items() if key.startswith(prefix)}:
                await follower({key.removeprefix(prefix): _value(key, text) for key, text in texts.items()})
        for mirror in self.mirrors:
            await mirror.take_in(news)

    def _disturbs(self, entries: Iterable[_Entry]) -> bool:
        return any(run in mirror.executing for entry in entries for run in entry.touched for mirror in self.mirrors)

    async def _list_followed_keys(self) -> None:
        while self._unlisted:
            self._followed_keys.update(await self.names(self._unlisted.pop()))

    def _note_keys(self, state: dict[str, str | None]) -> None:
        self._followed_keys.update(key for key, text in state.items() if text is not None and self._is_followed(key))
        self._followed_keys.difference_update(key for key, text in state.items() if text is None)

    def _is_followed(self, key: str) -> bool:
        return any(key.startswith(each.prefix) for each in self._followings)

    @staticmethod
    def _is_shared(changes: Changes) -> bool:
        """Whether they change more than what belongs to single runs."""
        state = {key: row for key, row in changes.state.items() if not key.startswith(_OF_SINGLE_RUNS)}
        return not replace(changes, chunks=[], blobs={}, blob_uses=[], usage=[], state=state).is_empty


def _value(key: str, text: str | None) -> Json:
    return None if text is None else decode(text, object, key)
