"""The real runtime's runs, inline effects and journal, with a fake clock, model and tools around them."""

from types import SimpleNamespace

from agentd.app.settings import Settings, check_workflows
from agentd.base import effects
from agentd.base.effects import Tool
from agentd.base.events import Requested, Resolved
from agentd.base.redaction import Redactor
from agentd.config.origin import Origin, sourced
from agentd.config.secrets import Vault
from agentd.journal.journal import Journal
from agentd.journal.summary import Lineage
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.instance import Instance
from agentd.telemetry.log import Log
from agentd.tools.gate import Gate
from agentd.workflow.cel import wary_of
from agentd.workflow.computing import outcome_of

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
    box = SimpleNamespace(
        server=settings.mcp.servers[0],
        tools=TOOLS,
        has_connected=True,
        has_resources=True,
        instructions="",
        have_tools_expired=False,
        down=None,
    )
    agent = settings.agent
    return Gate(
        {"box": box}, agent.tools, False, Redactor(), agent.approve, agent.rules, settings.security.destinations
    )


class Supervisor:
    """One life of a supervisor on a store. To crash it, drop it and make another."""

    result = staticmethod(now)
    computes_at_once = True
    """Otherwise a heavy computation is given out like any other work."""

    def __init__(self, settings, store, at):
        log, registry, gate = (
            Log(lambda line: None, level="error"),
            WorkflowRegistry(settings, ""),
            gate_to_box(settings),
        )
        self._settings, self._store = settings, store
        self.journal = now(Journal.open(store))
        self.instance = Instance(self.journal, registry, settings, Redactor(), log)
        self.runs, self.triggers = self.instance.runs, self.instance.triggers
        self.runs.now = at
        self._inline_effects = InlineEffects(self.instance, gate, Validator(gate, registry, log), can_ask=True)
        now(self.instance.load())

    @property
    def alarm(self):
        """When a timer or a trigger is next due, if one is."""
        return min((at for at in (self.runs.waiters.next_alarm, self.triggers.due_at) if at is not None), default=None)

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
        now(self.journal.commit())
        self.runs.outbox.clear()

    def settle(self):
        """Does all that can be done at this moment. Yields each piece of work once its intent is saved."""
        runs = self.runs
        for run_id in runs.waiters.due(runs.now):
            self.post(run_id, None)
        now(self.triggers.fire_due(runs.now))
        while now(runs.admit()) or runs.ready:
            work = now(self._advance(next(iter(runs.ready))))
            self.save()
            yield from ((run, key, effect) for run, key, effect in work if run.is_pending(key))
        self.save()

    async def _advance(self, run_id):
        run, (records, work) = await self.runs.advance(run_id)
        asked = {each.event.key: each.event.effect for each in records if isinstance(each.event, Requested)}
        outside = []
        for key, effect in (work | asked).items():
            if isinstance(effect, effects.Compute) and self.computes_at_once and run.is_pending(key):
                with wary_of(run.markers):
                    await self.runs.post(run.id, Resolved(key, outcome_of(run.node(key).computation)))
            elif run.is_pending(key) and (outcome := await self._inline_effects.settle(run, effect)):
                if run.id in self.runs.live:
                    await self.runs.post(run.id, Resolved(key, outcome))
            elif isinstance(effect, effects.Work):
                outside.append((run, key, effect))
        return outside
