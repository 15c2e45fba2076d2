import re

import pytest

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_a_run_is_drawn_as_it_goes_and_cancelled_only_with_a_yes(me, sit_down):
    async with sit_down(size=(140, 44)) as person:
        await person.begin("/fork side=l")
        await person.sees("needs a signal")
        await person.press("f4")
        await person.sees("Graph", "wait for the signal go")
        rows = r"left +think +\[l\] +completed +\S+s +110 tokens", r"right +fail +\[r\] +pruned", r"hold +wait +waiting"
        await person.until(lambda: all(re.search(row, person.screen) for row in rows))
        await person.press("c", "enter", "n")
        assert me.command("run.list")[0]["status"] == "waiting"
        await person.press("c", "y")
        await person.sees("■ fork  cancelled", "run cancelled", "not run")


@pytest.mark.slow
async def test_a_failed_run_is_found_by_filter_or_by_id_and_says_why(shared, me, sit_down):
    run = me.command("workflow.run", name="fork", inputs={"side": "r", "why": "today"})["id"]
    shared.until("failed", run)
    shared.until("completed", me.command("workflow.run", name="brief")["id"])
    async with sit_down("observer") as person:
        await person.press("f4")
        await person.sees("✓ brief", "✗ fork")
        await person.press("f")
        await person.until(
            lambda: "brief" not in (now := person.screen) and "Matching runs" in now and "not today" in now
        )
        await person.press("f3")
        await person.say(f"#{run}")
        assert "Cancel run" not in await person.sees("✗ fork  failed", "Graph", "run failed: step right: not today")


@pytest.mark.slow
async def test_the_list_and_the_timeline_fetch_more_as_they_are_scrolled(shared, me, sit_down):
    shared.until("completed", many := me.command("workflow.run", name="many")["id"])
    async with sit_down(size=(140, 44)) as person:
        await person.say(f"#{many}")
        await person.sees("All runs · 200+", "250 completed")
        while "started by operator" not in person.screen:
            person.app.query_one("#timeline").scroll_home(immediate=True)
            await person.pilot.pause(0.03)
        await person.press("escape", "end")
        runs = [run["id"] for run in me.command("run.list", limit=0)]
        await person.until(lambda: [block.key for block in person.app.runs.list.blocks][200:] == runs[200:400])


@pytest.mark.slow
async def test_a_subagent_is_sent_a_message_and_killed(sit_down):
    async with sit_down(size=(140, 30)) as person:
        await person.begin("subagents")
        await person.sees("asleep")
        await person.press("f5")
        await person.sees("Heard: help me", "idle")
        await person.press("m", *"make kites", "enter")
        await person.sees("Heard: make kites")
        await person.press("escape", "k", "y")
        await person.sees("killed by operator")
        await person.no_longer_sees("k Kill")


async def test_debug_shows_the_feed(me, sit_down):
    async with sit_down() as person:
        await person.press("ctrl+t", "ctrl+t", "ctrl+t", "d")
        me.say("hello there")  # A reply's last word may come in a delta of its own.
        await person.sees("with token deltas", "run.started", "text=Heard: hello")
        await person.click("run.ended")
        await person.sees('"status": "completed"')
