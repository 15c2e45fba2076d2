"""The state of a fleet, as one of its replicas has it in memory."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from agentd.base.redaction import Redactor
from agentd.fleet.charges import PendingCharges
from agentd.fleet.holds import Holds, SharedDuties
from agentd.fleet.presence import Presence
from agentd.fleet.runs import SharedRuns
from agentd.journal.shared import RUN_HOLDS, SharedJournal
from agentd.journal.summary import RunSummary
from agentd.runtime.access import Stopping
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.instance import Instance
from agentd.runtime.runs.admission import Admission
from agentd.runtime.runs.clock import Reading
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.pressure import Pressure
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

_LOOK_AT_THE_STORE = 0.5


class SharedInstance(Instance):
    """An instance that other replicas change too. Its parts follow the journal, so they have one set of rules."""

    journal: SharedJournal
    runs: SharedRuns
    duties: SharedDuties

    def __init__(
        self,
        journal: SharedJournal,
        presence: Presence,
        inbox: Inbox,
        registry: WorkflowRegistry,
        settings: Settings,
        log: Log,
        *,
        pressure: Pressure,
        own_words: Callable[[], set[str]],
    ) -> None:
        self.is_behind = False
        """Whether there is news that the next pass should fetch."""
        self.readers: list[asyncio.Future[None]] = []
        """They wait for the next pass to fetch the news."""
        self.has_stopped = False
        self._waiting_callers = 0
        self._latest_version = 0
        """Of the latest change that has been announced."""
        self._presence = presence
        self._inbox = inbox
        duties = SharedDuties(journal, presence)
        super().__init__(
            journal, registry, settings, log.redactor, log, pressure=pressure, duties=duties, own_words=own_words
        )
        self.runs.on_take.append(self.triggers.refresh)

    async def load(self, is_ours: Callable[[RunSummary], bool] = lambda _: True) -> None:
        await super().load(is_ours)
        await self.runs.load()
        await self.duties.load()

    async def catch_up(self) -> None:
        """Raises `Stopping` while the store is down, or has long given no answer."""
        self.readers.append(caught_up := asyncio.get_running_loop().create_future())
        self.fetch_news()
        is_silent = False
        while not (caught_up.done() or self.has_stopped):
            if self.journal.is_waiting or is_silent:
                self.readers = [each for each in self.readers if each is not caught_up]
                raise Stopping("the store is down")
            await asyncio.wait([caught_up], timeout=_LOOK_AT_THE_STORE)
            is_silent = not self._presence.is_in_touch

    @contextmanager
    def kept_current(self) -> Iterator[None]:
        self._waiting_callers += 1
        self.hear_of(self._latest_version, is_urgent=False)
        try:
            yield
        finally:
            self._waiting_callers -= 1

    def hear_of(self, version: int, *, is_urgent: bool) -> None:
        """Most news can wait for the next turn or beat, unless a caller may be waiting for it or a budget needs it."""
        self._latest_version = version
        if version > self.journal.shared.version and (is_urgent or self._waiting_callers or self.budget.has_limits):
            self.fetch_news()

    async def have_a_turn(self) -> None:
        """Waits for a pass with the turn, which takes in the news, gives out the free slots and claims free duties."""
        await self._inbox.submit(partial(asyncio.sleep, 0))

    def fetch_news(self) -> None:
        self.is_behind = True
        self._inbox.wake()

    async def tick(self, reading: Reading) -> None:
        """One replica's clock that is set says nothing of the fleet's time, so no timer follows it."""
        self.runs.now = reading.wall

    async def prune(self) -> None:
        await self.journal.take_turn()
        await super().prune()

    def _new_runs(self, redactor: Redactor, admission: Admission, job: str) -> SharedRuns:
        holds = Holds(RUN_HOLDS, self.journal, self._presence, is_urgent=False)
        capacity = self._settings.engine.capacity
        return SharedRuns(
            self.journal, self.registry, redactor, admission, PendingCharges(self.budget), holds, capacity
        )
