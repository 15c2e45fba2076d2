"""Telling Temporal of the runs that need it, once the change that says so is saved."""

import asyncio
from collections.abc import Callable, Iterable
from itertools import islice

from temporalio.service import RPCError

from agentd.fleet.temporal import Temporal
from agentd.telemetry.log import Log

_AT_ONCE = 64
_PAUSE = 1.0


class Waker:
    """Signals the runs' workflows, oldest first, and waits out an outage. What it loses by dying, `Rescuer` finds."""

    def __init__(self, temporal: Temporal, log: Log) -> None:
        self.on_woken: list[Callable[[str], None]] = []
        """Each is told of a run once Temporal has taken its signal."""
        self._temporal = temporal
        self._log = log
        self._owed: dict[str, None] = {}
        self._has_work = asyncio.Event()
        self._is_idle = asyncio.Event()
        self._is_idle.set()
        self._is_down = False

    def wake(self, run_ids: Iterable[str]) -> None:
        self._owed.update(dict.fromkeys(run_ids))
        if self._owed:
            self._has_work.set()
            self._is_idle.clear()

    async def until_idle(self) -> None:
        await self._is_idle.wait()

    async def keep_waking(self) -> None:
        while await self._has_work.wait():
            batch = list(islice(self._owed, _AT_ONCE))
            for run_id in batch:
                del self._owed[run_id]
            if not all(await asyncio.gather(*map(self._signal, batch))):
                await asyncio.sleep(_PAUSE)
            elif self._is_down:
                self._is_down = False
                self._log.info("fleet.recovered", service="Temporal")
            if not self._owed:
                self._has_work.clear()
                self._is_idle.set()

    async def _signal(self, run_id: str) -> bool:
        try:
            await self._temporal.wake(run_id)
        except RPCError as error:
            if not self._is_down:
                self._log.error("fleet.error", error=f"Temporal is down: {error}. Runs are late until it is back.")
            self._is_down, self._owed[run_id] = True, None
            return False
        for react in self.on_woken:
            react(run_id)
        return True
