"""Running one workflow in this process, a moment at a time, with scripted replies."""

from agentd.base import effects, events, outcomes
from agentd.base.messages import Assistant, Usage
from agentd.base.redaction import Redactor
from agentd.base.values import as_text
from agentd.journal.sqlite import SqliteStore
from agentd.workflow.checks import check
from agentd.workflow.definition import recorded
from tests.support.world import EPOCH, Supervisor, checked_settings

HANG = object()
"""In place of a reply: the call stays in flight."""


def chain(*steps, name="main", **fields):
    """`start -> s1 -> s2 ... -> end`."""
    ids = ["start", *(f"s{number}" for number in range(1, len(steps) + 1)), "end"]
    linked = zip(ids[1:], ids, [*steps, {"kind": "finish"}], strict=False)
    return graph(name=name, **{each: {"depends_on": before} | step for each, before, step in linked}) | fields


def graph(name="main", **steps):
    return {"name": name, "steps": {"start": {"kind": "manual"}} | steps}


def body(*steps):
    return {"steps": {f"b{n}": {"depends_on": [f"b{n - 1}"] * (n > 1)} | step for n, step in enumerate(steps, 1)}}


def value(template, **fields):
    return {"kind": "assign", "value": template} | fields


def tool(name="send", **fields):
    return {"kind": "mcp.tool", "server": "box", "tool": name} | fields


def sleep(duration, **fields):
    return {"kind": "sleep", "duration": duration} | fields


def wait(signal="go", **fields):
    return {"kind": "wait", "on": "signal", "signal": signal} | fields


class Flow:
    """A run of the first workflow. Each piece of work takes the next of `replies`, and `takes` seconds."""

    @staticmethod
    def engine(settings):
        """`tests/workflow/conftest.py` replaces this, to run each test again on Temporal."""
        return Supervisor(settings, SqliteStore(), EPOCH)

    def __init__(self, *workflows, inputs=None, replies=(), takes=0, secrets=(), **settings):
        self.settings = checked_settings(workflows=list(workflows), **settings)
        self.work = []
        self._replies, self._takes = iter(replies), takes
        self.supervisor = Flow.engine(self.settings)
        self.supervisor.runs.redactor.learn(Redactor(secrets))
        self.id = self.supervisor.start(workflows[0]["name"], inputs or {})
        self.go()

    @property
    def records(self):
        return self.supervisor.result(self.supervisor.journal.read(self.id))

    @property
    def ended(self):
        return self.supervisor.result(self.supervisor.runs.outcome_of(self.id))

    @property
    def output(self):
        assert self.ended and self.ended.status == "completed", self.ended
        return self.ended.output

    @property
    def error(self):
        assert self.ended and self.ended.status == "failed", self.ended
        return self.ended.error

    @property
    def statuses(self):
        return {r.event.key: r.event.status for r in self.records if isinstance(r.event, events.StepEnded)}

    @property
    def questions(self):
        return list(
            self.supervisor.runs.waiters.on("person", *self.supervisor.runs.waiters.topics("person")[0]).items()
        )

    def go(self):
        while started := list(self.supervisor.settle()):
            for run, key, effect in started:
                self.work.append(effect)
                if (reply := next(self._replies)) is not HANG:
                    self.supervisor.clock += self._takes
                    self.supervisor.post(run.id, events.Resolved(key, _outcome(effect, reply)))
        return self

    def after(self, seconds):
        """Lets time pass, with each timer firing when it is due."""
        supervisor, until = self.supervisor, self.supervisor.clock + seconds
        while supervisor.clock < until:
            supervisor.clock = min(until, supervisor.alarm or until)
            self.go()
        return self

    def crash(self, down=0):
        """What is posted next finds no supervisor executing, until `go`."""
        self.supervisor = self.supervisor.restarted(down)
        return self

    def signal(self, payload, name="go"):
        self.supervisor.post(self.id, events.Signalled(name, "test", payload))
        return self

    def decide(self, verdict="approved", answer=True):
        [((run_id, key), _)] = self.questions
        self.supervisor.post(run_id, events.Resolved(key, outcomes.Decision(verdict, answer)))
        return self


def _outcome(effect, reply):
    if isinstance(reply, outcomes.Outcome):
        return reply
    if isinstance(effect, effects.AskModel):
        return outcomes.Reply(reply if isinstance(reply, Assistant) else Assistant(as_text(reply)), Usage(10, 5))
    return outcomes.ToolOutput(as_text(reply))


def run(*steps, **options):
    return Flow(chain(*steps), **options)


def problems_of(*steps):
    """What the checks at load say of a chain of these steps."""
    return " ".join(text for _, text in check(recorded(chain(*steps)), ["box"], ["main"], {}, [], []))
