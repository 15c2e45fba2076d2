"""A module for `agentd serve`. Its effects are lines in `./ledger`."""

import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from agentd import interrupt, node, resource, step, tool

print("said on import")
notes: list[str] = []


@dataclass
class Point:
    x: int
    y: int


def record(line: str) -> str:
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{line}\n")
    return line


@tool(idempotent=True)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(read_only=True)
def flip(point: Point) -> Point:
    return Point(point.y, point.x)


@tool(destructive=True)
def charge(what: str) -> str:
    return record(f"charged {what}")


@tool
def fail():
    raise LookupError("no such shelf")


@tool
def garble() -> str:
    return "caf\udce9"


@tool
def chatter() -> str:
    print("said by print")
    return subprocess.run("echo said by a child >&2; cat", shell=True, stdout=subprocess.PIPE, text=True).stdout


@tool
def shout() -> None:
    subprocess.run(["echo", "said on descriptor 1"])


@tool
def hold(until: str, times: int = 1) -> str:
    record(f"holding {until}")
    while not Path(until).exists():
        time.sleep(0.01)
    return "released" * times


@tool
def jot(note: str, times: int = 1) -> None:
    def write():
        notes.append(note)
        for _ in range(times):
            board.changed()

    threading.Thread(target=write).start()


@node
def mail(to: str) -> str:
    draft = step(record, f"drafted {to}")
    signature = interrupt("mail::send", "Send it?", draft)
    return step(record, f"sent {to} {signature}")


@resource("stall://board")
def board() -> list[str]:
    """The notes so far."""
    return notes


@resource("stall://logo")
def logo() -> bytes:
    return b"\xff\x00"


@resource("stall://broken")
def broken() -> str:
    raise OSError("the disk is gone")
