"""The web client's chat and composer, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import go, say
from tests.support.web import button, composer, latest

pytestmark = pytest.mark.slow


def test_it_opens_on_the_latest_conversation_with_the_composer_focused_and_no_token_in_sight(page):
    expect(page.get_by_role("heading", level=1)).to_have_text("Chat")
    expect(composer(page)).to_be_focused()
    assert page.url.endswith("/ui/#/chat")
    composer(page).fill("half a thought")
    page.reload()
    expect(latest(page)).to_contain_text("Heard: hello")
    expect(composer(page)).to_have_value("half a thought")


def test_a_reply_is_markdown_and_a_failure_says_why(page):
    say(page, "plan")
    turn = latest(page)
    expect(turn.get_by_role("heading")).to_have_text("Plan")
    expect(turn.get_by_role("listitem")).to_have_text(["one", "two"])
    expect(turn.get_by_role("link", name="two")).to_have_attribute("rel", "noopener noreferrer")
    expect(turn.get_by_role("group", name="Code")).to_have_text("x = 1")
    expect(turn.get_by_role("cell")).to_have_text("b")
    say(page, "fail")
    expect(turn).to_contain_text(re.compile("Failed.*no quota"))


def test_a_reply_streams_as_markdown_also_to_a_client_that_comes_late(page, visit):
    say(page, "slow")
    for each in (page, visit()):
        expect(latest(each).locator("strong")).to_have_text("Soon")
        expect(latest(each).locator(".prose")).to_have_text(re.compile(r"^Soon 🙂( word){12,} ?$"))
    say(page, "/cancel")
    expect(latest(page)).to_contain_text("Cancelled")


def test_a_call_shows_as_it_runs_and_stays_open_as_it_ends(web, page):
    say(page, "hold")
    call = latest(page).locator("details")
    expect(call).to_contain_text(re.compile("bank.look.*running"))
    call.locator("summary").click()
    web.bank.release("door")
    expect(call.get_by_role("heading", name="Result")).to_be_visible()
    expect(call.locator("summary")).to_be_focused()


def test_it_follows_its_principal_and_nobody_else(web, page, visit):
    other = visit()
    say(other, "/new")
    expect(other.get_by_role("article")).to_have_count(0)
    web.send("not mine", "user")
    say(page, "still here")
    expect(page.get_by_role("article")).to_contain_text(["hello", "Heard: still here"])
    expect(other.get_by_role("article")).to_have_count(2)
    say(other, "/new")
    say(other, "afresh")
    expect(page.locator(".answer")).to_have_text(["Heard: afresh"])


def test_a_long_conversation_is_read_from_its_end_and_keeps_its_place(web, visit):
    for number in range(25):
        last = web.send(f"n{number}", conversation="long")
    web.operator.until("completed", last)
    page = visit()
    expect(page.get_by_role("article")).to_have_count(20)
    expect(latest(page)).to_be_in_viewport()
    composer(page).fill("$tok")
    expect(page.get_by_role("listbox")).to_have_text(f"$tokens{25 * 110}")
    composer(page).fill("")
    button(page, "Show earlier (5 tasks)").click()
    expect(page.locator(".answer")).to_have_text([f"Heard: n{number}" for number in range(25)])
    web.send("more", conversation="long")
    expect(latest(page)).to_contain_text("Heard: more")
    expect(page.get_by_text("Heard: n5")).to_be_in_viewport()
    button(page, "Go to the latest").click()
    expect(latest(page)).to_be_in_viewport()


def test_a_message_whose_answer_was_lost_is_kept_and_runs_once(web, page):
    page.evaluate("""() => {
        const send = fetch;
        window.fetch = async (path, options) => {
            const response = await send(path, options);
            if (String(options.body).includes('"composer.send"')) throw new TypeError("the answer was lost");
            return response;
        };
    }""")
    say(page, "only once")
    expect(page.get_by_text("Send it again")).to_be_visible()
    expect(composer(page)).to_have_value("only once")
    page.reload()
    composer(page).press("Enter")
    expect(composer(page)).to_have_value("")
    say(page, "and then")
    expect(page.locator(".answer")).to_have_text(["Heard: hello", "Heard: only once", "Heard: and then"])


def test_each_prefix_completes(web, page):
    options = page.get_by_role("listbox").get_by_role("option")
    composer(page).fill("/")
    own = ["/new", "/cancel", "/status", "/pair", "/pause", "/resume", "/reload", "/help"]
    expect(options.locator("code")).to_contain_text([*own, "/echo"])
    page.keyboard.type("pa")
    for key in ("ArrowDown", "ArrowDown", "Tab"):
        page.keyboard.press(key)
    expect(composer(page)).to_have_value("/pays ")
    composer(page).fill("#hell")
    expect(options.first).to_contain_text("Conversation: hello")
    composer(page).fill("use @h")
    page.keyboard.press("Enter")
    page.keyboard.type("on $mo")
    expect(options).to_have_text(["$modelscripted"])
    page.keyboard.press("Tab")
    page.keyboard.type("for $tokens, not $HOME or US$model")
    page.keyboard.press("Enter")
    expect(latest(page).locator(".answer")).to_contain_text("use @haiku on scripted for 110, not $HOME or US$model")
    expect(latest(page).locator(".answer")).to_contain_text("Use 17 syllables.")


def test_a_workflow_takes_its_inputs_exactly(page):
    for line, inputs in {
        '/echo zip=10115 n=9007199254740993 l=["x"]': '"zip":"10115","n":9007199254740993,"l":["x"]',
        '/echo m="a $agent" n=9007199254740997': '"m":"a agentd","n":9007199254740997',
        '/echo {"n": 9007199254740995, "by": "$principal"}': '"n":9007199254740995,"by":"operator"',
    }.items():
        say(page, line)
        expect(latest(page).locator(".sent")).to_contain_text(f"/echo {{{inputs}}}")
        expect(latest(page).locator(".answer")).to_contain_text(re.search(r"900\d+", line)[0])


def test_a_line_that_cannot_be_sent_is_kept_with_the_reason(page):
    for line, reason in {
        "/nope": "There is no /nope.",
        "/new chat": "takes nothing",
        "/echo {": "or /echo {json}",
        "/echo a b": "key=value",
        '/echo {"zip": 1}': "zip",
        "#nothing here": "No task or conversation",
    }.items():
        say(page, line)
        expect(page.get_by_role("alert")).to_contain_text(reason)
        expect(composer(page)).to_have_value(line)
    say(page, "//etc is a folder")
    expect(page.locator(".answer")).to_have_text(["Heard: hello", "Heard: /etc is a folder"])


def test_a_hash_opens_or_addresses_a_conversation_or_a_task(web, page):
    web.send("there", conversation="there")
    expect(latest(page)).to_contain_text("Heard: there")
    task = web.run("version")
    expect(latest(page)).to_contain_text("Which version?")
    say(page, "#there")
    expect(latest(page)).to_contain_text("Heard: there")
    say(page, f"#{task} 1.10")
    expect(latest(page)).to_contain_text("Answered by operator (bearer): 1.10")
    say(page, "#there again")
    expect(page.locator(".answer")).to_have_text(["Heard: there", "Heard: again"])
    say(page, "#$task")
    expect(page.get_by_role("heading", level=1)).to_have_text("conversation")
    go(page, "Chat")
    expect(composer(page)).to_be_focused()


def test_an_operator_pauses_resumes_reloads_and_reads_the_status(web, page):
    say(page, "/pause")
    expect(page.get_by_role("status")).to_contain_text("paused")
    say(page, "/status")
    expect(page.get_by_role("dialog")).to_contain_text("Paused")
    page.keyboard.press("Escape")
    expect(composer(page)).to_be_focused()
    say(page, "/resume")
    expect(page.get_by_role("status")).to_be_empty()
    say(page, "/reload")
    expect(page.get_by_role("alert")).to_contain_text("reloaded")
    assert [each["op"] for each in web.operator.command("status")["commands"][:3]] == ["reload", "resume", "pause"]
