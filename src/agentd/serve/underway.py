"""Graceful shutdown: a server counts the requests that it still owes an answer, and ends once there are none."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine, Hashable

from agentd.base.errors import ConfigError, innermost
from agentd.base.text import count

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT
_DRAIN_TIMEOUT = 5


def run_loop(main: Coroutine[None, None, None]) -> None:
    """Runs a server's main coroutine on a new event loop.

    It avoids `asyncio.run`, whose clean-up would wait for every thread: a stuck function's, or the one reading stdin.
    """
    error = None
    try:
        asyncio.new_event_loop().run_until_complete(main)
    except* (BrokenPipeError, ConfigError) as errors:
        error = innermost(errors)
    finally:
        gc.disable()  # Collecting the tasks that were left running would only make them complain.
    if isinstance(error, ConfigError):  # Raised within `except*`, it would be a group before Python 3.11.4.
        raise error from None


class Underway:
    """The set of requests that have not been answered yet."""

    def __init__(self) -> None:
        self._requests: set[Hashable] = set()
        self._is_empty = asyncio.Event()
        self._is_empty.set()

    def __len__(self) -> int:
        return len(self._requests)

    def begin(self, request: Hashable) -> None:
        self._requests.add(request)
        self._is_empty.clear()

    def end(self, request: Hashable) -> None:
        self._requests.discard(request)
        if not self._requests:
            self._is_empty.set()

    async def answered(self) -> None:
        while self._requests:
            await self._is_empty.wait()


class Stop:
    """A server's graceful shutdown.

    Once it is asked for, calls under way have a few seconds to finish. A second signal ends that wait. `is_sending`
    says whether the transport still holds bytes of an answer, which are waited for too.
    """

    def __init__(self, is_sending: Callable[[], bool] = lambda: False) -> None:
        self.underway = Underway()
        self.asked = asyncio.Event()
        self._is_sending = is_sending
        self._insisted = asyncio.Event()

    async def run(self, serving: Coroutine[None, None, None]) -> None:
        """Runs `serving` until it ends or the shutdown is over.

        It is then left to end with the process, since cancelling it would wait for any function that is stuck.
        """
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._ask)
        task, stopped = asyncio.create_task(serving), asyncio.create_task(self._wait())
        await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()

    def _ask(self) -> None:
        if self.asked.is_set():
            self._insisted.set()
        else:
            self.asked.set()

    async def _wait(self) -> None:
        await self.asked.wait()
        endings = map(asyncio.create_task, (self._finished(), self._insisted.wait()))
        await asyncio.wait(list(endings), timeout=_DRAIN_TIMEOUT, return_when=asyncio.FIRST_COMPLETED)
        if self.underway:
            print(f"agentd: stopped with {count(len(self.underway), 'call')} unanswered", file=sys.stderr)

    async def _finished(self) -> None:
        await self.underway.answered()
        while self._is_sending():
            await asyncio.sleep(0.01)
