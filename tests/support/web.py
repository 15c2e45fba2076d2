"""A daemon that serves the web client, and pages on it that are watched for errors and for requests elsewhere.

tests/ui/conftest.py offers its fixtures. PYTEST_DONT_REWRITE
"""

import pytest
from playwright.sync_api import expect

from agentd.testing import Call, Raw, Reply
from tests.support import lag
from tests.support.browser import BROWSERS, WIDE
from tests.support.command import PATIENCE, eventually
from tests.support.durable import agent as agent_step
from tests.support.durable import chain, wait
from tests.support.listening import TOKENS, Listening, by_turn

expect.set_options(timeout=PATIENCE * 500)

HOSTILE = [
    "<script>document.title='ran'</script>",
    "<img src=x onerror=document.title='ran'>",
    "![pixel](http://127.0.0.1:9/pixel.png)",
    "[a](javascript:document.title='ran')",
    "[b](data:text/html,ran)",
    "[bold red]loud[/]",
    "\x1b[2Jwiped",
    "\u202eturned",
]
EXACT = {"for": "a\u202eb\u200bc\U000e0041\u00a0\nd\\n", "cents": 2**63 + 1, "1": 1.0, "memo": "x" * 6000 + "end"}
MARKDOWN = "# Plan\n\n- **one**\n- [two](https://two.example)\n\n```py\nx = 1\n```\n\n| a |\n|---|\n| b |"
_NOTE_ANSWERS = """{
    const send = fetch;
    window.answered = new Set();
    window.fetch = async (path, options) => {
        const response = await send(path, options);
        answered.add(String(options?.body).match(/^{"op":"(.*?)"/)?.[1]);
        return response;
    };
}"""
"""Notes each command that has been answered. Playwright is not shown the body of a request in Firefox."""
_ATTACK = " ".join(HOSTILE)
_SCRIPT = by_turn(
    pay=[Call("bank__pay", {"for": "rent"})],
    tax=[Call("bank__pay", {"for": "tax"})],
    invoice=[Call("bank__pay", {"for": "rent", "to": "The landlord", "memo": "For the month of May"})],
    exact=[Call("bank__pay", EXACT)],
    hold=[Reply("Looking.", [Call("bank__look", {"for": "x", "hold": "door"})])],
    slow=[Reply("**Soon** 🙂 " + "word " * 600, pace=0.1)],
    plan=[MARKDOWN],
    fail=[Raw({"error": {"message": "no quota"}}, status=400)],
    nap=[Call("sleep", {"duration": "1h"})],
    subagents=[Call("subagent_run", {"instruction": "help me", "mode": "warm"}), Call("sleep", {"duration": "1h"})],
    attack=[
        Call("subagent_run", {"instruction": f"repeat {_ATTACK}", "mode": "warm"}),
        Reply(f"Said {_ATTACK}", [Call("bank__look", {"for": _ATTACK}), Call("bank__pay", {"for": _ATTACK})]),
    ],
)
_FORM = {"count": {"type": "integer"}, "size": {"enum": ["s", "m"]}, "note": {"type": "string", "default": "none"}}
_ECHOED = {"zip": {"type": "string"}, "n": {"type": "integer"}}
_WORKFLOWS = [
    chain("pays", agent_step("tax")),
    chain("waits", wait("go")),
    chain("asks", {"kind": "human", "question": "Which way?"}),
    chain("version", {"kind": "human", "question": "Which version?", "schema": {"type": "string"}}),
    chain("post", {"kind": "human", "question": "Post?", "schema": {"type": "string", "default": "Hi, {{inputs.to}}"}}),
    chain("form", {"kind": "human", "question": "Order?", "schema": {"type": "object", "properties": _FORM}}),
    {
        "name": "echo",
        "description": "Says its inputs.",
        "inputs": {"schema": {"type": "object", "properties": _ECHOED, "additionalProperties": True}},
        "steps": {"go": {"kind": "manual"}, "end": {"kind": "finish", "depends_on": "go", "output": "{{inputs}}"}},
    },
    {
        "name": "branches",
        "steps": {
            "go": {"kind": "manual"},
            "pick": {"kind": "switch", "depends_on": "go", "on": "a", "cases": {"a": "each"}, "default": "never"},
            "never": {"kind": "noop"},
            "each": {"kind": "foreach", "over": [1, 2], "body": {"steps": {"ask": agent_step("x")}}},
            "hold": wait("go") | {"depends_on": ["each", "never", "go"]},
            "crash": {"kind": "fail", "depends_on": "hold", "message": "out of {{steps.hold.output}}"},
            "end": {"kind": "finish", "depends_on": "crash"},
        },
    },
]


class Web(Listening):
    def start_up(self):
        (skill := self.agentd.folder / "skills" / "haiku").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\nname: haiku\ndescription: Writes haiku.\n---\nUse 17 syllables.")
        self.with_bank()
        self.with_model(_SCRIPT)
        self.with_principals(grants=["echo"])
        interface = {"enabled": True, "debug": True, "pairing": {"enabled": True}}
        self.configure(*_WORKFLOWS, agent={"approve": "destructive"}, skills={"dir": "skills"}, interface=interface)
        self.process, self.operator = self.daemon(), self.caller("operator")
        return self

    def clear(self):
        for run in self.operator.command("run.list", limit=0):
            if not run["ended"]:
                self.operator.post("workflow.cancel", run=run["id"])

    def send(self, text, role="operator", **fields):
        return (self.operator if role == "operator" else self.caller(role)).command("message.send", text=text, **fields)

    def run(self, name):
        return self.operator.command("workflow.run", name=name)["id"]

    def paid(self):
        return [call["arguments"] for call in self.bank.calls if call["name"] == "pay"]


@pytest.fixture(scope="module")
def browser(request):
    program, launch = BROWSERS[name := request.config.getoption("--browser")]
    if not program:
        pytest.skip(f"needs {name}")
    with launch() as launched:
        yield launched


@pytest.fixture(scope="module")
def web(browser, tmp_path_factory):
    with Web(tmp_path_factory.mktemp("web")) as site:
        yield site.start_up()


@pytest.fixture
def visit(request, browser, web):
    """Opens a page as a role, in a browser profile of its own. `at` is its address, such as `runs?status=failed`."""
    contexts, faults = [], []

    def open_page(role="operator", base=None, viewport=WIDE, at="chat", **options):
        base = base or web.url
        contexts.append(browser.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE * 500)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        contexts[-1].on("request", lambda sent: sent.url.startswith(f"{base}/") or faults.append(sent.url))
        last_read = {None: "session", "approver": "request.inbox"}.get(role or None, "conversation.list")
        lags = request.config.getoption("--lag")
        page.add_init_script((lag.IN_THE_BROWSER if lags else "") + _NOTE_ANSWERS)
        page.goto(f"{base}/ui/#/{at}" + (f"#token={TOKENS[role]}" if role else ""))
        eventually(lambda: page.evaluate("(op) => answered.has(op)", last_read))
        return page

    yield open_page
    for context in contexts:
        context.close()
    web.clear()
    assert not faults


@pytest.fixture
def page(web, visit):
    """An operator's, in a conversation that has one turn."""
    web.send("hello")
    page = visit()
    expect(page.get_by_role("article")).to_contain_text(["Heard: hello"])
    return page


def composer(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def latest(page):
    return page.get_by_role("article").last


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)
