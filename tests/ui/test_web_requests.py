"""Approvals and questions in the web client."""

import pytest
from playwright.sync_api import expect

from agentd.base.exact import visible
from tests.support.browser import PHONE, go, say
from tests.support.web import EXACT, button, composer, latest

pytestmark = pytest.mark.slow


def test_an_approval_shows_exactly_what_will_be_sent(web, page):
    say(page, "exact")
    card = page.get_by_role("region", name="Approval needed")
    expect(card.locator("mark")).to_have_text([r"\u202e", r"\u200b", r"\U000e0041", r"\xa0"])
    assert card.locator(".block .label").all_text_contents() == ["for", "cents", '"1"', "memo"]
    assert card.locator(".exact").all_text_contents() == [visible(EXACT["for"]), str(2**63 + 1), "1.0", EXACT["memo"]]
    expect(button(page, "Approve")).not_to_be_in_viewport()
    button(page, "Approve").click()
    expect(latest(page)).to_contain_text("Approved by operator")
    expect(latest(page).locator(".answer")).to_be_visible()
    assert web.paid()[-1] == EXACT


def test_on_a_phone_a_call_with_a_few_arguments_is_approved_with_no_scrolling(web, visit):
    web.send("invoice")
    page = visit(viewport=PHONE)
    for each in (page.get_by_role("heading", name="Approval needed"), button(page, "Approve"), composer(page)):
        expect(each).to_be_in_viewport(ratio=1)


def test_no_stray_enter_or_typed_yes_approves(web, page):
    paid, task = web.paid(), web.send("pay")["id"]
    expect(button(page, "Approve")).to_be_enabled()
    expect(composer(page)).to_be_focused()
    page.keyboard.press("Enter")
    say(page, "yes")
    expect(composer(page)).to_have_value("")
    say(page, f"#{task} yes")
    expect(page.get_by_role("article")).to_have_count(3)
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    page.keyboard.type("too dear")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Rejected by operator (bearer): too dear")).to_be_visible()
    expect(composer(page)).to_be_focused()
    assert web.paid() == paid


def test_a_request_that_has_only_just_appeared_takes_no_click(web, page):
    page.clock.install()
    say(page, "/pays")
    expect(button(page, "Approve")).to_be_enabled()
    say(page, "pay")
    expect(page.get_by_text("1 of 2")).to_be_visible()
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 3)
    button(page, "Next request").click()
    expect(page.get_by_role("region")).to_contain_text("rent")
    expect(button(page, "Approve")).to_be_disabled()
    page.clock.resume()
    button(page, "Reject").click()
    expect(page.get_by_role("region")).to_contain_text("tax")
    assert [each["workflow"] for each in web.operator.command("request.list")] == ["pays"]


def test_an_open_question_offers_no_yes_and_keeps_the_words(web, page):
    run = web.start("version")
    go(page, "Inbox")
    page.get_by_role("region", name="Question").get_by_label("Your answer").fill("1.10")
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "Answer").click()
    assert web.ending(run)["output"] == "1.10"


@pytest.mark.parametrize("edit", ["", "No news, Ada"])
def test_a_draft_is_confirmed_as_it_stands_or_as_edited(web, page, edit):
    run = web.start("post", to="Ada")
    go(page, "Inbox")
    page.get_by_text("Correct it").click()
    draft = page.get_by_role("region", name="Confirmation needed").get_by_label("value")
    expect(draft).to_have_value("Hi, Ada")
    if edit:
        draft.fill(edit)
    button(page, "Approve").click()
    assert web.ending(run)["output"] == (edit or "Hi, Ada")


def test_a_form_is_made_from_the_schema_and_keeps_what_was_typed_when_refused(web, page):
    say(page, "/form")
    page.get_by_text("Correct it").click()
    page.get_by_label("count").fill("many")
    page.get_by_label("size").select_option("m")
    button(page, "Approve").click()
    expect(page.get_by_role("region")).to_contain_text("does not fit")
    page.get_by_label("count").fill("9007199254740993")
    button(page, "Approve").click()
    expect(latest(page)).to_contain_text('{"note":"none","count":9007199254740993,"size":"m"}')


def test_only_an_operator_is_offered_the_buttons(web, visit):
    web.send("pay", "user")
    for role in ("user", "observer"):
        request = visit(role, at="inbox").get_by_role("region", name="Approval needed")
        expect(request).to_contain_text("It waits for an operator.")
        expect(request.get_by_role("button")).to_have_count(0)
