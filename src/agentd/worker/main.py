"""A worker's life: read requests, and hand each to a greenlet that calls the model, until stdin closes."""

import math
import os
import resource
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import httpx2
from greenlet import getcurrent, greenlet

from agentd.base import tls, wire
from agentd.models.connections import Connections
from agentd.process import descriptors, libc
from agentd.worker.hub import Hub
from agentd.worker.network import Network
from agentd.worker.placement import Placement, with_shared_tools
from agentd.worker.uplink import Uplink

_STDIN = 0
_CHUNK = 2**16


def warm() -> Callable[[], None]:
    """Runs once, in the keeper: loads all that a first call needs, so that each fork starts ready."""
    with suppress(OSError):  # A bad `SSL_CERT_FILE` is reported by the call that needs it.
        httpx2.Client(verify=tls.context(None), trust_env=False).close()
    tls.context_for("http://localhost", None)
    "".encode("idna")
    libc.keep_one_heap()
    return main


def main() -> None:
    try:
        first = b""
        while b"\n" not in first and (chunk := os.read(_STDIN, _CHUNK)):
            first += chunk
        line, is_whole, rest = first.partition(b"\n")
        if is_whole:
            _limit(briefing := wire.BRIEFING.decode(line))
            _Worker(briefing).serve(rest)
    except MemoryError:
        os._exit(wire.OUT_OF_MEMORY)  # Even a traceback needs memory.


class _Worker:
    """The agents that are placed in one worker, and their calls."""

    def __init__(self, briefing: wire.Briefing) -> None:
        self._briefing = briefing
        self._hub = Hub()
        self._uplink = Uplink()
        self._connections = Connections(Network(self._hub), most_idle=descriptors.raise_limit() // 4)
        self._placements: dict[int, Placement] = {}
        self._calls: dict[int, greenlet] = {}
        self._unread = bytearray()

    def serve(self, already_read: bytes) -> None:
        self._take(already_read)
        self._hub.run(_STDIN, self._read, lambda: self._uplink.tend(is_busy=bool(self._calls)))

    def _read(self) -> bool:
        """Returns false once stdin has closed."""
        self._take(chunk := os.read(_STDIN, _CHUNK))
        return bool(chunk)

    def _take(self, chunk: bytes) -> None:
        self._unread += chunk
        if b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._obey(wire.DOWN.decode(line))

    def _obey(self, frame: wire.Down) -> None:
        number = frame.placement
        if isinstance(frame, wire.Leave):
            del self._placements[number]
            if call := self._calls.pop(number, None):
                call.throw()  # As it unwinds, it closes its connection.
            return
        if number not in self._placements:
            self._placements[number] = Placement(number, self._briefing, self._connections, self._uplink, self._hub)
        self._hub.start(partial(self._call, with_shared_tools(frame)))

    def _call(self, ask: wire.Ask) -> None:
        self._calls[ask.placement] = getcurrent()
        answer = self._placements[ask.placement].answer(ask)
        del self._calls[ask.placement]
        self._uplink.send(ask.placement, answer)


def _limit(briefing: wire.Briefing) -> None:
    """At its CPU limit the kernel ends a process with SIGXCPU, and a second later with SIGKILL.

    A limit that was inherited is never loosened.
    """
    limits = {resource.RLIMIT_CORE: (0, 0)}  # A core file would hold the model's credential.
    if briefing.memory:
        limits[resource.RLIMIT_AS] = briefing.memory, briefing.memory
    if briefing.cpu:
        limits[resource.RLIMIT_CPU] = math.ceil(briefing.cpu), math.ceil(briefing.cpu) + 1
    for kind, wanted in limits.items():
        held = (sys.maxsize if each == resource.RLIM_INFINITY else each for each in resource.getrlimit(kind))
        soft, hard = map(min, wanted, held)
        resource.setrlimit(kind, (soft, hard))
