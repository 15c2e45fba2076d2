"""A daemon with workflows that end in each of the ways that an operator has to look into. PYTEST_DONT_REWRITE"""

from agentd.testing import Call, Hang, Raw, Reply
from tests.support import history
from tests.support.command import eventually
from tests.support.durable import agent, chain, tool, wait
from tests.support.listening import Listening, by_turn

POLICY = "Never round an amount."
LEDGER = "first-entry " + "entry " * 25_000 + "last-entry"
"""Too long for a model to be told, or for one page of `run.text`."""
LONG_ERROR = "it began well, " + "and went on, " * 100 + "but the disk was full"
CHATTY_TURNS = 60

_SCRIPT = by_turn(
    audit=[
        Reply(
            "I will read the ledger first.",
            [
                Call("plan", {"text": "- [x] Read the ledger\n- [ ] Check the sums"}),
                Call("bank__look", {"for": LEDGER}),
                Call("bank__shred", {"for": "evidence"}),
                Call("sleep", {"duration": "1ms"}),
            ],
            usage=(2000, 100),
            cached_tokens=500,
        ),
        Call("subagent_run", {"instruction": "conclude the sums", "mode": "warm"}),
        "The books balance.",
    ],
    conclude=[Call("finish", {"output": "The sums agree."})],
    delegate=[Call("subagent_run", {"instruction": "conclude the sums", "mode": "warm"}), Hang()],
    chatter=[*(Call("bank__look", {"for": f"page {number}"}) for number in range(1, CHATTY_TURNS)), "That is all."],
    stall=[Call("bank__look", {"for": "a start"}), Hang()],
    crash=[Raw({"error": {"message": "the model is on fire"}}, status=400)],
)
_CHECK = {"kind": "assert", "condition": "item % 2 == 1", "message": "{{item}} is even"}
_SORT = {
    "pick": {"kind": "switch", "on": "{{item}}", "cases": {"1": "small", "2": "small"}, "default": "large"},
    "small": {"kind": "noop"},
    "large": {"kind": "noop"},
    "check": _CHECK | {"depends_on": ["small", "large"]},
}


def _subagent(instruction, **fields):
    return {"kind": "subagent", "instruction": instruction, **fields}


class Morning(Listening):
    """Give it the fixture `long_history`, for 100,000 earlier runs."""

    def start_up(self, long_history=None):
        if long_history:
            long_history(self)
        self.with_bank()
        self.with_model(_SCRIPT)
        self.with_principals()
        post = {"kind": "http", "url": f"{self.url}/command", "json": {"order": 77}, "allow_private": True}
        self.configure(
            *history.WORKFLOWS,
            chain("clerk", agent("audit the books")),
            chain("chatty", agent("chatter on")),
            chain("stalls", agent("stall here")),
            chain("delegates", agent("delegate it")),
            chain(
                "batch", {"kind": "foreach", "over": [1, 2, 3, 4, 5], "body": {"steps": _SORT}, "on_error": "continue"}
            ),
            chain("background", _subagent("crash now", mode="async")),
            chain("helped", _subagent("stall here")),
            chain(
                "crowd", {"kind": "foreach", "over": list(range(201)), "body": {"steps": {"help": _subagent("Hi.")}}}
            ),
            chain("posts", post),
            chain("parent", {"kind": "workflow", "name": "posts"}),
            chain("pays", tool("pay", "rent"), wait("go"), {"kind": "fail", "message": LONG_ERROR}),
            chain("reports", {"kind": "artifact.create", "name": "report.html", "content": "<b>All is well.</b>"}),
            agent={
                "instruction": POLICY,
                "tools": {"internal": ["finish", "sleep", "subagent_run", "result_read", "plan"]},
            },
            intelligence=self.settings["intelligence"] | {"pricing": {"input": 10, "output": 50}},
            limits={"run": {"steps": 300}},
            interface={"enabled": True, "debug": True},
        )
        self.process, self.operator = self.daemon(), self.caller("operator")
        self._ended = {}
        return self

    def run(self, name):
        return self.operator.command("workflow.run", name=name)["id"]

    def view(self, run):
        return self.operator.command("run.view", run=run)

    def finish(self, run):
        """Sends the signal that it may wait for, and waits for its end."""
        self.operator.post("workflow.signal", name="go", run=run)
        eventually(lambda: self.operator.command("run.progress", run=run)["ended"])
        return run

    def ended(self, name):
        """A run of that workflow, which the tests that only read it share."""
        if name not in self._ended:
            self._ended[name] = self.finish(self.run(name))
        return self._ended[name]

    def times_retried(self, run):
        return sum(line["text"].startswith("retried by") for line in self.view(run)["timeline"])

    def payments(self):
        return sum(call["name"] == "pay" for call in self.bank.calls)

    def clear(self):
        for run in self.operator.command("run.list"):
            if not run["ended"]:
                self.operator.post("workflow.cancel", run=run["id"])
