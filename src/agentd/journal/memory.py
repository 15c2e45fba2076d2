"""A journal that lasts as long as the process."""

from collections.abc import Sequence

from agentd.base.events import Record


class MemoryJournal:
    def __init__(self) -> None:
        self._streams: dict[str, list[Record]] = {}

    async def append(self, run_id: str, records: Sequence[Record]) -> None:
        self._streams.setdefault(run_id, []).extend(records)

    async def read(self, run_id: str) -> list[Record]:
        return list(self._streams.get(run_id, ()))
