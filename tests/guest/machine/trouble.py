"""Tools that harm the guest that they run in."""

import os
import signal
import threading
from pathlib import Path

from agentd import tool

FROZE = Path("/disk/froze")


@tool(read_only=True)
def identify() -> dict[str, str | int]:
    return {"boot": Path("/proc/sys/kernel/random/boot_id").read_text(), "pid": os.getpid()}


@tool(idempotent=True)
def freeze_once() -> str:
    if not FROZE.exists():
        FROZE.touch()
        os.sync()
        keeper = Path(f"/proc/{os.getppid()}/stat").read_text()
        supervisor = int(keeper.rpartition(")")[2].split()[1])
        os.kill(supervisor, signal.SIGSTOP)
        threading.Event().wait()
    return "It froze at an earlier boot."


@tool()
def gorge() -> int:
    """Takes twice `memory_max`, which the machine itself could spare."""
    return len(b"x" * 512 * 10**6)
