"""Pages of runs and totals of usage, on every store."""

import time

import pytest

from agentd.base.events import Record, Resolved, RunEnded, RunStarted
from agentd.base.messages import Assistant, Usage
from agentd.base.outcomes import Reply
from agentd.journal.journal import Journal
from agentd.journal.reports import BadQuery, RunFilter, UsageTotal
from agentd.journal.sqlite import SqliteStore
from agentd.journal.summary import RunSummary

pytest_plugins = "tests.support.stores"
pytestmark = pytest.mark.anyio
NOON = 1_800_014_400
FILTERS = {
    RunFilter(): "gfedcba",
    RunFilter(since=30): "gfedc",
    RunFilter(until=30): "ba",
    RunFilter(since=15, until=31, search="invoice"): "cb",
    RunFilter(has_subagents=True): "",
    RunFilter(status="unsuccessful"): "edb",
    RunFilter(status="waiting"): "f",
    RunFilter(status="queued"): "g",
    RunFilter(status="running"): "",
    RunFilter(workflow="bills"): "fdba",
    RunFilter(workflow="bills", status="unsuccessful", since=25): "d",
    RunFilter(search="INVOICE"): "fcba",
    RunFilter(search="invoice 17"): "ba",
    RunFilter(search="invoice", status="unsuccessful", workflow="bills"): "b",
    RunFilter(search="invoice", since=25): "fc",
    RunFilter(search="überfällig"): "b",
    RunFilter(search="发票"): "c",
    RunFilter(search='"invoice" OR s:failed* %'): "",
    RunFilter(workflow="' OR ''='"): "",
}


async def filled(reopen, is_saved=True):
    journal = await Journal.open(await reopen())
    for run, workflow, status, at, error, inputs, output in [
        ("a", "bills", "completed", 10, "", {"text": "pay\ninvoice 17"}, None),
        ("b", "bills", "failed", 20, "Invoice #17 is Überfällig", {}, None),
        ("c", "mail", "completed", 30, "", {}, "An invoice: 这是发票吗"),
        ("d", "bills", "deadline", 30, "", {}, None),
        ("e", "mail", "cancelled", 30, "", {}, None),
        ("f", "bills", "waiting", 1, "", {"invoice": 18}, None),
        ("g", "mail", "running", 2, "", {}, None),
    ]:
        summary = RunSummary(run, workflow, status, at, at, error=error)
        journal.save(summary, RunStarted("s", "test", inputs=inputs), RunEnded("completed", output))
    if not is_saved:
        return journal
    await journal.commit()
    return await Journal.open(await reopen())


@pytest.mark.parametrize(("limit", "is_saved"), [(None, True), (1, True), (2, True), (1, False)])
async def test_the_pages_of_each_filter_hold_its_runs_once_and_in_order(reopen, limit, is_saved):
    journal, found = await filled(reopen, is_saved), {}
    for wanted in FILTERS:
        pages = [await journal.page(wanted, limit, executing=())]
        while pages[-1].cursor:
            pages.append(await journal.page(wanted, limit, cursor=pages[-1].cursor, executing=()))
        found[wanted] = "".join(run.id for page in pages for run in page.runs)
    assert found == FILTERS


async def test_a_cursor_keeps_its_place_while_runs_end_and_an_offset_skips(reopen):
    journal = await filled(reopen)
    first = await journal.page(RunFilter(), 2, offset=1)
    journal.save(RunSummary("h", "mail", "completed", 40, 40))
    await journal.commit()
    second = await journal.page(RunFilter(), 2, cursor=first.cursor)
    assert [run.id for run in first.runs + second.runs] == list("fedc")


async def test_a_page_shows_a_run_once_and_as_it_is_though_its_change_is_unsaved(reopen):
    journal = await filled(reopen)
    journal.save(RunSummary("g", "mail", "completed", 2, 40))
    journal.save(RunSummary("d", "bills", "running", 0, 40))
    assert [run.id for run in (await journal.page(RunFilter(), None)).runs] == list("fdgecba")


async def test_a_search_finds_neither_a_pruned_run_nor_the_error_of_one_that_went_on(reopen):
    journal = await filled(reopen)
    journal.save(RunSummary("b", "bills", "running", 20, 50))
    await journal.prune(before=15, most=9)
    await journal.commit()
    assert [run.id for run in (await journal.page(RunFilter(search="invoice"), None)).runs] == ["f", "c"]


@pytest.mark.limit("What a search reads of a run's error, inputs, payload and output")
async def test_only_the_beginning_of_a_long_output_is_searched():
    journal, output = await Journal.open(SqliteStore()), f"early {'x ' * 250}late"
    journal.save(RunSummary("a", "w", "completed", 1, 1), RunStarted("s", "test"), RunEnded("completed", output))
    await journal.commit()
    assert [len((await journal.page(RunFilter(search=word), 1)).runs) for word in ("early", "late")] == [1, 0]


@pytest.mark.limit("Words in a search of runs")
@pytest.mark.parametrize(
    ("search", "cursor"), [("", ""), ("", "ended:-1"), ("", "live:nan:a"), ("?!", None), (str([*range(33)]), None)]
)
async def test_a_bad_cursor_or_search_is_refused(search, cursor):
    with pytest.raises(BadQuery):
        await (await Journal.open(SqliteStore())).page(RunFilter(search=search), 1, cursor=cursor)


def reply(at, model, *usage):
    return Record(at, Resolved("ask", Reply(Assistant("Hello."), Usage(*usage), model=model)))


async def test_usage_is_summed_by_workflow_model_and_day_until_it_is_pruned(reopen):
    journal, later = await Journal.open(await reopen()), NOON + 86400
    journal.append("a", 0, [reply(NOON, "small", 1, 2, 1, 0.25), reply(NOON, "large", 10, 20, 0, 0.5)], "bills")
    journal.append("b", 0, [reply(later, "small", 2**40, 200)], "mail")
    await journal.commit()
    journal = await Journal.open(await reopen())
    bills, mail = (2, 0, Usage(11, 22, 1, 0.75)), (1, 1, Usage(2**40, 200))
    days = [time.strftime("%Y-%m-%d", time.localtime(at)) for at in (NOON, later)]
    assert await journal.usage("workflow") == [UsageTotal("bills", *bills), UsageTotal("mail", *mail)]
    assert await journal.usage("day") == [UsageTotal(days[0], *bills), UsageTotal(days[1], *mail)]
    assert (await journal.usage("model"))[1] == UsageTotal("small", 2, 1, Usage(2**40 + 1, 202, 1, 0.25))
    assert await journal.usage("model", since=NOON + 1) == [UsageTotal("small", *mail)]
    await journal.prune(before=NOON + 1, most=1)
    await journal.commit()
    assert await journal.usage("model") == [UsageTotal("small", *mail)]


async def test_a_search_finds_the_one_old_run_that_has_two_common_words(reopen):
    journal = await Journal.open(await reopen())
    for at, error in enumerate(["red green", *["red", "green"] * 20]):
        journal.save(RunSummary(f"r{at}", "w", "failed", at, at, error=error))
    await journal.commit()
    assert [run.id for run in (await journal.page(RunFilter(search="green red"), 1)).runs] == ["r0"]


@pytest.mark.parametrize("every", [1, 7, 60, 700])
async def test_a_search_gives_the_latest_matches_however_rare_its_word_is(reopen, every):
    journal = await Journal.open(await reopen())
    for number in range(1500):
        error = "jammed" if number % every == 0 else ""
        journal.save(RunSummary(f"{number:04}", "bills", "failed", number, number, error=error))
    await journal.commit()
    page = await journal.page(RunFilter(search="jammed", status="failed", workflow="bills"), 20)
    assert [int(each.id) for each in page.runs] == list(range(0, 1500, every))[::-1][:20]
