"""The private temporary folder of a sandboxed program."""

import fcntl
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

_PREFIX = "agentd-sandbox-"
_SETTLED = 60
"""The age in seconds by which a new folder is surely locked."""


class Scratch:
    """A new folder, which is locked for as long as its owner lives. One that nobody holds was left by a crash."""

    def __init__(self) -> None:
        import tempfile  # Every start-up loads this module.

        self.path = tempfile.mkdtemp(prefix=_PREFIX)
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)

    def remove(self) -> None:
        """Removes this folder, and those that crashes left. It may take a while."""
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)
        for folder in Path(self.path).parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(folder)


def _remove_if_abandoned(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        if status.st_uid == os.geteuid() and status.st_mtime < time.time() - _SETTLED:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
    finally:
        os.close(descriptor)
