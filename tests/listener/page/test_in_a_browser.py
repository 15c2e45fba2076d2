"""The page in a browser, at a phone's width, with JavaScript off."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.command import PATIENCE
from tests.support.web import HOSTILE, browser  # noqa: F401

pytestmark = pytest.mark.slow
BODY = "Thanks for the report.\n\nI can reproduce teh crash on 2.4, and a fix is on its way."


@pytest.fixture
def page(browser, clerk):  # noqa: F811
    """It may load nothing but the link itself, and must never say where it came from."""
    with browser.new_context(viewport=PHONE, is_mobile=True, has_touch=True, java_script_enabled=False) as context:
        context.set_default_timeout(PATIENCE * 500)
        made, requests, complaints = context.new_page(), [], []
        made.on("request", lambda request: requests.append(request))
        made.on("console", lambda message: complaints.append(message.text))
        yield made
        assert all("/clerk/decide/" in each.url and not each.headers.get("referer") for each in requests)
        assert [each for each in complaints if "status of 4" not in each] == []


def tap(target):
    """In Firefox, Playwright's tap does nothing."""
    (target.click if target.page.context.browser.browser_type.name == "firefox" else target.tap)()


def press(page, name):
    tap(page.get_by_role("button", name=name, exact=True))


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_typo_is_fixed_on_a_phone(clerk, page):
    request = clerk.propose(("comment", {"issue": 1, "body": BODY}))
    page.goto(request["link"])
    assert page.locator(".text").all_inner_texts() == ["1", BODY]
    tap(page.get_by_text("Correct it"))
    page.get_by_label("body").fill(BODY.replace("teh", "the"))
    page.get_by_label("issue").fill("one")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("'one' is not of type 'integer'")
    assert fits(page) and clerk.is_open(request)
    page.get_by_label("issue").fill("1")
    page.get_by_label("issue").press("Enter")
    assert clerk.is_open(request)
    press(page, "Approve")
    expect(page.get_by_role("heading", level=1)).to_have_text("Approved")
    assert page.locator("del b, ins b").all_inner_texts() == ["eh", "he"]
    assert "A person corrected this call" in clerk.output(request)
    assert clerk.posted(1) == [BODY.replace("teh", "the")]
    page.goto(request["link"])
    expect(page.get_by_role("heading", level=1)).to_have_text("This link no longer works")


def test_of_a_turn_the_ticked_calls_are_made_and_the_others_rejected(clerk, page):
    edit = "edit", {"path": "a.py", "old_string": "x = 1\ny = 2", "new_string": "x = 1\ny = 3"}
    request = clerk.propose(("comment", {"issue": 2, "body": "No."}), edit, ("comment", {"issue": 2, "body": "Yes."}))
    page.goto(request["link"])
    assert page.locator("del span, ins span").all_inner_texts() == ["y = 2", "y = 3"]
    page.get_by_role("checkbox").first.uncheck()
    page.get_by_label("Reason to reject").fill("Too curt.")
    press(page, "Approve those ticked")
    expect(page.locator("section p")).to_have_text(["Rejected", "Approved", "Approved"])
    assert clerk.output(request).splitlines()[0].endswith("a person rejected it: Too curt.")
    assert clerk.posted(2) == ["Yes."]


def test_hostile_text_stays_text_and_is_sent_exactly_as_it_was(clerk, page):
    body = "\n" + "\r\n".join([*HOSTILE, "</textarea><input name=verdict>", "a\0b\rc\u200b&amp;", "x" * 3000])
    request = clerk.propose(("comment", {"issue": 3, "body": body}))
    page.goto(request["link"])
    assert page.locator("script, img, a, input").count() == 0
    assert {"\\x1b", "\\u202e", "\\u200b", "\\x00", "\\r"} == set(page.locator("mark").all_inner_texts())
    assert fits(page)
    press(page, "Approve")
    assert "corrected" not in clerk.output(request)
    assert clerk.posted(3) == [body]


def test_a_form_is_filled_in(clerk, page):
    request = clerk.ask("orders")
    page.goto(request["link"])
    page.get_by_label("How many").fill("3")
    page.get_by_label("gift").select_option("true")
    press(page, "Answer")
    assert clerk.output(request) == {"gift": True, "count": 3}
