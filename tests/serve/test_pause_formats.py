"""A node that an earlier version paused must still resume. Never write a committed dump again.

To add one for a new format, run `python -m tests.serve.test_pause_formats`.
"""

import asyncio
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from agentd.base.outcomes import Decision
from agentd.journal.store import FORMAT
from tests.support import dumps
from tests.support.modules import Shop, approving

pytest_plugins = "tests.support.modules"
DUMPS = Path(__file__).with_name("formats")
FOR_EVER = 36500 * 86400
SOURCE = """
    @dataclass
    class Parcel:
        label: str
        tags: set[str]
    class Refused(Exception):
        def __init__(self, status):
            super().__init__(f"HTTP {status}")
            self.status = status
    def pack(label) -> Parcel:
        return Parcel(did(label) * 400, {"fragile"})
    async def quote(parcel, speed):
        raise Refused(did(503))
    @node
    async def main(label: str):
        parcel = step(pack, label)
        try:
            await step(quote, parcel, speed=1.5)
        except Refused as error:
            carrier = interrupt("ship::pick", "Which carrier?", error.status)
        return carrier, interrupt("ship::send", "Send it?", {"tags": parcel.tags}), len(parcel.label), step(did, "sent")
"""


@pytest.mark.anyio
@pytest.mark.parametrize("number", range(1, FORMAT + 1))
async def test_a_pause_of_each_format_resumes(shop, number):
    dump = (DUMPS / f"{number}.sql").read_text("utf-8")
    shop.store.mkdir()
    with closing(sqlite3.connect(shop.store / "journal.db")) as db:
        db.executescript(dump)
    interrupt_id = dump.splitlines()[0].removeprefix("-- ")
    returned = await shop.serve(SOURCE, FOR_EVER).resume({interrupt_id: Decision("approved", "go")})
    assert (returned.value, shop.done) == (["post", "go", 1200, "sent"], ["sent"])


async def write_dump():
    with tempfile.TemporaryDirectory() as folder, Shop(Path(folder)) as shop:
        service = shop.serve(SOURCE, FOR_EVER)
        paused = await service.resume(approving(await service.call("main", {"label": "tea"}), "post"))
        with (DUMPS / f"{FORMAT}.sql").open("x") as file:
            file.write(f"-- {paused.interrupts[0].id}\n{dumps.dump(shop.store / 'journal.db')}")


if __name__ == "__main__":
    asyncio.run(write_dump())
