"""An agent's model calls, seen through whatever befalls the workers that make them.

A worker holds only copies of its agents' transcripts, so any of them can be replaced at any moment.
"""

import asyncio
import time

from msgspec.structs import replace

from agentd.base import wire
from agentd.base.effects import Priority
from agentd.base.events import Limits
from agentd.base.outcomes import Failure
from agentd.base.units import show_duration
from agentd.process.restart_policy import RestartPolicy
from agentd.runtime.effects.worker_pool import WorkerPool
from agentd.runtime.effects.worker_process import Call, Lost, NoRoom, OverLimit, Placement, Request, Terms
from agentd.telemetry.log import Log

WARM_MODULE = "agentd.worker.main"
_SUSPECTS = 32
"""The calls that a shared worker died with are made again in groups of this many. After a second death, alone."""
_NO_DEFAULT = "the step names no model, and intelligence.endpoints is empty"
_TOO_LATE = Failure("deadline", "the deadline passed while waiting for the model")


class WorkerHandle:
    """An agent's handle on a worker, which it takes and changes as needed. Its id outlasts each process."""

    def __init__(self, number: int, pool: WorkerPool, log: Log) -> None:
        self.log = log.bind(agent_id=f"a{number}", agent_path=f"0.{number}", comp="agent")
        self.priority: Priority = "normal"
        self.limits = Limits()
        self.since = time.monotonic()
        self._pool = pool
        self._placement: Placement | None = None

    async def ask(self, request: Request, seconds: float) -> wire.Answer:
        if seconds <= 0:
            return _TOO_LATE
        try:
            async with asyncio.timeout(seconds):
                return await self._persist(request)
        except TimeoutError:
            return await self._give_up()
        except asyncio.CancelledError:
            self.vacate()
            raise

    def vacate(self) -> None:
        self._pool.leave(self._placement)
        self._placement = None

    async def _persist(self, request: Request) -> wire.Answer:
        """Only deaths in a worker of its own count against a call."""
        model = request.authorized.effect.model
        is_apart = self.limits.memory or self.limits.cpu or self.priority != "normal"
        size, restart_policy = 1 if is_apart else self._pool.shared_size, RestartPolicy()
        while True:
            if (briefing := self._pool.briefings.get(model)) is None:  # A run keeps its definition over a reload.
                return Failure("failed", f"intelligence.models has no {model!r}" if model else _NO_DEFAULT)
            lent = await self._pool.identities.lend(model)
            call = Call(request, Terms(self._limited(briefing), self.priority, size), self.log, self._placement, lent)
            try:
                result = await self._pool.make(call)
            finally:
                self._placement = call.placement
            if call.has_lost_an_endpoint:
                self._pool.identities.doubt(model)
            if isinstance(result, wire.Answer):
                return result
            self.vacate()
            match result:
                case NoRoom(reason):
                    self._pool.note_shortage(reason)
                    continue
                case OverLimit(fate):
                    return Failure("failed", f"the worker {fate}")
                case Lost(was_shared=True):
                    size, delay = _SUSPECTS if size > _SUSPECTS else 1, 0.0
                case Lost():
                    size, delay = 1, restart_policy.died(uptime=0)
            if restart_policy.tripped:
                return Failure("stalled", f"{restart_policy.deaths} workers died in a row; the last {result.fate}")
            if request.listener:
                request.listener(wire.Setback("", f"the worker {result.fate}", delay))
            self.log.warn("worker.restart", error=f"the worker {result.fate}", delay_ms=round(delay * 1000))
            await asyncio.sleep(delay)

    async def _give_up(self) -> Failure:
        """Stops the call at its deadline. A worker of its own must then exit, or it is killed."""
        worker, grace = self._placement.worker if self._placement else None, self._pool.settings.limits.kill_grace
        self.vacate()
        if worker and not worker.has_been_shared:
            try:
                await asyncio.wait_for(worker.exited.wait(), grace)
            except TimeoutError:
                worker.dismiss(kill=True)
                return Failure("killed", f"the worker outlived its deadline by {show_duration(grace)}, and was killed")
        return _TOO_LATE

    def _limited(self, briefing: wire.Briefing) -> wire.Briefing:
        memory, cpu = self.limits.memory, self.limits.cpu
        return replace(briefing, memory=memory, cpu=cpu) if memory or cpu else briefing
