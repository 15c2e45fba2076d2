"""A worker's life: read a request, call the model, write the reply, until stdin closes."""

import math
import os
import resource
import sys
from collections.abc import Callable
from contextlib import suppress

import httpx2

from agentd.base import tls, wire
from agentd.base.effects import Failure
from agentd.base.messages import Message, ToolSpec
from agentd.models.client import Client
from agentd.models.encoder import Unpaired
from agentd.models.failover import Failover
from agentd.worker.uplink import OutOfTime, Uplink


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
    uplink = Uplink()
    for frame in frames:
        if isinstance(frame, wire.Briefing):
            _limit(frame)
            clients = [Client(each, frame.tls_ca, uplink.say, uplink.send) for each in frame.endpoints]
            model = Failover(clients, uplink.send)
            continue
        if frame.anew:
            transcript = []
            for client in clients:
                client.forget()
        transcript += frame.messages
        tools = tools if frame.tools is None else frame.tools
        try:
            with uplink.waiting(frame.seconds_left, frame.wants_text):
                outcome = model.complete(
                    transcript, tools, frame.routes, frame.on_overflow, frame.shape, frame.can_park
                )
        except OutOfTime:
            outcome = Failure("deadline", "the deadline passed while waiting for the model")
        except Unpaired as error:
            outcome = Failure("failed", f"internal error: {error}")
        uplink.send(outcome)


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
