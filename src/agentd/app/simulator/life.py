"""A simulated supervisor's life: from a start, or from a crash of an earlier life, until nothing is left to happen."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from copy import copy
from functools import partial
from typing import Generic, NamedTuple, Self, TypeVar

from agentd.app.simulator.instance import Pending, SimulatedInstance
from agentd.app.simulator.store import WatchedStore
from agentd.base.events import Resolved
from agentd.base.outcomes import Outcome
from agentd.journal.changes import Changes
from agentd.journal.journal import Journal


class Happening(NamedTuple):
    """Something that the outside will do at that time."""

    at: float
    act: Callable[[], Awaitable[object]]


class Outside(ABC):
    """All that outlives a supervisor's crash: the clock, the model, the tools, the people, and what they saw."""

    def __init__(self, now: float) -> None:
        self.now = now

    @abstractmethod
    def new_instance(self, journal: Journal) -> SimulatedInstance:
        """The supervisor that it is the outside of."""

    @abstractmethod
    async def perform(self, life: "Life[Self]", work: Pending) -> tuple[Outcome, float]:
        """Begins a piece of work. Gives its outcome, and the time at which that arrives."""

    @abstractmethod
    async def happenings(self, life: "Life[Self]") -> list[Happening]:
        """All else that it would do from here on, such as to answer a request. It is asked again after each."""

    def first_to_begin(self, unstarted: list[Pending]) -> Pending:
        return unstarted[0]

    async def note_arrival(self, life: "Life[Self]", work: Pending, outcome: Outcome) -> None:
        """Hears that an outcome has reached its run, although it is not yet saved."""
        return

    def snapshot(self) -> Self:
        """A copy that goes its own way. Keep what changes in flat containers, or in objects that have `__copy__`."""
        twin = copy(self)
        vars(twin).update({name: copy(value) for name, value in vars(self).items()})
        return twin


OutsideT = TypeVar("OutsideT", bound=Outside)


class CrashPoint(NamedTuple, Generic[OutsideT]):
    """What a crash at one moment would leave."""

    moment: str
    written: tuple[Changes, ...]
    outside: OutsideT

    def restart(self, downtime: float = 0) -> AbstractAsyncContextManager["Life[OutsideT]"]:
        outside = self.outside.snapshot()
        outside.now += downtime
        return begin_life(outside, self.written)


class Life(Generic[OutsideT]):
    """The loop of the simulator. It lets the runs do all that they can, and then has the next thing happen."""

    def __init__(self, simulated: SimulatedInstance, store: WatchedStore, outside: OutsideT) -> None:
        self.simulated = simulated
        self.runs = simulated.runs
        self.store = store
        self.outside = outside
        self._unstarted: list[Pending] = []
        self._in_flight: dict[tuple[str, str], tuple[Pending, Happening]] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._unstarted or self._in_flight)

    async def live(self) -> None:
        outside = self.outside
        while True:
            await self._settle()
            upcoming = min(await self._agenda(), key=lambda each: each.at, default=None)
            if self._unstarted and (upcoming is None or upcoming.at > outside.now):
                await self._begin(outside.first_to_begin(self._unstarted))
            elif upcoming:
                outside.now = self.runs.now = max(outside.now, upcoming.at)
                await upcoming.act()
            else:
                return

    async def _settle(self) -> None:
        """Work that its run has given up is forgotten."""
        asked_for = await self.simulated.settle()
        self._unstarted = [work for work in self._unstarted + asked_for if work.is_awaited]
        self._in_flight = {place: each for place, each in self._in_flight.items() if each[0].is_awaited}

    async def _agenda(self) -> list[Happening]:
        alarm = self.simulated.next_alarm
        alarms = [] if alarm is None else [Happening(alarm, self.simulated.ring_alarms)]
        arrivals = [arrival for _, arrival in self._in_flight.values()]
        return [*alarms, *arrivals, *await self.outside.happenings(self)]

    async def _begin(self, work: Pending) -> None:
        self._unstarted.remove(work)
        outcome, at = await self.outside.perform(self, work)
        self._in_flight[work.run.id, work.key] = work, Happening(at, partial(self._deliver, work, outcome))

    async def _deliver(self, work: Pending, outcome: Outcome) -> None:
        del self._in_flight[work.run.id, work.key]
        await self.runs.post(work.run.id, Resolved(work.key, outcome))
        await self.outside.note_arrival(self, work, outcome)


@asynccontextmanager
async def begin_life(
    outside: OutsideT, written: tuple[Changes, ...] = (), crash_points: list[CrashPoint[OutsideT]] | None = None
) -> AsyncIterator[Life[OutsideT]]:
    """Starts a supervisor on a store that holds what was `written`. Each side of its writes adds to `crash_points`."""

    def on_moment(moment: str, so_far: tuple[Changes, ...]) -> None:
        if crash_points is not None:
            crash_points.append(CrashPoint(moment, so_far, outside.snapshot()))

    with closing(WatchedStore(on_moment)) as store:
        await store.restore(written)
        simulated = outside.new_instance(await Journal.open(store))
        await simulated.instance.load()
        yield Life(simulated, store, outside)
