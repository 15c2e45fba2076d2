"""Looking into runs in the terminal, on a store of 100,000."""

import re

import pytest

from agentd.ui.terminal.pane import Go
from tests.support.history import RARE_ERROR
from tests.support.listening import TOKENS
from tests.support.morning import POLICY, Morning
from tests.support.piloting import piloted

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture(scope="module")
def site(tmp_path_factory, long_history):
    with Morning(tmp_path_factory.mktemp("morning")) as made:
        yield made.start_up(long_history)


@pytest.fixture
async def person(site):
    async with piloted(site.url, TOKENS["operator"], size=(150, 50), screen="runs") as made:
        yield made
    site.clear()


async def search(person, line):
    await person.press("slash")
    await person.say(line)


async def open_run(person, run):
    person.app.post_message(Go("runs", run))
    await person.sees(f"#{run}")


def listed(person):
    return [block.value.run for block in person.app.runs.list.blocks if not isinstance(block.value, str)]


async def test_one_key_finds_every_bad_ending_and_another_a_range_of_time(site, person):
    await person.press("f", "t", "t")
    await person.sees("status:unsuccessful since:24h", "Matching runs")
    wanted = [run["id"] for run in site.operator.command("run.list", status="unsuccessful", since="24h", limit=200)]
    await person.until(lambda: [run.id for run in listed(person)] == wanted)
    assert {"failed", "deadline", "intelligence_unavailable"} <= {run.status for run in listed(person)}


@pytest.mark.parametrize("size", [(150, 50), (80, 24)], ids=["beside-a-run", "alone"])
async def test_a_long_status_is_listed_whole(site, size):
    async with piloted(site.url, TOKENS["operator"], size=size, screen="runs") as person:
        await search(person, "status:intelligence_unavailable")
        await person.until(lambda: person.screen.count("intelligence_unavailable") > 5)


async def test_a_search_finds_rare_runs_and_a_bad_filter_says_why(person):
    await search(person, "printer jammed")
    assert re.search(r"reconcile +failed +\w{3} \d\d \d\d:\d\d:\d\d", await person.sees(RARE_ERROR, "Matching runs"))
    assert {run.workflow for run in listed(person)} == {"reconcile"}
    await search(person, " since:soon")
    await person.sees("'soon' is not a duration")


async def test_the_list_goes_on_by_its_cursor_and_keeps_its_place_while_runs_end(site, person):
    await person.sees("All runs · 200+")
    await person.press("end")
    await person.sees("All runs · 400+")
    chosen, run = person.app.runs.list.chosen.key, site.finish(site.run("heartbeat"))
    await person.until(lambda: listed(person)[0].id == run and listed(person)[0].ended)
    assert [each.id for each in listed(person)] == [each["id"] for each in site.operator.command("run.list", limit=401)]
    assert person.app.runs.list.chosen.key == chosen


async def test_marked_runs_and_all_that_match_are_retried_after_their_plan(site, person):
    await search(person, "workflow:reconcile status:failed since:3d")
    await person.sees(RARE_ERROR)
    runs = [run.id for run in listed(person)]
    await person.press(" ", " ", "r")
    await person.sees("Retry 2 runs?", f"#{runs[0]} (failed), from s1")
    await person.press("enter", "y")
    await person.sees("Retrying 2 runs.")
    assert [site.times_retried(site.finish(run)) for run in runs[:3]] == [1, 1, 0]
    await person.press("R")
    await person.sees(f"Retry {len(runs)} runs?")
    await person.press("y")
    await person.until(lambda: site.times_retried(runs[-1]) == 1)


async def test_a_retry_from_a_step_repeats_a_payment_only_by_a_key_of_its_own(site, person):
    await open_run(person, site.finish(site.run("pays")))
    paid = site.payments()
    await person.sees("mcp.tool ")
    await person.pilot.pause()
    await person.press("home", "down", "enter")
    await person.click("Retry from s1")
    await person.sees("Repeats s1/call, which finished: call bank.pay")
    await person.press("y", "enter")
    assert site.payments() == paid and "make 1 call again" in person.screen
    await person.press("a")
    await person.until(lambda: site.payments() == paid + 1)


async def test_an_agents_run_reads_as_a_transcript(site, person):
    await open_run(person, site.ended("clerk"))
    await person.sees(POLICY, "audit the books", "[ ] Check the sums", "2,000 in (500 cached) · 100 out · cost 0.0250")
    await person.sees("Slept for 1ms.", "bank.shred  refused", "You have no tool named", "bank.look  untrusted")
    await person.click("subagent_run  untrusted")
    await person.click("Read the subagent's transcript")
    await person.sees("Task  untrusted", "finish", "The sums agree.")


async def test_a_long_text_is_fetched_a_page_at_a_time(site, person):
    async def fetch_more(label):
        outline = person.app.query_one("#outline")
        await person.until(lambda: any(label in block.value.text.plain for block in outline.blocks))
        await person.press("home")
        outline.action_move(next(at for at, block in enumerate(outline.blocks) if label in block.value.text.plain))
        await person.press("enter")
        return outline

    await open_run(person, site.ended("clerk"))
    await person.click("bank.look  untrusted")
    await fetch_more("Show all")
    outline = await fetch_more("Show more, of 150,0")
    await person.until(lambda: any("last-entry" in block.value.text.plain for block in outline.blocks))


async def test_the_lists_cursor_is_on_the_run_that_a_link_opened_or_else_on_none(site, person):
    [recent], [old] = (site.operator.command("run.list", limit=1, offset=offset) for offset in (20, 5000))
    runs = person.app.runs.list
    await person.sees("All runs · 200+")
    await person.press("f3")
    await open_run(person, recent["id"])
    await person.until(lambda: runs.chosen and runs.chosen.key == recent["id"])
    backgrounds = lambda: {next(iter(runs.render_line(y))).style.bgcolor for y in range(runs.size.height)}  # noqa: E731
    await person.until(lambda: len(backgrounds()) == 2)
    await open_run(person, old["id"])
    await person.until(lambda: len(backgrounds()) == 1)


async def test_a_long_transcript_has_pages(site, person):
    await open_run(person, site.ended("chatty"))
    await person.sees("Turn 1 ")
    await person.press("end", "enter")
    await person.sees("100 earlier", "Turn 60 ", "That is all.")


async def test_a_running_agent_shows_what_it_has_spent_so_far(site, person):
    await open_run(person, site.run("stalls"))
    await person.sees("110 tokens · 2 model calls · cost 0.0015")


async def test_a_step_in_a_body_counts_its_outcomes_and_each_pass_opens(site, person):
    await open_run(person, site.ended("batch"))
    await person.sees("2 completed, 3 pruned")
    await person.click("3 completed, 2 failed")
    await person.sees("Passes", "4 is even")
    await person.click("s1/1/check")
    await person.sees("2 is even")


async def test_one_key_leads_from_a_failure_to_its_cause(site, person):
    await open_run(person, site.ended("background"))
    await person.press("w")
    await person.sees("Transcript of @sub-", "crash now", "the model is on fire")
    await open_run(person, parent := site.ended("parent"))
    await person.press("w")
    await person.click("Open the run")
    await person.sees(f"#{site.view(parent)['cause']['run']}")
    await person.press("w")
    await person.sees('{"order":77}', '"code": 401')


async def test_an_artifact_is_saved(site, person, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    await open_run(person, site.ended("reports"))
    await person.press("a")
    await person.click("report.html  text/html")
    await person.sees("Saved ")
    assert (tmp_path / "report.html").read_text() == "<b>All is well.</b>"


async def test_the_question_before_a_kill_says_what_comes_of_it(site, person):
    run = site.run("helped")
    await person.press("f5")
    await person.sees("stall here")
    await person.press("home")
    await person.sees(f"#{run}")
    await person.press("k")
    await person.sees("ends the run")
    await person.press("y")
    await person.until(lambda: site.view(run)["status"] == "interrupted")


async def test_debug_filters_by_the_text_of_a_row_and_an_opened_event_stays(site, person):
    await person.press("f6", "slash")
    await person.say("workflow=heartbeat status=completed")
    site.finish(site.run("heartbeat"))
    assert "run.started" not in await person.sees("workflow=heartbeat status=completed started=")
    await person.click("status=completed started=")
    before = await person.sees("held", '"workflow": "heartbeat"', "h Hold")
    site.finish([site.run("heartbeat") for _ in range(60)][-1])
    await person.pilot.pause()
    assert person.screen == before
    await person.press("h")
    await person.no_longer_sees('"workflow": "heartbeat"')


async def test_an_observer_reads_and_cannot_retry(site):
    async with piloted(site.url, TOKENS["observer"], size=(150, 50), screen="runs") as person:
        await open_run(person, site.ended("pays"))
        await person.press("w")
        assert "Retry" not in await person.sees("Step", "it began well")
