"""A conversation whose model is down, in a terminal and in a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import go, say
from tests.support.listening import TOKENS
from tests.support.models import error
from tests.support.tmux import Tmux, needs_tmux
from tests.support.web import latest

pytestmark = [needs_tmux, pytest.mark.slow]


@pytest.fixture
def broke(web, page, model):
    """The answers of a model that has no credit. The last is given, and the daemon gets its own model back after."""
    answers = [error(402, "<b>No</b> [red]credit")]
    web.configure(intelligence={"endpoints": model(lambda _: answers[-1]).url, "model": "scripted"})
    web.reload()
    yield answers
    web.configure(intelligence={"endpoints": web.model.url, "model": "scripted"})
    web.reload()


def test_a_parked_turn_says_on_what_and_since_when_and_is_answered_in_the_end(web, page, broke):
    say(page, "anyone there?")
    expect(latest(page)).to_contain_text("Waiting for the model")
    expect(latest(page)).to_contain_text("HTTP 402: <b>No</b> [red]credit")
    assert [each["dependency"] for each in web.operator.command("status")["outages"]] == ["model"]
    terminal = Tmux(web, "tui", "--endpoint", web.url, "--bearer", TOKENS["operator"])
    try:
        terminal.sees("The model is down", "HTTP 402: <b>No</b> [red]credit")
        terminal.press("F3")
        terminal.sees("waiting for the model", "since")
        go(page, "Runs")
        expect(page.get_by_text("needs the model, down since").locator("visible=true")).to_be_visible()
        broke.append("Back again.")
        web.reload()
        terminal.sees("Back again.")
    finally:
        terminal.close()
    assert web.operator.command("status")["outages"] == []
