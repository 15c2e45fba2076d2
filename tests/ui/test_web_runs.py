"""Looking into runs in a browser, on a store of 100,000."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.browser import download, go
from tests.support.command import eventually
from tests.support.history import RARE_ERROR
from tests.support.morning import LONG_ERROR, POLICY, Morning
from tests.support.web import button

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def web(browser, tmp_path_factory, long_history):
    with Morning(tmp_path_factory.mktemp("morning")) as made:
        yield made.start_up(long_history)


def link(page, name):
    return page.get_by_role("link", name=name).first


def step(page, name):
    return page.get_by_role("group", name="Graph").get_by_role("button", name=re.compile(f"^{name}"))


def call(page, tool):
    return page.locator("details.made").filter(has=page.locator(".tool", has_text=tool))


def shows_runs(page, web, **filters):
    ids = [run["id"] for run in web.operator.command("run.list", **filters)]
    expect(page.locator("td.run code")).to_have_text(ids)
    return ids


def test_one_choice_finds_every_bad_ending_and_the_filters_are_in_the_address(web, visit):
    page = visit(at="runs")
    page.get_by_label("Status").select_option(label="All that went wrong")
    page.get_by_label("Time").select_option(label="The last 7 days")
    shows_runs(page, web, status="unsuccessful", since="7d")
    for status in ("failed", "deadline", "intelligence unavailable"):
        expect(page.locator("td .pill", has_text=status).first).to_be_attached()
    page.get_by_label("Search", exact=True).fill("printer jammed")
    expect(page).to_have_url(re.compile(r"(?=.*status=unsuccessful)(?=.*since=7d)(?=.*search=printer\+jammed)"))
    page.reload()
    shows_runs(page, web, status="unsuccessful", since="7d", search=RARE_ERROR)
    expect(page.get_by_label("Search", exact=True)).to_have_value("printer jammed")


def test_a_range_is_typed_and_every_time_is_shown_in_the_browsers_zone(web, visit):
    [run] = web.operator.command("run.list", workflow="digest", until="10d", limit=1)
    started = datetime.fromisoformat(run["started"]).astimezone(ZoneInfo("Asia/Kathmandu"))
    page = visit(at="runs?workflow=digest", timezone_id="Asia/Kathmandu")
    page.get_by_label("Time").select_option(label="Between…")
    until = datetime.fromtimestamp((int(started.timestamp() + 10) // 60 + 1) * 60, started.tzinfo)
    page.get_by_label("to", exact=True).fill(f"{until:%Y-%m-%dT%H:%M}")
    shows_runs(page, web, workflow="digest", until=until.isoformat())
    expect(page.get_by_role("row").filter(has_text=run["id"])).to_contain_text(f"{started:%H:%M:%S}")
    link(page, run["id"]).click()
    expect(page.locator(".timeline li").first).to_have_text(re.compile(f"^{started:%H:%M:%S}.* {started:%H:%M:%S}$"))


def test_pages_follow_a_cursor_and_back_finds_its_place(web, visit):
    page = visit(at="runs?workflow=heartbeat")
    shows_runs(page, web, workflow="heartbeat")
    link(page, "Older").click()
    older = shows_runs(page, web, workflow="heartbeat", offset=50)
    web.finish(web.run("heartbeat"))
    link(page, older[-1]).click()
    expect(step(page, "s1")).to_be_visible()
    page.go_back()
    expect(page.locator("td.run code")).to_have_text(older)
    expect(link(page, older[-1])).to_be_in_viewport()
    link(page, "Newer").click()
    shows_runs(page, web, workflow="heartbeat")


def test_a_bad_address_says_what_is_wrong_and_keeps_the_controls(visit):
    page = visit(at="runs?status=faild")
    expect(page.get_by_text("That is not a status")).to_be_visible()
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_role("row")).to_have_count(1 + 50)


def test_chosen_runs_and_all_that_match_are_retried_after_their_plan(web, visit):
    page = visit(at="runs?workflow=reconcile&status=failed&since=3d")
    runs = shows_runs(page, web, workflow="reconcile", status="failed", since="3d")
    for run in runs[:2]:
        page.get_by_label(f"Choose {run}").check()
    button(page, "Retry 2…").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(["Goes on from s1."] * 2)
    button(page, "Retry 2 runs").click()
    eventually(lambda: [web.times_retried(run) for run in runs[:3]] == [1, 1, 0])
    for run in runs[:2]:
        web.finish(run)
    page.reload()
    button(page, "Retry all that match…").click()
    button(page, f"Retry {len(runs)} runs").click()
    eventually(lambda: web.times_retried(runs[-1]) == 1)


def test_a_retry_keeps_a_payment_and_one_from_its_step_asks_before_it_repeats_it(web, visit):
    page = visit(at=f"runs/{(run := web.finish(web.run('pays')))}")
    paid = web.payments()
    button(page, "Retry…").click()
    button(page, "Retry").click()
    eventually(lambda: web.times_retried(run) == 1)
    web.finish(run)
    step(page, "s1").click()
    button(page, "Retry from s1…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Repeats s1/call, which finished: call bank.pay")
    expect(button(page, "Retry")).to_be_disabled()
    assert web.payments() == paid
    page.get_by_label("Make 1 call again").check()
    button(page, "Retry").click()
    eventually(lambda: web.payments() == paid + 1)


def test_an_agents_run_reads_as_a_transcript(web, visit):
    page = visit(at=f"runs/{web.ended('clerk')}")
    for text in (POLICY, "audit the books", "[ ] Check the sums", "2,000 in (500 cached)", "cost 0.0250"):
        expect(page.locator(".transcript").get_by_text(text).first).to_be_visible()
    expect(call(page, "bank.shred")).to_contain_text(re.compile("refused.*evidence.*You have no tool", re.DOTALL))
    expect(call(page, "sleep")).to_contain_text("Slept for 1ms.")
    expect(page.locator("summary:has(.pill) .tool")).to_have_text(["bank.look", "subagent_run"])
    button(page, "Open all calls").click()
    expect(call(page, "bank.look").get_by_text("Untrusted text: the result of bank.look")).to_be_visible()
    link(page, "Read the subagent's transcript").click()
    expect(call(page, "finish")).to_contain_text("The sums agree.")


def test_a_long_text_is_fetched_a_page_at_a_time(web, visit):
    page = visit(at=f"runs/{web.ended('clerk')}")
    call(page, "bank.look").locator("summary").click()
    returned = call(page, "bank.look").locator(".piece", has_text="What the tool returned")
    button(returned, "Show all").click()
    expect(returned).not_to_contain_text("last-entry")
    returned.get_by_role("button", name="Show more").click()
    expect(returned).to_contain_text("last-entry")


def test_a_long_transcript_has_pages(web, visit):
    page = visit(at=f"runs/{web.ended('chatty')}")
    expect(page.locator(".transcript > ol > li")).to_have_count(100)
    link(page, "Later").click()
    expect(page.get_by_role("heading", name="Turn 60")).to_be_visible()
    expect(page).to_have_url(re.compile("agent=s1&from=100"))


def test_a_running_agent_shows_what_it_has_spent_so_far(web, visit):
    page = visit(at="runs?status=running")
    run = web.run("stalls")
    expect(page.get_by_role("row").filter(has_text=run).locator(".tokens")).to_have_text("110")
    link(page, run).click()
    expect(page.locator(".totals")).to_contain_text("Model calls2Tokens110Cost0.0015")


def test_a_step_in_a_body_counts_its_outcomes_and_each_pass_opens(web, visit):
    page = visit(at=f"runs/{web.ended('batch')}")
    expect(step(page, "small")).to_contain_text(re.compile("2 completed.*3 pruned"))
    expect(step(page, "check")).to_contain_text(re.compile("3 completed.*2 failed"))
    step(page, "check").click()
    button(page, "2 failed").click()
    expect(page.get_by_role("group", name="Passes").get_by_role("button")).to_have_text(["1", "3"])
    button(page, "Pass 1, failed").click()
    expect(page.get_by_role("group", name="The step check")).to_contain_text("2 is even")


def test_a_run_that_an_async_subagent_failed_shows_the_cause(web, visit):
    page = visit(at=f"runs/{web.ended('background')}")
    expect(page.locator(".step[data-tone=bad] strong")).to_have_text("s1")
    link(page, "Read its subagent's transcript").click()
    expect(page.locator(".transcript")).to_contain_text(re.compile("crash now.*the model is on fire", re.DOTALL))


def test_one_click_leads_from_the_banner_to_the_cause(web, visit):
    page = visit(at=f"runs/{web.ended('parent')}", viewport={"width": 360, "height": 500})
    page.locator(".standing").get_by_role("link", name="Open the run").click()
    expect(page.get_by_role("heading", name="posts")).to_be_visible()
    link(page, "Open the step s1").click()
    inspector = page.get_by_role("group", name="The step s1")
    expect(inspector.locator(".problem")).to_be_in_viewport()
    for text in ('{"order":77}', '"code": 401'):
        expect(inspector.locator("pre", has_text=text)).to_be_visible()
    page.goto(f"{web.url}/ui/#/runs/{web.ended('pays')}")
    expect(page.locator(".standing .callout")).to_contain_text(LONG_ERROR)


def test_an_artifact_is_downloaded_and_never_opened(web, visit):
    page = visit(at=f"runs/{web.ended('reports')}")
    assert download(button(page, "Download report.html")) == ("report.html", "<b>All is well.</b>")


def test_a_subagent_shows_what_it_finished_with_and_the_question_before_a_kill_is_true(web, visit):
    page = visit(at="subagents")
    web.run("delegates")
    expect(page.locator(".subagent").first).to_contain_text(re.compile("idle.*The sums agree.", re.DOTALL))
    expect(page.locator("header.top", has_text="Subagents")).to_have_text("Subagents1 idle")
    run = web.run("helped")
    button(page.locator(".subagent", has_text="stall here").first, "Kill").click()
    expect(page.get_by_role("dialog")).to_contain_text("The step s1 fails, and that ends the run.")
    button(page, "Kill it").click()
    eventually(lambda: web.view(run)["status"] == "interrupted")


def test_debug_filters_by_the_text_of_a_row_and_an_opened_event_stays(web, visit):
    page = visit(at="runs")
    go(page, "Debug")
    page.get_by_label("Filter").fill("heartbeat is completed")
    first = web.finish(web.run("heartbeat"))
    page.locator(".feed summary").click()
    last = web.finish([web.run("heartbeat") for _ in range(60)][-1])
    expect(page.locator(".feed pre", has_text=first)).to_be_in_viewport()
    page.get_by_label("Hold").uncheck()
    expect(page.locator(".feed summary", has_text=last[-6:])).to_be_in_viewport()


def test_an_observer_reads_and_cannot_retry(web, visit):
    page = visit("observer", at="runs?status=failed")
    expect(page.get_by_role("row")).to_have_count(1 + 50)
    expect(page.get_by_role("checkbox")).to_have_count(0)
    page.goto(f"{web.url}/ui/#/runs/{web.ended('pays')}")
    expect(page.get_by_role("group", name="The step s3")).to_be_visible()
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
