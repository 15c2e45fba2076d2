import gc

import pytest
from textual.app import App
from textual.geometry import Offset
from textual.selection import Selection
from textual.strip import Strip

from agentd.ui.terminal.sheet import Sheet, remark

pytestmark = pytest.mark.anyio


def strips():
    gc.collect()
    return sum(type(each) is Strip for each in gc.get_objects())


@pytest.mark.slow
async def test_lines_that_were_scrolled_past_can_be_copied_and_leave_no_strips_for_the_collector():
    async with App().run_test() as pilot:
        await pilot.app.mount(sheet := Sheet("long"))
        sheet.show([remark(f"line {number}") for number in range(1000)])
        await pilot.pause()
        before = strips()
        for top in range(0, 1000, 20):
            sheet.scroll_to(y=top, animate=False, immediate=True)
        await pilot.pause()
        assert strips() - before < 200
        assert sheet.get_selection(Selection(Offset(5, 500), Offset(4, 501)))[0] == "500\nline"
