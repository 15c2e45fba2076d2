"""Counting a daemon's failed starts, so that a restart loop is no storm. Its store may be the very thing that fails."""

from contextlib import suppress

import msgspec

from agentd.base.values import Value
from agentd.journal.folder import Folder

_QUIET = 3600


class _Tally(Value, frozen=True):
    """When a failed start was last told of, and how many there have been since."""

    told_at: float = 0
    untold: int = 0


class FailedStarts:
    """A tally in a file of the instance's folder. If that cannot be kept, every failure is told."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._path = folder.path / "failed-starts"

    def add(self, now: float) -> int:
        """Counts one more. Returns how many there are to tell of now, which is 0 during the quiet."""
        tally = _Tally()
        with suppress(OSError, msgspec.DecodeError):
            tally = msgspec.json.decode(self._path.read_bytes(), type=_Tally)
        self._save(_Tally(tally.told_at, tally.untold + 1))
        return 0 if abs(now - tally.told_at) < _QUIET else tally.untold + 1

    def mark_told(self, now: float) -> None:
        self._save(_Tally(told_at=now))

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _save(self, tally: _Tally) -> None:
        with suppress(OSError):
            self._folder.create()
            self._path.write_bytes(msgspec.json.encode(tally))
