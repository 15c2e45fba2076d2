"""The web client in many tabs of one browser."""

import pytest
from playwright.sync_api import expect

from agentd.ui.browser import link
from tests.support.command import eventually
from tests.support.listening import TOKENS
from tests.support.web import button

pytestmark = pytest.mark.slow


def another_tab(page, address):
    (tab := page.context.new_page()).goto(address)
    return tab


def lamp(tab):
    return tab.locator(".lamp")


def test_a_runs_address_opens_in_a_new_tab_and_the_token_is_kept_nowhere_lasting(web, visit):
    page, run = visit(), web.run("waits")
    tab = another_tab(page, f"{web.url}/ui/#/runs/{run}")
    expect(tab.get_by_role("heading", level=1)).to_have_text("waits")
    assert (tab.context.cookies(), tab.evaluate("localStorage.length")) == ([], 0)


def test_with_no_other_tab_the_printed_link_signs_in_and_the_address_is_kept(web, visit):
    page = visit(None, at=f"runs/{web.run('waits')}")
    page.get_by_label("Token or pairing code").fill(link(web.url, TOKENS["operator"]))
    button(page, "Sign in").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("waits")


def test_signing_out_signs_out_each_tab_with_that_token_and_no_other(web, visit):
    page = visit()
    expect(button(same := another_tab(page, link(web.url)), "Sign out")).to_be_visible()
    expect(button(other := another_tab(page, link(web.url, TOKENS["observer"])), "Sign out")).to_be_visible()
    page.bring_to_front()
    button(page, "Sign out").click()
    expect(same.get_by_role("alert")).to_have_text("Another tab has signed out.")
    expect(button(page, "Sign in")).to_be_visible()
    expect(other.locator(".who")).to_have_text("observer")


def test_eight_tabs_all_stay_live_and_each_says_truly_whether_it_is_connected(web, visit):
    page = visit(at="inbox")
    tabs = [page, *(another_tab(page, f"{web.url}/ui/#/inbox") for _ in range(7))]
    for tab in tabs:
        expect(lamp(tab)).to_have_accessible_name("Connected")
    web.process.kill()
    for tab in tabs:
        expect(lamp(tab)).to_have_accessible_name("Not connected")
    web.process = web.daemon()
    web.run("asks")
    for tab in tabs:
        expect(tab.get_by_role("main")).to_contain_text("Which way?")
        expect(lamp(tab)).to_have_accessible_name("Connected")


def test_a_tab_out_of_sight_gives_up_its_stream_and_catches_up_on_its_return(web, visit):
    def hide(is_hidden):
        script = "(value) => Object.defineProperty(document, 'hidden', {value, configurable: true})"
        page.evaluate(script, is_hidden)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def streams():
        return page.evaluate("navigator.locks.query().then(({held}) => held.length)")

    page = visit(at="inbox")
    assert streams() == 1
    hide(True)
    eventually(lambda: streams() == 0)
    web.run("asks")
    expect(lamp(page)).to_have_accessible_name("Connected")
    hide(False)
    expect(page.get_by_role("main")).to_contain_text("Which way?")
    eventually(lambda: streams() == 1)
