"""The supervisor's side of one worker: feeding it calls, hearing its answers, and killing it if it hangs."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from agentd.base import wire
from agentd.base.authorized import Authorized
from agentd.base.effects import AskModel, Priority
from agentd.base.messages import Message, ToolSpec
from agentd.base.outcomes import Reply
from agentd.base.units import show_duration, show_size
from agentd.process.child import Child, Overlong, SpawnError, lines
from agentd.runtime.effects.endpoints import Breakers
from agentd.runtime.effects.identities import Lent
from agentd.telemetry.children import relay_stderr
from agentd.telemetry.log import Log

HEARTBEAT_TIMEOUT = 30.0
_CHECKS = 6
"""Silence is counted in this many checks, so that a supervisor that was itself held up blames nobody."""
_NICENESS = {"low": 10, "normal": 0, "high": -5}

Listener = Callable[[str | wire.Setback], None]
"""Hears a reply's text as it comes, and each setback, which discards what has come."""
Persistence = Literal["patient", "brief", "once"]
"""How hard a call tries: in full if its run cannot park, through short waits only if it can, or once, as a probe."""


class Request(NamedTuple):
    """One model call, as a worker is given it. A transcript only grows: one that was compacted is another list."""

    transcript: Sequence[Message]
    tools: tuple[ToolSpec, ...]
    authorized: Authorized[AskModel]
    breakers: Breakers
    listener: Listener | None
    persistence: Persistence
    windows: dict[str, int]
    on_unpriced: Callable[[wire.Unpriced], None]


class Terms(NamedTuple):
    """The kind of worker that a call needs. `size` is the most calls that it may have in flight."""

    briefing: wire.Briefing
    priority: Priority
    size: int


class Lost(NamedTuple):
    """The worker died, hung or spoke nonsense. If it `was_shared`, another call may be to blame."""

    fate: str
    was_shared: bool = False


class OverLimit(NamedTuple):
    """The kernel stopped a call's own worker at one of its limits. Another would meet the same end."""

    fate: str


class NoRoom(NamedTuple):
    """The call was not made, since the machine is at one of its limits."""

    reason: str


Result = wire.Answer | Lost | OverLimit | NoRoom


@dataclass(eq=False, slots=True)
class Placement:
    """An agent's place in a worker, and what that worker has been told of it."""

    worker: "Worker"
    number: int
    transcript: Sequence[Message] = ()
    sent: int = 0
    tools: tuple[ToolSpec, ...] = ()


@dataclass(eq=False, slots=True)
class Call:
    """One attempt at a request. It has a `placement` once a worker has taken it."""

    request: Request
    terms: Terms
    log: Log
    placement: Placement | None = None
    lent: tuple[Lent, ...] = ()
    """The credential of each endpoint, if any has a cloud identity."""
    has_lost_an_endpoint: bool = False
    result: asyncio.Future[Result] = field(default_factory=asyncio.Future)


class Worker:
    """One worker process. `live` owns it, from the fork until it is gone.

    Its events go to the `log` of its first agent. `on_change` is called when a call has ended, or an agent has left.
    """

    def __init__(self, child: Child, terms: Terms, log: Log, on_change: Callable[["Worker"], None]) -> None:
        self.terms = terms
        self.calls: dict[int, Call] = {}
        self.placements: set[int] = set()
        self.has_been_shared = False
        self.exited = child.exited
        self._child = child
        self._log = log
        self._on_change = on_change
        self._numbers = count(wire.NO_SEAT + 1)
        self._unsent = [wire.encode(terms.briefing)]
        self._dismissed = asyncio.Event()
        self._watchdog: asyncio.TimerHandle | None = None
        self._silent_checks = 0

    @property
    def is_open(self) -> bool:
        return not self._dismissed.is_set()

    @property
    def has_room(self) -> bool:
        return len(self.calls) < self.terms.size and self.is_open

    async def live(self) -> None:
        child = self._child
        try:
            async with relay_stderr(child, self._log, "worker.stderr", deque(maxlen=0)):
                self._log.info("worker.spawn", pid=child.pid)
                with suppress(OSError):  # Only a privileged process may raise a priority.
                    os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + _NICENESS[self.terms.priority])
                self._flush()
                async with asyncio.TaskGroup() as tasks:
                    reading = tasks.create_task(self._read())
                    await self._dismissed.wait()
                    reading.cancel()
        except SpawnError as error:
            self._lose(NoRoom(str(error)) if error.is_shortage else Lost(f"could not start: {error}"))
        finally:
            self.dismiss()
            if child.pid:
                self._log.info("worker.exit", pid=child.pid, code=child.code)

    def dismiss(self, *, kill: bool = False) -> None:
        self._dismissed.set()
        if self._watchdog:
            self._watchdog.cancel()
        if kill:
            self._child.kill()

    def begin(self, call: Call) -> None:
        """Sends a call, with whatever the worker has yet to be told. A call with no placement is given one."""
        placement = call.placement = call.placement or Placement(self, next(self._numbers))
        transcript, tools, authorized, breakers, listener, persistence, windows, _ = call.request
        effect, endpoints = authorized.effect, self.terms.briefing.endpoints
        anew = transcript is not placement.transcript
        news, changed = tuple(transcript[0 if anew else placement.sent :]), None if tools == placement.tools else tools
        placement.transcript, placement.sent, placement.tools = transcript, len(transcript), tools
        routes = breakers.probes(endpoints) if persistence == "once" else breakers.routes(endpoints)
        if call.lent:
            routes = tuple(replace(route, credential=call.lent[route.place]) for route in routes)
        wants_text, can_park = bool(listener), persistence != "patient"
        on_overflow, shape = effect.on_overflow, effect.shape
        self._send(
            wire.Ask(placement.number, news, changed, wants_text, routes, on_overflow, anew, shape, can_park, windows)
        )
        if not self.calls:
            self._silent_checks = 0
        self.placements.add(placement.number)
        self.has_been_shared |= len(self.placements) > 1
        self.calls[placement.number] = call
        self._watchdog = self._watchdog or self._check_later()

    def leave(self, placement: Placement) -> None:
        """Stops the agent's call, if it has one. The other agents notice nothing."""
        if self.is_open and placement.number in self.placements:
            self.placements.remove(placement.number)
            self.calls.pop(placement.number, None)
            self._send(wire.Leave(placement.number))
            self._on_change(self)

    def _send(self, frame: wire.Down) -> None:
        """A shared worker is sent all that one pass of the loop has for it in one write."""
        self._unsent.append(wire.encode(frame))
        if not self._child.pid:
            return
        if not self.has_been_shared:
            self._flush()
        elif len(self._unsent) == 1:
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._child.write(b"".join(self._unsent))
        self._unsent.clear()

    async def _read(self) -> None:
        async for line in lines(self._child.stdout, wire.MAX_FRAME):
            self._silent_checks = 0
            try:
                number, frame = wire.decode_up(b"" if isinstance(line, Overlong) else line)
            except (ValueError, RecursionError):
                return self._lose(Lost("sent a frame that cannot be read"))
            if call := self.calls.get(number):
                self._hear(number, call, frame)
        await self._child.exited.wait()
        return self._lose(self._cause_of_death())

    def _hear(self, number: int, call: Call, frame: wire.Up) -> None:
        listener = call.request.listener
        if isinstance(frame, wire.Answer):
            if isinstance(frame, Reply):
                call.request.breakers.note_reply(self.terms.briefing.endpoints)
            self._end(number, frame)
        elif isinstance(frame, wire.Finding | wire.Outage):
            call.has_lost_an_endpoint |= isinstance(frame, wire.Outage)
            call.request.breakers.hear(self.terms.briefing.endpoints, frame)
        elif isinstance(frame, wire.Unpriced):
            call.request.on_unpriced(frame)
        else:
            if listener and isinstance(frame, wire.Text | wire.Setback):
                listener(frame.text if isinstance(frame, wire.Text) else frame)
            _log_frame(call.log, frame)

    def _end(self, number: int, result: Result) -> None:
        if not (future := self.calls.pop(number).result).done():
            future.set_result(result)
        self._on_change(self)

    def _lose(self, cause: Lost | OverLimit | NoRoom) -> None:
        self.dismiss(kill=True)
        if self.has_been_shared and not isinstance(cause, NoRoom):
            cause = Lost(cause.fate, was_shared=True)
        for number in list(self.calls):
            self._end(number, cause)

    def _check_later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(HEARTBEAT_TIMEOUT / _CHECKS, self._check)

    def _check(self) -> None:
        self._silent_checks += 1
        self._watchdog = self._check_later() if self.calls else None
        if self.calls and self._silent_checks > _CHECKS:
            self._lose(Lost(f"missed its heartbeat for {show_duration(HEARTBEAT_TIMEOUT)}"))

    def _cause_of_death(self) -> OverLimit | Lost:
        child, memory, cpu = self._child, self.terms.briefing.memory, self.terms.briefing.cpu
        if memory and child.code == wire.OUT_OF_MEMORY:
            return OverLimit(f"exceeded its memory limit of {show_size(memory)}")
        if memory and child.code in (-signal.SIGSEGV, -signal.SIGABRT):  # Not all C code survives a refused allocation.
            return OverLimit(f"{child.fate}, most likely at its memory limit of {show_size(memory)}")
        if cpu and child.code == -signal.SIGXCPU:
            return OverLimit(f"exceeded its CPU limit of {show_duration(cpu)}")
        return OverLimit(child.fate) if child.ran_out_of_memory else Lost(child.fate)


def _log_frame(log: Log, frame: wire.Up) -> None:
    match frame:
        case wire.Setback(endpoint, error, None):
            log.warn("model.failover", endpoint=endpoint, error=error)
        case wire.Setback(endpoint, error, float(delay)):
            log.warn("model.retry", endpoint=endpoint, error=error, delay_ms=round(delay * 1000))
        case wire.Adapted(endpoint, change, error, is_loss):
            log.emit("warn" if is_loss else "info", "model.adapted", endpoint=endpoint, change=change, error=error)
        case wire.Exchange():
            log.debug("model.exchange", **asdict(frame))
        case wire.Notice(endpoint, problem):
            log.warn("model.warning", endpoint=endpoint, problem=problem)
