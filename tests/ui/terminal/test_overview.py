"""The terminal client's Overview, on a store of 100,000 runs."""

import re

import pytest

from agentd.ui.terminal.themes import DARK, LIGHT
from tests.support.listening import TOKENS
from tests.support.piloting import piloted
from tests.support.shop import ODD_QUESTION, Shop

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture(scope="module")
def shop(tmp_path_factory, long_history):
    with Shop(tmp_path_factory.mktemp("shop")) as site:
        yield site.start_up(long_history)


@pytest.fixture
def terminal(shop):
    yield lambda role="operator", size=(130, 70): piloted(shop.url, TOKENS[role], size, screen=None)
    shop.clear()


async def move_to(person, key):
    rows = person.app.focused
    await person.press("home")
    while rows.chosen.key != key:
        assert rows.chosen is not rows.blocks[-1]
        await person.press("down")


async def test_a_daemon_with_workflows_opens_on_it(terminal):
    async with terminal() as person:
        screen = await person.sees("in the last 24 hours", "Runs by day", "daily budget 4.00", "next in 6h")
    assert re.search("heartbeat +[▪✗_]{30} ", screen) and re.search("bank +up", screen)
    assert re.search(r"completed [\d,]+ · (cancelled \d+ · )?failed \d+ · cost \d", screen)


async def test_a_failure_appears_as_it_happens_and_leads_to_its_run(shop, terminal):
    async with terminal() as person:
        await person.sees("Workflows")
        shop.run("refund", "completed")
        run = shop.run("refund", "failed", problem="the till is empty")
        await person.click("The last run of refund failed")
        await person.sees(run, "the till is empty")
        assert person.app.title == "Runs"


async def test_a_workflow_is_run_from_its_row_and_its_request_leads_to_the_inbox(terminal):
    async with terminal() as person:
        await person.sees("Workflows")
        await move_to(person, ("workflow", "release"))
        await person.press("r")
        await person.sees("It takes no inputs.")
        await person.press("ctrl+s")
        await person.until(lambda: person.app.title == "Runs")
        await person.press("f1")
        await person.click(ODD_QUESTION)
        await person.until(lambda: person.app.title == "Inbox")


async def test_the_keys_reach_each_day_in_a_small_terminal_and_a_day_leads_to_its_runs(shop, terminal):
    async with terminal("observer", (80, 24)) as person:
        await person.sees("Workflows")
        await move_to(person, ("workflow", "triage"))
        await person.press("r", "ctrl+o")
        await person.sees("The last 30 runs")
        await person.press("end")
        query = person.app.focused.chosen.value.link.query
        await person.press("enter")
        await person.until(lambda: person.app.title == "Runs")
        latest = shop.operator.command("run.list", **query)[0]["id"]
        await person.until(lambda: person.app.runs.list.chosen and person.app.runs.list.chosen.key == latest)


async def test_f9_changes_every_colour_to_the_other_themes(terminal):
    def colours():
        strips = person.app.screen._compositor.render_strips()
        return {each.style.color.name for strip in strips for each in strip if each.text.strip()}

    async with terminal() as person:
        await person.sees("Runs by day")
        assert {DARK.green, DARK.red, DARK.muted} <= colours()
        await person.press("f9")
        await person.until(lambda: {LIGHT.green, LIGHT.red} <= colours() and not colours() & set(DARK))
