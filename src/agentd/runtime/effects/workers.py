"""The supervisor's side of its workers: starting them, feeding them, and killing those that hang or die.

A worker holds only a copy of its agent's transcript, so any of them can be replaced at any moment.
"""

import asyncio
import os
import signal
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from agentd.base import wire
from agentd.base.authorized import Authorized
from agentd.base.effects import AskModel, Failure, Priority
from agentd.base.events import Limits
from agentd.base.messages import Message, ToolSpec
from agentd.base.units import show_duration, show_size
from agentd.process.child import Overlong, SpawnError, lines
from agentd.process.kernel import Kernel
from agentd.process.restart_policy import RestartPolicy
from agentd.runtime.effects.endpoints import Breakers, resolved
from agentd.runtime.settings.root import Settings
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log

WARM_MODULE = "agentd.worker.main"
HEARTBEAT_TIMEOUT = 30.0
_NICENESS = {"low": 10, "normal": 0, "high": -5}

Listener = Callable[[str | None], None]
"""Hears a reply's text as it comes, and `None` when what has come is discarded."""
Persistence = Literal["patient", "brief", "once"]
"""How hard a call tries: in full if its run cannot park, through short waits only if it can, or once, as a probe."""


class Request(NamedTuple):
    """One model call, as a worker is given it. A transcript only grows: one that was compacted is another list."""

    transcript: Sequence[Message]
    tools: tuple[ToolSpec, ...]
    authorized: Authorized[AskModel]
    breakers: Breakers
    listener: Listener | None
    persistence: Persistence = "patient"


class WorkerLost(Exception):
    """The worker died, hung or spoke nonsense."""


class OverLimit(Exception):
    """The kernel stopped the worker at one of its limits. Another would meet the same end."""


class Worker:
    """One worker process. `live` owns it, from the fork until it is gone."""

    def __init__(self, kernel: Kernel, briefing: wire.Briefing, grace: float, niceness: int, log: Log) -> None:
        self._niceness = niceness
        self._child = kernel.spawn(None, patience=0.5, grace=grace)
        self._log = log
        self._frames: AsyncIterator[bytes | Overlong] = lines(self._child.stdout, wire.MAX_FRAME)
        self._briefing = briefing
        self._transcript: Sequence[Message] = ()
        self._sent = 0
        self._tools: tuple[ToolSpec, ...] = ()
        self._started: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._dismissed = asyncio.Event()

    async def live(self) -> None:
        child = self._child
        try:
            async with relay_stderr(child, self._log, "worker.stderr", deque(maxlen=0)):
                self._log.info("worker.spawn", pid=child.pid)
                with suppress(OSError):  # Only a privileged process may raise a priority.
                    os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + self._niceness)
                child.write(wire.encode(self._briefing))
                self._started.set_result(None)
                await self._dismissed.wait()
        except SpawnError as error:
            self._started.set_result(f"could not start: {error}")
        finally:
            if child.pid:
                self._log.info("worker.exit", pid=child.pid, code=child.code)

    def dismiss(self, *, kill: bool) -> None:
        self._dismissed.set()
        if kill:
            self._child.kill()

    async def ask(self, request: Request, deadline: float) -> wire.Answer:
        if error := await asyncio.shield(self._started):
            raise WorkerLost(error)
        transcript, tools, authorized, breakers, listener, persistence = request
        effect = authorized.effect
        anew, endpoints = transcript is not self._transcript, self._briefing.endpoints
        news, changed = tuple(transcript[0 if anew else self._sent :]), None if tools == self._tools else tools
        self._transcript, self._sent, self._tools = transcript, len(transcript), tools
        routes = breakers.probes(endpoints) if persistence == "once" else breakers.routes(endpoints)
        seconds, can_park = deadline - time.monotonic(), persistence != "patient"
        ask = wire.Ask(news, changed, seconds, bool(listener), routes, effect.on_overflow, anew, effect.shape, can_park)
        self._child.write(wire.encode(ask))
        while not isinstance(frame := await self._next_frame(), wire.Answer):
            if listener and isinstance(frame, wire.Text | wire.Setback):
                listener(frame.text if isinstance(frame, wire.Text) else None)
            if isinstance(frame, wire.Finding | wire.Outage):
                breakers.hear(endpoints, frame)
            self._log_frame(frame)
        return frame

    def _log_frame(self, frame: wire.Up) -> None:
        match frame:
            case wire.Setback(endpoint, error, None):
                self._log.warn("model.failover", endpoint=endpoint, error=error)
            case wire.Setback(endpoint, error, float(delay)):
                self._log.warn("model.retry", endpoint=endpoint, error=error, delay_ms=round(delay * 1000))
            case wire.Adapted(endpoint, change, error, is_loss):
                self._log.emit(
                    "warn" if is_loss else "info", "model.adapted", endpoint=endpoint, change=change, error=error
                )
            case wire.Notice(endpoint, problem):
                self._log.warn("model.warning", endpoint=endpoint, problem=problem)

    def _cause_of_death(self) -> OverLimit | WorkerLost:
        child, memory, cpu = self._child, self._briefing.memory, self._briefing.cpu
        if memory and child.code == wire.OUT_OF_MEMORY:
            return OverLimit(f"exceeded its memory limit of {show_size(memory)}")
        if memory and child.code in (-signal.SIGSEGV, -signal.SIGABRT):  # Not all C code survives a refused allocation.
            return OverLimit(f"{child.fate}, most likely at its memory limit of {show_size(memory)}")
        if cpu and child.code == -signal.SIGXCPU:
            return OverLimit(f"exceeded its CPU limit of {show_duration(cpu)}")
        return OverLimit(child.fate) if child.ran_out_of_memory else WorkerLost(child.fate)

    async def _next_frame(self) -> wire.Up:
        try:
            async with asyncio.timeout(HEARTBEAT_TIMEOUT):
                line = await anext(self._frames, None)
                if line is None:
                    await self._child.exited.wait()
                    raise self._cause_of_death()
        except TimeoutError:
            raise WorkerLost(f"missed its heartbeat for {show_duration(HEARTBEAT_TIMEOUT)}") from None
        with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            if not isinstance(line, Overlong):
                return wire.UP.decode(line)
        raise WorkerLost("sent a frame that cannot be read")


class WorkerHandle:
    """An agent's handle on its worker, which it starts and replaces as needed. Its id outlasts each process."""

    def __init__(self, number: int, kernel: Kernel, owner: asyncio.TaskGroup, settings: Settings, log: Log) -> None:
        self.log = log.bind(agent_id=f"a{number}", agent_path=f"0.{number}", comp="agent")
        self.priority: Priority = "normal"
        self.limits = Limits()
        self.since = time.monotonic()
        self.dialect: str | None = None
        self._kernel = kernel
        self._owner = owner
        self._settings = settings
        self._worker: Worker | None = None
        self._is_stale = False
        self._restart_policy = RestartPolicy()

    async def ask(self, request: Request, seconds: float) -> wire.Answer:
        grace = self._settings.limits.kill_grace
        if self._is_stale:
            self._is_stale = False
            self.vacate()
        try:
            async with asyncio.timeout(seconds + grace):
                return await self._persist(request, time.monotonic() + seconds)
        except TimeoutError:
            self.vacate(kill=True)
            return Failure("killed", f"the worker outlived its deadline by {show_duration(grace)}, and was killed")
        except asyncio.CancelledError:
            self.vacate(kill=True)
            raise

    def reconfigure(self, settings: Settings) -> None:
        """The next call gets a new worker, if the endpoints have changed."""
        self._is_stale |= briefing(settings) != briefing(self._settings)
        self._settings = settings

    def vacate(self, *, kill: bool = False) -> None:
        if self._worker is not None:
            self._worker.dismiss(kill=kill)
            self._worker = None

    async def _persist(self, request: Request, deadline: float) -> wire.Answer:
        self._restart_policy.recovered()
        while time.monotonic() < deadline:
            try:
                return await (self._worker or self._start_worker()).ask(request, deadline)
            except OverLimit as error:
                self.vacate(kill=True)
                return Failure("failed", f"the worker {error}")
            except (WorkerLost, SpawnError) as error:
                self.vacate(kill=True)
                delay = self._restart_policy.died(uptime=0)
                if self._restart_policy.tripped:
                    return Failure("stalled", f"{self._restart_policy.deaths} workers died in a row; the last {error}")
                if request.listener:
                    request.listener(None)
                self.log.warn("worker.restart", error=f"the worker {error}", delay_ms=round(delay * 1000))
                await asyncio.sleep(min(delay, deadline - time.monotonic()))
        return Failure("deadline", "the deadline passed while waiting for the model")

    def _start_worker(self) -> Worker:
        told = replace(briefing(self._settings), memory=self.limits.memory, cpu=self.limits.cpu)
        self._worker = Worker(self._kernel, told, self._settings.limits.kill_grace, _NICENESS[self.priority], self.log)
        self._owner.create_task(self._worker.live())
        return self._worker


def briefing(settings: Settings) -> wire.Briefing:
    shared = settings.intelligence
    return wire.Briefing(tuple(resolved(each, shared) for each in shared.endpoints), settings.tls_ca)
