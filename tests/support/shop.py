"""A daemon on the long history, for the tests of the Overview. PYTEST_DONT_REWRITE"""

from tests.support import history
from tests.support.durable import chain
from tests.support.listening import Listening

ODD_QUESTION = "Ship <b>it</b> [red]now[/red]?"


class Shop(Listening):
    def start_up(self, long_history):
        long_history(self)
        self.with_bank()
        self.with_model(lambda request: "Done.")
        self.with_principals()
        priced = {"pricing": {"input": 1, "output": 1}, "budget": {"windows": [{"per": "day", "cost": 4}]}}
        self.configure(
            *history.WORKFLOWS,
            chain("release", {"kind": "human", "question": ODD_QUESTION}, start={"kind": "schedule", "every": "6h"}),
            intelligence=self.settings["intelligence"] | priced,
            interface={"enabled": True},
        )
        self.process, self.operator = self.daemon(), self.caller("operator")
        return self

    def run(self, name, until, **inputs):
        self.operator.until(until, task := self.operator.command("workflow.run", name=name, inputs=inputs))
        return task["id"]

    def clear(self):
        for run in self.operator.command("run.list", status="waiting"):
            self.operator.post("workflow.cancel", run=run["id"])
