"""The terminal client's Inbox, forms, attachments and conversations, on a store with 100,000 runs."""

import os

import pytest

from agentd.base.attachments import LARGEST_IMAGE
from agentd.testing import Raw
from agentd.ui.terminal.files import with_files
from agentd.ui.terminal.pane import Go
from tests.support.desk import CROWD, EDIT, PNG
from tests.support.listening import TOKENS
from tests.support.piloting import piloted

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture
def sit_down(desk):
    yield lambda role="operator", size=(130, 50), **options: piloted(desk.url, TOKENS.get(role, role), size, **options)
    desk.clear()


async def test_a_turns_calls_are_read_corrected_and_decided_together(desk, sit_down):
    paid, run = len(desk.paid()), desk.start("mend")
    async with sit_down(screen="inbox") as person:
        await person.sees("of mend", "agent.approve", "The test fails", "-     return x + 1", "Call 3 of 3")
        await person.press("enter", "ctrl+e")
        await person.sees("Ctrl-S")
        await person.press(*["tab"] * 6, "backspace", "c", "tab", " ", "ctrl+s")
        await person.sees("Your changes", "+ c", "it will be rejected")
        await person.press(*"all", "enter")
        await person.sees("Nothing waits for you")
    desk.ending(run)
    assert desk.paid()[paid:] == [EDIT, {"for": "tea", "to": ["a", "c"]}]


async def test_a_yes_is_for_the_first_call_alone_and_none_rejects_the_rest(desk, sit_down):
    paid = len(desk.paid())
    async with sit_down() as person:
        await person.begin("three")
        await person.sees("Call 1 of 3")
        await person.press("tab", "y", "enter")
        await person.sees("Call 1 of 2")
        await person.press("escape", "tab", *"none too much", "enter")
        await person.sees("Heard:", "too much")
    assert desk.paid()[paid:] == [EDIT]


async def test_hundreds_of_requests_are_paged_searched_and_worked_through(desk, sit_down):
    desk.start("crowd")
    async with sit_down(screen="inbox") as person:
        await person.sees(f"Inbox ◆ {CROWD}", f"100 of {CROWD} open")
        await person.press("end")
        await person.sees(f"200 of {CROWD} open")
        await person.press("slash", *"parcel 49?", "enter")
        await person.sees(f"3 of {CROWD} open")
        await person.press("home", "down", "enter")
        await person.until(lambda: (card := person.app.inbox.requests.shown) and "149" in card.question)
        await person.press("y", "enter")
        await person.sees(f"Inbox ◆ {CROWD - 1}")
        await person.until(lambda: (card := person.app.inbox.requests.shown) and "249" in card.question)
    assert not desk.operator.command("request.inbox", search="parcel 149?")["matching"]


async def test_a_link_leads_to_its_request_on_a_narrow_terminal(desk, sit_down):
    desk.request(desk.start("mend"))
    wanted = desk.request(desk.start("survey"))
    async with sit_down(size=(80, 24)) as person:
        person.app.post_message(Go("inbox", wanted["id"]))
        assert "\n╭─ Question" in await person.sees("Its form has: item (required)")
        await person.press("escape")
        await person.sees("Allow bank.pay?", "What shall I order?")


async def test_a_runs_page_decides_the_requests_that_hold_it_up_and_no_other(desk, sit_down):
    desk.request(desk.start("survey"))
    run = desk.start("nests")
    async with sit_down() as person:
        person.app.post_message(Go("runs", run))
        assert "What shall I order?" not in await person.sees("Call 1 of 3")
        await person.press("d", *"none", "enter")
        await person.no_longer_sees("Call 1 of 3")
    desk.ending(run)


async def test_a_run_with_a_request_fits_a_small_terminal(desk, sit_down):
    async with sit_down(size=(80, 24)) as person:
        person.app.post_message(Go("runs", desk.start("nests")))
        await person.sees("Call 1 of 3", "Graph", "Timeline")


async def test_a_form_marks_what_is_required_and_outlasts_paging_and_a_refusal(desk, sit_down):
    task = desk.operator.command("workflow.run", name="survey")
    desk.task(task, lambda view: view["requests"])
    desk.send("pay", conversation=task["conversation"])
    async with sit_down(size=(80, 24)) as person:
        await person.sees("Question, 1 of 2")
        await person.press("tab", "enter")
        await person.sees("item (required)", "Ctrl-S")
        await person.press(*"tea", "tab", "tab", "1", "enter", "3", "ctrl+s")
        await person.sees("Fill in what is required: count")
        await person.press("escape", "ctrl+n")
        await person.sees("Approval needed, 2 of 2")
        await person.press("ctrl+n")
        await person.sees("Question, 1 of 2")
        await person.press("enter")
        await person.sees("Ctrl-S")
        await person.press("tab", "2", "ctrl+s")
        await person.no_longer_sees("Ctrl-S")
    assert desk.task(task)["answer"] == {"item": "tea", "count": 2, "floors": [1, 3]}


async def test_a_workflow_that_needs_inputs_opens_its_form(sit_down):
    async with sit_down() as person:
        await person.begin("/order ")
        await person.sees("Run order", "Orders supplies.")
        await person.press(*"tea", "tab", "2", "ctrl+s")
        await person.sees('> /order {"item":"tea","count":2}')


async def test_a_file_is_attached_by_its_path(desk, sit_down, tmp_path):
    (tmp_path / "my dot.png").write_bytes(PNG)
    async with sit_down() as person:
        await person.begin("/attach /no/such/thing")
        await person.sees("Nothing was attached", "No such file")
        await person.press("ctrl+c")
        await person.say(f"/attach {tmp_path}/my dot.png")
        await person.sees("1 file: my dot.png")
        await person.say("what is this")
        assert "1 file" not in await person.sees("+ my dot.png", "I have the files.")
    assert "image/png" in str(desk.model.requests[-1].messages[-1])


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("a.zip", "not UTF-8 text"),
        ("huge.png", "over the limit"),
        ("pipe", "not a file"),
        ("'a b' " * 21, "limit is 20"),
    ],
)
def test_a_file_that_cannot_go_is_refused(tmp_path, monkeypatch, typed, why):
    monkeypatch.chdir(tmp_path)
    for name, content in {"a.zip": b"PK\0", "huge.png": PNG + bytes(LARGEST_IMAGE), "a b": b"text"}.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo("pipe")
    with pytest.raises(ValueError, match=why):
        with_files((), typed)


async def test_a_failed_message_is_sent_again(desk, sit_down):
    desk.mishaps.append(Raw({"error": {"message": "no quota"}}, status=400))
    async with sit_down() as person:
        await person.begin("Make it shorter")
        await person.sees("no quota", "/resend sends it again")
        await person.say("/resend")
        await person.sees("Heard: Make it shorter")


async def test_a_draft_stays_where_it_was_begun_and_pasted_text_is_sent_as_it_is(desk, sit_down):
    desk.task(desk.send("begun here"))
    async with sit_down() as person:
        await person.paste("image: app:$version ")
        elsewhere = desk.send("spoken elsewhere")
        await person.until(lambda: person.app.chat.conversation._latest == elsewhere["conversation"])
        await person.press("enter")
        await person.sees("Heard: begun here", "Heard: image: app:$version")


async def test_each_of_two_conversations_shows_its_own_request(desk, sit_down):
    paid, rent = len(desk.paid()), desk.send("pay")
    desk.send("tax")
    async with sit_down() as person:
        await person.sees("Inbox ◆ 2", "for: tax")
        await person.say(f"#{rent['conversation']}")
        assert "1 of 2" not in await person.sees("for: rent", "a conversation with operator")
        await person.press("tab", "y", "enter")
        assert "for: tax" not in await person.sees("Heard:", "Inbox ◆ 1")
    assert desk.paid()[paid:] == [{"for": "rent"}]


async def test_a_paired_observer_watches_and_reaches_the_oldest_of_68_conversations(desk, sit_down):
    user = desk.caller("user")
    for number in range(68):
        desk.task(user.command("message.send", text=f"subject {number}."))
    paired = desk.caller().http.post("/pair", json={"code": desk.operator.command("pair")["code"]}).json()
    async with sit_down(paired["token"]) as person:
        await person.sees("Heard: subject 67.")
        await person.say("/conversations")
        await person.sees("user: subject 67.")
        while "subject 0." not in person.screen:
            await person.press("pagedown")
        await person.press(*"subject 0.")
        await person.sees("subject 60.", "subject 0.")  # Only what matches is left between them.
        await person.no_longer_sees("subject 9.")
        await person.press(*["down"] * 7, "enter")
        await person.sees("Heard: subject 0.")


async def test_a_model_that_hangs_is_named_with_the_time_of_its_next_try(sit_down):
    async with sit_down() as person:
        await person.begin("hang")
        await person.sees("the model is sending nothing", "it is asked again at")


@pytest.mark.parametrize(("key", "outcome"), [("enter", "Heard: Paris"), ("ctrl+n", "waits its turn")])
async def test_what_is_typed_while_a_question_is_open_is_offered_as_its_answer(sit_down, key, outcome):
    async with sit_down() as person:
        await person.begin("ask")
        await person.sees("Press Tab to answer")
        await person.say("Paris")
        await person.sees("Is that your answer to: Which city?")
        await person.press(key)
        await person.sees(outcome)
