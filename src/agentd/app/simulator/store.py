"""The simulator's store, which is in memory and can be made again as it was at any earlier write."""

from collections.abc import Callable, Iterable

from agentd.journal.changes import Changes
from agentd.journal.sqlite import SqliteStore

OnMoment = Callable[[str, tuple[Changes, ...]], None]
"""Hears of a moment at which a crash could come, in words, and of all that had been written by then."""


class WatchedStore(SqliteStore):
    """A store in memory that tells of the moments just before and just after each write."""

    def __init__(self, on_moment: OnMoment) -> None:
        super().__init__()
        self._on_moment = on_moment
        self._written: tuple[Changes, ...] = ()
        self._after_next_write: list[Callable[[], object]] = []

    async def restore(self, written: Iterable[Changes]) -> None:
        """Takes on what another had written by some moment."""
        for changes in written:
            await super().write(changes)
            self._written += (changes,)

    def once_saved(self, note: Callable[[], object]) -> None:
        """Calls `note` when what is now staged has been written, and so would outlive a crash."""
        self._after_next_write.append(note)

    async def write(self, changes: Changes) -> None:
        number = len(self._written) + 1
        self._on_moment(f"before write {number}", self._written)
        await self.restore([changes])
        while self._after_next_write:
            self._after_next_write.pop()()
        self._on_moment(f"after write {number}", self._written)
