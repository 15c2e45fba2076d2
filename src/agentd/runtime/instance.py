"""An instance's whole state, as its journal holds it: runs, triggers, memory, and what the model has defined."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext

import msgspec

from agentd.base.effects import DefineWorkflow, UseMemory
from agentd.base.events import Resolved
from agentd.base.outages import Outage
from agentd.base.outcomes import Deferred, Done
from agentd.base.redaction import Redactor
from agentd.base.values import Json, canonical
from agentd.journal.journal import Journal
from agentd.journal.summary import RunSummary
from agentd.runtime.access import Denied, Overloaded, Stopping
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.notices.announcer import Announcer
from agentd.runtime.runs.admission import Admission
from agentd.runtime.runs.artifacts import Artifacts
from agentd.runtime.runs.budget import Budget
from agentd.runtime.runs.chains import check_chain
from agentd.runtime.runs.clock import Clock, ClockStep, Reading
from agentd.runtime.runs.conversations import Conversations, digest
from agentd.runtime.runs.duties import Duties
from agentd.runtime.runs.links import Links
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.memory import Memory
from agentd.runtime.runs.pressure import Pressure
from agentd.runtime.runs.receipts import once, receipt_key
from agentd.runtime.runs.step_cache import StepCache
from agentd.runtime.settings.root import Settings
from agentd.runtime.triggers.registry import Triggers
from agentd.telemetry.log import Log
from agentd.workflow.definition import Workflow

_PRUNED_AT_ONCE = 200
_LONGEST_BETWEEN_PRUNES = 3600


class Instance:
    """The state of one agent, whichever process holds it. Its methods stage changes, which the loop then saves."""

    def __init__(
        self,
        journal: Journal,
        registry: WorkflowRegistry,
        settings: Settings,
        redactor: Redactor,
        log: Log,
        *,
        job: str = "",
        pressure: Pressure | None = None,
        fires_once: bool = True,
        duties: Duties | None = None,
        own_words: Callable[[], set[str]] = set,
    ) -> None:
        """`job` is the id of the job that this process is, if it is one. A job `fires_once` starts itself."""
        admission = Admission(registry, settings.limits.max_runs, pressure)
        self.journal = journal
        self.registry = registry
        self.log = log
        self._settings = settings
        self._fires_once = fires_once
        journal.follow("paused", self._take_in_pause, is_urgent=False)
        journal.follow("defined/", self._take_in_definitions)  # Before the triggers hear of their states.
        self.duties = duties or Duties()
        self.budget = Budget(journal, settings.intelligence.budget, settings.intelligence.free_models())
        self.runs = self._new_runs(redactor, admission, job)
        self.clock = Clock(journal)
        self.memory = Memory(journal)
        self.artifacts = Artifacts(journal)
        self.step_cache = StepCache(journal)
        self.conversations = Conversations(self.runs)
        self.links = Links(self.runs, settings.interface.public_url)
        self.triggers = Triggers(self.runs, log)
        self.announcer = Announcer(self.runs, self.triggers, self.budget, self.links, own_words, log)
        self.outages: dict[str, Outage] = {}
        """Those that are under way, by dependency."""
        self.is_paused = False
        self.drain_by: float | None = None
        """When it must have stopped, once it has been told to drain."""
        self.prune_at = 0.0

    def _new_runs(self, redactor: Redactor, admission: Admission, job: str) -> Runs:
        return Runs(self.journal, self.registry, redactor, admission, self.budget.charge, job)

    async def load(self, is_ours: Callable[[RunSummary], bool] = lambda _: True) -> None:
        self.is_paused = bool(await self.journal.get("paused"))
        self.runs.adopt(filter(is_ours, await self.journal.live()))
        self.conversations.load()
        await self.clock.load(max((each.updated_at for each in self.runs.live.values()), default=0))
        await self.budget.load()
        await self.links.load()
        await self.step_cache.load()
        await self._arm()

    def kept_current(self) -> AbstractContextManager[None]:
        """For as long as a caller waits for runs to change. A replica then hears at once of what the others do."""
        return nullcontext()

    async def catch_up(self) -> None:
        """On a fleet, waits until what is in memory has all that other replicas have saved. Not for within the loop."""

    async def tick(self, reading: Reading) -> None:
        """Sets the time for what is decided next, and follows a clock that has been set."""
        self.runs.now = reading.wall
        if step := self.clock.observe(reading):
            self.log.warn("clock.step", step_ms=round(step.seconds * 1000))
            await self._follow_clock(step)

    async def _follow_clock(self, step: ClockStep) -> None:
        await self.runs.follow_clock(step)
        for trigger in self.triggers.armed.values():
            trigger.on_clock_step(step)
        self.budget.follow_clock(step, self.runs.now)
        await self.memory.follow_clock(step.seconds - step.downtime)
        self.step_cache.follow_clock(step.seconds - step.downtime)
        for name, outage in self.outages.items():
            self.outages[name] = outage.moved_by(step.shift_for(outage.since))
        self.announcer.lasting.follow_clock(step)
        self.prune_at = min(self.prune_at, self.runs.now + _LONGEST_BETWEEN_PRUNES)
        if self.drain_by is not None:
            self.drain_by += step.seconds

    async def reconfigure(self, registry: WorkflowRegistry, settings: Settings) -> None:
        """Live runs keep the definitions that they began with, and each trigger its saved state."""
        self.registry.become(registry)
        self.runs.admission.max_runs = settings.limits.max_runs
        self.budget.limits = settings.intelligence.budget
        self.budget.free_models = settings.intelligence.free_models()
        await self.review_budget_waits()
        self.announcer.configure(settings.notify)
        self.triggers.armed = {}
        await self._arm()
        self.announcer.offer("config.reloaded")

    async def review_budget_waits(self) -> None:
        """Wakes the runs whose wait today's budget no longer asks for. Each then asks the gate again."""
        for (run_id, key), wait in self.runs.waiters.on("budget").items():
            if summary := self.runs.live.get(run_id):
                assert wait.due_at is not None
                if self.budget.refusal(self.runs.now, summary.workflow) != Deferred(wait.due_at):
                    await self.runs.post(run_id, Resolved(key, Done()))

    async def _arm(self) -> None:
        if self._arms:
            for entry in self.registry.entries.values():
                await self.triggers.arm(entry, self._fires_once)
        await self._take_in_definitions(await self.journal.items("defined/"))

    @property
    def _arms(self) -> bool:
        """Whether it has triggers. A job that was asked for one workflow has none."""
        return self._settings.invocation.workflow is None

    async def _take_in_pause(self, changed: dict[str, Json]) -> None:
        self.is_paused = bool(changed.get("", self.is_paused))

    async def _take_in_definitions(self, changed: dict[str, Json]) -> None:
        for name in [name for name, definition in changed.items() if definition is None]:
            del changed[name]
            if (entry := self.registry.entries.get(name)) and entry.config.by_model:
                del self.registry.entries[name]
                self.triggers.disarm(name)
        saved = msgspec.convert(changed, dict[str, DefineWorkflow])
        dormant = self.registry.restore(saved)
        for name in saved:
            if name in dormant:
                self.log.warn("workflow.dormant", workflow=name, error=dormant[name])
            elif self._arms:
                await self.triggers.arm(self.registry.entries[name])

    async def define(self, effect: DefineWorkflow, depth: int = 0) -> Workflow:
        """Adds and arms a model's workflow, whose runs have this `depth` in their chain. Raises `Denied`."""
        check_chain(depth)
        try:
            entry = self.registry.define(effect)
        except ValueError as error:
            raise Denied(str(error)) from None
        self.journal.put(f"defined/{entry.workflow.name}", effect)
        await self.triggers.arm(entry, depth=depth)
        return entry.workflow

    async def once(self, name: tuple[str, ...], arguments: Json, change: Callable[[], Awaitable[Json]]) -> Json:
        """Makes a change that may be asked for again, and keeps its result under this name. Raises `Conflict`."""
        conflict = "this idempotency key was used with other arguments. Give each command a key of its own"
        return await once(self.runs, receipt_key(*name), digest(canonical(arguments).decode()), change, conflict)

    def check_room(self, workflow: str) -> None:
        """Turns away a run that would only be held back, since its caller can try again. Raises `Denied`."""
        if self.drain_by is not None:
            raise Stopping("this agent is stopping")
        entry = self.registry.entries.get(workflow)
        if entry and self.runs.admission.pressure.sheds(workflow, entry.config.priority, self.runs.now):
            raise Overloaded("this agent is short of disk or memory")

    def pause(self, paused: bool) -> None:
        self.is_paused = paused
        self.journal.put("paused", paused or None)

    async def use_memory(self, effect: UseMemory, source: str = "unknown") -> Done:
        """`source` says who asks. Raises `Denied`."""
        return await self.memory.use(effect, source, self.runs.now)

    async def prune(self) -> None:
        """Forgets old runs, a few at a time, and what has expired in memory and in the steps' cache."""
        now, retention = self.runs.now, self._settings.store.retention
        trusted = self.clock.trusted(now)
        before = trusted - retention
        if pruned := await self.journal.prune(before, _PRUNED_AT_ONCE, since=self.clock.misdated_up_to(before)):
            self.log.debug("store.pruned", runs=pruned)
        if pruned < _PRUNED_AT_ONCE:
            await self.memory.prune(trusted)
            self.step_cache.prune(trusted)
            self.prune_at = now + min(max(retention, 1), _LONGEST_BETWEEN_PRUNES)
