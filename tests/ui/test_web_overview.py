"""The web client's Overview, on a store of 100,000 runs."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.shop import ODD_QUESTION, Shop
from tests.support.web import button

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def web(browser, tmp_path_factory, long_history):
    with Shop(tmp_path_factory.mktemp("shop")) as site:
        yield site.start_up(long_history)


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def workflow(page, name):
    return panel(page, "Workflows").get_by_role("listitem").filter(has=page.get_by_role("link", name=name, exact=True))


def listed(page):
    return page.get_by_role("main").locator("tbody tr").locator("visible=true")


def test_a_daemon_with_workflows_opens_on_it(visit):
    page = visit(at="")
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    expect(workflow(page, "heartbeat").locator(".strip a")).to_have_count(30)
    expect(workflow(page, "heartbeat")).to_contain_text("The last 30 runs:")
    expect(workflow(page, "release")).to_contain_text("Next in 6 h")
    expect(panel(page, "Health").get_by_role("listitem").last).to_contain_text(re.compile("bank.*up"))
    expect(panel(page, "Budget")).to_contain_text("of 4.00")
    expect(panel(page, "Cost by day")).to_contain_text("daily budget 4.00")


def test_a_failure_appears_as_it_happens_and_leads_to_its_run(web, visit):
    page = visit(at="overview")
    expect(panel(page, "Workflows")).to_be_visible()
    web.run("refund", "completed")
    run = web.run("refund", "failed", problem="the till is empty")
    page.get_by_role("link", name=re.compile("The last run of refund failed.*the till is empty")).click()
    expect(page).to_have_url(re.compile(f"#/runs/{run}"))
    page.go_back()
    web.run("refund", "completed")
    expect(panel(page, "How things stand")).to_contain_text("in the last 24 hours")
    expect(panel(page, "How things stand")).not_to_contain_text("the till is empty")


def test_a_workflow_is_run_from_its_row_and_its_request_leads_to_the_inbox(visit):
    button(page := visit(at="overview"), "Run release").click()
    button(page, "Run").click()
    expect(page).to_have_url(re.compile("#/runs/."))
    page.go_back()
    panel(page, "Requests").get_by_role("link", name=ODD_QUESTION).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")
    expect(button(page, "Approve")).to_be_visible()


def test_an_observer_is_offered_no_way_to_run_one(visit):
    expect(workflow(page := visit("observer", at="overview"), "triage")).to_be_visible()
    expect(button(page, "Run triage")).to_have_count(0)


def test_a_charts_table_says_what_its_bars_do_and_a_day_leads_to_its_runs(web, visit):
    chart = panel(page := visit(at="overview", timezone_id="Asia/Tokyo"), "Runs by day")
    chart.get_by_text("Table").click()
    expect(chart.get_by_role("row")).to_have_count(15)
    day = chart.get_by_role("row").nth(3)
    counts = [int(each.replace(",", "")) for each in day.get_by_role("cell").all_inner_texts()]
    link = web.operator.command("overview.view", zone="Asia/Tokyo")["charts"][0]["bars"][-3]["link"]
    assert link["query"]["since"].endswith("T15:00:00.000Z")
    assert sum(counts) == len(web.operator.command("run.list", limit=0, **link["query"]))
    assert day.get_by_role("link").get_attribute("href") == chart.locator(".plot a").nth(11).get_attribute("href")
    day.get_by_role("link").click()
    expect(page).to_have_url(re.compile(r"#/runs\?since=.*T15.*until="))
    expect(listed(page).first).to_contain_text(web.operator.command("run.list", **link["query"])[0]["id"])


def test_back_returns_to_the_same_place_in_it(visit):
    page = visit(at="overview", viewport=PHONE)
    link = workflow(page, "release").get_by_role("link", name="release", exact=True)
    link.scroll_into_view_if_needed()
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    link.click()
    expect(page).to_have_url(re.compile(r"#/runs\?workflow=release"))
    page.go_back()
    expect(link).to_be_in_viewport()
    expect(panel(page, "How things stand")).not_to_be_in_viewport()


def test_it_says_when_it_is_out_of_touch_and_catches_up(web, visit):
    expect(panel(page := visit(at="overview"), "Workflows")).to_be_visible()
    web.process.kill()
    expect(panel(page, "How things stand")).to_contain_text("Out of touch")
    expect(page.get_by_text("As it was at")).to_be_visible()
    web.process = web.daemon()
    expect(panel(page, "How things stand")).not_to_contain_text("Out of touch")
