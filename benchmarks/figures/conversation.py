"""What a long conversation costs: a late turn against an early one, in the supervisor's CPU time and in the store."""

import asyncio
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures.listener import Connection, daemon
from benchmarks.figures.subagent import InstantModel
from benchmarks.measure import Figure
from benchmarks.process import Process
from benchmarks.stubs.model import ANSWER

EARLY, LATE, AROUND = 100, 1000, 32
"""Each cost is the mean over the turns within `AROUND` of one."""
_SAID = "Turn {} says that the quick brown fox jumps over the lazy dog. " + "And then it does so again. " * 16


class Spent(NamedTuple):
    cpu: float
    stored: float


async def _converse(process: Process, url: str, store: Path) -> dict[int, Spent]:
    connection, supervisor, spent = await Connection.to(url), process.tree()[0], {}
    for turn in range(1, LATE + AROUND + 1):
        message = {
            "messageId": str(turn),
            "contextId": "c",
            "role": "ROLE_USER",
            "parts": [{"text": _SAID.format(turn)}],
        }
        _, answer = await connection.post("/message:send", {"message": message})
        process.require(ANSWER in json.dumps(answer), f"did not answer turn {turn}")
        if AROUND in (abs(turn - EARLY), abs(turn - LATE)):
            spent[turn] = Spent(sum(supervisor.cpu_times()[:2]), _size_of(store))
    return spent


def _size_of(store: Path) -> int:
    with closing(sqlite3.connect(next(store.rglob("journal.db")))) as db:
        return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


@cache
def growth() -> Spent:
    """The model's window is wide enough that nothing is compacted, and there is a secret to redact."""
    flags = ["--listen", "http://127.0.0.1:0", "--model", "m", "--intelligence.context_window", "10000000"]
    with tempfile.TemporaryDirectory() as store, InstantModel(calls=0) as model:
        flags += ["--intelligence", model.url, "--intelligence.token", os.urandom(16).hex(), "--store.file.path", store]
        with daemon(*flags) as (process, urls):
            spent = asyncio.run(_converse(process, urls["a2a.listen"], Path(store)))
    early, late = ([b - a for a, b in zip(spent[at - AROUND], spent[at + AROUND], strict=True)] for at in (EARLY, LATE))
    return Spent(late[0] / early[0], late[1] / early[1])


FIGURES = [
    Figure(
        "turn-growth",
        "A conversation's turn 1,000 against its turn 100, in CPU time",
        "ratio",
        lambda _: growth().cpu,
        (),
        1.5,
        rounds=1,
    ),
    Figure("turn-store-growth", "The same, in bytes stored", "ratio", lambda _: growth().stored, (), 1.5, rounds=1),
]
