"""The way into the supervisor's loop, which is the only writer. Whoever asks is answered only after the save."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from agentd.runtime.access import Denied

T = TypeVar("T")

MOST_PATIENT_AT_ONCE = 250


class _Change(NamedTuple):
    """A change that waits for the loop, and the future that takes its result."""

    make: Callable[[], Awaitable[Any]]
    answer: asyncio.Future[Any]
    is_patient: bool
    is_private: bool


class Inbox:
    """A queue of changes for the loop to make, and of the answers that it owes for them."""

    def __init__(self) -> None:
        self._changes: deque[_Change] = deque()
        self._taken: list[_Change] = []
        """Those that this pass has taken from the queue, in order."""
        self._put_off: list[_Change] = []
        self._answers: list[tuple[asyncio.Future[Any], Any]] = []
        self._woken = asyncio.Event()

    @property
    def needs_turn(self) -> bool:
        return not all(change.is_private for change in self._changes)

    def submit(
        self, change: Callable[[], Awaitable[T]], *, is_patient: bool = False, is_private: bool = False
    ) -> asyncio.Future[T]:
        """Queues a change for the loop to make. The future has its result once that is saved.

        A pass makes only so many changes that are patient. The rest wait for the next, and others overtake them.

        On a fleet, a change is made in a turn unless it is private to a run that executes here. It may be made again,
        if its pass is dropped.
        """
        answer: asyncio.Future[T] = asyncio.Future()
        self._changes.append(_Change(change, answer, is_patient, is_private))
        self.wake()
        return answer

    def wake(self) -> None:
        self._woken.set()

    async def wait(self, timeout: float | None) -> None:
        alarm = None if timeout is None else asyncio.get_running_loop().call_later(timeout, self.wake)
        try:
            await self._woken.wait()
        finally:
            if alarm:
                alarm.cancel()

    async def work(self, take_turn: Callable[[], Awaitable[None]] | None = None) -> None:
        """Makes the changes that are queued, in order, and holds their results back."""
        self._woken.clear()
        room = MOST_PATIENT_AT_ONCE
        for _ in range(len(self._changes)):
            change = self._changes.popleft()
            if change.is_patient:
                if not room:
                    self._put_off.append(change)
                    continue
                room -= 1
            self._taken.append(change)
            if take_turn and not change.is_private:
                await take_turn()
            try:
                self._answers.append((change.answer, await change.make()))
            except Denied as denial:
                self._answers.append((change.answer, denial))
        self._put_back(self._put_off)

    def take_back(self) -> None:
        """Queues the changes of this pass again, and forgets their results."""
        self._put_back(self._put_off)
        self._put_back(self._taken)
        self._answers.clear()

    def answer(self) -> None:
        """Hands over the results that were held back. Call it after the save."""
        for answer, result in self._answers:
            if answer.cancelled():
                continue
            if isinstance(result, Denied):
                answer.set_exception(result)
            else:
                answer.set_result(result)
        self._answers.clear()
        self._taken.clear()

    def _put_back(self, changes: list[_Change]) -> None:
        if changes:
            self._changes.extendleft(reversed(changes))
            changes.clear()
            self.wake()
