import pytest

pytestmark = pytest.mark.anyio


async def test_an_approver_is_shown_anothers_request_as_it_opens_and_decides_it(shared, sit_down):
    user = shared.caller("user")
    async with sit_down("approver", size=(80, 40)) as person:
        await person.sees("Nothing waits for you")
        task = user.say("work")
        await person.sees("Inbox ◆ 1", "Allow bank.pay?")
        await person.press("tab")
        await person.sees("Asked by", "for: rent", "y to approve")
        await person.press("y", "enter")
        await person.no_longer_sees("Allow bank.pay?")
        assert not person.app.runs.is_allowed
    user.until("completed", task)
