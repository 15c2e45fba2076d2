"""A run's state: a fold over its journal, and nothing else."""

import math
from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from agentd.base import effects, events, outcomes
from agentd.base.effects import Call, Effect, Inline, Wait, Work
from agentd.base.events import Record
from agentd.base.outcomes import Outcome
from agentd.base.values import Json, canonical
from agentd.workflow.node import (
    AWAITED,
    FOLLOWS,
    HELD_UP,
    MARKERS,
    QUEUED,
    ROOM,
    TIMEOUT,
    TURN,
    WARM,
    Node,
)
from agentd.workflow.provenance.tracker import Tracker

_NO_MODEL_RAN = outcomes.Deferred | outcomes.Overflow | outcomes.ToolsChanged | outcomes.Unavailable


class Run:
    """A run's state, built by applying its records in order."""

    def __init__(self, run_id: str, first: Record) -> None:
        assert isinstance(first.event, events.Defined)
        self.id = run_id
        self.defined = first.event
        self.config = first.event.config
        self.root = Node("", None, first.at, limits=self.config.limits)
        self.length = 1
        self.started_at = self.updated_at = first.at
        self.started = events.RunStarted("", "")
        self.cancelled: events.Cancelled | None = None
        self.ended: events.RunEnded | None = None
        self.work: dict[str, Work | Inline] = {}
        self.waits: dict[str, Wait] = {}
        self.vars: dict[str, Json] = {}
        """Changed in place, unless a step holds it. The values in it never are."""
        self._vars_are_held = False
        self.unanswered: dict[str, tuple[str, Call]] = {}
        """Calls that may have run but have no result, each with its key, by idempotency key."""
        self.queued: set[str] = set()
        """The keys of the calls that wait for their turn, and so are known not to have been sent."""
        self.mailbox: dict[str, deque[Json]] = {}
        self.markers = frozenset[str]()
        self.did_work = False
        """Whether it has changed anything outside itself."""
        self.subagent_starts: deque[float] = deque(maxlen=self.config.subagent_burst)
        self.subagents_started = 0
        self.provenance = Tracker(run_id, first.event)
        self._idled = 0.0
        self._has_parked = False
        self._awaiting: dict[str, set[str]] = {}
        """The `AWAITED` notes, by the key of their subagent."""
        self._held_up: dict[str, Node] = {}
        """Those notes, and the waits for other runs, that count as parked."""
        self.reopenings = 0

    @classmethod
    def fold(cls, run_id: str, records: list[Record]) -> "Run":
        run = cls(run_id, records[0])
        for record in records[1:]:
            run.apply(record)
        return run

    def child(self, parent: Node, name: str) -> Node:
        if name not in parent.children:
            key = f"{parent.key}/{name}" if parent.key else name
            parent.children[name] = Node(key, parent, self.updated_at - self._idled)
        return parent.children[name]

    def node(self, key: str) -> Node:
        node = self.root
        for name in key.split("/"):
            node = node.children.get(name) or self.child(node, name)
        return node

    def find(self, key: str) -> Node | None:
        """Unlike `node`, it adds none."""
        node: Node | None = self.root
        for name in key.split("/"):
            node = node and node.children.get(name)
        return node

    @property
    def has_begun(self) -> bool:
        """Whether it has taken a step."""
        return self.root.has_begun

    def is_pending(self, key: str) -> bool:
        return key in self.work or key in self.waits

    def executed(self, node: Node, now: float) -> float:
        """Seconds spent executing. Waits and downtime do not count."""
        return node.executed(now - self._idled)

    def time_left(self, node: Node) -> float:
        """Seconds from the latest record to the nearest deadline above the node. The clock may have been set since."""
        bounded = ((each, each.limits.deadline) for each in node.lineage() if each.limits)
        return min((limit - self.executed(each, self.updated_at) for each, limit in bounded if limit), default=math.inf)

    def apply(self, record: Record) -> None:
        self.length += 1
        self.updated_at = record.at
        self.provenance.note(record.event)
        match event := record.event:
            case events.StepEnded():
                node = self.node(event.key)
                if node.parked:
                    self._release_below(f"{node.key}/")
                node.last = event
                is_kept = node.is_warm or (self.config.converses and node.key == TURN)
                if event.status in ("completed", "skipped") and not is_kept:  # Any other may be reopened.
                    node.children, node.transcript, node.vars = {}, [], {}
            case events.StepStarted():
                node = self.node(event.key)
                node.last = node.began = event
                node.vars, self._vars_are_held = self.vars, True
                node.is_warm = event.kind == WARM
            case events.Requested():
                self._request(self.node(event.key), event)
            case events.Resolved() | events.Abandoned():
                self._settle(self.node(event.key), event)
            case events.Noted(key, int(delay) | float(delay)) if key.endswith(ROOM):
                self.node(key).last = event
                self.subagent_starts.append(record.at + delay)
                self.subagents_started += 1
            case events.Noted(key, turn) if key.endswith(FOLLOWS):
                self.node(key).last = event
                for each in self.node(key).lineage():
                    each.turn = max(each.turn, turn + 0.5)  # After that outcome, and before the next.
            case events.Noted(key, subagent) if key.endswith(AWAITED):
                self.node(key).last = event
                self._awaiting.setdefault(subagent, set()).add(key)
                self._hold_up(self.node(key), self.node(subagent).is_held_up)
            case events.Noted(key, is_held_up) if key.endswith(HELD_UP):
                if (wait := key.removesuffix(HELD_UP)) in self.waits:
                    self._hold_up(self.node(wait), is_held_up)
            case events.Noted(key, True) if key.endswith(QUEUED):
                self.queued.add(key.removesuffix(QUEUED))
            case events.Noted(key, False) if key.endswith(QUEUED):
                self.queued.discard(key.removesuffix(QUEUED))
            case events.Noted(key, markers) if key == MARKERS:
                self.markers |= set(markers)
            case events.Noted() | events.CallDropped():
                self.node(event.key).last = event
            case events.Offered():
                self.node(event.key).tools = event.tools
            case events.Compacted():
                self.node(event.key).last, agent = event, self.node(event.key.rpartition("/")[0])
                agent.transcript = [agent.transcript[it] if isinstance(it, int) else it for it in event.transcript]
                agent.tasks = tuple(map(event.transcript.index, agent.tasks))
            case events.Assigned():
                if self._vars_are_held:
                    self.vars, self._vars_are_held = dict(self.vars), False
                self.vars[event.name] = assigned(self.vars.get(event.name), event)
            case events.Signalled(returned=True):
                self.mailbox[event.name].appendleft(event.payload)
            case events.Signalled():
                self.mailbox.setdefault(event.name, deque()).append(event.payload)
            case events.Steered(key, by, None):
                self.node(key).killed = f"it was killed by {by}"
            case events.Idled():
                self._idled += event.seconds
            case events.ClockSet():
                self._move_timers(event)
            case events.Refreshed():
                self.started = event.started
                self.provenance.note(event.started)
            case events.RunStarted():
                self.started = event
            case events.Cancelled():
                self.cancelled = event
            case events.RunEnded():
                self.ended = event
                self._release_below("")
            case events.Reopened():
                retries = self.node(event.key).retries
                self._reopen(event)
                self.node(event.key).retries = retries + 1
            case events.Retried():
                self._retry(event)

    def _retry(self, event: events.Retried) -> None:
        self.defined, self.config = event.defined, event.defined.config
        self.ended = self.cancelled = None
        self.started = event.started or self.started
        if event.vars is not None:
            self.vars, self._vars_are_held = event.vars, True
        self.subagent_starts = deque(self.subagent_starts, self.config.subagent_burst)
        self.root.limits, self.root.elapsed, self.root.since = self.config.limits, 0, self.updated_at - self._idled
        self._reopen(event.reopened)

    def _reopen(self, event: events.Reopened) -> None:
        """What was spent stays spent, but each deadline is counted from now."""
        self.reopenings += 1
        clock = self.updated_at - self._idled
        for node in map(self.node, event.resumed):
            node.last, node.retries, node.killed, node.elapsed, node.since = node.began, 0, "", 0, clock
        for key in event.forgotten:
            self._take_back(old := self.node(key))
            self._replace(old, reopening=self.reopenings if event.key else 0, edition=old.edition)
        for key in event.afresh:
            self._replace(self.node(key), reopening=0, edition=self.reopenings)
            self.unanswered = {name: it for name, it in self.unanswered.items() if not it[0].startswith(f"{key}/")}
        for key in event.further_turns:
            self.node(key).last = events.Noted(key, True)
        for each in self.node(event.key).lineage() if event.key else ():
            each.turn = self.length

    def _replace(self, old: Node, reopening: int, edition: int) -> None:
        assert old.parent is not None
        clock = self.updated_at - self._idled
        old.parent.children[old.name] = Node(old.key, old.parent, clock, reopening=reopening, edition=edition)

    def _take_back(self, node: Node) -> None:
        """Undoes what would count twice once the effects here are asked for again."""
        for child in node.children.values():
            self._take_back(child)
        if isinstance(node.effect, effects.AskModel) and (step := node.parent):
            del step.transcript[node.messages_before :]
            step.tasks = tuple(at for at in step.tasks if at < node.messages_before)
            if node.outcome is None or isinstance(node.outcome, outcomes.Failure):
                for each in node.lineage():
                    each.steps -= 1
        if isinstance(node.outcome, outcomes.Joined):  # It will tell all that it has spent, this included.
            for each in node.lineage():
                each.usage -= node.outcome.usage

    def _move_timers(self, event: events.ClockSet) -> None:
        self._idled += event.seconds
        for key, wait in self.waits.items():
            if isinstance(wait, effects.AwaitRecovery):
                self.waits[key] = replace(wait, outage=wait.outage.moved_by(event.timers))
            elif wait.due_at is not None:
                self.waits[key] = replace(wait, until=wait.due_at + event.timers)
        starts = self.subagent_starts
        self.subagent_starts = deque((at + event.seconds for at in starts), starts.maxlen)

    def _request(self, node: Node, event: events.Requested) -> None:
        node.last = node.began = event
        node.requested_at = self.length
        if isinstance(effect := event.effect, Wait):
            self.waits[node.key] = effect
        else:
            self.work[node.key] = effect
        self._count(node, effect, +1)
        self._pause_timeouts(node, got_further=False)
        if isinstance(effect, effects.AskModel) and node.parent:
            node.messages_before = len(node.parent.transcript)
            node.parent.transcript += effect.messages
            if effect.instructs:
                node.parent.tasks = *node.parent.tasks[:1], len(node.parent.transcript) - 1
            for each in node.lineage():
                each.steps += 1

    def _settle(self, node: Node, event: events.Resolved | events.Abandoned) -> None:
        node.last = event
        effect = self.waits.pop(node.key, None) or self.work.pop(node.key)
        outcome = event.outcome if isinstance(event, events.Resolved) else None
        if isinstance(outcome, outcomes.Unavailable):
            self._refund(node)
        self._count(node, effect, -1)
        self._hold_up(node, False)
        is_woken = isinstance(effect, effects.AwaitRecovery) and isinstance(outcome, outcomes.Done)
        if not is_woken:  # A woken run may queue for a slot, so its timeouts go on with its next request.
            self._pause_timeouts(node, got_further=not isinstance(outcome, outcomes.Unavailable))
        self.provenance.note_outcome(node.key, effect, outcome)
        if node.key in self.queued:
            self.queued.remove(node.key)
        elif isinstance(effect, Call):
            self._note_answer(node.key, effect, outcome)
        if outcome is None:
            return
        for each in node.lineage():
            each.turn = self.length
        if not isinstance(effect, Wait) and effect.is_a_change(outcome):
            self.did_work = True
        if isinstance(effect, effects.AwaitSignal):
            self.mailbox[effect.name].popleft()
        if isinstance(effect, effects.AskPerson) and effect.tool and isinstance(outcome, outcomes.Decision):
            is_decided = outcome.verdict in ("approved", "rejected")
            for each in node.lineage():
                each.unapproved = each.unapproved - {effect.tool} if is_decided else each.unapproved | {effect.tool}
        if isinstance(outcome, outcomes.Reply) and node.parent:
            node.parent.transcript.append(outcome.message)
            node.parent.note_prompt(outcome.usage)
        if isinstance(effect, effects.AskModel) and isinstance(outcome, _NO_MODEL_RAN):
            for each in node.lineage():
                each.steps -= 1
        if isinstance(outcome, outcomes.Reply | outcomes.Joined):
            for each in node.lineage():
                each.usage += outcome.usage

    def _note_answer(self, key: str, call: Call, outcome: Outcome | None) -> None:
        fate = "unknown" if outcome is None else outcome.fate
        if fate == "unknown":
            self.unanswered[call.idempotency_key] = key, call
        elif fate == "known":
            self.unanswered.pop(call.idempotency_key, None)

    def _count(self, node: Node, effect: Effect, change: int) -> None:
        working, waiting = (0, change) if isinstance(effect, Wait) else (change, 0)
        if waiting and node.parent and node.parent.key in self.work:
            working = -change  # A server's question holds its call open, and the call waits with it.
        clock = self.updated_at - self._idled
        for each in node.lineage():
            each.elapsed, each.since = each.executed(clock), clock
            each.working += working
            each.waiting += waiting
            each.parked += change if isinstance(effect, effects.AwaitRecovery) else 0

    def _refund(self, node: Node) -> None:
        """Gives back the time in which a call that came to nothing was the only work, to deadlines and timeouts."""
        clock = self.updated_at - self._idled
        for each in node.lineage():
            if each.working == 1:
                lost, each.since = max(0, clock - each.since), clock
                timer = each.children.get(TIMEOUT)
                if timer and isinstance(wait := self.waits.get(timer.key), effects.Sleep):
                    self.waits[timer.key] = replace(wait, until=wait.until + lost)

    def _hold_up(self, waiter: Node, is_held_up: bool) -> None:
        """Counts a wait for another run or a subagent as parked, for as long as an outage holds that one up."""
        if is_held_up == (waiter.key in self._held_up):
            return
        if is_held_up:
            self._held_up[waiter.key] = waiter
        else:
            del self._held_up[waiter.key]
        for each in waiter.lineage():
            each.parked += 1 if is_held_up else -1
        self._pause_timeouts(waiter, got_further=True)

    def _release_below(self, prefix: str) -> None:
        for waiter in [each for key, each in self._held_up.items() if key.startswith(prefix)]:
            self._hold_up(waiter, False)

    def _still_awaiting(self, subagent: Node) -> Iterator[Node]:
        for key in self._awaiting.get(subagent.key, ()):
            if (note := self.find(key)) and note.parent and note.parent.status is None:
                is_answered = note.name.removesuffix(AWAITED) + FOLLOWS in note.parent.children
                if not is_answered or key in self._held_up:
                    yield note

    def _pause_timeouts(self, node: Node, got_further: bool) -> None:
        """Stops the timeout of each step above the node that an outage holds up, and restarts the others."""
        self._has_parked |= self.root.parked > 0
        if not self._has_parked:
            return
        for each in node.lineage():
            is_parked = each.parked > 0 and each.working <= 0
            each.is_held_up = is_parked or (each.is_held_up and not got_further)
            for waiter in self._still_awaiting(each):
                self._hold_up(waiter, each.is_held_up)
            if (timer := each.children.get(TIMEOUT)) and isinstance(wait := self.waits.get(timer.key), effects.Sleep):
                if is_parked and wait.seconds_left is None:
                    self.waits[timer.key] = replace(wait, seconds_left=wait.until - self.updated_at)
                elif not is_parked and wait.seconds_left is not None:
                    self.waits[timer.key] = replace(wait, until=self.updated_at + wait.seconds_left, seconds_left=None)


def assigned(old: Json, event: events.Assigned) -> Json:
    if event.mode == "append":
        return [*(old or ()), event.value]
    if event.mode == "extend":
        return [*(old or ()), *event.value]
    if event.mode == "union":
        known = set(map(canonical, old or ()))
        items = {canonical(item): item for item in (event.value if isinstance(event.value, list) else [event.value])}
        return [*(old or ()), *(item for key, item in items.items() if key not in known)]
    return (old or {}) | event.value if event.mode == "merge" else event.value
