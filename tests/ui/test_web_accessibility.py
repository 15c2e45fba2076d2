"""axe-core's check of every screen of the web client, in light and in dark."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, WIDE, say
from tests.support.command import eventually
from tests.support.web import button

AXE = Path(__file__).parents[2] / ".peers/node_modules/axe-core/axe.min.js"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not AXE.exists(), reason="needs axe-core: make peers")]

_RUN = """async (scheme) => {
    document.documentElement.style.colorScheme = scheme;
    const {violations} = await axe.run({resultTypes: ["violations"], preload: false});
    const grave = violations.filter(({impact}) => ["serious", "critical"].includes(impact));
    return grave.flatMap(({id, nodes}) => nodes.map(({html}) => `${scheme}: ${id}: ${html.slice(0, 200)}`));
}"""


def violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {AXE.read_text()} }}")
    return [each for scheme in ("light", "dark") for each in page.evaluate(_RUN, scheme)]


def check(page, text):
    expect(page.get_by_text(text).locator("visible=true").first).to_be_visible()
    assert violations(page) == [], text


def test_the_check_finds_a_button_with_no_name_and_text_that_is_faint_in_one_scheme(visit):
    check(page := visit(None), "Token or pairing code")
    page.evaluate("""() => {
        document.querySelector("button").textContent = "";
        document.querySelector("h1").style.color = "#333";
    }""")
    found = [each.rpartition(": <")[0] for each in violations(page)]
    assert found == ["light: button-name", "dark: button-name", "dark: color-contrast"]


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
def test_no_screen_has_a_serious_or_critical_fault(web, visit, size):
    def open_screen(address, text):
        page.evaluate("(address) => { location.hash = address; }", f"#/{address}")
        check(page, text)

    page = visit(viewport=size, at="inbox")
    check(page, "Nothing waits")
    conversation = f"axe-{size['width']}"
    failed = web.send("fail", conversation=conversation)
    for text in ("plan", "pay"):
        web.send(text, conversation=conversation)
    delegating = web.send("subagents")
    branches, _ = web.run("branches"), web.run("form")
    eventually(lambda: web.operator.command("status")["requests"] == 2)

    open_screen("overview", "2 requests wait")
    page.get_by_text("Table").first.click()
    button(page, "Run echo").click()
    check(page, "Says its inputs.")
    page.keyboard.press("Escape")
    check(page, "Cancelled")
    for request in web.operator.command("request.list"):
        open_screen(f"inbox/{request['id']}", "rent" if request["tool"] else "note")
    open_screen("runs", "needs a signal")
    open_screen(f"runs/{branches}", "pruned")
    open_screen(f"runs/{branches}?step=each/1/ask", "Read the transcript")
    open_screen(f"runs/{failed['id']}", "no quota")
    open_screen(f"runs/{delegating['id']}", "Open all calls")
    open_screen("runs?status=unsuccessful&since=2020-01-01T00:00Z", "Ended from")
    open_screen("subagents", "help me")
    open_screen("debug", "run.started")
    open_screen(f"chat?conversation={conversation}", "Approve")
    say(page, "/help")
    check(page, "Commands and keys")
