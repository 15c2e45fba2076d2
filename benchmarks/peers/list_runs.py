"""Prints, as JSON, the microseconds that each kind of page takes on stores of these numbers of ended runs.

They are files, or schemas on the PostgreSQL server that `DATABASE_URL` names.
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg

from agentd.journal.journal import Journal
from agentd.journal.postgres import PostgresStore
from agentd.journal.reports import RunFilter
from agentd.journal.sqlite import SqliteStore
from agentd.journal.summary import Lineage, RunSummary

URL = os.environ.get("DATABASE_URL")
START = 1_800_000_000
PAGE = 50
RARE = 60
"""This many runs, at either size, have a rare workflow, and as many a rare failure. Each page is then full."""


def ended_run(number: int, runs: int) -> RunSummary:
    place = number % (runs // RARE)
    workflow = "yearly" if place == 1 else f"flow{number % 5}"
    status, error = ("deadline", "the printer is jammed") if place == 2 else ("completed", "")
    return RunSummary(
        f"{number:019x}", workflow, status, START + number, START + number, Lineage(trigger="nightly"), error=error
    )


async def fill(journal: Journal, runs: int) -> dict[str, tuple[RunFilter, str | None]]:
    """Returns the filter and the cursor of each kind of page."""
    for number in range(runs):
        journal.save(ended_run(number, runs))
        if number % 10_000 == 0:
            await journal.commit()
    await journal.commit()
    middle = (await journal.page(RunFilter(), 1, offset=runs // 2)).cursor
    return {
        "all": (RunFilter(), None),
        "deep": (RunFilter(), middle),
        "since": (RunFilter(since=START + runs - 100), None),
        "unsuccessful": (RunFilter(status="unsuccessful"), None),
        "workflow": (RunFilter(workflow="yearly"), None),
        "common word": (RunFilter(search="flow3"), None),
        "deep word": (RunFilter(search="flow3"), middle),
        "rare words": (RunFilter(search="printer jammed"), None),
        "rare and common word": (RunFilter(search="nightly jammed"), None),
        "word and status": (RunFilter(search="yearly", status="completed"), None),
    }


async def time_page(journal: Journal, wanted: RunFilter, cursor: str | None) -> float:
    began = time.perf_counter()
    page = await journal.page(wanted, PAGE, cursor=cursor)
    took = time.perf_counter() - began
    assert len(page.runs) == PAGE, wanted
    return took * 1e6


async def new_store(folder: str, name: str) -> SqliteStore | PostgresStore:
    if not URL:
        return SqliteStore(Path(folder, f"{name}.db"))
    await (store := PostgresStore(URL, name)).open()
    return store


async def main(sizes: list[int]) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stores = []
        for runs in sizes:
            journal = await Journal.open(stack.enter_context(closing(await new_store(folder, f"runs{runs}"))))
            stores.append((journal, await fill(journal, runs), {}))
        if URL:  # As the server's own upkeep would have done by then.
            with psycopg.connect(URL, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
        for _ in range(100):  # The stores take turns, so that a busy machine slows them alike.
            for journal, pages, best in stores:
                for name, page in pages.items():
                    took = await time_page(journal, *page)
                    best[name] = min(took, best.get(name, took))
    return [best for _, _, best in stores]


print(json.dumps(asyncio.run(main(list(map(int, sys.argv[1:]))))))
