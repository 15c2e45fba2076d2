"""A worker's life: read requests, and hand each to a thread that calls the model, until stdin closes."""

import math
import os
import resource
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import httpx2

from agentd.base import tls, wire
from agentd.models.connections import Connections
from agentd.process import descriptors, libc
from agentd.worker.seat import Seat
from agentd.worker.threads import Threads
from agentd.worker.uplink import Uplink

_STDIN = 0


def warm() -> Callable[[], None]:
    """Runs once, in the keeper: loads all that a first call needs, so that each fork starts ready."""
    with suppress(OSError):  # A bad `SSL_CERT_FILE` is reported by the call that needs it.
        httpx2.Client(verify=tls.context(None), trust_env=False).close()
    "".encode("idna")
    libc.keep_one_heap()
    return main


def main() -> None:
    try:
        _serve()
    except MemoryError:
        os._exit(wire.OUT_OF_MEMORY)  # Even a traceback needs memory.


def _serve() -> None:
    uplink = Uplink()
    threads, seats = Threads(uplink), dict[int, Seat]()
    for frame in _frames(uplink, threads):
        match frame:
            case wire.Briefing():
                _limit(frame)
                briefing, connections = frame, Connections(most_idle=descriptors.raise_limit() // 4)
            case wire.Ask(seat=number):
                if number not in seats:
                    seats[number] = Seat(number, briefing, connections, uplink)
                if not threads.run((number, partial(seats[number].answer, frame))):
                    uplink.send(number, wire.NoThread())
            case wire.Leave(number):
                seats.pop(number).line.hang_up()


def _frames(uplink: Uplink, threads: Threads) -> Iterator[wire.Down]:
    """Each frame that comes down. While it waits for one, it tends the uplink."""
    poll, unread = select.poll(), bytearray()
    for descriptor in (_STDIN, uplink.alarm):
        poll.register(descriptor, select.POLLIN)
    while True:
        seconds = uplink.tend(threads.are_busy)
        for descriptor, _ in poll.poll(seconds and seconds * 1000):
            if not (chunk := os.read(descriptor, 2**16)):
                return
            if descriptor == _STDIN:
                unread += chunk
                if b"\n" in chunk:
                    *lines, unread = unread.split(b"\n")
                    yield from map(wire.DOWN.decode, lines)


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
