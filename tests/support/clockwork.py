"""A real instance in the test's own process, on a clock that the test sets. It performs no work."""

from contextlib import closing

import pytest

from agentd.base.events import Resolved, RunEnded, RunStarted
from agentd.base.redaction import Redactor
from agentd.config.origin import Origin, sourced
from agentd.config.secrets import Vault
from agentd.journal.journal import Journal
from agentd.journal.sqlite import SqliteStore
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.inline import InlineEffects
from agentd.runtime.instance import Instance
from agentd.runtime.runs.clock import Reading
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.gate import Gate

EPOCH = 1_800_000_000.0


class Bench:
    """`started` and `ended` hold the time and the event for each run, over all of its lives."""

    def __init__(self, store):
        self.lines, self.started, self.ended = [], [], []
        self.now = EPOCH
        self._store = store
        self._booted_at, self._boots = EPOCH, 0

    async def boot(self, *workflows, fresh=False, connections=None, **more):
        """Starts, or starts again on the same store."""
        raw = sourced({"workflows": list(workflows), **more}, Origin())
        settings, log = Settings.model_validate(raw, context=Vault({})), Log(self.lines.append)
        self.registry = WorkflowRegistry(settings, "")
        gate = Gate(connections or {}, settings.agent.tools, False, Redactor(), settings.agent.approve)
        self.validator = Validator(gate, self.registry, log)
        self.instance = Instance(await Journal.open(self._store, fresh=fresh), self.registry, settings, Redactor(), log)
        self.runs, self.triggers = self.instance.runs, self.instance.triggers
        self._inline_effects = InlineEffects(self.instance, gate, self.validator, can_ask=False)
        self.runs.now = self.now
        await self.instance.load()
        await self.settle()

    async def live(self, seconds):
        """Lets time pass, and wakes whenever something is due."""
        until = self.now + seconds
        while alarms := [at for at in (self.triggers.due_at, self.runs.waiters.next_alarm) if at and at <= until]:
            self.now = max(self.now, min(alarms))
            await self.settle()
        self.now = until
        await self.settle()

    async def set_clock(self, seconds, *, settle=True, unseen=False):
        """Moves the wall clock, and lets no time pass. It is `unseen` if the instance is down."""
        self.now += seconds
        self._booted_at += seconds
        if not unseen:
            await (self.settle() if settle else self._tick())

    def power_cycle(self, now):
        """The machine boots again, with a clock that shows this time."""
        self.now = self._booted_at = now
        self._boots += 1

    async def _tick(self):
        await self.instance.tick(Reading(self.now, self.now - self._booted_at, str(self._boots)))

    async def settle(self):
        runs = self.runs
        await self._tick()
        for run_id in runs.waiters.due(self.now):
            await runs.post(run_id, None)
        await self.triggers.fire_due(self.now)
        await runs.admit()
        while runs.ready:
            run, advance = await runs.advance(next(iter(runs.ready)))
            for key, effect in advance.effects.items():
                await runs.post(run.id, Resolved(key, await self._inline_effects.settle(run, effect)))
            await runs.admit()
        self.instance.clock.stage()
        await runs.journal.commit()
        self.started += [(each.at, each.event) for _, each in runs.outbox if isinstance(each.event, RunStarted)]
        self.ended += [(each.at, each.event) for _, each in runs.outbox if isinstance(each.event, RunEnded)]
        runs.outbox.clear()

    @property
    def times(self):
        """When each run started, in seconds from `EPOCH`."""
        return [round(at - EPOCH, 3) for at, _ in self.started]

    @property
    def payloads(self):
        return [event.payload for _, event in self.started]

    @property
    def outputs(self):
        return [event.output for _, event in self.ended]

    def events(self, name):
        return [line for line in self.lines if line["event"] == name]


@pytest.fixture(name="bench")
def bench_fixture():
    """A module that imports this can ask for `bench`."""
    with closing(SqliteStore()) as store:
        yield Bench(store)
