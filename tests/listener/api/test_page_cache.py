"""A run is read once for all the pages of it, and again as soon as it has changed."""

import pytest

from agentd.base.events import Noted
from agentd.listener.api.runs import page_cache
from agentd.listener.api.runs.page_cache import PageCache
from agentd.runtime.control import ops
from tests.runtime.runs.test_retries import retry
from tests.support.flows import HANG, run
from tests.support.retrying import AGENT, calling

pytestmark = pytest.mark.anyio


async def page_of(flow, cache):
    return await cache.page_of(await flow.supervisor.journal.summary(flow.id))


@pytest.mark.parametrize("last_reply", ["Done.", HANG], ids=["ended", "unfinished"])
async def test_the_pages_of_a_transcript_come_from_one_reading(last_reply):
    flow = run(AGENT, replies=[calling(), "sent", last_reply])
    cache, every = PageCache(flow.supervisor.journal), ops.ViewTranscript(flow.id, offset=0)
    whole = (await page_of(flow, cache)).transcript(every)
    later = (await page_of(flow, cache)).transcript(ops.ViewTranscript(flow.id, offset=2, limit=1))
    assert later.entries[0] is whole.entries[2]


async def test_a_record_that_leaves_the_summary_as_it_was_is_shown():
    flow = run(AGENT, replies=[HANG])
    cache = PageCache(flow.supervisor.journal)
    before = (await page_of(flow, cache)).history
    flow.supervisor.post(flow.id, Noted("s1/note", "more"))
    after = (await page_of(flow, cache)).history
    assert after.summary == before.summary and len(after.records) > len(before.records)


async def test_a_run_that_was_retried_and_has_ended_again_is_read_again():
    flow = run(AGENT, replies=["One.", "Two."])
    cache = PageCache(flow.supervisor.journal)
    await page_of(flow, cache)
    retry(flow, from_step="s1")
    assert (await page_of(flow, cache)).transcript(ops.ViewTranscript(flow.id)).turns == 2


async def test_only_the_latest_pages_are_kept(monkeypatch):
    monkeypatch.setattr(page_cache, "MOST_KEPT", 1)
    flow = run(AGENT, replies=["Done."])
    cache = PageCache(journal := flow.supervisor.journal)
    first = await page_of(flow, cache)
    await cache.page_of(await journal.summary(flow.supervisor.start("main", {})))
    assert await page_of(flow, cache) is not first
