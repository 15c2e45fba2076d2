"""The web client's other screens, and what holds for all of them."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agentd.base.text import printable
from tests.support.browser import PHONE, WIDE, go, say
from tests.support.web import HOSTILE, button, composer, latest

pytestmark = pytest.mark.slow

FLAWS = Path(__file__).with_name("flaws.js").read_text()


def step(page, name):
    return page.get_by_role("group", name="Graph").get_by_role("button", name=re.compile(f"^{name}"))


def test_a_run_is_a_live_graph_and_a_timeline_that_say_why_it_failed(web, page):
    go(page, "Runs")
    page.get_by_role("link", name=(run := web.run("branches"))).click()
    expect(step(page, "hold")).to_contain_text("waiting")
    expect(step(page, "never")).to_contain_text("pruned")
    expect(step(page, "ask")).to_contain_text(re.compile(r"2 completed[\d.]+ m?s220 tokens"))
    assert page.locator(".edges path").count() == 7 + 3  # One has a part for each row that it passes.
    assert step(page, "go").bounding_box()["y"] < step(page, "each").bounding_box()["y"]
    web.operator.command("workflow.signal", name="go", run=run, payload="paper")
    expect(step(page, "crash")).to_contain_text("failed")
    step(page, "crash").click()
    expect(page.get_by_role("group", name="The step crash")).to_contain_text(re.compile("out of.*paper"))
    expect(page.get_by_role("listitem").last).to_contain_text("run failed")
    page.goto(f"{web.url}/ui/#/runs/%zz")
    expect(page.get_by_text("No run has the id")).to_be_visible()


def test_runs_are_paged_filtered_and_cancelled(web, page):
    oldest, *_ = [web.run("waits") for _ in range(51)]
    go(page, "Runs")
    page.get_by_label("Workflow").select_option("waits")
    expect(page.get_by_role("row")).to_have_count(1 + 50)
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("row")).to_have_count(1 + 1)
    page.get_by_role("link", name=oldest).click()
    button(page, "Cancel").click()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert web.operator.command("task.get", id=oldest)["ended"] is None
    button(page, "Cancel").click()
    button(page, "Cancel the run").click()
    expect(button(page, "Cancel")).to_have_count(0)
    page.go_back()
    page.get_by_label("Status").select_option("cancelled")
    expect(page.get_by_role("row")).to_contain_text(["Run", oldest])


def test_a_subagent_is_messaged_and_killed(page):
    say(page, "subagents")
    go(page, "Subagents")
    card = page.locator(".subagent").first
    expect(card).to_contain_text("Heard: help me")
    card.get_by_role("textbox").fill("and this")
    page.keyboard.press("Enter")
    expect(card).to_contain_text(re.compile("Heard: .*and this"))
    expect(card.get_by_role("textbox")).to_have_value("")
    button(card, "Kill").click()
    button(page, "Kill it").click()
    expect(card).to_contain_text(re.compile("killed by operator", re.IGNORECASE))
    expect(card.get_by_role("button")).to_have_count(0)


def test_debug_shows_the_feed_and_holds_and_filters_it(web, page):
    go(page, "Debug")
    page.get_by_label("Filter").fill("needle")
    page.get_by_label("Hold").check()
    web.send("needle")
    expect(page.locator(".answer")).to_have_text(["Heard: needle"])
    expect(page.get_by_text("No events")).to_be_visible()
    page.get_by_label("Hold").uncheck()
    page.get_by_text("run.ended").click()
    expect(page.locator(".feed pre")).to_contain_text('"output": "Heard: needle"')


def test_a_role_sees_only_its_screens_and_commands(web, visit):
    user, observer = visit("user"), visit("observer")
    expect(user.get_by_role("navigation", name="Screens").get_by_role("link")).to_have_text(["Inbox", "Chat", "Debug"])
    user.goto(f"{web.url}/ui/#/runs")
    composer(user).fill("/")
    expect(user.get_by_role("option").locator("code")).to_have_text(["/new", "/cancel", "/help", "/echo"])
    say(user, "/pause")
    expect(user.get_by_role("alert")).to_contain_text("The role user may not use /pause")
    expect(observer.get_by_role("heading", level=1)).to_have_text("Chat")
    expect(composer(observer)).to_have_count(0)
    observer.goto(f"{web.url}/ui/#/runs/{web.run('waits')}")
    expect(step(observer, "s1")).to_contain_text("waiting")
    expect(button(observer, "Cancel")).to_have_count(0)


def test_hostile_text_is_only_ever_text(page):
    def shows_it_in(*selectors):
        for selector in selectors:
            for text in HOSTILE:
                expect(page.locator(selector).filter(has_text="pixel").first).to_contain_text(printable(text))
        assert page.locator("main :is(script, img, iframe), a[href]:not([href^='#/'])").count() == 0
        assert not re.search("[\x1b\u202e]", page.locator("body").text_content())
        assert page.title().endswith("agentd")

    say(page, "/new")
    say(page, f"attack {' '.join(HOSTILE)}")
    expect(page.get_by_role("region")).to_contain_text(HOSTILE[1])
    shows_it_in(".sent", ".prose")
    latest(page).get_by_role("link", name="View run").click()
    shows_it_in(".transcript .task", ".transcript .reply:has-text('Said')")
    page.get_by_role("link", name="Steps").click()
    shows_it_in(".timeline p:has-text('Said')")
    go(page, "Subagents")
    shows_it_in(".exchange .to", ".exchange .from")
    go(page, "Debug")
    expect(page.locator(".feed")).to_contain_text(HOSTILE[0])
    shows_it_in()


@pytest.mark.parametrize(("size", "scheme"), [(PHONE, "light"), (WIDE, "dark")], ids=["phone-light", "wide-dark"])
def test_every_screen_fits_and_has_labels_and_contrast(web, visit, size, scheme):
    def check(text):
        expect(page.get_by_text(text).locator("visible=true").first).to_be_visible()
        assert page.evaluate(FLAWS) == []

    page = visit(None, viewport=size, color_scheme=scheme)
    check("Token or pairing code")
    for text in ("plan", "fail", "x" * 300, "subagents"):
        web.send(text, conversation=scheme)
    page = visit(viewport=size, color_scheme=scheme)
    for line, text in {"/branches": "Needs a signal", "/pays": "Approve", "/help": "Commands and keys"}.items():
        say(page, line)
        check(text)
    page.keyboard.press("Escape")
    page.keyboard.type("/")
    check("/resume")
    for screen, text in {"Debug": "run.started", "Subagents": "Heard: help", "Runs": "needs a signal"}.items():
        go(page, screen)
        check(text)
    page.get_by_role("link", name="branches").first.click()
    step(page, "each").click()
    check("pruned")


def test_the_check_for_flaws_finds_them(page):
    page.evaluate("""() => {
        const style = {color: '#ccc', minWidth: '3000px'};
        Object.assign(document.querySelector('.answer p').style, style);
        document.querySelector('textarea').removeAttribute('aria-label');
    }""")
    assert {flaw.split(":")[0] for flaw in page.evaluate(FLAWS)} == {"faint", "too wide", "no label"}


def test_the_keyboard_alone_approves_and_reads_a_run(page):
    def tab_to(target, key="Tab"):
        for _ in range(30):
            if target.evaluate("node => node === document.activeElement"):
                assert target.evaluate("node => getComputedStyle(node).outlineStyle") == "solid"
                return page.keyboard.press("Enter")
            page.keyboard.press(key)
        raise AssertionError(f"{target} cannot be reached")

    page.keyboard.type("/pays\n")
    expect(button(page, "Approve")).to_be_enabled()
    tab_to(button(page, "Approve"), "Shift+Tab")
    expect(composer(page)).to_be_focused()
    page.keyboard.press("Alt+4")
    tab_to(page.get_by_role("link", name="pays").first)
    tab_to(page.get_by_role("link", name="Steps"))
    tab_to(step(page, "s1"))
    expect(page.get_by_role("group", name="The step s1")).to_contain_text("tax")
    page.keyboard.press("Alt+3")
    expect(composer(page)).to_be_focused()
