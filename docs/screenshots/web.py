"""The web client's pictures."""

import sys
from itertools import product

from tests.support.browser import PHONE, WIDE, go, say
from tests.support.listening import TOKENS

_TALL = {"width": 1180, "height": 880}
_IN_THE_MANUAL = {"chat-approval": ("chat", _TALL, "light"), "run-busy": ("run", _TALL, "dark")}


def pictures(site, daemon, page, everything):
    page.on("pageerror", lambda error: print(error.stack, file=sys.stderr))
    for scene in _scenes(site, daemon, page):
        looks = product((WIDE, PHONE), ("light", "dark"))
        every = [(f"{scene}-{size['width']}-{scheme}", size, scheme) for size, scheme in looks]
        for name, size, scheme in every if everything else filter(None, [_IN_THE_MANUAL.get(scene)]):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            yield f"web-{name}", page.screenshot(animations="disabled")
        page.set_viewport_size(WIDE)


def _scenes(site, daemon, page):
    """Plays a morning's work, and yields the name of each picture as it stands."""

    def until(text):
        page.get_by_text(text).locator("visible=true").first.wait_for()

    page.goto(f"{site.url}/ui/")
    page.get_by_label("Token").fill("000000")
    yield "signin"
    page.keyboard.press("Enter")
    until("The code is wrong")
    yield "signin-failed"
    page.goto(f"{site.url}/ui/#token={TOKENS['operator']}")
    for screen, text in {"Runs": "No runs", "Subagents": "No subagents", "Debug": "No events", "Chat": "What"}.items():
        go(page, screen)
        until(text)
        yield f"{screen.lower()}-empty"

    say(page, "Check every region.")
    until("quota")
    page.get_by_text("ops.probe").click()
    say(page, '/release regions=["ap-south"]')
    page.get_by_role("article").nth(1).locator(".callout").wait_for()
    yield "chat-failed"
    page.get_by_role("link", name="View run").last.click()
    page.get_by_role("button", name="probe").click()
    yield "run-failed"

    go(page, "Chat")
    say(page, "/new")
    say(page, "Have the incident written up.")
    until("Asleep")
    say(page, "/digest")
    until("paged")
    page.keyboard.type("/")
    yield "chat-completing"
    go(page, "Subagents")
    until("From 09:12")
    yield "subagents-busy"

    go(page, "Chat")
    say(page, "/new")
    say(page, "Why is checkout failing?")
    page.get_by_role("button", name="Approve").click(trial=True)
    yield "chat-approval"
    page.get_by_role("button", name="Approve").click()
    until("I will keep")
    yield "chat-busy"
    say(page, "/release")
    page.get_by_role("button", name="Yes").click(trial=True)
    yield "chat-question"
    for name in ("help", "status", "pair"):
        say(page, f"/{name}")
        page.get_by_role("dialog").wait_for()
        yield f"chat-{name}"
        page.keyboard.press("Escape")
    go(page, "Runs")
    until("needs a person")
    yield "runs-busy"
    page.get_by_role("link", name="release").first.click()
    until("Answer in Chat")
    yield "run-busy"
    go(page, "Debug")
    page.get_by_text("run.ended").last.click()
    yield "debug-busy"
    go(page, "Chat")
    daemon.kill()
    say(page, "Are you there?")
    until("Send it again")
    yield "chat-offline"
    go(page, "Subagents")
    yield "subagents-offline"
