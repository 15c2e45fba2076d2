"""A sheet is drawn whenever it is on the screen."""

import pytest
from textual import events
from textual.app import App

from agentd.ui.terminal.sheet import Picker, Sheet, remark

pytestmark = pytest.mark.anyio


async def test_one_that_was_filled_while_hidden_is_drawn_although_it_hears_of_no_new_size():
    async with App().run_test() as pilot:
        sheet = Sheet("sheet")
        sheet.display = False
        await pilot.app.mount(sheet)
        sheet.show([remark("Allow bank.pay?")])
        sheet.disable_messages(events.Resize, events.Show)
        sheet.display = True
        await pilot.pause()
        pilot.app.screen._compositor.render_strips()
        await pilot.pause()
        assert sheet.render_line(0).text.strip() == "Allow bank.pay?"


async def test_a_key_that_comes_before_the_layout_moves_the_cursor_from_where_it_starts():
    async with App().run_test() as pilot:
        await pilot.app.mount(picker := Picker("picker"))
        picker.show([remark(f"row {number}") for number in range(100)])
        picker.start_at(60)
        picker.action_move(1)
        await pilot.pause()
        assert picker.chosen.key == "row 61"
        assert picker.render_line(picker.size.height - 1).text.strip() == "row 61"
