"""What the pictures show: a morning's work, played through the listener, which both clients then look at."""

from typing import NamedTuple

from agentd.testing import Raw
from docs.screenshots import oncall
from tests.support.command import eventually


class Scene(NamedTuple):
    """A screen, and the run or the conversation that is open on it. It stands once `words` are shown."""

    name: str
    screen: str
    words: str
    run: str = ""
    conversation: str = ""
    typed: str = ""
    """A line that is sent from the composer."""
    clicked: str = ""
    keys: tuple[str, ...] = ()
    """What opens a dialog or an editor once the words are shown: a label in the browser, and keys in the terminal."""


def first_day(site):
    oncall.start(site)
    yield Scene("overview-empty", "overview", "All is well")
    yield Scene("inbox-empty", "inbox", "Nothing waits")
    yield Scene("chat-empty", "chat", "/heartbeat")
    yield Scene("runs-empty", "runs", "No runs")
    yield Scene("subagents-empty", "subagents", "No subagents")
    yield Scene("debug-empty", "debug", "Debug")


def morning(site):
    oncall.write_past(site)
    daemon, operator = oncall.start(site), site.caller("operator")

    def say(text, conversation, until):
        operator.until(until, task := operator.command("message.send", text=text, conversation=conversation))
        return task["id"]

    def run(name, until, **inputs):
        operator.until(until, task := operator.command("workflow.run", name=name, inputs=inputs))
        return task["id"]

    say("Why is checkout failing?", "checkout", "input_required")
    yield Scene("chat-approval", "chat", "ops.roll_back", conversation="checkout")
    waiting = run("release", "input_required")
    run("reconcile", "failed", problem="3 payments match no order")
    yield Scene("overview-busy", "overview", "3 payments match no order")
    yield Scene("inbox-busy", "inbox", "Release anyway?")
    yield Scene("inbox-correct", "inbox", "Release anyway?", clicked="Correct it", keys=("Enter", "C-e"))
    yield Scene("run-busy", "runs", "review", run=waiting)
    broken = run("release", "failed", regions=["ap-south"])
    yield Scene("run-failed", "runs", "timed out", run=broken)
    yield Scene("run-retry", "runs", "timed out", run=broken, clicked="Retry…", keys=("r",))
    failed = say("Check every region.", "regions", "failed")
    yield Scene("chat-failed", "chat", "quota", conversation="regions")
    yield Scene("run-agent", "runs", "quota", run=failed)

    operator.command("message.send", text="Have the incident written up.", conversation="incident")
    eventually(lambda: "From 09:12" in operator.post("subagent.list").text)
    yield Scene("chat-busy", "chat", "subagent_run", conversation="incident")
    yield Scene("subagents-busy", "subagents", "Draft the incident")
    yield Scene("runs-busy", "runs", "heartbeat")
    yield Scene("debug-busy", "debug", "run.started")
    for name, words in {"help": "/resume", "status": "State", "pair": "code"}.items():
        yield Scene(f"chat-{name}", "chat", words, typed=f"/{name}")

    oncall.TROUBLE.append(Raw({"error": {"message": "The credit is used up."}}, status=402))
    operator.command("workflow.run", name="triage")
    yield Scene("overview-failed", "overview", "The model is down")
    daemon.kill()
    for screen in ("overview", "inbox", "chat", "runs", "subagents", "debug"):
        yield Scene(f"{screen}-offline", screen, "Reconnecting")
