"""A deterministic scheduler for the coroutines that steps are written as.

They are not asyncio's. All that one can wait for is a recorded outcome or another task, so running them again
over the same journal brings them back to the same place.
"""

from collections import deque
from collections.abc import Coroutine, Generator, Iterable
from contextlib import suppress
from heapq import heappop, heappush
from itertools import count
from types import coroutine
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")

_LONGEST_TURN = 5000
"""After this many steps the next outcome is let in, so that a long computation can still time out."""


class Cancel(BaseException):
    """Thrown into a task whose result is no longer wanted."""


class Task(Generic[T]):
    """One coroutine under the scheduler, with its result once it has ended."""

    def __init__(self, body: Coroutine[None, None, T], name: str, group: "Group[T] | None") -> None:
        self.body = body
        self.name = name
        self.group = group
        self.done = False
        self._value: T
        self._error: Exception | None = None

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value

    def resume(self) -> None:
        try:
            self.body.send(None)
            return
        except StopIteration as stop:
            self._value = stop.value
        except Exception as error:
            self._error = error
        self.done = True
        if self.group is not None:
            self.group.finished(self)

    def cancel(self) -> None:
        if not self.done:
            self.done = True
            with suppress(Cancel):
                self.body.throw(Cancel())


class Scheduler:
    """Runs a run's tasks, one at a time.

    Outcomes take turns, in the order of the journal, and all that follows from one is done before the next.

    So a race or a timeout is decided by what came first, even if the run was not in memory at the time.
    """

    def __init__(self) -> None:
        self.ready: deque[Task[Any]] = deque()
        self.current: Task[Any]
        self._turns: list[tuple[float, int, Task[Any]]] = []
        self._tickets = count()
        self._steps_in_turn = 0

    @property
    def is_idle(self) -> bool:
        return not (self.ready or self._turns)

    def wake_in_turn(self, task: Task[Any], turn: float) -> None:
        heappush(self._turns, (turn, next(self._tickets), task))

    def step(self) -> None:
        """Runs the next task until it waits."""
        self._steps_in_turn += 1
        if self._turns and (not self.ready or self._steps_in_turn > _LONGEST_TURN):
            self.ready.append(heappop(self._turns)[-1])
            self._steps_in_turn = 0
        self.current = self.ready.popleft()
        if not self.current.done:
            self.current.resume()


class Group(Generic[T]):
    """Owns tasks. Leaving its `with` block cancels those that have not finished."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.running: dict[str, Task[T]] = {}
        self._scheduler = scheduler
        self._finished: list[Task[T]] = []  # Each run has several groups, and an empty deque takes 760 bytes.
        self._waiter: Task[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is GeneratorExit:  # The run is only being dropped from memory.
            for task in self.running.values():
                task.body.close()
        else:
            self.cancel(self.running)

    def __len__(self) -> int:
        """How many results have yet to be collected."""
        return len(self.running) + len(self._finished)

    def start(self, name: str, body: Coroutine[None, None, T]) -> None:
        self.running[name] = Task(body, name, self)
        self._scheduler.ready.append(self.running[name])

    def cancel(self, names: Iterable[str]) -> None:
        for name in list(names):
            self.running.pop(name).cancel()

    async def next(self) -> Task[T]:
        """The next task to finish."""
        while not self._finished:
            self._waiter = self._scheduler.current
            await suspend()
        return self._finished.pop(0)

    def finished(self, task: Task[T]) -> None:
        self._finished.append(self.running.pop(task.name))
        if self._waiter is not None:
            self._scheduler.ready.append(self._waiter)
            self._waiter = None


class Change:
    """Lets tasks wait for another to change something that they share."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._waiters: list[Task[Any]] = []

    async def wait(self) -> None:
        self._waiters.append(self._scheduler.current)
        await suspend()

    def announce(self) -> None:
        self._scheduler.ready.extend(self._waiters)
        self._waiters.clear()


@coroutine
def suspend() -> Generator[None, None, None]:
    """Waits until something puts the current task back among the ready."""
    yield
