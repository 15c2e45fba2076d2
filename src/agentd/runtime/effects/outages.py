"""Waiting out outages: which dependencies are down, and what becomes of the calls to them.

A call that finds its dependency down is given `Unavailable`, and its run then waits for `AwaitRecovery`. The outages
are rebuilt from those waits at a restart. All else that is stored is how long each run has waited.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from agentd.base.effects import AskModel, AwaitRecovery, Effect, ListTools, ServerRequest, Work
from agentd.base.errors import ConfigError
from agentd.base.outages import (
    Outage,
    Trouble,
    in_words,
    is_model,
    model_dependency,
    model_of,
    server_dependency,
    server_of,
)
from agentd.base.outcomes import Done, Failure, Outcome, Overflow, Reply, ToolOutput, Unavailable
from agentd.base.retry_after import LONGEST_HEEDED
from agentd.base.text import clip
from agentd.base.times import timestamp
from agentd.base.units import show_duration
from agentd.base.urls import show_url
from agentd.base.values import digest_of
from agentd.journal.summary import RunSummary
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.outage_probe import Probe
from agentd.runtime.effects.outage_timer import PREFIX, OutageTimer
from agentd.runtime.effects.parked_runs import ParkedRuns
from agentd.runtime.effects.worker_pool import briefings
from agentd.runtime.effects.worker_process import Persistence
from agentd.runtime.instance import Instance
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.gate import Gate
from agentd.tools.policy import may_reach
from agentd.workflow.state import Run

MOST_RELAPSES = 3
"""A run whose request breaks a dependency this many times, though it answers others in between, is itself at fault."""
_WOKEN_FOR_EACH_ANSWER = 2
_LONGEST_CAUSE = 500

OutageHook = Callable[[Outage], Awaitable[None]]
"""Is called on the loop, so what it stages is saved in the same write as the news."""


@dataclass
class WatchedDependency:
    """A model or a server, with its probe and the runs that it holds up."""

    name: str
    probe: Probe
    parked: ParkedRuns
    was_reached: bool = False


class Outages:
    """Parks the calls to whatever is down, probes it, and wakes the parked runs once it is back."""

    def __init__(
        self,
        instance: Instance,
        settings: Settings,
        gate: Gate,
        validator: Validator,
        log: Log,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Probes and the limit go by `clock`, so that setting the time of day ends no wait."""
        self.on_start: list[OutageHook] = []
        """Not called again for an outage that is taken over from before a restart."""
        self.on_end: list[OutageHook] = []
        self._runs = instance.runs
        self._current = instance.outages
        self._settings = settings
        self._gate = gate
        self._validator = validator
        self._log = log
        self._clock = clock
        self._dependencies: dict[str, WatchedDependency] = {}
        self._unchecked = self._never_connected()
        self._watchers: dict[Connection, asyncio.Task[None]] = {}
        self._runs.on_end.append(self._forget)

    async def load(self) -> None:
        """Takes over the outages that the store's runs are parked on."""
        saved = await self._runs.journal.items(PREFIX)
        for key, reading in sorted(saved.items(), key=lambda item: item[1]):
            name, _, run_id = key.partition("/")
            parked = self._dependency(name).parked
            parked.timer.restore(run_id, reading)
            if run_id in self._runs.live:
                parked.add(run_id)
            else:
                parked.remove(run_id)
        for (name,) in self._runs.waiters.topics("outage"):
            waits, dependency = self._runs.waiters.on("outage", name), self._dependency(name)
            outages = [wait.outage for wait in waits.values() if isinstance(wait, AwaitRecovery)]
            outage = max(outages, key=lambda each: (each.since, each.retry_at))
            if outage.asked_by != self._endpoints_digest(name):
                outage = replace(outage, retry_at=0)
            self._current[name] = outage
            dependency.parked.on_outage_start()
            for run_id, _ in waits:
                dependency.parked.add(run_id)
            # The clock may have been set back meanwhile, and timers are moved for that only later.
            now = max(self._runs.now, *(self._runs.live[run_id].updated_at for run_id, _ in waits))
            dependency.probe.reset(self._clock() + _asked_wait(outage, now))
            dependency.was_reached = True
            self._log_start(outage, now)

    def reconfigure(self, settings: Settings, gate: Gate, validator: Validator) -> None:
        """A reload may bring a new key or follow a payment, so each model is probed at once, unless it forbade that."""
        for name in filter(is_model, self._current):
            if briefings(settings).get(model_of(name)) != briefings(self._settings).get(model_of(name)):
                self._current[name] = replace(self._current[name], retry_at=0)
            model = self._dependency(name)
            model.probe.reset(self._clock() + _asked_wait(self._current[name], self._runs.now))
            model.parked.wake_at = 0
        self._settings, self._gate, self._validator = settings, gate, validator
        self._unchecked = self._never_connected()

    def watch(self, owner: asyncio.TaskGroup, wake: Callable[[], None]) -> None:
        """Has `wake` called after each attempt to connect to a required server."""

        async def follow(connection: Connection) -> None:
            while True:
                wake()  # Also at first, for an attempt that ended before this task began.
                await connection.next_attempt()

        required = set(self._required()) if self._limit else set()
        for connection in self._watchers.keys() - required:
            self._watchers.pop(connection).cancel()
        for connection in required - self._watchers.keys():
            self._watchers[connection] = owner.create_task(follow(connection))

    def close(self) -> None:
        for task in self._watchers.values():
            task.cancel()

    def hold_back(self, run: Run, key: str, effect: Effect) -> Outcome | None:
        """The outcome of an effect that an outage stops, or of a wait for one that is already over."""
        if isinstance(effect, AwaitRecovery):
            return None if effect.outage.dependency in self._current else Done()
        if not self._current:
            return None
        down = next((name for name in self._needed_by(effect) if name in self._current), None)
        if down is None or self._dependency(down).probe.let_through(run, key, self._clock()):
            return None
        return self._park(self._dependency(down), run)

    def persistence(self, run: Run, key: str) -> Persistence:
        """How hard a model call should try before it gives up."""
        if not self._limit:
            return "patient"
        return "once" if any(self._is_probe(name, run, key) for name in self._current) else "brief"

    async def hear(self, run: Run, key: str, work: Work, outcome: Outcome) -> Outcome:
        """Learns from what came of some work, and returns the outcome to record."""
        if not isinstance(work, AskModel | ServerRequest) or run.id not in self._runs.live:
            return outcome
        dependency = self._dependency(next(self._needed_by(work)))
        is_probe = self._is_probe(dependency.name, run, key)
        if (
            isinstance(outcome, Failure | ToolOutput)
            and outcome.trouble
            and self._is_worth_waiting(run, work, outcome.trouble)
        ):
            return await self._hear_trouble(dependency, run, outcome, outcome.trouble, is_probe)
        if isinstance(work, AskModel) and not _shows_model_is_up(outcome):
            return outcome
        await self._hear_answer(dependency, run, is_probe)
        return outcome

    async def tend(self, may_wake: bool) -> None:
        """Does what is due. Raises `ConfigError` if a server that was down at the start does not fit the settings."""
        await self._follow_servers()
        for dependency in self._dependencies.values():
            dependency.parked.timer.save_if_due()
            if may_wake:
                await self._end_waits_on(dependency)

    def due_in(self) -> float | None:
        """Seconds until `tend` next has something to do."""
        alarms = [at for dependency in self._dependencies.values() for at in self._alarms_of(dependency)]
        return min(alarms) - self._clock() if alarms else None

    @property
    def _limit(self) -> float:
        return self._settings.outage_limit

    def _dependency(self, name: str) -> WatchedDependency:
        if name not in self._dependencies:
            probe = Probe(self._runs.executing, is_by_calls=is_model(name))
            parked = ParkedRuns(name, self._runs, self._new_timer(name), self._clock)
            self._dependencies[name] = WatchedDependency(name, probe, parked)
        return self._dependencies[name]

    def _new_timer(self, name: str) -> OutageTimer:
        return OutageTimer(name, self._runs.journal, self._clock)

    def _required(self) -> list[Connection]:
        return [each for each in self._gate.connections.values() if each.server.required]

    def _never_connected(self) -> list[Connection]:
        return [each for each in self._required() if not each.has_connected]

    def _needed_by(self, effect: Effect) -> Iterator[str]:
        """A list of tools needs only the servers whose tools are not yet known. Other workflows may use any."""
        if isinstance(effect, AskModel):
            yield model_dependency(effect.model)
        elif isinstance(effect, ServerRequest):
            yield server_dependency(effect.server)
        elif isinstance(effect, ListTools):
            unknown = (each.server.name for each in self._unchecked)
            yield from (server_dependency(it) for it in unknown if effect.workflows or may_reach(it, effect.grant))

    def _is_probe(self, name: str, run: Run, key: str) -> bool:
        return name in self._current and self._dependency(name).probe.is_call(run, key)

    def _is_worth_waiting(self, run: Run, work: Work, trouble: Trouble) -> bool:
        """Nobody will mend a job's key, and an endpoint that it has never reached is most likely a typo."""
        if not self._limit:
            return False
        if self._settings.is_daemon:
            return True
        if trouble.kind == "unreachable" and isinstance(work, AskModel):
            has_answered_before = run.root.usage.total_tokens > 0 and not self._settings.intelligence.models
            return self._dependency(model_dependency(work.model)).was_reached or has_answered_before
        return trouble.kind != "account" and trouble.retry_after <= self._limit

    async def _hear_answer(self, dependency: WatchedDependency, run: Run, is_probe: bool) -> None:
        dependency.was_reached = True
        dependency.parked.remove(run.id)
        if is_probe:  # A call that was sent before the outage began proves nothing.
            await self._end(dependency)
        await dependency.parked.wake(_WOKEN_FOR_EACH_ANSWER)

    async def _hear_trouble(
        self, dependency: WatchedDependency, run: Run, outcome: Failure | ToolOutput, trouble: Trouble, is_probe: bool
    ) -> Outcome:
        now, is_new = self._clock(), dependency.name not in self._current
        cause = outcome.message if isinstance(outcome, Failure) else outcome.text
        attempts = dependency.parked.add(run.id)
        attempts.last_at = now
        if is_new and trouble.kind == "erratic":
            attempts.outages_begun += 1
            if attempts.outages_begun >= MOST_RELAPSES:
                cause += " (it answers other requests, but not this one)"
                return Failure(outcome.status, cause) if isinstance(outcome, Failure) else replace(outcome, text=cause)
        dependency.probe.is_by_calls = is_model(dependency.name) or isinstance(outcome, ToolOutput)
        dependency.was_reached = True
        if is_probe:
            dependency.probe.fail(now)
        await self._note_down(dependency, cause, trouble.retry_after)
        return self._park(dependency, run)

    async def _note_down(self, dependency: WatchedDependency, cause: str, retry_after: float = 0) -> None:
        name, now, retry_after = dependency.name, self._runs.now, min(retry_after, LONGEST_HEEDED)
        known = self._current.get(name)
        since, retry_at = (known.since, known.retry_at) if known else (now, 0)
        if retry_after:
            retry_at = max(retry_at, now + retry_after)
        cause = self._log.redactor.with_markers(cause).removeprefix(f"{in_words(name)} is down: ")
        asked_by = self._endpoints_digest(name) if retry_at else ""
        self._current[name] = outage = Outage(name, clip(cause, _LONGEST_CAUSE), since, retry_at, asked_by)
        if known is None:
            await self._start(dependency, outage)
        dependency.probe.put_off(self._clock() + retry_after)
        dependency.parked.wake_at = 0

    async def _start(self, dependency: WatchedDependency, outage: Outage) -> None:
        dependency.probe.begin(self._clock())
        dependency.parked.on_outage_start()
        self._log_start(outage, self._runs.now)
        for hook in self.on_start:
            await hook(outage)

    def _endpoints_digest(self, name: str) -> str:
        briefing = briefings(self._settings).get(model_of(name) if is_model(name) else "")
        named = [(show_url(each.url), each.model) for each in briefing.endpoints] if briefing else []
        return digest_of(named, 12)

    def _log_start(self, outage: Outage, now: float) -> None:
        self._log.warn(
            "outage.start",
            dependency=outage.dependency,
            error=outage.cause,
            since=timestamp(outage.since),
            delay_ms=round(_asked_wait(outage, now) * 1000) or None,
            limit_ms=round(self._limit * 1000),
        )

    async def _end(self, dependency: WatchedDependency) -> None:
        outage = self._current.pop(dependency.name)
        waiting = dependency.parked.on_outage_end()
        dependency.probe.is_by_calls = is_model(dependency.name)
        duration_ms = round(max(0, self._runs.now - outage.since) * 1000)
        self._log.info("outage.end", dependency=dependency.name, duration_ms=duration_ms, runs=waiting)
        for hook in self.on_end:
            await hook(outage)

    def _park(self, dependency: WatchedDependency, run: Run) -> Unavailable | Failure:
        outage = self._current[dependency.name]
        dependency.parked.add(run.id)
        has_time_left = dependency.parked.timer.waited(run.id) < self._limit
        return Unavailable(outage) if has_time_left else self._given_up(outage)

    def _given_up(self, outage: Outage) -> Failure:
        waited = f"{in_words(outage.dependency)} was not back within limits.outage ({show_duration(self._limit)})"
        return Failure(outage.status, f"{waited}: {outage.cause}")

    async def _follow_servers(self) -> None:
        if any(each.has_connected for each in self._unchecked):
            self._unchecked = self._never_connected()
            if problems := list(self._validator.settings_problems(self._settings)):
                raise ConfigError(*problems)
        for connection in self._required():
            if connection.down and (self._limit or not connection.has_connected):
                dependency = self._dependency(server_dependency(connection.server.name))
                dependency.probe.is_by_calls = False
                await self._note_down(dependency, str(connection.down))
        for name in list(self._current):
            if (server := server_of(name)) and self._is_over(self._dependency(name), server):
                await self._end(self._dependency(name))

    def _is_over(self, dependency: WatchedDependency, server: str) -> bool:
        """A server that turned calls away must answer one first, unless no run is left to make it."""
        connection = self._gate.connections.get(server)
        if connection is None or not connection.server.required:
            return True
        awaits_answer = dependency.probe.is_by_calls and not dependency.parked.is_empty
        return connection.is_up and dependency.probe.due_at <= self._clock() and not awaits_answer

    async def _end_waits_on(self, dependency: WatchedDependency) -> None:
        parked = dependency.parked
        if outage := self._current.get(dependency.name):
            await parked.expire(self._limit, self._given_up(outage))
        if (due := self._wake_due_at(dependency)) is None or due > self._clock():
            return
        if parked.is_waking:
            await parked.wake(1)
        else:
            await parked.wake_to_probe()

    def _wake_due_at(self, dependency: WatchedDependency) -> float | None:
        probe, parked = dependency.probe, dependency.parked
        if parked.is_waking:
            return parked.wake_at
        if dependency.name in self._current and probe.needs_a_call and parked.has_waiters:
            return max(probe.due_at, parked.wake_at)
        return None

    def _alarms_of(self, dependency: WatchedDependency) -> Iterator[float]:
        if (due := self._wake_due_at(dependency)) is not None:
            yield due
        if dependency.name not in self._current:
            return
        if (waited := dependency.parked.longest_wait()) is not None:
            yield self._clock() + self._limit - waited
        if dependency.parked.timer.save_at < math.inf:
            yield dependency.parked.timer.save_at
        if not is_model(dependency.name) and dependency.probe.due_at > self._clock():
            yield dependency.probe.due_at

    async def _forget(self, summary: RunSummary, run: Run) -> None:
        for dependency in self._dependencies.values():
            dependency.parked.remove(summary.id)


def _asked_wait(outage: Outage, now: float) -> float:
    return min(max(0, outage.retry_at - now), LONGEST_HEEDED)


def _shows_model_is_up(outcome: Outcome) -> bool:
    """Whether an endpoint gave an answer that no wait would change, even if that is a refusal."""
    if isinstance(outcome, Failure):
        return outcome.status in ("failed", "intelligence_unavailable")
    return isinstance(outcome, Reply) or (isinstance(outcome, Overflow) and outcome.refused)
