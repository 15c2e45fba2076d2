"""The web client for an approver, and signing out of it."""

import pytest
from playwright.sync_api import expect

from tests.support.web import button, composer

pytestmark = pytest.mark.slow


def test_an_approver_is_shown_each_request_as_it_opens_and_nothing_else(web, visit):
    page, refused = visit("approver", viewport={"width": 390, "height": 760}), []
    page.on("response", lambda response: response.ok or refused.append(response.request.post_data))
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    paid = len(web.paid())
    task = web.send("pay", "user")
    expect(page.get_by_role("region", name="Approval needed")).to_contain_text("rent")
    button(page, "Approve").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    web.operator.until("completed", task)
    expect(composer(page)).to_have_count(0)
    expect(page.get_by_role("navigation", name="Screens").get_by_role("link")).to_have_count(1)
    assert (len(web.paid()), refused) == (paid + 1, [])


def test_signing_out_revokes_a_paired_token(web, visit):
    page = visit(None)
    with page.expect_response("**/pair") as pairing:
        page.get_by_label("Token or pairing code").fill(web.operator.command("pair")["code"])
        button(page, "Sign in").click()
    copy = web.caller(token=pairing.value.json()["token"])
    assert copy.post("session").is_success
    button(page, "Sign out").click()
    expect(button(page, "Sign in")).to_be_visible()
    assert copy.post("session").status_code == 401


def test_signing_out_says_that_a_token_from_the_settings_still_works(visit):
    button(page := visit("user"), "Sign out").click()
    expect(page.get_by_role("alert")).to_contain_text("It is from the settings")
