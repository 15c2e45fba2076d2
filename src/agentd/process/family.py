"""Adopting, finding and killing the descendants of this process."""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

from agentd.process.libc import prctl

KEEPER = "agentd.process.keeper"
STOPS = signal.SIGHUP, signal.SIGINT, signal.SIGTERM
"""The keeper starts with these blocked, since it is then still in its owner's session."""
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Makes this process, instead of init, the parent of any descendant that loses its own."""
    if sys.platform == "linux":
        prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children() -> set[int]:
    """This process's children, zombies included. Without `/proc`, none are known."""
    found, parent = set(), os.getpid()
    with suppress(FileNotFoundError):
        for entry in os.scandir("/proc"):
            if entry.name.isdigit():
                with suppress(OSError):
                    if _parent_of(int(entry.name)) == parent:
                        found.add(int(entry.name))
    return found


def outermost_keeper() -> int | None:
    """The keeper that will kill whatever this process starts, however it is started."""
    return next(reversed(keepers_above(os.getpid())), None)


def keepers_above(pid: int) -> list[int]:
    """Those among a process's ancestors, nearest first."""
    found = []
    with suppress(OSError):
        while pid := _parent_of(pid):
            if _read(pid, "cmdline").split(b"\0")[2:4] == [b"-m", KEEPER.encode()]:
                found.append(pid)
    return found


def _parent_of(pid: int) -> int:
    return int(_read(pid, "stat").rpartition(b")")[2].split()[1])


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:  # noqa: PTH123
        return file.read()


def kill_descendants(spare: Collection[int] = ()) -> None:
    """Kills and reaps one generation after another, as this subreaper adopts them.

    Only our own unreaped children are signalled, so a pid cannot have been reused.
    """
    spared = set(spare)
    while generation := children() - spared:
        for pid in generation:
            try:
                os.kill(pid, signal.SIGKILL)
            except PermissionError:  # It changed its user, as sudo does.
                spared.add(pid)
        for pid in generation - spared:
            os.waitpid(pid, 0)


def signal_group(group: int, number: int) -> bool:
    """Whether the process group had a member to signal."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
