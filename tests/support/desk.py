"""A daemon at which a person talks, attaches files and decides requests. tests/ui/conftest.py offers it as `desk`.

PYTEST_DONT_REWRITE
"""

import base64

import pytest

from agentd.testing import Call, Hang, Raw, Reply
from tests.support import history
from tests.support.command import eventually, text_of
from tests.support.durable import agent, chain
from tests.support.listening import by_turn
from tests.support.web import Web

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
EDIT = {"for": "app.py", "old_string": "def f(x):\n    return x + 1", "new_string": "def f(x):\n    return x + 2"}
CROWD = 250
_SCRIPT = by_turn(
    pay=[Call("bank__pay", {"for": "rent"})],
    tax=[Call("bank__pay", {"for": "tax"})],
    three=[
        Reply(
            "The test fails on line 2, so I will mend it.",
            [
                Call("bank__pay", EDIT),
                Call("bank__pay", {"for": "tea", "to": ["a", "b"]}),
                Call("bank__pay", {"for": "gin"}),
            ],
        )
    ],
    work=[
        Reply("", [Call("bank__look", {"for": "x"}), Call("bank__pay", {"for": "a"}), Call("bank__pay", {"for": "b"})])
    ],
    hold=[Call("bank__look", {"for": "x", "hold": "never"})],
    slow=[Reply("Once upon a time " + "word " * 2000, pace=0.05)],
    fail=[Raw({"error": {"message": "no quota"}}, status=400)],
    hang=[Hang()],
    ask=[Call("ask_human", {"question": "Which city?"})],
)
_ORDER = {
    "type": "object",
    "required": ["item", "count"],
    "properties": {
        "item": {"type": "string", "description": "What to order."},
        "count": {"type": "integer"},
        "floors": {"type": "array", "items": {"type": "integer"}},
        "extras": {"type": "array", "items": {"enum": ["milk", "sugar"]}},
        "rush": {"type": "boolean"},
    },
}
_ASKS_EACH = {"steps": {"ask": {"kind": "human", "question": "Ship parcel {{item}}?"}}}
_WORKFLOWS = [
    chain("mend", agent("three things are wrong: mend them")),
    chain("survey", {"kind": "human", "question": "What shall I order?", "schema": _ORDER}),
    chain("crowd", {"kind": "foreach", "over": list(range(CROWD)), "batch": {"parallel": CROWD}, "body": _ASKS_EACH}),
    chain("nests", {"kind": "workflow", "name": "mend"}),
    {
        "name": "order",
        "description": "Orders supplies.",
        "inputs": {"schema": _ORDER},
        "steps": {"go": {"kind": "manual"}, "end": {"kind": "finish", "depends_on": "go", "output": "{{inputs}}"}},
    },
]


class Desk(Web):
    def start_up(self):
        self.mishaps = []
        """The model's next answers, whatever it is asked."""
        self.with_bank()
        self.with_model(self._answer)
        self.with_principals(grants=["order"])
        interface = {"enabled": True, "pairing": {"enabled": True, "role": "observer"}}
        self.configure(*_WORKFLOWS, *history.WORKFLOWS, agent={"approve": "destructive"}, interface=interface)
        self.process, self.operator = self.daemon(), self.caller("operator")
        return self

    def _answer(self, request):
        if self.mishaps:
            return self.mishaps.pop(0)
        return "I have the files." if isinstance(request.messages[-1]["content"], list) else _SCRIPT(request)

    def clear(self):
        """The unfinished runs are listed first, and there is no need to read the rest."""
        for run in self.operator.command("run.list", limit=100):
            if not run["ended"]:
                self.operator.post("workflow.cancel", run=run["id"])

    def task(self, sent, condition=lambda task: task["ended"]):
        """Waits until the view of a task meets the condition."""
        return eventually(lambda: condition(task := self.operator.command("task.get", id=sent["id"])) and task)

    def heard_after(self, earlier, text="next"):
        """Sends a message in a task's conversation. Gives all that the model is then shown, but its instructions."""
        self.task(self.send(text, conversation=earlier["conversation"]))
        return [(each["role"], each["content"] and text_of(each)) for each in self.model.requests[-1].messages[1:]]

    def limit_the_model(self, seconds):
        self.mishaps.append(Raw({"error": {"message": "slow down"}}, status=429, headers={"retry-after": str(seconds)}))


def file_value(name, content):
    return {"filename": name, "mediaType": "", "raw": base64.b64encode(content).decode()}


@pytest.fixture(scope="session")
def desk(tmp_path_factory, long_history):
    """Its store has 100,000 runs."""
    with Desk(tmp_path_factory.mktemp("desk")) as site:
        long_history(site)
        yield site.start_up()
