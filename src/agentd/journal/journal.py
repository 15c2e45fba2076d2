"""The journal's verbs. Changes are staged, seen by reads at once, and saved together by `commit`."""

import time
from collections import ChainMap
from collections.abc import Awaitable, Callable, Container, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from agentd.base.effects import Wait
from agentd.base.events import Record, RunEnded, RunStarted
from agentd.base.values import Json
from agentd.journal import memory_index, queries
from agentd.journal.abridging import AbridgedRecords
from agentd.journal.changes import Changes, Chunk, RunRow, StateRow, usage_rows
from agentd.journal.packing import join, pack, references
from agentd.journal.queries import NO_LIMIT, decode
from agentd.journal.reports import ListRuns, RunFilter, RunPage, SumUsage, UsageTotal
from agentd.journal.search import words_of
from agentd.journal.store import Query, Store, StoreUnusable, T
from agentd.journal.summary import Grouping, RunSummary, Totals

LONGEST_SHOWN = 10_000
"""More than any view shows of one value."""
_JOINED_UP_TO = 8 * 2**10
"""Records that follow each other in one commit share a row, until it is this long."""

Follower = Callable[[dict[str, Json]], Awaitable[None]]
"""Is given what has changed under a prefix of the state, by the rest of each key. `None` means that it is gone."""


class Journal:
    """One generation of a store: its runs, and the instance's own state.

    A read looks at what is unsaved before it asks the store, since a commit may end while it waits for the answer.
    """

    is_shared: ClassVar[bool] = False
    """Whether the other replicas of a fleet write to it too. See `SharedJournal`."""

    def __init__(self, store: Store, generation: int, is_new: bool) -> None:
        self.generation = generation
        self.is_new = is_new
        self.on_drop: list[Callable[[], None]] = []
        """Each is called when what was staged is dropped, for the pass to be made again. Only a fleet does that."""
        self._store = store
        self._staged = Changes(generation, latest_generation=generation if is_new else None)
        self._saving: list[Changes] = []
        """What was given to `commit`, until the store has it."""
        self.saving_since: float | None = None
        """When the write that is under way began, by the monotonic clock."""
        self._last_chunk_end = "", 0
        self._with_live_totals: dict[str, RunSummary] = {}

    @classmethod
    async def open(cls, store: Store, *, fresh: bool = False) -> "Journal":
        latest = await store.read(queries.LatestGeneration())
        if latest < 0:
            raise StoreUnusable("a copy into this store did not finish. Copy it again.")
        if fresh or not latest:
            return cls(store, latest + 1, is_new=True)
        return cls(store, latest, is_new=False)

    def at_generation(self, generation: int) -> "Journal":
        return Journal(self._store, generation, is_new=False)

    @property
    def is_saved(self) -> bool:
        return not self._saving and self._staged.is_empty

    async def take_turn(self) -> None:
        """Keeps other writers out until the next commit, and takes in what they have changed. Alone, there are none."""

    def follow(self, prefix: str, follower: Follower, *, is_urgent: bool = True) -> None:
        """Keeps a cache of some state in step with other writers. Unless it `is_urgent`, it may lag until a turn."""

    async def commit(self) -> None:
        if not self._staged.is_empty:
            self._saving.append(self._staged)
            self._staged = Changes(self.generation)
        while self._saving:
            self.saving_since = time.monotonic()
            try:
                await self._write(self._saving[0])
            finally:
                self.saving_since = None
            del self._saving[0]

    def append(self, run_id: str, index: int, records: Sequence[Record], workflow: str = "") -> None:
        """`index` is the place of the first of these in the run. What they spent is counted towards `workflow`."""
        blobs: dict[str, str] = {}
        staged = self._staged
        text, last = pack(records, blobs), staged.chunks[-1] if staged.chunks else None
        if last and self._last_chunk_end == (run_id, index) and len(last.records) < _JOINED_UP_TO:
            staged.chunks[-1] = Chunk(run_id, last.position, join(last.records, text))
        else:
            staged.chunks.append(Chunk(run_id, index, text))
        self._last_chunk_end = run_id, index + len(records)
        staged.usage += usage_rows(run_id, workflow, index, records)
        staged.blobs |= blobs
        staged.blob_uses += ((digest, run_id) for digest in references(text))

    def add_blobs(self, run_id: str, blobs: dict[str, str]) -> None:
        """Stages blobs ahead of the record that refers to them. They are pruned with the run, come what may."""
        self._staged.blobs |= blobs
        self._staged.blob_uses += ((digest, run_id) for digest in blobs)
        self.put(queries.early_blobs(run_id) + next(iter(blobs)), list(blobs))

    def save(self, summary: RunSummary, started: RunStarted | None = None, ended: RunEnded | None = None) -> None:
        """A search also finds the run by what it was `started` with, and by what it `ended` with."""
        self._with_live_totals.pop(summary.id, None)
        self._staged.runs[summary.id] = RunRow(summary, words_of(summary, started, ended))

    def show_totals(self, summary: RunSummary) -> None:
        """Has reads give a running run's totals as they are now. It costs no write, since its records hold them."""
        self._with_live_totals[summary.id] = summary

    async def read(self, run_id: str) -> list[Record]:
        return await self._read(run_id, queries.Records)

    async def read_abridged(self, run_id: str, longest: int | None = LONGEST_SHOWN) -> list[Record]:
        """For a view. See `AbridgedRecords`."""
        return await self._read(run_id, partial(AbridgedRecords, longest=longest))

    async def read_one(self, run_id: str, seq: int) -> Record:
        """Raises `IndexError` if the run has no record at that place."""
        return (await self._read(run_id, partial(queries.OneRecord, seq=seq)))[0]

    async def _read(self, run_id: str, query: Callable[..., queries.Records]) -> list[Record]:
        unsaved = self._unsaved()
        chunks = [chunk for changes in unsaved for chunk in changes.chunks if chunk.run == run_id]
        if not chunks and any(run_id in changes.pruned for changes in unsaved):
            return []
        blobs = ChainMap(*(changes.blobs for changes in unsaved)) if chunks else {}
        return await self._store.read(query(self.generation, run_id, chunks, dict(blobs)))

    async def summary(self, run_id: str) -> RunSummary | None:
        """The summary of a run, if there is such a run."""
        if run_id in self._with_live_totals:
            return self._with_live_totals[run_id]
        for changes in reversed(self._unsaved()):
            if run_id in changes.runs:
                return changes.runs[run_id].summary
            if run_id in changes.pruned and not changes.pruned[run_id].keeps_summary:
                return None
        return await self._store.read(queries.OneRun(self.generation, run_id))

    async def live(self, waiting_for: type[Wait] | None = None) -> list[RunSummary]:
        """The unfinished runs, or those with one kind of wait. Oldest first."""
        newer = {run_id: row.summary for run_id, row in self._unsaved_runs().items()} | self._with_live_totals
        kind = str(waiting_for.__struct_config__.tag) if waiting_for else None
        saved = await self._store.read(queries.LiveRuns(self.generation, kind))
        runs = [run for run in ({run.id: run for run in saved} | newer).values() if run.is_live]
        if waiting_for:
            runs = [run for run in runs if any(isinstance(wait, waiting_for) for wait in run.waits.values())]
        return sorted(runs, key=lambda run: (run.started_at, run.id))

    async def page(
        self,
        wanted: RunFilter,
        limit: int | None,
        *,
        cursor: str | None = None,
        offset: int = 0,
        executing: Container[str] | None = None,
    ) -> RunPage:
        """A page of the runs that match, with live totals. See `ListRuns`. Raises `BadQuery`."""
        query = ListRuns(self.generation, self._unsaved_runs(), wanted, limit, cursor, offset, executing)
        page = await self._store.read(query)
        return RunPage(await self._with_totals(page.runs), page.cursor)

    async def usage(self, by: Grouping, since: float | None = None) -> list[UsageTotal]:
        """What the committed model calls spent, those of unfinished runs included."""
        return await self._store.read(SumUsage(self.generation, by, since))

    async def report(self, query: Query[T]) -> T:
        """Answers a query over what has been committed."""
        return await self._store.read(query)

    async def prune(self, before: float, most: int, since: float = 0) -> int:
        """Forgets up to `most` runs that ended between those times, and as much dated state. Gives the larger count."""
        unsaved = self._unsaved()
        changed_runs = {run_id for changes in unsaved for run_id in (*changes.pruned, *changes.runs)}
        changed_keys = self._unsaved_state("")
        enough = most + max(len(changed_runs), len(changed_keys))
        expired = await self._store.read(queries.FindExpired(self.generation, since, before, enough))
        runs = [run_id for run_id in expired.runs if run_id not in changed_runs][:most]
        keys = [key for key in expired.dated_keys if key not in changed_keys][:most]
        for run_id in runs:
            self._staged.pruned[run_id] = expired.runs[run_id]
            self._staged.state |= dict.fromkeys(expired.run_keys.get(run_id, ()))
        self._staged.state |= dict.fromkeys(keys)
        if expired.usage_before is not None:
            self._staged.usage_pruned_from, self._staged.usage_pruned_before = since, expired.usage_before
        return max(len(runs), len(keys))

    def put(self, key: str, value: Json) -> None:
        """Sets part of the instance's state. `None` deletes it."""
        self._staged.state[key] = None if value is None else StateRow(msgspec.json.encode(value).decode())

    def put_dated(self, key: str, value: dict[str, Json]) -> None:
        """Sets state that is pruned as a run that ended at `value["at"]` is, unless it is set again by then."""
        self._staged.state[key] = StateRow(msgspec.json.encode(value).decode(), value["at"])

    async def get(self, key: str) -> Json:
        for changes in reversed(self._unsaved()):
            if key in changes.state:
                row = changes.state[key]
                return None if row is None else decode(row.value, object, key)
        text = await self._store.read(queries.StateValue(self.generation, key))
        return None if text is None else decode(text, object, key)

    async def items(self, prefix: str) -> dict[str, Any]:
        """The instance's state under a prefix, by the rest of each key, in order."""
        unsaved = self._unsaved_state(prefix)
        texts = await self._store.read(queries.StateValues(self.generation, prefix)) | unsaved
        return {
            key.removeprefix(prefix): decode(text, object, key)
            for key, text in sorted(texts.items())
            if text is not None
        }

    async def names(self, prefix: str, limit: int | None = None) -> list[str]:
        """The keys of the instance's state under a prefix, in order."""
        unsaved = self._unsaved_state(prefix)
        enough = limit + len(unsaved) if limit else NO_LIMIT
        saved = await self._store.read(queries.StateKeys(self.generation, prefix, enough))
        deleted = {key for key, text in unsaved.items() if text is None}
        return sorted({*saved, *unsaved} - deleted)[:limit]

    async def search_memory(self, words: Sequence[str], prefix: str = "") -> list[str]:
        """The keys of memory's entries that have any of the words, best first. See `SearchMemory`."""
        under = memory_index.PREFIX + prefix
        query = memory_index.SearchMemory(self.generation, under, words, self._unsaved_state(under))
        return [key.removeprefix(memory_index.PREFIX) for key in await self._store.read(query)]

    async def _write(self, changes: Changes) -> None:
        await self._store.write(changes)

    async def _with_totals(self, runs: list[RunSummary]) -> list[RunSummary]:
        """With the live totals of those that execute here, or at a replica."""
        totals: dict[str, RunSummary | Totals] = {}
        if elsewhere := [run.id for run in runs if run.status == "running" and run.id not in self._with_live_totals]:
            prefix = elsewhere[0] if len(elsewhere) == 1 else ""
            shown = await self.items(queries.LIVE_TOTALS + prefix)
            totals = {prefix + rest: msgspec.convert(each, Totals) for rest, each in shown.items()}
        totals |= self._with_live_totals
        return [
            replace(run, steps=now.steps, usage=now.usage) if run.is_live and (now := totals.get(run.id)) else run
            for run in runs
        ]

    def _unsaved(self) -> list[Changes]:
        """Oldest first."""
        return [*self._saving, self._staged]

    def _unsaved_runs(self) -> dict[str, RunRow]:
        return {run_id: row for changes in self._unsaved() for run_id, row in changes.runs.items()}

    def _unsaved_state(self, prefix: str) -> dict[str, str | None]:
        return {
            key: None if row is None else row.value
            for changes in self._unsaved()
            for key, row in changes.state.items()
            if key.startswith(prefix)
        }
