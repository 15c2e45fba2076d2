"""A replica's copies of runs. Any of them may be behind the store, and any may be dropped."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager

from agentd.base.events import Record, Resolved, RunEnded, StepEnded
from agentd.base.outcomes import Reply
from agentd.base.redaction import Redactor
from agentd.fleet.shared import Shared
from agentd.runtime.control.ports import ABANDONED
from agentd.runtime.effects.executor import EffectExecutor
from agentd.runtime.observe.run_log import RunLogger
from agentd.workflow.execution import Execution
from agentd.workflow.state import Run

Change = Callable[[Execution], Awaitable[list[Record]]]

_KEPT_IDLE = 128
_LINGER = 5.0
"""A run may go on at another replica, so its workers here are let go if it has no work here this long after."""


class Copy:
    """One run as this replica knows it, with the work for it that is in flight here."""

    def __init__(
        self, run_id: str, shared: Shared, executor: EffectExecutor, run_logger: RunLogger, redactor: Redactor
    ) -> None:
        self.id = run_id
        self.records: list[Record] = []
        """Only those that are saved."""
        self.spent = 0
        self.flights: dict[str, asyncio.Task[None]] = {}
        """The run's work that is in flight on this replica."""
        self.users = 0
        self._shared = shared
        self._executor = executor
        self._run_logger = run_logger
        self._redactor = redactor
        self._execution: Execution | None = None
        self._is_in_step = False
        """Whether the execution holds the saved records, and no others."""
        self._lock = asyncio.Lock()

    @property
    def execution(self) -> Execution:
        assert self._execution is not None
        return self._execution

    @property
    def run(self) -> Run:
        return self.execution.run

    async def catch_up(self, length: int | None = None) -> bool:
        """Reads what others have appended, unless it has this many records. False if there is no such run."""
        async with self._lock:
            if length is None or not self._is_in_step or len(self.records) < length:
                await self._catch_up()
        return bool(self.records)

    async def change(self, make: Change) -> None:
        """Saves the records that `make` gives. If another replica was first, `make` starts over from its records."""
        async with self._lock:
            while True:
                if not self._is_in_step:
                    await self._catch_up()
                self._is_in_step = False
                records = await make(self.execution)
                if not records or await self._shared.append(self.id, len(self.records), records):
                    break
            self._is_in_step = True
            for record in records:
                self._run_logger.tell(self.run, record)
            self._follow(records)

    def fly(self, key: str, work: Coroutine[None, None, None]) -> None:
        def land(_: object) -> None:
            del self.flights[key]
            asyncio.get_running_loop().call_later(_LINGER, self.rest)

        self.flights[key] = asyncio.create_task(work)
        self.flights[key].add_done_callback(land)

    def rest(self) -> None:
        if self._execution and not self.flights:
            self._executor.rest(self.run)

    def close(self) -> None:
        if self._execution:
            self._executor.release(self.run, "interrupted")
            self._execution.close()

    async def _catch_up(self) -> None:
        news = await self._shared.read(self.id, len(self.records))
        if news or (self.records and not self._is_in_step):
            if self._execution:
                self._execution.close()
            self._execution = Execution(
                Run.fold(self.id, self.records + news),
                recovers=False,
                redact=self._redactor.with_markers,
                markers=lambda: self._redactor.markers,
            )
            self._is_in_step = True
            self._follow(news)

    def _follow(self, records: list[Record]) -> None:
        self.records += records
        for record in records:
            match event := record.event:
                case Resolved(_, Reply(usage=usage)):
                    self.spent += usage.total_tokens
                case StepEnded():
                    self._executor.release(self.run, event.status, event.key)
                case RunEnded():
                    self._executor.release(self.run, event.status)
        for key, flight in self.flights.items():
            if key not in self.run.work and flight is not asyncio.current_task() and not flight.cancelling():
                flight.cancel(ABANDONED)


class Copies:
    """A cache of copies: those in use, and the few that were used last."""

    def __init__(self, shared: Shared, executor: EffectExecutor, run_logger: RunLogger, redactor: Redactor) -> None:
        self.shared = shared
        self._executor = executor
        self._run_logger = run_logger
        self._redactor = redactor
        self._in_use: dict[str, Copy] = {}
        self._idle: dict[str, Copy] = {}

    @contextmanager
    def of(self, run_id: str) -> Iterator[Copy]:
        copy = self._in_use.get(run_id) or self._idle.pop(run_id, None)
        copy = self._in_use[run_id] = copy or Copy(
            run_id, self.shared, self._executor, self._run_logger, self._redactor
        )
        copy.users += 1
        try:
            yield copy
        finally:
            copy.users -= 1
            if not copy.users:
                self._idle[run_id] = self._in_use.pop(run_id)
                if len(self._idle) > _KEPT_IDLE + len(self._in_use):
                    self._idle.pop(next(iter(self._idle))).close()

    def flights(self) -> list[asyncio.Task[None]]:
        return [flight for copy in self._in_use.values() for flight in copy.flights.values()]
