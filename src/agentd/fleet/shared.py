"""What every replica writes to the store for itself: the records of runs, and messages too large for a history.

Each key is written once, and the first writer wins. All else in the store is the leader's.
"""

import secrets
import time
from collections.abc import Sequence
from typing import Any

import msgspec

from agentd.base.events import Record
from agentd.base.values import Value
from agentd.fleet.messages import Parcel
from agentd.journal.journal import Journal
from agentd.journal.packing import pack_whole, unpack
from agentd.journal.remote import Taken
from agentd.journal.store import Store

LARGEST_INLINE = 8 * 2**10
_PARCEL_LIFE = 3600.0


class Shared:
    def __init__(self, store: Store, generation: int) -> None:
        """The `store` raises `Taken` for a key that it already has."""
        self._store = store
        self._journal = Journal(store, generation, is_new=False)
        self._root = f"{generation}/"

    async def append(self, run_id: str, index: int, records: Sequence[Record]) -> bool:
        """False if other records have that place."""
        try:
            await self._store.write({self._place(run_id, index): pack_whole(records)})
        except Taken:
            return False
        return True

    async def chunk(self, run_id: str, index: int) -> list[Record]:
        """The records that were appended at that place."""
        return unpack(await self._store.get(self._place(run_id, index)) or "[]", {})

    async def read(self, run_id: str, after: int) -> list[Record]:
        if not after:
            return await self._journal.read(run_id)
        records: list[Record] = []
        while more := await self.chunk(run_id, after + len(records)):
            records += more
        return records

    async def wrap(self, message: Value) -> Parcel:
        if len(encoded := msgspec.json.encode(message)) <= LARGEST_INLINE:
            return Parcel(encoded.decode())
        key = f"parcel/{int(time.time())}/{secrets.token_hex(8)}"
        await self._store.write({f"{self._root}state/{key}": encoded.decode()})
        return Parcel(key=key)

    async def unwrap(self, parcel: Parcel, kind: Any) -> Any:
        """`None` if it has been swept away, after an outage. Then whoever sent it sends another."""
        text = parcel.text or (parcel.key and await self._store.get(f"{self._root}state/{parcel.key}"))
        return msgspec.json.decode(text, type=kind) if text else None

    def _place(self, run_id: str, index: int) -> str:
        return f"{self._root}run/{run_id}/{index:010}"


async def sweep_parcels(journal: Journal) -> None:
    """For the leader, with its own journal."""
    for key in await journal.names("parcel/"):
        if int(key.split("/")[1]) < time.time() - _PARCEL_LIFE:
            journal.put(key, None)
