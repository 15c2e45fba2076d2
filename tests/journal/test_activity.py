"""The Overview's query gives the same as reading every run, on each kind of store."""

import time
from collections import Counter

import pytest

from agentd.journal.activity import ReadActivity
from agentd.journal.journal import Journal
from tests.support.history import history
from tests.support.stores import ended_runs

pytest_plugins = ["tests.support.stores"]
pytestmark = pytest.mark.anyio

DAY = 86400


@pytest.mark.parametrize("reopen", ["memory", "file", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
async def test_it_counts_what_a_walk_through_every_run_finds(reopen):
    store, now = await reopen(), time.time()
    for changes in history(runs=600, days=4):
        await store.write(changes)
    journal = await Journal.open(store)
    runs = await ended_runs(journal)
    boundaries = [now - 3 * DAY, now - 2 * DAY, now - DAY, now, now + DAY]

    found = await journal.report(ReadActivity(1, boundaries, now - DAY, ["triage", "unknown"], 5))

    for span in found.spans:
        assert span.endings == Counter(run.status for run in runs if span.start <= run.updated_at < span.end)
    spent = await journal.usage("model", boundaries[0])
    assert sum(span.tokens for span in found.spans) == spent[0].usage.total_tokens
    assert sum(span.cost or 0 for span in found.spans) == pytest.approx(spent[0].usage.cost)
    assert (found.recent, found.spans[-1].cost) == (found.spans[2].endings, None)
    triage = [run for run in runs if run.workflow == "triage"]
    assert found.workflows["triage"].latest == triage[:5]
    assert found.workflows["triage"].recent == Counter(run.status for run in triage if run.updated_at >= now - DAY)
    assert found.workflows["unknown"].latest == []
