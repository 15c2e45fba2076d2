"""A store with a long history: 100,000 ended runs of five workflows, over the last four weeks.

The real core runs each way in which a workflow can end once, and those records are copied under other ids and times.
Every run has its summary and its usage, and can be searched. tests/ui/conftest.py offers `long_history`.
PYTEST_DONT_REWRITE
"""

import asyncio
import fcntl
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import msgspec
import pytest
from msgspec.structs import replace

from agentd.base.events import RunStarted
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply
from agentd.journal.changes import Changes, Chunk, RunRow, usage_rows
from agentd.journal.packing import pack_whole
from agentd.journal.search import words_of
from agentd.journal.sqlite import SqliteStore
from agentd.journal.summary import Lineage
from tests.support.flows import Flow, chain
from tests.support.replicas import Fleet

RUNS, DAYS = 100_000, 28
RARE_ERROR = "the printer is jammed"
"""Only the runs of `reconcile` that failed have it."""
_AT_ONCE = 10_000


def _think(prompt):
    return {"kind": "think", "prompt": prompt}


def _workflow(name, description, *steps, start=None):
    made = chain(*steps, name=name, description=description)
    if start:
        made["steps"]["timer"] = start
        made["steps"]["s1"]["depends_on"] = ["start", "timer"]
    return made


_LEAP_DAY = {"kind": "schedule", "cron": "0 3 29 2 *"}
"""So that no test sees it fire."""
_FAILS = {"kind": "assert", "condition": "!has(inputs.problem)", "message": "{{inputs.problem}}"}
WORKFLOWS = [
    _workflow("heartbeat", "Checks that the shop answers.", _FAILS),
    _workflow("triage", "Labels each new ticket.", _think("Label this ticket: {{inputs}}"), _FAILS),
    _workflow("refund", "Decides a refund.", _think("Is this refund due? {{inputs}}"), _FAILS),
    _workflow("digest", "Sums up the day.", _think("Sum up the day."), _FAILS, start=_LEAP_DAY),
    _workflow("reconcile", "Matches payments to orders.", _FAILS, start=_LEAP_DAY),
]
_ENDINGS = [  # A workflow, its share of the runs, its inputs, and the run's status if it is not what those lead to.
    ("heartbeat", 700, {}, None),
    ("heartbeat", 3, {"problem": "the shop answered 503"}, None),
    ("triage", 220, {"ticket": "My parcel never came"}, None),
    ("triage", 6, {"ticket": "Where is my invoice?", "problem": "the label is not one of ours"}, None),
    (
        "triage",
        3,
        {"ticket": "The login page hangs", "problem": "the model did not answer"},
        "intelligence_unavailable",
    ),
    ("refund", 40, {"order": 1042}, None),
    ("refund", 3, {"order": 2077, "problem": "the run passed its deadline"}, "deadline"),
    ("refund", 1, {"order": 3110, "problem": "cancelled by operator"}, "cancelled"),
    ("digest", 12, {}, None),
    ("digest", 1, {"problem": "the run spent its tokens"}, "exhausted_tokens"),
    ("reconcile", 9, {}, None),
    ("reconcile", 2, {"problem": RARE_ERROR}, None),
]


class _Pattern:
    """One real run, of which copies are made."""

    def __init__(self, name, inputs, status):
        workflow = next(each for each in WORKFLOWS if each["name"] == name)
        reply = Reply(Assistant("Done, with nothing unusual."), Usage(1800, 120, 1200, 0.0021), model="scripted")
        flow = Flow(workflow, inputs=inputs, replies=[reply], takes=2)
        summary, records = flow.supervisor.result(flow.supervisor.journal.summary(flow.id)), flow.records
        if status:
            records[-1] = replace(records[-1], event=replace(records[-1].event, status=status))
        self.summary = replace(summary, status=status or summary.status, lineage=Lineage(trigger="operator"))
        self.records = records
        started = next(each.event for each in records if isinstance(each.event, RunStarted))
        self.words = words_of(replace(self.summary, id=""), started, records[-1].event)
        self.usage = usage_rows("", name, 0, records)
        self.events = [msgspec.Raw(pack_whole([each])[1:-1].partition('"event":')[2][:-1]) for each in records]

    def copy_into(self, changes, run_id, started_at):
        shift = started_at - self.summary.started_at
        summary = replace(self.summary, id=run_id, started_at=started_at, updated_at=self.summary.updated_at + shift)
        changes.runs[run_id] = RunRow(summary, f"{self.words} {run_id}")
        records = [
            {"at": each.at + shift, "event": event} for each, event in zip(self.records, self.events, strict=True)
        ]
        changes.chunks.append(Chunk(run_id, 0, msgspec.json.encode(records).decode()))
        changes.usage += (replace(row, run=run_id, at=row.at + shift) for row in self.usage)


def history(runs=RUNS, days=DAYS):
    """The changes that write it to a new store of any kind. The last run ended a minute ago."""
    patterns = [_Pattern(name, inputs, status) for name, _, inputs, status in _ENDINGS]
    chance, now = random.Random(1), time.time() - 60
    busyness = [chance.uniform(0.5, 1.5) for _ in range(days)]
    ages = sorted((day + chance.random() for day in chance.choices(range(days), busyness, k=runs)), reverse=True)
    chosen = chance.choices(patterns, [share for _, share, _, _ in _ENDINGS], k=runs)
    for first in range(0, runs, _AT_ONCE):
        changes = Changes(1, latest_generation=1)
        for number in range(first, min(first + _AT_ONCE, runs)):
            started_at = now - ages[number] * 86400
            chosen[number].copy_into(changes, f"{int(started_at * 1e6):x}{number:06x}", started_at)
        yield changes


def write_history(folder, runs=RUNS, days=DAYS):
    """Makes `folder` a file store."""

    folder.mkdir(0o700, parents=True, exist_ok=True)
    _fill(partial(SqliteStore, folder / "journal.db"), runs, days)


def _fill(new_store, runs=RUNS, days=DAYS):
    def write():
        with closing(new_store()) as store:
            for changes in history(runs, days):
                asyncio.run(store.write(changes))

    with ThreadPoolExecutor(1) as thread:  # This thread may have a loop: Playwright's, or a test's.
        thread.submit(write).result()


@pytest.fixture(scope="session")
def long_history(tmp_path_factory):
    """Gives a `Site` that has not started yet its own copy of the history. The site may configure `WORKFLOWS`."""
    if Fleet.of_each_site:
        from agentd.journal.postgres import PostgresStore

        _, postgres, _ = Fleet.of_each_site
        _fill(partial(PostgresStore, url := postgres.new_database(), "agentd"))
        postgres.sql("ANALYZE", url)
        return lambda site: site.fleet.start_from(url)
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    original = base / "history"
    with (base / "history.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not original.exists():
            write_history(base / "history.new")
            (base / "history.new").rename(original)
    return lambda site: shutil.copytree(original, site.store)
