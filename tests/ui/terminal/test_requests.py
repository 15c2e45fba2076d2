import anyio.lowlevel
import pytest

pytestmark = pytest.mark.anyio


async def test_only_a_typed_yes_approves(shared, me, sit_down):
    paid = len(shared.bank.keys_of("rent"))
    async with sit_down(size=(80, 40)) as person:
        await person.begin("work")
        await person.sees("Inbox ◆ 1", "Allow bank.pay?", "for: rent")
        await person.press("enter", "tab", "enter", " ", "enter", "tab", "enter", "shift+tab", "enter", "escape")
        await person.press(*"hi ", "tab", "y")
        assert (person.typed, len(me.command("request.list"))) == ("hi y", 1)
        await person.press("shift+tab", "y", "enter")
        await person.sees("approved by operator", "Heard:")
        await person.no_longer_sees("Allow bank.pay?")
        await person.until(lambda: person.app.focused is person.app.chat.composer)
    assert len(shared.bank.keys_of("rent")) == paid + 1


async def test_a_click_rejects_with_the_reason_that_was_typed(sit_down):
    async with sit_down(size=(80, 40)) as person:
        await person.begin("work")
        await person.sees("Allow bank.pay?")
        await person.press("tab", *"too dear")
        await person.until(lambda: not person.app.chat.query_one("#verdicts").disabled)
        await person.click("Reject")
        await person.sees("rejected by operator (bearer): too dear")


async def test_a_request_that_has_not_been_drawn_cannot_be_approved(sit_down, monkeypatch):
    async with sit_down() as person:
        sheet = person.app.chat.requests.query_one("#request")
        monkeypatch.setattr(sheet, "_draw", lambda block, width: [[]])
        await person.begin("work")
        await person.sees("Press Tab to answer")
        await person.press("tab", "y", "enter")
        monkeypatch.undo()
        sheet.rewind()
        await person.sees("Allow bank.pay?")
        await person.press("backspace", "n", "enter")
        await person.sees("rejected by operator")


async def test_what_was_typed_for_a_request_that_is_decided_elsewhere_never_answers_the_next(me, sit_down):
    conversation = me.say("work")["contextId"]
    me.command("workflow.run", name="gate", conversation=conversation)
    async with sit_down() as person:
        await person.sees("Approval needed, 1 of 2")
        await person.press("tab", "ctrl+n")
        await person.sees("Confirmation needed, 2 of 2", "Open the gate?")
        await person.press("y")
        me.command("request.decide", id=person.app.chat.requests.shown.id, approve=True)
        await person.sees("Allow bank.pay?", "Press Tab to answer")
        assert (person.app.chat.requests.line.value, person.app.focused) == ("", person.app.chat.composer)


async def test_a_late_drawing_of_the_transcript_leaves_an_answer_that_is_being_typed(me, sit_down, monkeypatch):
    async with sit_down() as person:
        chat = person.app.chat
        monkeypatch.setattr(chat._redraw, "_read", anyio.lowlevel.checkpoint)
        await person.begin("work")
        await person.sees("Allow bank.pay?")
        await person.press("tab", "n", " ")
        await chat._draw()
        await person.press(*"too dear")
        assert (chat.requests.line.value, person.typed) == ("n too dear", "")


@pytest.mark.slow
async def test_long_arguments_are_whole_and_say_that_there_is_more(sit_down):
    async with sit_down() as person:
        await person.begin("long")
        await person.sees("│ line 0", "more to read", "Send a message")
        await person.say("/help")
        await person.sees("Ctrl-Q", "Send a message")
        await person.press("escape")
        person.app.chat.query_one("#request").scroll_end()
        await person.sees("│ line 899\\u200b end")
        await person.no_longer_sees("more to read")


@pytest.mark.slow
async def test_a_question_is_answered_in_its_box_or_by_its_task_and_no_is_no(me, sit_down):
    async with sit_down("user", size=(80, 40)) as person:
        await person.begin("ask")
        await person.sees("Question", "Which colour?")
        await person.say("#$task 1.10")
        await person.sees("answered by user", "Heard: 1.10")
    async with sit_down(size=(80, 40)) as person:
        await person.begin("/gate ")
        await person.sees("Confirmation", "Open the gate?", "Press Tab")
        await person.press("tab", *"no, wolves", "enter")
        await person.sees("✗ failed", "a person rejected it: wolves")


async def test_a_question_offers_yes_only_where_that_is_a_whole_answer(me, sit_down):
    async with sit_down() as person:
        await person.begin("/form ")
        await person.sees("Confirmation", "Go on?", "Answer yes, or no")
        await person.press("tab")
        await person.sees("y to approve")
        await person.press("y", "enter")
        await person.no_longer_sees("Answer yes, or no")
        await person.until(lambda: person.app.focused is person.app.chat.composer)
        await person.say("/sum ")
        await person.sees("How many?", 'The answer must fit {"type":"integer"}')
        await person.press("tab")
        assert "Approve" not in await person.sees("Your answer")
        await person.press("7", "enter")
        await person.sees("answered by operator (bearer): 7")


async def test_a_user_sees_that_an_operator_must_decide_and_no_screen_that_it_may_not_use(sit_down):
    async with sit_down("user") as person:
        await person.begin("work")
        screen = await person.sees("An operator must decide this.")
        assert not any(word in screen for word in ("Approve", "Runs", "Subagents"))
        await person.press("f4", "f5")
        assert person.app.title == "Chat"
