"""The child that works out heavy computations, one after another, and what it and the supervisor say to each other.

Each message is a length and then its bytes. The supervisor sends a pickled `Order`, and then the pieces of its argument
up to an empty message. The child sends a `Report`, the pieces of the result up to an empty message, and a message for
each blob that the report names. A result that is the argument itself has no pieces.
"""

import gc
import hashlib
import os
import pickle
import resource
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentd.base.large import is_large
from agentd.base.outcomes import Failure
from agentd.base.pieces import Joiner, split
from agentd.base.redaction import Redactor, first_marker
from agentd.base.units import show_size
from agentd.base.values import Json, Value
from agentd.process.privacy import keep_private
from agentd.workflow.cel import wary_of
from agentd.workflow.computation import Computation
from agentd.workflow.computing import outcome_of

LENGTH = struct.Struct("!I")
_BLOB = 2**18
_BEGINNING = 500
_NICENESS = 10


class Order(NamedTuple):
    """What to work out. `markers` are the run's, and `memory` is the most that the work may take, in bytes."""

    function: Callable[[Json], Json]
    redactor: Redactor | None = None
    """With one, the result is redacted and, if it is large, vetted."""
    markers: frozenset[str] = frozenset()
    memory: int | None = None


class Report(Value, frozen=True):
    """What came of an order. Only a vetted result has `digests`."""

    failure: Failure | None = None
    size: int = 0
    digests: tuple[str, ...] = ()
    beginning: str = ""
    marker: str = ""


def unchanged(value: Json) -> Json:
    """The function for a value that is only to be vetted."""
    return value


def main() -> None:
    keep_private()  # It is given the secrets, in order to redact them.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.nice(_NICENESS)
    gc.disable()  # Data has no cycles, and collecting would double the time that building it takes.
    while pickled := _receive():
        for message in _answer(pickle.loads(pickled)):
            sys.stdout.buffer.writelines([LENGTH.pack(len(message)), message])
        sys.stdout.buffer.flush()
        gc.collect()


def _receive() -> bytes:
    header = sys.stdin.buffer.read(LENGTH.size)
    return sys.stdin.buffer.read(*LENGTH.unpack(header)) if header else b""


def _answer(order: Order) -> Iterator[bytes]:
    joiner = Joiner()
    while piece := _receive():
        joiner.add(piece)
    [argument] = joiner.items
    try:
        with wary_of(order.markers), _memory_limit(order.memory):
            outcome = outcome_of(Computation(order.function, argument))
    except MemoryError:
        most = f"limits.memory ({show_size(order.memory)})" if order.memory else "there is"
        outcome = Failure("failed", f"it needed more memory than {most}")
    if isinstance(outcome, Failure):
        yield from (msgspec.json.encode(Report(outcome)), b"")
        return
    result = order.redactor.with_markers(outcome.value) if order.redactor else outcome.value
    report, blobs = _vetted(result, order.redactor) if order.redactor and is_large(result) else (Report(), [])
    yield msgspec.json.encode(report)
    if result is not argument:
        yield from split([result])
    yield b""
    yield from blobs


def _vetted(value: Json, redactor: Redactor) -> tuple[Report, list[bytes]]:
    text = (encoded := msgspec.json.encode(value)).decode()
    blobs = [text[at : at + _BLOB].encode() for at in range(0, len(text), _BLOB)]
    report = Report(
        size=len(encoded),
        digests=tuple(hashlib.sha256(blob).hexdigest() for blob in blobs),
        beginning=(value if isinstance(value, str) else text)[:_BEGINNING],
        marker=first_marker(text, redactor.markers) or "",
    )
    return report, blobs


@contextmanager
def _memory_limit(most: int | None) -> Iterator[None]:
    """Lets the process grow by that many bytes, where the system says how large it is."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if most:
        with suppress(OSError, ValueError):  # An inherited limit may be tighter.
            size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + most, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
