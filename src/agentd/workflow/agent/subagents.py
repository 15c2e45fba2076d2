"""Subagents: each has a context of its own, inside its run, and only its answers come back.

A subagent's node lies below its owner's, so its tokens count against the owner's limits, and it resumes as any
agent does.
"""

import hashlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Literal, Protocol, Self

import msgspec

from agentd.base.effects import Grant, Priority
from agentd.base.events import Limits, Noted, Resolved, Steered, StepEnded, StepStarted
from agentd.base.messages import Attachment
from agentd.base.outcomes import Failure
from agentd.base.values import Json, Value
from agentd.workflow.attempts import ending_of, run_once
from agentd.workflow.calling import minding_doubt
from agentd.workflow.context import Context, Frame, StepFailed
from agentd.workflow.node import AWAITED, FOLLOWS, ROOM, WARM
from agentd.workflow.step import OnReplay
from agentd.workflow.tasks import Change

Mode = Literal["sync", "async", "warm"]

PREFIX = "@sub-"
_OWN_TOOLS = {"finish", "sleep", "result_read", "tool_search", "resource_read", "skill_read", "ask_human", "plan"}
"""The control tools that a subagent may keep. With any other, it could start work of its own."""


class Order(Value, frozen=True):
    """All that a subagent is started with. It is stored in journals."""

    instruction: str
    mode: Mode
    grant: Grant
    control_tools: tuple[str, ...]
    priority: Priority
    payload: Json = None
    limits: Limits = Limits()
    schema: Json = None
    idempotent: bool = False
    on_replay: OnReplay | None = None
    may_fail: bool = False
    model: str = ""
    attachments: tuple[Attachment, ...] = ()
    system: str = ""


class Answerer(Protocol):
    """What a subagent needs of the agent loop. It is passed in, since that loop itself starts subagents."""

    async def work(self) -> Json: ...

    async def go_on(self, message: str) -> Json: ...


NewAgent = Callable[[Context, Order], Answerer]


def place_of(spawner: str) -> str:
    """The name of the subagent that was asked for at this key."""
    return PREFIX + hashlib.sha256(spawner.encode()).hexdigest()[:8]


def for_subagent(control_tools: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in control_tools if name in _OWN_TOOLS)


def output_of(end: StepEnded) -> Json:
    """A subagent's answer, for a step. Raises `StepFailed` if there is none."""
    if end.status == "completed":
        return end.output
    status = "failed" if end.status in ("skipped", "pruned", "cancelled") else end.status
    raise StepFailed(f"the subagent ended as {end.status}: {end.error}", status, end.output, final=True)


async def make_room(cx: Context, name: str) -> None:
    """Waits out the run's rate of new subagents. Raises `StepFailed` if it has its breadth or total of them."""
    config, earlier = cx.run.config, cx.run.subagent_starts

    def has_its_total() -> bool:
        return config.subagent_total is not None and cx.run.subagents_started >= config.subagent_total

    def delay_until_room() -> float | None:
        if has_its_total() or len(cx.frame.counted_subagents) >= config.subagent_breadth:
            return None
        return max(0, earlier[0] + config.subagent_period - cx.now) if len(earlier) == config.subagent_burst else 0

    if (delay := cx.remember(name + ROOM, delay_until_room)) is None:
        if has_its_total():
            raise StepFailed(f"the run has started {config.subagent_total} subagents, which is limits.subagents.total")
        raise StepFailed(f"there are already {config.subagent_breadth} subagents, which is limits.subagents.breadth")
    if delay:
        with counted(cx):
            await cx.sleep(f"{name}+rate", delay)


@contextmanager
def counted(cx: Context) -> Iterator[None]:
    cx.frame.counted_subagents.add(cx.node.key)
    try:
        yield
    finally:
        cx.frame.counted_subagents.discard(cx.node.key)


def steer(frame: Frame, event: Steered) -> None:
    """A killed subagent's effects fail, and so does the next that it asks for. An idle one is woken to ask."""
    run, node = frame.run, frame.run.node(event.key)
    if event.message is None:
        for key in [key for key in (*run.work, *run.waits) if key.startswith(f"{node.key}/")]:
            if run.is_pending(key):
                frame.record(Resolved(key, Failure("interrupted", node.killed)))
    if node.is_warm:
        number = next(number for number in count(2) if f"message{number}" not in node.children)
        frame.record(Noted(f"{node.key}/message{number}", event.message or ""))
        if wake := frame.steer.get(node.key):
            wake()


class Subagent:
    """One subagent, with the answers that it has given so far."""

    def __init__(self, cx: Context, order: Order, new_agent: NewAgent) -> None:
        self.id = cx.node.key.rpartition("@")[2]
        self.order = order
        self.answers: list[StepEnded] = []
        self.collected = 0
        """How many of its answers somebody has taken."""
        self.is_over = False
        self._cx = cx
        self._new_agent = new_agent
        self._change = Change(cx.frame.scheduler)
        cx.frame.counted_subagents.add(cx.node.key)
        cx.frame.steer[cx.node.key] = self._change.announce

    @property
    def asked(self) -> int:
        """The instruction and each message since."""
        return next(number for number in count(1) if self._message(number + 1) is None)

    @property
    def is_joined(self) -> bool:
        """Whether a `join` has taken its answer. That is recorded, since the step does not run again."""
        return f"@{self.id}+joined" in self._cx.run.root.children

    @property
    def state(self) -> str:
        """`running`, `idle` while a warm one waits for a message, or how it ended."""
        if self.is_over:
            return "cancelled" if self._cx.node.killed else self._last_status() or "cancelled"
        return "running" if len(self.answers) < self.asked else "idle"

    async def cancel(self, owner: Context, name: str) -> bool:
        """Kills it as an operator would, and waits for its end. Returns whether it was still there."""
        is_new, was_live = owner.is_new(name), owner.remember(name, lambda: not self.is_over)
        if is_new and was_live:
            owner.record(kill := Steered(self._cx.node.key, "its owner", by_owner=True))
            steer(owner.frame, kill)
        while not self.is_over:
            await self._change.wait()
        if was_live:
            self.collected = len(self.answers)
        return was_live

    async def join(self, step: Context) -> Json:
        end = await self.answer_for(step, self.asked)
        Context(self._cx.frame, self._cx.run.root).remember(f"@{self.id}+joined", lambda: True)
        return output_of(end)

    def send(self, sender: Context, name: str, message: str) -> int:
        """Returns the number of the answer that it will get."""
        number = sender.remember(f"{name}+sent", lambda: self.asked + 1)
        self._cx.remember(f"message{number}", lambda: message)
        self._change.announce()
        return number

    async def answer(self, number: int) -> StepEnded:
        """Waits for the answer with this number. If the subagent failed at an earlier message, gives that failure."""
        while len(self.answers) < number and not self.is_over:
            await self._change.wait()
        number = min(number, len(self.answers))
        self.collected = max(self.collected, number)
        return self.answers[number - 1]

    async def answer_for(self, step: Context, number: int) -> StepEnded:
        """The subagent does not lie below the step, so the run notes that the step waits for it, and ended after it."""
        step.remember(f"@{self.id}{AWAITED}", lambda: self._cx.node.key)
        end = await self.answer(number)
        step.remember(f"@{self.id}{FOLLOWS}", lambda: self._cx.node.turn)
        return end

    async def live(self) -> None:
        try:
            await self._serve()
        except Exception as error:  # Nobody collects this task, so its owner must hear of it.
            self.answers.append(StepEnded(self._cx.node.key, "failed", error=f"internal error: {error!r}"))
        self.close()

    def close(self) -> None:
        cx, self.is_over = self._cx, True
        cx.frame.counted_subagents.discard(cx.node.key)
        cx.frame.steer.pop(cx.node.key, None)
        self._change.announce()
        if isinstance(cx.node.last, StepStarted):
            is_cut_short = self._last_status() in (None, "completed") and len(self.answers) < self.asked
            cx.record(StepEnded(cx.node.key, "cancelled") if is_cut_short else self.answers[-1])

    async def _serve(self) -> None:
        cx, order = self._cx, self.order
        cx.node.limits, cx.priority, cx.model = order.limits, order.priority, order.model
        agent = self._new_agent(cx, order)
        if cx.node.last is None:
            cx.record(StepStarted(cx.node.key, WARM if order.mode == "warm" else "subagent"))
        if order.mode != "warm":
            self.answers.append(await run_once(cx, partial(self._minded, agent.work)))
            return
        self.answers.append(await ending_of(cx, self._minded(agent.work)))
        while self._last_status() == "completed":
            self._change.announce()
            while (message := self._message(len(self.answers) + 1)) is None:
                await self._change.wait()
            self.answers.append(await ending_of(cx, self._minded(partial(agent.go_on, message))))

    async def _minded(self, work: Callable[[], Awaitable[Json]]) -> Json:
        return await minding_doubt(self._cx, work())

    def _last_status(self) -> str | None:
        return self.answers[-1].status if self.answers else None

    def _message(self, number: int) -> str | None:
        node = self._cx.node.children.get(f"message{number}")
        return node.last.value if node and isinstance(node.last, Noted) else None


class Subagents:
    """The subagents of one owner: an agent, or the run itself. They end when its `with` block does."""

    def __init__(self, cx: Context, new_agent: NewAgent) -> None:
        self.members: dict[str, Subagent] = {}
        self._cx = cx
        self._new_agent = new_agent
        self._group = cx.group()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._group.__exit__(kind)
        if kind is not GeneratorExit:
            for member in self.members.values():
                member.close()

    def recall(self) -> None:
        """Takes up those that steps started, since a step that has ended is not run again."""
        for name, node in list(self._cx.node.children.items()):
            if name.startswith(PREFIX) and name.endswith("+order") and isinstance(node.last, Noted):
                self._start(name.removesuffix("+order"), msgspec.convert(node.last.value, Order))

    async def spawn(self, spawner: Context, name: str, order: Order) -> Subagent:
        await make_room(spawner, name)
        place = place_of(f"{spawner.node.key}/{name}")
        recorded = self._cx.remember(f"{place}+order", lambda: msgspec.json.decode(msgspec.json.encode(order)))
        return self.members.get(place.removeprefix("@")) or self._start(place, msgspec.convert(recorded, Order))

    async def uncollected(self, wait: bool) -> list[tuple[Subagent, StepEnded]]:
        """Takes the answers that nobody has. With `wait`, all that are owed, and otherwise those that have come."""
        owing = [each for each in self.members.values() if each.order.mode == "async" and not each.collected]
        return [(each, await each.answer(1)) for each in owing if wait or each.answers]

    def _start(self, place: str, order: Order) -> Subagent:
        member = Subagent(self._cx.child(place), order, self._new_agent)
        self.members[member.id] = member
        self._group.start(place, member.live())
        return member
