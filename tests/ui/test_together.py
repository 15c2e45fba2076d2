"""A terminal and a browser on one daemon."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import say
from tests.support.listening import TOKENS
from tests.support.tmux import Tmux, needs_tmux
from tests.support.web import button, composer, latest

pytestmark = [needs_tmux, pytest.mark.slow]


@pytest.fixture
def terminal(web, page):
    terminal = Tmux(web, "tui", "--endpoint", web.url, "--bearer", TOKENS["operator"])
    terminal.sees("Workflows")
    terminal.press("F3")
    terminal.sees("Heard: hello")
    yield terminal
    terminal.close()


def approval(page):
    return page.get_by_role("region", name="Approval needed")


def test_an_approval_that_is_answered_in_one_goes_from_the_other(web, page, terminal):
    paid = web.paid()
    say(page, "pay")
    terminal.sees("Allow bank.pay?")
    expect(approval(page)).to_be_visible()
    terminal.say("\tn too dear")
    expect(approval(page)).to_have_count(0)
    expect(latest(page)).to_contain_text("Rejected by operator (bearer): too dear")
    terminal.no_longer_sees("Allow bank.pay?")

    terminal.say("pay again")
    terminal.sees("Allow bank.pay?")
    button(page, "Approve").click()
    terminal.no_longer_sees("Allow bank.pay?")
    terminal.sees("approved by operator")
    expect(latest(page).locator(".answer")).to_be_visible()
    assert web.paid() == [*paid, {"for": "rent"}]


def test_both_come_back_after_a_kill_with_the_request_and_what_was_typed(web, page, terminal):
    paid = web.paid()
    say(page, "pay")
    terminal.sees("Allow bank.pay?")
    composer(page).fill("typed in the browser")
    terminal.press("typed in the terminal")
    web.process.kill()
    try:
        terminal.sees("Offline")
        expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    finally:
        web.process = web.daemon()
    terminal.no_longer_sees("Offline")
    expect(page.get_by_role("status")).to_be_empty()

    button(page, "Approve").click()
    terminal.no_longer_sees("Allow bank.pay?")
    terminal.press("Enter")
    composer(page).press("Enter")
    terminal.sees("Heard: typed in the browser", "Heard: typed in the terminal")
    expect(page.get_by_role("article").get_by_text("Heard: typed in the")).to_have_count(2)
    assert web.paid() == [*paid, {"for": "rent"}]


def test_a_run_goes_on_when_both_have_left(web, page, terminal, visit):
    (web.bank.folder / "door").unlink(missing_ok=True)
    terminal.say("hold")
    terminal.sees("● bank.look")
    expect(latest(page)).to_contain_text("running")
    terminal.press("C-q")
    terminal.sees("exit 0")
    page.close()
    run = web.operator.command("run.list")[0]
    assert run["status"] == "running"
    web.bank.release("door")
    web.operator.until("completed", run)
    expect(latest(visit()).locator(".answer")).to_contain_text("Heard:")


def test_a_code_from_the_terminal_signs_one_browser_in(terminal, visit):
    terminal.say("/pair")
    code = terminal.sees("--code").partition("--code ")[2][:6]
    for page, outcome in ((visit(None), "Chat"), (visit(None), "The code is wrong")):
        page.get_by_label("Token or pairing code").fill(code)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome).first).to_be_visible()
