"""The web client's Inbox, forms, attachments and conversations, on a store with 100,000 runs."""

import re

import pytest
from playwright.sync_api import expect

from agentd.base.attachments import LARGEST_IMAGE, MOST_FILES
from agentd.testing import Raw
from tests.support.browser import PHONE, go, say
from tests.support.desk import CROWD, EDIT, PNG
from tests.support.web import button, composer, latest

pytestmark = pytest.mark.slow

_BRING_A_FILE = """(node, [kind, name]) => {
  const files = new DataTransfer();
  files.items.add(new File([`in ${name}`], name));
  const event = new Event(kind, { bubbles: true, cancelable: true });
  node.dispatchEvent(Object.assign(event, { clipboardData: files, dataTransfer: files }));
}"""


@pytest.fixture
def web(desk):
    return desk


def card(page):
    return page.get_by_role("region", name=re.compile("needed|Question"))


def rows(page):
    return page.get_by_role("navigation", name="Open requests").get_by_role("link")


def pick(page, **files):
    chosen = [{"name": name, "mimeType": kind, "buffer": content} for name, (kind, content) in files.items()]
    page.locator("input[type=file]").set_input_files(chosen)


def test_a_turns_calls_are_read_corrected_and_decided_together(web, visit):
    paid, run = len(web.paid()), web.start("mend")
    page = visit(at="inbox")
    expect(card(page)).to_contain_text(re.compile("of mend.*agent.approve.*three things are wrong.*The test fails"))
    expect(card(page).locator("del b, ins b")).to_have_text(["1", "2"])
    card(page).get_by_text("Correct it").nth(1).click()
    card(page).get_by_label("to", exact=True).fill("a\nc")
    expect(card(page).locator(".changes ins")).to_have_text("+c")
    card(page).get_by_role("checkbox").last.uncheck()
    button(page, "Approve those ticked").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    web.ending(run)
    assert web.paid()[paid:] == [EDIT, {"for": "tea", "to": ["a", "c"]}]


def test_hundreds_of_requests_are_paged_searched_and_worked_through(web, visit):
    web.start("crowd")
    page = visit(at="inbox")
    expect(page).to_have_title(re.compile(rf"\({CROWD}\) Inbox"))
    expect(rows(page)).to_have_count(50)
    button(page, f"Show more ({CROWD - 50})").click()
    expect(rows(page)).to_have_count(100)
    page.get_by_role("searchbox", name="Search the requests").fill("parcel 49?")
    expect(rows(page).locator("strong")).to_have_text([f"Ship parcel {number}?" for number in (49, 149, 249)])
    rows(page).nth(1).click()
    expect(card(page)).to_contain_text("Ship parcel 149?")
    button(page, "Approve").click()
    expect(card(page)).to_contain_text("Ship parcel 249?")
    page.get_by_role("searchbox", name="Search the requests").fill("")
    expect(page.get_by_text(f"{CROWD - 1} open")).to_be_visible()


def test_a_request_that_closes_while_it_is_read_gives_way_to_no_other(web, visit):
    first, _ = web.request(web.start("mend")), web.request(web.start("survey"))
    page = visit(at=f"inbox/{first['id']}")
    expect(card(page)).to_contain_text("Allow bank.pay?")
    web.operator.command("request.submit", id=first["id"], approve=False)
    expect(page.get_by_text("This request is closed")).to_be_visible()
    expect(card(page)).to_have_count(0)


def test_a_runs_page_decides_the_requests_that_hold_it_up_and_no_other(web, visit):
    web.request(web.start("survey"))
    page = visit(at=f"runs/{(run := web.start('nests'))}")
    expect(card(page)).to_contain_text("of mend")
    expect(button(page, "Next request")).to_have_count(0)
    button(page, "Reject all").click()
    expect(card(page)).to_have_count(0)
    web.ending(run)


def test_a_form_marks_what_is_required_outlasts_paging_and_shows_its_error_on_a_phone(web, visit):
    task = web.operator.command("workflow.run", name="survey")
    web.task(task, lambda view: view["requests"])
    web.send("pay", conversation=task["conversation"])
    page = visit(viewport=PHONE)
    page.get_by_label("item (required)").fill("tea")
    page.get_by_label("floors").fill("1\n3")
    page.get_by_label("sugar").check()
    button(page, "Next request").click()
    expect(card(page)).to_contain_text("rent")
    button(page, "Next request").click()
    button(page, "Answer").click()
    expect(card(page).get_by_text("Fill in what is required: count.")).to_be_in_viewport()
    page.get_by_label("count (required)").fill("2")
    button(page, "Answer").click()
    assert web.task(task)["answer"] == {"item": "tea", "count": 2, "floors": [1, 3], "extras": ["sugar"]}


def test_a_workflow_that_needs_inputs_opens_its_form(page):
    say(page, "/order")
    page.get_by_label("item (required)").fill("tea")
    page.get_by_label("count (required)").fill("two")
    button(page, "Run").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("count")
    page.get_by_label("count (required)").fill("2")
    page.get_by_label("rush").select_option("Yes")
    button(page, "Run").click()
    expect(latest(page).locator(".sent")).to_contain_text('/order {"item":"tea","count":2,"rush":true}')
    expect(page.get_by_role("article")).to_have_count(2)


def test_files_are_picked_pasted_and_dropped(web, page):
    pick(page, **{"dot.png": ("image/png", PNG), "wrong.txt": ("text/plain", b"no")})
    composer(page).evaluate(_BRING_A_FILE, ["paste", "pasted.txt"])
    latest(page).evaluate(_BRING_A_FILE, ["drop", "dropped.txt"])
    button(page, "Remove wrong.txt").click()
    expect(page.get_by_role("list", name="Attached files").get_by_role("listitem")).to_have_count(3)
    composer(page).press("Enter")
    expect(latest(page).get_by_role("listitem")).to_have_text(["dot.png", "pasted.txt", "dropped.txt"])
    expect(latest(page).locator(".answer")).to_be_visible()
    expect(page.get_by_role("list", name="Attached files")).to_be_hidden()
    assert all(each in str(web.model.requests[-1].messages[-1]) for each in ("image/png", "in pasted", "in dropped"))


def test_a_file_that_cannot_go_is_named_and_the_message_is_kept(page):
    pick(page, **{"huge.png": ("image/png", PNG + bytes(LARGEST_IMAGE))})
    expect(page.get_by_role("alert")).to_have_text(re.compile("huge.png was not attached: .* 3.75 MiB", re.I))
    pick(page, **{f"{number}.zip": ("application/zip", b"PK\0") for number in range(MOST_FILES + 1)})
    expect(page.get_by_role("alert")).to_contain_text(f"at most {MOST_FILES} files")
    say(page, "unpack these")
    expect(page.get_by_role("alert")).to_contain_text("0.zip is not UTF-8 text")
    expect(composer(page)).to_have_value("unpack these")


def test_a_stopped_reply_stays_and_a_failed_message_is_sent_again(web, page):
    say(page, "slow")
    expect(latest(page)).to_contain_text("Once upon a time")
    say(page, "/cancel")
    expect(latest(page)).to_contain_text(re.compile("Once upon a time.*Cancelled", re.S))
    web.mishaps.append(Raw({"error": {"message": "no quota"}}, status=400))
    say(page, "Make it shorter")
    expect(latest(page)).to_contain_text("no quota")
    latest(page).get_by_role("button", name="Send again").click()
    expect(latest(page)).to_contain_text("Heard: Make it shorter")
    assert "Once upon a time" in str(web.model.requests[-1].messages)


def test_a_draft_stays_where_it_was_begun(web, page):
    conversations = page.get_by_role("navigation", name="Conversations")
    composer(page).fill("half a thought")
    web.send("spoken elsewhere")
    conversations.get_by_role("button", name="spoken elsewhere").first.wait_for()
    page.reload()
    conversations.get_by_role("button", name="spoken elsewhere").first.click()
    expect(composer(page)).to_have_value("")
    conversations.get_by_role("button", name="hello").first.click()
    composer(page).press("Enter")
    expect(page.locator(".answer")).to_have_text(["Heard: hello", "Heard: half a thought"])


def test_pasted_text_is_sent_as_it_is(page):
    composer(page).fill("image: app:$version")
    page.keyboard.press("Control+A")
    page.keyboard.press("Control+X")
    page.keyboard.press("Control+V")
    page.keyboard.press("Enter")
    expect(latest(page).locator(".sent")).to_contain_text("image: app:$version")
    say(page, r"$agent, not \$agent or `$agent`")
    expect(latest(page).locator(".sent")).to_contain_text("agentd, not $agent or `$agent`")


def test_each_of_two_conversations_shows_its_own_request(web, visit):
    paid, rent, tax = len(web.paid()), web.send("pay"), web.send("tax")
    page = visit(at=f"chat?conversation={rent['conversation']}")
    expect(page.get_by_role("link", name="1 request from elsewhere")).to_be_visible()
    expect(card(page)).to_contain_text(re.compile("a conversation with operator.*rent"))
    button(page, "Approve").click()
    expect(latest(page).locator(".answer")).to_be_visible()
    expect(card(page)).to_have_count(0)
    assert web.paid()[paid:] == [{"for": "rent"}] and web.request(tax["id"])


def test_a_paired_observer_has_conversations_to_watch(web, visit):
    web.send("to be watched", "user")
    page = visit(None)
    page.get_by_label("Token or pairing code").fill(web.operator.command("pair")["code"])
    button(page, "Sign in").click()
    go(page, "Chat")
    expect(latest(page)).to_contain_text("Heard: to be watched")
    web.send("and another")
    page.get_by_role("button", name="operator: and another").click()
    expect(latest(page)).to_contain_text("Heard: and another")


def test_the_oldest_of_68_conversations_is_reached_by_paging_or_by_a_search(web, visit):
    other = web.caller("other")
    for number in range(68):
        other.command("message.send", text=f"topic {number}.", conversation=f"topic-{number}")
    page = visit("other")
    topics = page.get_by_role("navigation", name="Conversations").get_by_role("button", name="topic")
    button(page, "Show more").click()
    expect(topics).to_have_count(68)
    page.get_by_role("searchbox", name="Search the conversations").fill("topic-0")
    expect(topics).to_have_count(1)
    topics.click()
    expect(latest(page)).to_contain_text("Heard: topic 0.")


def test_a_model_that_hangs_is_named_with_the_time_of_its_next_try(page):
    say(page, "hang")
    expect(latest(page)).to_contain_text(re.compile(r"The model is sending nothing.*asked again at \d"))


@pytest.mark.parametrize(("choice", "turns"), [("Send as the answer", 2), ("Send as a new message", 3)])
def test_what_is_typed_while_a_question_is_open_is_offered_as_its_answer(page, choice, turns):
    say(page, "ask")
    expect(card(page)).to_contain_text("Which city?")
    say(page, "Paris")
    button(page, choice).click()
    expect(composer(page)).to_have_value("")
    expect(page.get_by_role("article")).to_have_count(turns)
    expect(latest(page)).to_contain_text("Heard: Paris" if turns == 2 else "waits its turn", ignore_case=True)
