"""The threads on which a worker's calls wait."""

import os
import threading
import traceback
from collections.abc import Callable
from queue import SimpleQueue

from agentd.base import wire
from agentd.models.connections import HungUp
from agentd.worker.uplink import Uplink

_STACK = 8 * 2**20
"""Whatever `ulimit -s` says, since a stack counts against `limits.memory`."""

Job = tuple[int, Callable[[], wire.Answer]]
"""A seat's number, and its call."""


class Threads:
    """A thread for each call in flight. The one that was last freed is used first, since its memory is warm."""

    def __init__(self, uplink: Uplink) -> None:
        threading.stack_size(_STACK)
        self._uplink = uplink
        self._idle: list[SimpleQueue[Job]] = []
        self._started = 0

    @property
    def are_busy(self) -> bool:
        return len(self._idle) < self._started

    def run(self, job: Job) -> bool:
        """Returns false if the machine has no thread to spare."""
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            try:
                threading.Thread(target=self._serve, args=[inbox], daemon=True).start()
            except RuntimeError:
                return False
            self._started += 1
        inbox.put(job)
        return True

    def _serve(self, inbox: SimpleQueue[Job]) -> None:
        """If it ended unseen, its call would never be answered. So it takes the worker with it."""
        try:
            while True:
                self._work(inbox, *inbox.get())
        except MemoryError:
            os._exit(wire.OUT_OF_MEMORY)
        except BrokenPipeError:
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def _work(self, inbox: SimpleQueue[Job], seat: int, call: Callable[[], wire.Answer]) -> None:
        try:
            answer = call()
        except HungUp:
            return
        finally:
            self._idle.append(inbox)  # Before the answer, which may bring the next call at once.
        self._uplink.send(seat, answer)
