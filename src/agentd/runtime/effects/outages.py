"""Waiting out outages: which dependencies are down, when each is tried again, and in what order parked runs go on.

A call that finds its dependency down is given `Unavailable`, and its run then waits for `AwaitRecovery`. The outages
are rebuilt from those waits at a restart. All else that is stored is how long each run has waited.
"""

import asyncio
import hashlib
import math
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from agentd.base.effects import (
    AskModel,
    AwaitRecovery,
    Done,
    Effect,
    Failure,
    ListTools,
    Outcome,
    Overflow,
    Reply,
    ServerRequest,
    ToolOutput,
    Unavailable,
    Work,
)
from agentd.base.errors import ConfigError
from agentd.base.events import Resolved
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
from agentd.base.retry_after import LONGEST_HEEDED
from agentd.base.text import clip
from agentd.base.units import show_duration
from agentd.base.urls import show_url
from agentd.base.values import canonical
from agentd.journal.summary import RunSummary
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.effects.outage_timer import PREFIX, OutageTimer
from agentd.runtime.effects.worker_pool import briefings
from agentd.runtime.effects.worker_process import Persistence
from agentd.runtime.instance import Instance
from agentd.runtime.runs.summaries import timestamp
from agentd.runtime.runs.waiters import Waiter, topic_of
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.gate import Gate
from agentd.tools.policy import may_reach
from agentd.workflow.state import Run

FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 30.0
MOST_RELAPSES = 3
"""A run whose request breaks a dependency this many times, though it answers others in between, is itself at fault."""
_PROBE_PATIENCE = 5.0
"""If the run that was woken as a probe has made no call after this long, another is woken."""
_WAKE_INTERVAL = 0.25
_WOKEN_FOR_EACH_ANSWER = 2
_EXPIRED_AT_ONCE = 200
_LONGEST_CAUSE = 500

OutageHook = Callable[[Outage], Awaitable[None]]
"""Is called on the loop, so what it stages is saved in the same write as the news."""


def backoff(failures: int) -> float:
    """Seconds until the next try, with jitter so that instances which share a provider do not try together."""
    return min(FIRST_BACKOFF * 2.0 ** min(failures, 32), LONGEST_BACKOFF) * random.uniform(0.75, 1)


@dataclass
class _Parked:
    """What one run has met of a dependency since that last answered it."""

    tried_at: float = 0
    relapses: int = 0


@dataclass
class _Dependency:
    """The runs that a dependency holds up, and how it is being probed."""

    name: str
    timer: OutageTimer
    is_probed_by_calls: bool
    parked: dict[str, _Parked] = field(default_factory=dict)
    """By run, oldest first."""
    was_reached: bool = False
    failures: int = 0
    probe_at: float = 0
    probe: tuple[Run, str] | None = None
    """The latest call that was let through, and its key."""
    wake_at: float = 0
    backlog: deque[Waiter] = field(default_factory=deque)
    """Those that have yet to be woken, now that it is back."""

    @property
    def is_being_probed(self) -> bool:
        return self.probe is not None and self.probe[0].is_pending(self.probe[1])

    def park(self, run_id: str) -> _Parked:
        self.timer.enter(run_id)
        return self.parked.setdefault(run_id, _Parked())

    def unpark(self, run_id: str) -> None:
        self.timer.leave(run_id)
        self.parked.pop(run_id, None)


class Outages:
    """Parks the calls to whatever is down, probes it, and wakes the parked runs once it is back.

    The probe of a server is its connection's own attempt to reconnect. The probe of the model is one parked call, as
    nothing cheaper shows that a rate limit has lifted. So is that of a server which is connected but turns calls away.
    Runs take turns at it, so that one bad request cannot hold up the rest.
    """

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
        self._dependencies: dict[str, _Dependency] = {}
        self._unchecked = self._never_connected()
        self._watchers: dict[Connection, asyncio.Task[None]] = {}
        self._runs.on_end.append(self._forget)

    async def load(self) -> None:
        """Takes over the outages that the store's runs are parked on."""
        saved = await self._runs.journal.items(PREFIX)
        for key, reading in sorted(saved.items(), key=lambda item: item[1]):
            name, _, run_id = key.partition("/")
            (dependency := self._dependency(name)).timer.restore(run_id, reading)
            if run_id in self._runs.live:
                dependency.park(run_id)
            else:
                dependency.unpark(run_id)
        for (name,) in self._runs.waiters.topics("outage"):
            waits, dependency = self._runs.waiters.on("outage", name), self._dependency(name)
            outages = [wait.outage for wait in waits.values() if isinstance(wait, AwaitRecovery)]
            outage = max(outages, key=lambda each: (each.since, each.retry_at))
            if outage.asked_by != self._endpoints_digest(name):
                outage = replace(outage, retry_at=0)
            self._current[name] = outage
            dependency.timer.start()
            for run_id, _ in waits:
                dependency.park(run_id)
            dependency.probe_at = self._clock() + self._asked_wait(outage)
            dependency.was_reached = True
            self._log_start(outage)

    def reconfigure(self, settings: Settings, gate: Gate, validator: Validator) -> None:
        """A reload may bring a new key or follow a payment, so each model is probed at once, unless it forbade that."""
        for name in filter(is_model, self._current):
            if briefings(settings).get(model_of(name)) != briefings(self._settings).get(model_of(name)):
                self._current[name] = replace(self._current[name], retry_at=0)
            model, outage = self._dependency(name), self._current[name]
            model.probe_at, model.wake_at, model.failures = self._clock() + self._asked_wait(outage), 0, 0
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
        if not self._current or not (name := next((it for it in self._needed_by(effect) if it in self._current), None)):
            return None
        dependency = self._dependency(name)
        if dependency.is_probed_by_calls and dependency.probe_at <= self._clock() and not dependency.is_being_probed:
            dependency.probe = run, key
            return None
        return self._park(dependency, run)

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
        trouble = outcome.trouble if isinstance(outcome, Failure | ToolOutput) else None
        if trouble and self._is_worth_waiting(run, work, trouble):
            assert isinstance(outcome, Failure | ToolOutput)
            return await self._hear_trouble(dependency, run, outcome, trouble, is_probe)
        if isinstance(work, AskModel) and not _shows_model_is_up(outcome):
            return outcome
        dependency.was_reached = True
        dependency.unpark(run.id)
        if is_probe:  # A call that was sent before the outage began proves nothing.
            await self._end(dependency)
        await self._wake(dependency, _WOKEN_FOR_EACH_ANSWER)
        return outcome

    async def tend(self, may_wake: bool) -> None:
        """Does what is due. Raises `ConfigError` if a server that was down at the start does not fit the settings."""
        await self._follow_servers()
        for dependency in self._dependencies.values():
            dependency.timer.save_if_due()
        for dependency in self._dependencies.values() if may_wake else ():
            if dependency.name in self._current:
                await self._expire(dependency)
            if (due := self._wake_due_at(dependency)) is not None and due <= self._clock():
                await (self._wake(dependency, 1) if dependency.backlog else self._wake_probe(dependency))

    def due_in(self) -> float | None:
        """Seconds until `tend` next has something to do."""
        alarms: list[float | None] = []
        for dependency in self._dependencies.values():
            alarms.append(self._wake_due_at(dependency))
            if dependency.name not in self._current:
                continue
            waiting = (run_id for run_id in dependency.parked if self._waits_of(run_id, dependency))
            alarms.append(next((self._clock() + self._time_left(dependency, each) for each in waiting), None))
            if dependency.timer.save_at < math.inf:
                alarms.append(dependency.timer.save_at)
            if not is_model(dependency.name) and dependency.probe_at > self._clock():
                alarms.append(dependency.probe_at)
        return min((at - self._clock() for at in alarms if at is not None), default=None)

    @property
    def _limit(self) -> float:
        return self._settings.outage_limit

    def _dependency(self, name: str) -> _Dependency:
        if name not in self._dependencies:
            timer = OutageTimer(name, self._runs.journal, self._clock)
            self._dependencies[name] = _Dependency(name, timer, is_probed_by_calls=is_model(name))
        return self._dependencies[name]

    def _time_left(self, dependency: _Dependency, run_id: str) -> float:
        return self._limit - dependency.timer.waited(run_id)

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
        return name in self._current and self._dependency(name).probe == (run, key)

    def _is_worth_waiting(self, run: Run, work: Work, trouble: Trouble) -> bool:
        """Nobody will mend a job's key, and an endpoint that it has never reached is most likely a typo."""
        if not self._limit or self._settings.is_daemon:
            return bool(self._limit)
        if trouble.kind == "unreachable" and isinstance(work, AskModel):
            has_answered_before = run.root.usage.total_tokens > 0 and not self._settings.intelligence.models
            return self._dependency(model_dependency(work.model)).was_reached or has_answered_before
        return trouble.kind != "account" and trouble.retry_after <= self._limit

    async def _hear_trouble(
        self, dependency: _Dependency, run: Run, outcome: Failure | ToolOutput, trouble: Trouble, is_probe: bool
    ) -> Outcome:
        now, is_new = self._clock(), dependency.name not in self._current
        cause = outcome.message if isinstance(outcome, Failure) else outcome.text
        parked = dependency.park(run.id)
        parked.tried_at = now
        if is_new and trouble.kind == "erratic":
            parked.relapses += 1
            if parked.relapses >= MOST_RELAPSES:
                cause += " (it answers other requests, but not this one)"
                return Failure(outcome.status, cause) if isinstance(outcome, Failure) else replace(outcome, text=cause)
        dependency.is_probed_by_calls = is_model(dependency.name) or isinstance(outcome, ToolOutput)
        dependency.was_reached = True
        if is_probe:
            dependency.failures += 1
            dependency.probe_at = now + backoff(dependency.failures)
        await self._note_down(dependency, cause, trouble.retry_after)
        return self._park(dependency, run)

    async def _note_down(self, dependency: _Dependency, cause: str, retry_after: float = 0) -> None:
        now, known = self._runs.now, self._current.get(dependency.name)
        retry_at = max(now + min(retry_after, LONGEST_HEEDED) if retry_after else 0, known.retry_at if known else 0)
        cause = self._log.redactor.with_markers(cause).removeprefix(f"{in_words(dependency.name)} is down: ")
        since, asked_by = known.since if known else now, self._endpoints_digest(dependency.name) if retry_at else ""
        outage = Outage(dependency.name, clip(cause, _LONGEST_CAUSE), since, retry_at, asked_by)
        self._current[dependency.name] = outage
        soonest = dependency.probe_at if known else self._clock() + backoff(0)
        dependency.probe_at = max(soonest, self._clock() + min(retry_after, LONGEST_HEEDED))
        dependency.wake_at = 0
        if known is None:
            dependency.failures, dependency.probe = 0, None
            dependency.backlog.clear()
            dependency.timer.start()
            self._log_start(outage)
            for hook in self.on_start:
                await hook(outage)

    def _endpoints_digest(self, name: str) -> str:
        briefing = briefings(self._settings).get(model_of(name) if is_model(name) else "")
        named = [(show_url(each.url), each.model) for each in briefing.endpoints] if briefing else []
        return hashlib.sha256(canonical(named)).hexdigest()[:12]

    def _asked_wait(self, outage: Outage) -> float:
        return min(max(0, outage.retry_at - self._runs.now), LONGEST_HEEDED)

    def _log_start(self, outage: Outage) -> None:
        self._log.warn(
            "outage.start",
            dependency=outage.dependency,
            error=outage.cause,
            since=timestamp(outage.since),
            delay_ms=round(self._asked_wait(outage) * 1000) or None,
            limit_ms=round(self._limit * 1000),
        )

    async def _end(self, dependency: _Dependency) -> None:
        outage, live = self._current.pop(dependency.name), self._runs.live
        waiters = self._runs.waiters.on("outage", dependency.name)
        dependency.backlog = deque(sorted(waiters, key=lambda each: (live[each[0]].started_at, each[0])))
        waiting = {run_id for run_id, _ in waiters}
        for run_id in dependency.parked.keys() - waiting:
            dependency.unpark(run_id)
        dependency.timer.stop()
        dependency.is_probed_by_calls = is_model(dependency.name)
        dependency.wake_at = 0
        duration_ms = round(max(0, self._runs.now - outage.since) * 1000)
        self._log.info("outage.end", dependency=dependency.name, duration_ms=duration_ms, runs=len(waiting))
        for hook in self.on_end:
            await hook(outage)

    def _park(self, dependency: _Dependency, run: Run) -> Unavailable | Failure:
        outage = self._current[dependency.name]
        dependency.park(run.id)
        return Unavailable(outage) if self._time_left(dependency, run.id) > 0 else self._given_up(outage)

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
                dependency.is_probed_by_calls = False
                await self._note_down(dependency, str(connection.down))
        for name in list(self._current):
            if server := server_of(name):
                found, dependency = self._gate.connections.get(server), self._dependency(name)
                is_due = dependency.probe_at <= self._clock() and not (
                    dependency.is_probed_by_calls and dependency.parked
                )
                if not (found and found.server.required) or (found.is_up and is_due):
                    await self._end(dependency)

    def _waits_of(self, run_id: str, dependency: _Dependency) -> list[str]:
        waits = self._runs.live[run_id].waits if run_id in self._runs.live else {}
        return [key for key, wait in waits.items() if topic_of(run_id, key, wait) == ("outage", dependency.name)]

    async def _expire(self, dependency: _Dependency) -> None:
        due: list[Waiter] = []
        for run_id in dependency.parked:
            if self._time_left(dependency, run_id) > 0 or len(due) >= _EXPIRED_AT_ONCE:
                break
            due += ((run_id, key) for key in self._waits_of(run_id, dependency))
        for run_id, key in due:
            await self._runs.post(run_id, Resolved(key, self._given_up(self._current[dependency.name])))

    def _wake_due_at(self, dependency: _Dependency) -> float | None:
        if dependency.backlog:
            return dependency.wake_at
        wants_probe = (
            dependency.is_probed_by_calls and dependency.name in self._current and not dependency.is_being_probed
        )
        if wants_probe and (dependency.name,) in self._runs.waiters.topics("outage"):
            return max(dependency.probe_at, dependency.wake_at)
        return None

    async def _wake_probe(self, dependency: _Dependency) -> None:
        def turn(waiter: Waiter) -> tuple[float, float]:
            parked = dependency.parked.get(waiter[0])
            return parked.tried_at if parked else 0, self._runs.live[waiter[0]].started_at

        run_id, key = min(self._runs.waiters.on("outage", dependency.name), key=turn)
        dependency.wake_at = self._clock() + _PROBE_PATIENCE
        await self._runs.post(run_id, Resolved(key, Done()))

    async def _wake(self, dependency: _Dependency, count: int) -> None:
        """Runs are woken at a slow, steady rate, and faster as answers come. So a relapse finds most still parked."""
        while count and dependency.backlog:
            run_id, key = dependency.backlog.popleft()
            if run_id in self._runs.live and key in self._runs.live[run_id].waits:
                await self._runs.post(run_id, Resolved(key, Done()))
                count, dependency.wake_at = count - 1, self._clock() + _WAKE_INTERVAL

    async def _forget(self, summary: RunSummary, run: Run) -> None:
        for dependency in self._dependencies.values():
            dependency.unpark(summary.id)


def _shows_model_is_up(outcome: Outcome) -> bool:
    """Whether an endpoint gave an answer that no wait would change, even if that is a refusal."""
    if isinstance(outcome, Failure):
        return outcome.status in ("failed", "intelligence_unavailable")
    return isinstance(outcome, Reply) or (isinstance(outcome, Overflow) and outcome.refused)
