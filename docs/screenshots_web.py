"""Takes the web client's pictures, of a real daemon with a scripted model.

`python -m docs.screenshots_web` rewrites those in docs/images. Given a folder, it puts every screen there instead:
empty, busy and failed, wide and on a phone, light and dark.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

from agentd.testing import Call, Raw, Reply
from tests.support.browser import PHONE, WIDE, chromium, go, say
from tests.support.listening import TOKENS, Listening, by_turn

IMAGES = Path(__file__).with_name("images")
TALL = {"width": 1180, "height": 880}
IN_THE_MANUAL = {"chat-approval": ("web-chat", TALL, "light"), "run-busy": ("web-run", TALL, "dark")}

TOOLS = '''
from agentd import tool

@tool(read_only=True)
def error_rate(service: str, minutes: int) -> dict:
    """The share of requests that failed, by release."""
    return {"v2.13": 0.002, "v2.14": 0.071}

@tool(read_only=True)
def search_logs(service: str, query: str) -> str:
    """Matching lines."""
    return "1,204 lines: KeyError: 'postcode' in address.py:88"

@tool(read_only=True)
def probe(region: str) -> str:
    """Checks a region."""
    if region == "ap-south":
        raise ValueError("the health check in ap-south timed out after 30 s")
    return "healthy"

@tool()
def roll_back(service: str, to: str, regions: list[str]) -> str:
    """Puts an earlier release back."""
    return f"{service} runs {to}"
'''

FINDINGS = """The errors began with **v2.14**. It reads `postcode`, which older saved addresses lack.

| Release | Failed requests |
|---|--:|
| v2.13 | 0.2% |
| v2.14 | 7.1% |"""
FIX = """Checkout is back on **v2.13**. To release again:

1. Give the field a default.
2. Add a test with an address saved before March.

```python
postcode = address.get("postcode", "")
```
"""
SCRIPT = by_turn(
    Why=[
        [
            Call("ops__error_rate", {"service": "checkout", "minutes": 30}),
            Call("ops__search_logs", {"service": "checkout", "query": "level:error"}),
        ],
        Reply(FINDINGS, [Call("ops__roll_back", {"service": "checkout", "to": "v2.13", "regions": ["eu-west"]})]),
        Reply(FIX + "\nI will keep watching the error rate. " * 8, pace=0.15),
    ],
    Check=[Call("ops__probe", {"region": "ap-south"}), Raw({"error": {"message": "the quota is used up"}}, status=400)],
    Have=[
        Call("subagent_run", {"instruction": "List the services that read postcode."}),
        Call("subagent_run", {"instruction": "Draft the incident report.", "mode": "warm"}),
        Call("sleep", {"duration": "10m"}),
    ],
    List=["Checkout, shipping and tax. Only checkout assumes that it is there."],
    Draft=["From 09:12 to 09:41, 7% of checkouts failed. The cause was a missing default in v2.14."],
    Write=[Reply("Faster search, and saved addresses.", usage=(1840, 212))],
    Rate=[Reply("high", usage=(960, 4))],
)


def step(kind, *parents, **fields):
    return {"kind": kind, **({"depends_on": parents} if parents else {}), **fields}


RELEASE = {
    "name": "release",
    "description": "Check a release, and roll it out.",
    "inputs": {"schema": {"type": "object", "properties": {"regions": {"default": ["eu-west", "us-east"]}}}},
    "steps": {
        "start": step("manual"),
        "notes": step("agent", "start", instruction="Write the release notes."),
        "risk": step("agent", "start", instruction="Rate the risk."),
        "regions": step(
            "foreach",
            "notes",
            over="{{inputs.regions}}",
            body={"steps": {"probe": step("mcp.tool", server="ops", tool="probe", args={"region": "{{item}}"})}},
        ),
        "gate": step("switch", "risk", on="{{steps.risk.output}}", cases={"high": "review", "low": "skip"}),
        "review": step("human", "gate", question="The risk is high. Release anyway?"),
        "skip": step("noop", "gate"),
        "done": step("finish", "regions", "review", "skip"),
    },
}
DIGEST = {
    "name": "digest",
    "description": "Sum up yesterday's alerts.",
    "steps": {"start": step("manual"), "done": step("finish", "start", output={"alerts": 3, "paged": False})},
}


def start(site):
    (site.agentd.folder / "ops.py").write_text(TOOLS)
    site.with_model(SCRIPT)
    site.with_principals()
    interface = {"enabled": True, "debug": True, "pairing": {"enabled": True}}
    site.configure(RELEASE, DIGEST, agent={"name": "on-call", "approve": "destructive"}, interface=interface)
    return site.daemon("--tools", "ops.py")


def scenes(site, daemon, page):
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


def take(page, path, size, scheme):
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=scheme)
    page.screenshot(path=path, animations="disabled")
    page.set_viewport_size(WIDE)


def main(everything: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, Listening(Path(folder)) as site, chromium() as browser:
        page = browser.new_page(viewport=WIDE, locale="en-GB")
        page.on("pageerror", lambda error: print(error.stack, file=sys.stderr))
        for scene in scenes(site, start(site), page):
            if everything:
                for size, scheme in product((WIDE, PHONE), ("light", "dark")):
                    take(page, everything / f"{scene}-{size['width']}-{scheme}.png", size, scheme)
            elif scene in IN_THE_MANUAL:
                name, size, scheme = IN_THE_MANUAL[scene]
                take(page, IMAGES / f"{name}.png", size, scheme)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
