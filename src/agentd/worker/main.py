"""A worker's life: read a request, call the model, write the reply, until stdin closes."""

import math
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx2

from agentd.base import tls, wire
from agentd.base.effects import Failure
from agentd.base.messages import Message, ToolSpec
from agentd.models.chat import ChatEndpoint
from agentd.models.failover import Failover


class _OutOfTime(BaseException):
    """Not an `Exception`, so that no retry can swallow it."""


def warm() -> Callable[[], None]:
    """Runs once, in the keeper: loads all that a first call needs, so that each fork starts ready."""
    with suppress(OSError):  # A bad `SSL_CERT_FILE` is reported by the call that needs it.
        httpx2.Client(verify=tls.context(None), trust_env=False).close()
    "".encode("idna")
    return main


def main() -> None:
    try:
        _serve()
    except MemoryError:
        os._exit(wire.OUT_OF_MEMORY)  # Even a traceback needs memory.


def _serve() -> None:
    frames = map(wire.DOWN.decode, sys.stdin.buffer)
    transcript: list[Message] = []
    tools: tuple[ToolSpec, ...] = ()
    for frame in frames:
        if isinstance(frame, wire.Briefing):
            _limit(frame)
            model = Failover([ChatEndpoint(each, frame.tls_ca) for each in frame.endpoints], _send)
            continue
        transcript += frame.messages
        tools = tools if frame.tools is None else frame.tools
        try:
            with _heartbeat(frame.seconds_left):
                outcome = model.complete(transcript, tools)
        except _OutOfTime:
            outcome = Failure("deadline", "the deadline passed while waiting for the model")
        _send(outcome)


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


@contextmanager
def _heartbeat(seconds_left: float) -> Iterator[None]:
    """Beats until the block ends, and interrupts it when the time is up.

    It runs on a signal, not a thread, so a beat proves that the main thread can still run.
    """
    deadline = time.monotonic() + seconds_left

    def arm() -> None:
        signal.setitimer(signal.ITIMER_REAL, min(max(deadline - time.monotonic(), 0.001), wire.HEARTBEAT_INTERVAL))

    def beat(*_: object) -> None:
        if time.monotonic() >= deadline:
            raise _OutOfTime
        _send(wire.Heartbeat())
        arm()

    signal.signal(signal.SIGALRM, beat)
    arm()
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)


def _send(frame: wire.Up) -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])  # No beat inside another frame.
    try:
        sys.stdout.buffer.write(wire.encode(frame))
        sys.stdout.buffer.flush()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
