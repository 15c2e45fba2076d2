"""The real runtime's runs, inline effects and journal, with a fake clock, model and tools around them."""

from agentd.app.cases.servers import RecordedServer, gate_to
from agentd.app.settings import Settings, check_workflows
from agentd.app.simulator.instance import SimulatedInstance
from agentd.base.outcomes import Tool
from agentd.config.origin import Origin, sourced
from agentd.config.secrets import Vault
from agentd.journal.journal import Journal
from agentd.journal.summary import Lineage

EPOCH = 1_800_000_000.0
TOOLS = {
    "read": Tool("box", "read", "", {"type": "object"}, read_only=True),
    "put": Tool("box", "put", "", {"type": "object"}, idempotent=True, destructive=False),
    "send": Tool("box", "send", "", {"type": "object"}),
}


def now(coroutine):
    """The result of a coroutine that never really waits, as none does on a store in memory."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waited")


def checked_settings(**raw):
    """Settings with the one server `box`, which have passed the checks at load."""
    raw |= {"mcp": {"servers": [{"name": "box", "command": "unused"}]}, "lifecycle": {"run_until": "drained"}}
    settings = Settings.model_validate(sourced(raw, Origin()), context=Vault({}))
    assert list(check_workflows(settings, set())) == []
    return settings


def gate_to_box(settings):
    return gate_to([RecordedServer(settings.mcp.servers[0], TOOLS, has_resources=True)], settings)


class Supervisor:
    """One life of a supervisor on a store. To crash it, drop it and make another."""

    result = staticmethod(now)
    computes_at_once = True
    """Otherwise a heavy computation is given out like any other work."""

    def __init__(self, settings, store, at):
        self._settings, self._store = settings, store
        self.journal = now(Journal.open(store))
        self._simulated = SimulatedInstance(
            settings, gate_to_box(settings), self.journal, at, computes_at_once=self.computes_at_once
        )
        self.instance, self._inline_effects = self._simulated.instance, self._simulated.inline_effects
        self.runs, self.triggers = self.instance.runs, self.instance.triggers
        now(self.instance.load())

    @property
    def alarm(self):
        return self._simulated.next_alarm

    @property
    def clock(self):
        return self.runs.now

    @clock.setter
    def clock(self, at):
        self.runs.now = at

    def start(self, workflow, inputs):
        return now(self.runs.start_by_hand(workflow, inputs, "test", Lineage()))

    def restarted(self, down):
        self.save()
        return Supervisor(self._settings, self._store, self.clock + down)

    def post(self, run_id, event):
        now(self.runs.post(run_id, event))

    def save(self):
        now(self._simulated.save())

    def settle(self):
        """Does all that can be done at this moment. Yields each piece of work once its intent is saved."""
        now(self._simulated.ring_alarms())
        while (work := now(self._simulated.advance())) is not None:
            yield from (each for each in work if each.is_awaited)
