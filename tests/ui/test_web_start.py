"""What a newcomer sees first."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.browser import go, say
from tests.support.command import eventually
from tests.support.web import button, latest

pytestmark = pytest.mark.slow


def test_each_tab_leads_to_its_screen(page):
    for screen, text in {
        "Overview": "Runs by day",
        "Runs": "Tokens",
        "Subagents": "No subagents",
        "Debug": "Hold",
        "Chat": "Heard",
    }.items():
        go(page, screen)
        expect(page.get_by_role("heading", level=1)).to_have_text(screen)
        expect(page.get_by_role("main")).to_contain_text(text, use_inner_text=True)


def test_the_demo_opens_a_browser_that_is_signed_in_and_has_an_approval_to_answer(agentd, browser):
    (opener := agentd.folder / "open").write_text('#!/bin/sh\necho "$1" > given.new; mv given.new given')
    opener.chmod(0o700)
    demo = agentd.start("demo", "--ui", env={"TMPDIR": str(agentd.folder), "BROWSER": str(opener)})
    eventually((given := agentd.folder / "given").exists)
    with browser.new_page() as page:
        page.goto(given.read_text().strip())
        expect(page.get_by_role("region", name="How things stand")).to_contain_text(
            "The south vent is stuck half open."
        )
        go(page, "Chat")
        say(page, "Hello")
        button(page, "Approve").click()
        expect(latest(page)).to_contain_text("gives me a skill")
        say(page, "/water bed=west")
        expect(latest(page)).to_contain_text("The rain tank")
        go(page, "Subagents")
        expect(page.locator(".subagent")).to_contain_text("Check the rain tank.")
    [summary] = agentd.folder.glob("agentd-demo-*/summary.md")
    assert summary.read_text().startswith("- The tomato harvest rose")
    assert demo.signal(signal.SIGTERM).finish().code == 0
    assert '"status":"drained"' in summary.with_name("state").joinpath("agentd.log").read_text()
