"""Keeps this process's environment and memory from the other processes of its user."""

import ctypes
import os
import sys
from contextlib import suppress

from agentd.process.libc import prctl

_PR_SET_DUMPABLE = 4
_ENVIRONMENT_BOUNDS = slice(47, 49)
"""`env_start` and `env_end`, among the fields of `/proc/PID/stat` that follow the name."""


def keep_private() -> None:
    """Closes this process to debuggers and to readers of `/proc`. A fork stays closed, until it runs a program.

    Root may read `/proc/PID/environ` all the same, so the variables are moved out of the memory that it shows.
    """
    if sys.platform != "linux":
        return
    prctl(_PR_SET_DUMPABLE, 0)
    with suppress(OSError, ValueError), open("/proc/self/stat", "rb") as status:  # noqa: PTH123
        start, end = map(int, status.read().rpartition(b")")[2].split()[_ENVIRONMENT_BOUNDS])
        for name, value in os.environb.items():
            if name:
                os.putenv(name, value)  # The C library makes a copy.
        ctypes.memset(start, 0, end - start)
