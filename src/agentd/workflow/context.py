"""What a step can do: reuse a recorded outcome, or else ask for an effect and wait for one."""

from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from agentd.base.effects import (
    AskModel,
    AskPerson,
    AwaitRecovery,
    AwaitRun,
    AwaitSignal,
    Effect,
    Inline,
    Priority,
    RetryRun,
    Sleep,
)
from agentd.base.events import (
    Abandoned,
    Assigned,
    Event,
    Noted,
    Offered,
    Record,
    Requested,
    Resolved,
    Signalled,
    StepEnded,
    StepStarted,
)
from agentd.base.messages import ToolSpec
from agentd.base.outcomes import Deferred, Done, Failure, Joined, Outcome, Unavailable
from agentd.base.redaction import first_marker
from agentd.base.status import Status
from agentd.base.units import show_cost, show_duration
from agentd.base.values import Json, digest_of
from agentd.workflow.node import REDACTED, TIMEOUT, Node
from agentd.workflow.state import Run
from agentd.workflow.tasks import Cancel, Group, Scheduler, Task, suspend

T = TypeVar("T")

Redact = Callable[[Event], Event]
ComputesApart = Callable[[str], bool | None]
"""Whether the computation at a key becomes a `Compute` effect. With `None`, it does if it is heavy."""
Readings = Callable[[str], Json]
"""Gives what an earlier execution made of the clock at a key, or `None`."""
Computed = StepEnded | Assigned | Noted | Requested
"""What a step makes of its data. Parsing or joining harmless text can give a secret, so these are redacted."""

BUDGET = "+budget"
"""With a number, ends the key of a sleep that waits for a budget."""
WORTH_RETRYING = {"failed", "stalled", "killed", "intelligence_unavailable", "mcp_unavailable", "unverified"}


class StepFailed(Exception):
    """A step ended as something other than `completed`. `output` is what it had by then.

    A `final` failure is never retried, since that could repeat a call that has run.
    """

    def __init__(self, message: str, status: Status = "failed", output: Json = None, final: bool = False) -> None:
        super().__init__(message)
        self.status: Status = status
        self.output = output
        self.final = final


class BadAnswer(StepFailed):
    """A model's own replies ended its step. They would do so again, so an agent that is retried gets a further turn."""


class StepSkipped(Exception):
    """The step turned out not to be wanted."""


class StepCached(Exception):
    """The step need not run, since its cache has this output."""

    def __init__(self, output: Json) -> None:
        super().__init__()
        self.output = output


@dataclass
class Frame:
    """What the tasks of one run share."""

    run: Run
    redact: Redact
    computes_apart: ComputesApart
    readings: Readings
    now: float = 0
    scheduler: Scheduler = field(default_factory=Scheduler)
    waiters: dict[str, Task[Any]] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    recomputed: list[str] = field(default_factory=list)
    """The keys of the computations that an earlier supervisor left unfinished, and that steps have come to again."""
    counted_subagents: set[str] = field(default_factory=set)
    """The key of each subagent that counts towards the run's breadth."""
    steer: dict[str, Callable[[], None]] = field(default_factory=dict)
    """Wakes the warm subagent at each key, to read a new message."""
    subagents: Any = None
    """The `Subagents` that outlive the steps that started them."""

    def record(self, event: Event) -> None:
        if isinstance(event, Resolved | Abandoned | StepEnded):
            self._abandon_below(self.run.node(event.key))
        event = self.run.provenance.labelled(event)
        if isinstance(event, Computed) and (redacted := self.redact(event)) is not event and redacted != event:
            self._append(Noted(REDACTED, first_marker(redacted, self.run.markers)))
            event = redacted
        if isinstance(event, Requested) and isinstance(event.effect, AskPerson):
            event = replace(event, effect=self._identified(event.effect))
        self._append(event)
        if isinstance(event, Resolved) and (waiter := self.waiters.pop(event.key, None)):
            self.scheduler.wake_in_turn(waiter, self.run.length)

    def _identified(self, request: AskPerson) -> AskPerson:
        """With what `request_id` needs to tell it from any other request under the same key."""
        asked = [request.question, request.schema, request.tool, request.arguments, request.calls]
        return replace(request, reopenings=self.run.reopenings, digest=digest_of(asked, 16))

    def _append(self, event: Event) -> None:
        self.records.append(record := Record(self.now, event))
        self.run.apply(record)

    def _abandon_below(self, node: Node) -> None:
        """A call may hold a question open, and a step may end before a resume has come back to all that it began."""
        for child in node.children.values() if node.working or node.waiting else ():
            if self.run.is_pending(child.key):
                self.record(Abandoned(child.key))
            else:
                self._abandon_below(child)


class Context:
    """A step's place in its run. Every `name` must be the same each time that the run is executed."""

    def __init__(self, frame: Frame, node: Node) -> None:
        self.frame = frame
        self.run = frame.run
        self.node = node
        self.priority: Priority = self.run.config.priority
        self.model = ""
        """The named model that its calls go to, or empty for the default."""

    @property
    def now(self) -> float:
        return self.frame.now

    @property
    def step_key(self) -> str:
        """The step's key, whichever attempt this is."""
        return "/".join(name for name in self.node.key.split("/") if not name.startswith("#"))

    @property
    def idempotency_key(self) -> str:
        return self.key_for(self.step_key)

    def key_for(self, place: str) -> str:
        """An idempotency key. A run's id can be used again, on a fresh store, so its start is part of it."""
        edition = max(node.edition for node in self.node.lineage())
        return f"{self.run.id}@{int(self.run.started_at * 1000)}/{place}" + (f"~{edition}" if edition else "")

    def child(self, name: str) -> "Context":
        return Context(self.frame, self.run.child(self.node, name))

    def group(self) -> Group[Any]:
        return Group(self.frame.scheduler)

    def record(self, event: Event) -> None:
        self.frame.record(event)

    def begin(self, kind: str) -> None:
        """Records that the step has started, unless it has."""
        if self.node.last is None:
            self.record(StepStarted(self.node.key, kind))

    def is_new(self, name: str) -> bool:
        return self.run.child(self.node, name).last is None

    def remember(self, name: str, compute: Callable[[], T]) -> T:
        """Computes a value once for the life of the run."""
        node = self.run.child(self.node, name)
        if node.last is None:
            self.record(Noted(node.key, compute()))
        assert isinstance(node.last, Noted)
        return cast(T, node.last.value)

    def remember_reading(self, name: str, read: Callable[[], T]) -> T:
        """As `remember`, for a value that comes from the clock. A replay takes the recorded one."""
        return self.remember(name, lambda: self.frame.readings(self.run.child(self.node, name).key) or read())

    async def perform(self, name: str, effect: Effect, expected: type[T]) -> T:
        return expect(await self.attempt(name, effect), expected)

    async def attempt(self, name: str, effect: Effect) -> Outcome:
        """The effect's outcome. If what it needs is down, it waits for that to come back, and asks again."""
        outcome, number = await self._request(name, effect), 0
        while isinstance(outcome, Unavailable):
            number += 1
            outcome = await self._request(f"{name}+outage{number}", AwaitRecovery(outcome.outage))
            if not isinstance(outcome, Failure):
                outcome = await self._request(f"{name}+after{number}", _again(effect))
        return outcome

    async def _request(self, name: str, effect: Effect) -> Outcome:
        node = self.run.child(self.node, name)
        if node.last is None:
            self.check_deadline()
            self.record(Requested(node.key, effect))
        try:
            if isinstance(node.last, Resolved):
                await self.child(name).await_turn()
            while not isinstance(node.last, Resolved):
                self.frame.waiters[node.key] = self.frame.scheduler.current
                await suspend()
        except Cancel:
            self.frame.waiters.pop(node.key, None)
            if self.run.is_pending(node.key):
                self.record(Abandoned(node.key))
            elif isinstance(effect, AwaitSignal) and isinstance(node.last, Resolved):
                payload = expect(node.last.outcome, Done).value
                self.record(Signalled(effect.name, f"step {self.step_key}", payload, returned=True))
            raise
        return node.last.outcome

    async def await_turn(self) -> None:
        """Before reusing what is recorded here, lets all that was recorded earlier have its effect."""
        if self.node.turn:
            self.frame.scheduler.wake_in_turn(self.frame.scheduler.current, self.node.turn)
            await suspend()

    async def ask(self, name: str, request: AskModel, tools: tuple[ToolSpec, ...] = ()) -> Outcome:
        """Adds to this step's transcript, and calls the model."""
        if self.is_new(name):
            self._check_steps()
            self.check_spending()
            if tools != self.node.tools:
                self.record(Offered(self.node.key, tools))
        request = replace(request, priority=self.priority, model=self.model)
        outcome, delays = await self.attempt(name, request), count(1)
        while isinstance(outcome, Deferred):
            number = next(delays)
            if not outcome.instead:
                await self.attempt(f"{name}{BUDGET}{number}", Sleep(outcome.until))
            again = _again(replace(request, model=outcome.instead or self.model))
            outcome = await self.attempt(f"{name}+again{number}", again)
        return outcome

    async def inline(self, effect: Inline, name: str = "do") -> Json:
        return (await self.perform(name, effect, Done)).value

    async def await_run(self, name: str, wait: AwaitRun, repeatable: bool) -> Joined:
        """If a step's `retry` has come back to this wait, that run first goes on from where it failed."""
        if (node := self.run.child(self.node, name)).reopening and node.last is None:
            await self.inline(RetryRun(wait.run, repeatable), f"{name}+retry{node.reopening}")
        return await self.perform(name, wait, Joined)

    async def sleep(self, name: str, seconds: float, is_timeout: bool = False) -> None:
        await self.perform(name, Sleep(self.now + seconds, is_timeout), Done)

    async def within(
        self, seconds: float, body: Coroutine[None, None, T], is_final: Callable[[], bool] = lambda: False
    ) -> T:
        """Fails the step unless the body ends in time. `is_final` is asked as the time runs out."""
        with self.group() as group:
            group.start("body", body)
            group.start("timer", self.sleep(TIMEOUT, seconds, is_timeout=True))
            output = (first := await group.next()).result()
            if first.name == "timer":
                raise StepFailed(f"it timed out after {show_duration(seconds)}", final=is_final())
            return cast(T, output)

    async def gather(self, bodies: Iterable[Coroutine[None, None, T]], at_once: int) -> list[T]:
        """Runs up to `at_once` of these together, and returns their results in order."""
        results: dict[str, T] = {}
        with self.group() as group:
            for place, body in enumerate(bodies):
                group.start(str(place), body)
                if len(group) >= at_once:
                    task = await group.next()
                    results[task.name] = task.result()
            while group:
                task = await group.next()
                results[task.name] = task.result()
        return [results[str(place)] for place in range(len(results))]

    def check_deadline(self) -> None:
        for node in self.node.lineage():
            if node.killed:
                raise StepFailed(node.killed, "interrupted")
            if node.limits and (limit := node.limits.deadline) and self.run.executed(node, self.now) >= limit:
                raise StepFailed(f"the deadline of {show_duration(limit)} passed", "deadline")

    def check_spending(self) -> None:
        for node in self.node.lineage():
            if node.limits and (limit := node.limits.tokens) and node.usage.total_tokens >= limit:
                spent = node.usage.total_tokens
                raise StepFailed(f"{spent:,} tokens were spent, and the limit is {limit:,}", "exhausted_tokens")
            uncached = node.usage.uncached_tokens - node.resent_tokens
            if node.limits and (limit := node.limits.uncached_tokens) and uncached >= limit:
                problem = f"{uncached:,} uncached tokens were spent, and the default limit is {limit:,}"
                raise StepFailed(f"{problem}. If the work was sound, set limits.run.tokens", "exhausted_tokens")
            if node.limits and (most := node.limits.cost) and (cost := node.usage.cost or 0) >= most:
                raise StepFailed(f"{show_cost(cost)} was spent, and the limit is {show_cost(most)}", "exhausted_cost")

    def _check_steps(self) -> None:
        for node in self.node.lineage():
            if node.limits and (limit := node.limits.steps) and node.steps >= limit:
                raise StepFailed(f"the model was not done after its limit of {limit:,} calls", "exhausted_steps")


def _again(effect: Effect) -> Effect:
    """A model call added its messages to the transcript when it was first asked for."""
    return replace(effect, messages=(), instructs=False) if isinstance(effect, AskModel) else effect


def expect(outcome: Outcome, expected: type[T]) -> T:
    if isinstance(outcome, Failure):
        raise StepFailed(outcome.message, outcome.status)
    assert isinstance(outcome, expected), f"{outcome} is not a {expected}"
    return outcome
