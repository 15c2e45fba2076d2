"""Deciding what a failed step or run keeps when it is tried again.

The answer is a `Reopened` event. Once that is applied, the steps start again as they do after a crash: they pass
through what is still recorded, and ask for the rest under the same keys.
"""

import re
from collections.abc import Callable, Iterator
from itertools import starmap

from agentd.base.effects import AwaitSignal, Inline, ListTools, SendHttp, Wait
from agentd.base.events import Abandoned, Compacted, Reopened, StepEnded, StepStarted
from agentd.base.outcomes import Done, Failure, InDoubt, Joined, PeerTask, Reply, ToolOutput
from agentd.workflow.node import AFRESH, ANOTHER_TURN, AWAITED, FOLLOWS, ROOM, SUBAGENT_KINDS, TIMEOUT, Node
from agentd.workflow.step import Graph, Step

Place = tuple[str, ...]
"""A step's place in its definition, as `Graph.walk` gives it."""

_ATTEMPT = re.compile(r"#\d+")
_TURN = re.compile(r"(\d+)(\+.*)?")
"""The name of an agent's model call, or of something that it took to make that call."""
_PARKED = re.compile(r"\+(outage|after)\d+$")
_WENT_WELL = "completed", "skipped", "pruned"
_DUE_TO_THE_MODEL = "partial", "refused", "stalled", "loop_detected", "unverified"


def attempts_of(step: Node) -> list[Node]:
    """The attempts that a step with `retry` has begun, in order."""
    found = (each for each in step.children.values() if each.last is not None and _ATTEMPT.fullmatch(each.name))
    return sorted(found, key=lambda each: int(each.name[1:]))


class Reopening:
    """Walks down from a failure, and collects what goes on and what is done again.

    `has_changed` says whether a step's definition differs from the one that it ran under.
    """

    def __init__(self, has_changed: Callable[[Place], bool] = lambda _: False) -> None:
        self._has_changed = has_changed
        self.resumed: dict[str, Node] = {}
        self.forgotten: dict[str, Node] = {}
        self.afresh: dict[str, Node] = {}
        self._further_turns: list[str] = []

    def event(self, key: str) -> Reopened:
        return Reopened(key, (*self.resumed,), (*self.forgotten,), (*self.afresh,), (*self._further_turns,))

    def graph(self, owner: Node, graph: Graph, place: Place = ()) -> None:
        """Reopens one pass over a graph, unless it came to a good end."""
        nodes = {name: node for name in graph.order if (node := owner.children.get(name)) and node.last is not None}
        bad_finishes = [name for name, node in nodes.items() if _is_bad_finish(node, graph.steps[name])]
        failed = [name for name, node in nodes.items() if node.status not in _WENT_WELL]
        if bad_finishes:
            self.undo_finish(owner, graph)
        failed = [name for name in failed if not self._stays_given_up(owner, name)]
        tolerated = [name for name in failed if _is_tolerated(nodes[name], graph.steps[name])]
        if not bad_finishes and failed == tolerated and len(nodes) == len(graph.steps):
            return
        for name in failed:
            node, step = nodes[name], graph.steps[name]
            if name in tolerated:
                later = {other: each for other, each in nodes.items() if graph.is_upstream(name, of=other)}
                standing = (
                    (each, graph.steps[other]) for other, each in later.items() if each.key not in self.forgotten
                )
                if any(starmap(_has_acted, standing)) or step.only_waits or _is_final(node):
                    continue
                self._forget(*later.values())
            if node.key not in self.forgotten and node.key not in self.afresh:
                self._step(node, step, (*place, "steps", name))

    def attempt(self, node: Node, step: Step, place: Place = ()) -> None:
        """Reopens the node below which a step's effects lie: one of its attempts, or without `retry` the step."""
        self.resumed[node.key] = node
        self._forget(*(child for child in node.children.values() if child.name.startswith((TIMEOUT, "#hints", AFRESH))))
        if bodies := {nested.place: nested.graph for nested in step.bodies()}:
            self._forget(*filter(_is_unanswered, _effects(node)))  # Such as the computation of a large list of items.
            for name, child in node.children.items():
                within = ("body",) if name.isdecimal() and ("body",) in bodies else ("branches", name)
                if within in bodies:
                    self.graph(child, bodies[within], (*place, *within))
        elif step.keeps_progress:
            self._after_last_reply(node)
        else:
            self._calls(node)

    def subagent(self, node: Node) -> None:
        self.resumed[node.key] = node
        self._forget(*(child for child in node.children.values() if child.name.startswith("#hints")))
        if node.status != "completed":
            self._after_last_reply(node)

    def undo_finish(self, owner: Node, graph: Graph) -> None:
        """Forgets that a `finish` was reached, and so that it cut other steps off."""
        for name, node in owner.children.items():
            is_finish = name in graph.steps and graph.steps[name].kind == "finish"
            if is_finish or node.status == "pruned" or name.endswith(("+dropped", "+reason")):
                self._forget(node)

    def _step(self, node: Node, step: Step, place: Place) -> None:
        *earlier, latest = attempts_of(node) or [node]
        if not isinstance(node.began, StepStarted):
            self._forget(node)
        elif node.began.kind != step.kind or _has_failed_at_a_peer(latest, step):
            self.afresh[node.key] = node
        elif not step.keeps_progress and self._has_changed(place) and not any(map(_is_kept, _effects(latest))):
            self._forget(node)
        else:
            self.resumed[node.key] = node
            if latest is not node:  # It gets all of its retries again.
                self._forget(*earlier, *(each for each in node.children.values() if each.name.startswith("backoff")))
            if latest.began is None:
                self._forget(latest)
            elif latest.status not in _WENT_WELL:
                self.attempt(latest, step, place)

    def _calls(self, node: Node) -> None:
        """A step that was only cut off keeps every answer. One that failed keeps only a change that it made."""
        effects = _effects(node)
        if node.status in (None, "cancelled"):
            self._forget(*filter(_is_unanswered, effects))
            if node.status:  # It gave the signal back.
                self._forget(*(each for each in effects if isinstance(each.effect, AwaitSignal)))
            return
        kept = max((count for count, each in enumerate(effects, 1) if _is_kept(each)), default=0)
        self._forget(*effects[kept:])

    def _after_last_reply(self, node: Node) -> None:
        """Reopens an agent, or a step that waits for runs or subagents. What a model has answered to stands."""
        asks = [(int(match[1]), each) for each in node.children.values() if (match := _TURN.fullmatch(each.name))]
        replies = [(turn, each) for turn, each in asks if isinstance(each.outcome, Reply)]
        last_turn, heard_until = max(((turn, each.turn) for turn, each in replies), default=(0, 0))
        next_ask = [each for turn, each in asks if turn > last_turn and each.has_begun]
        compacted = [count for count, each in enumerate(next_ask, 1) if isinstance(each.last, Compacted)]
        again = next_ask[max(compacted, default=0) :]
        for each in _effects(node):
            if isinstance(each.last, Abandoned) or (each.turn > heard_until and _has_failed(each, bool(replies))):
                again.append(each)
            elif isinstance(each.outcome, InDoubt) and each.turn > heard_until and _is_final(node) and not next_ask:
                call = each.name.partition("+")[0]
                again += (other for other in _effects(node) if other.name.partition("+")[0] == call)
        if not replies:  # There may be room for its subagent now.
            again += (each for each in node.children.values() if each.name.endswith(ROOM) and each.noted is None)
        self._forget(*again, *(each for each in node.children.values() if each.name.endswith((AWAITED, FOLLOWS))))
        told_until = min((each.requested_at for turn, each in asks if turn == last_turn and each.effect), default=0)
        for each in filter(is_subagent, node.children.values()):
            is_unheard = each.turn > told_until and each.status != "completed" and not each.killed
            if is_unheard or is_cut_off(each):
                self.subagent(each)
        if replies and (node.status in _DUE_TO_THE_MODEL or (node.status == "failed" and not again)):
            self._further_turns.append(f"{node.key}/{last_turn}{ANOTHER_TURN}")

    def _stays_given_up(self, owner: Node, wait: str) -> bool:
        note = owner.children.get(f"{wait}+dropped")
        return note is not None and bool(note.noted) and note.key not in self.forgotten

    def _forget(self, *nodes: Node) -> None:
        self.forgotten |= {each.key: each for node in nodes for each in _with_its_outage(node) if each.has_begun}


def is_subagent(node: Node) -> bool:
    return node.name.startswith("@") and isinstance(node.began, StepStarted) and node.began.kind in SUBAGENT_KINDS


def is_cut_off(subagent: Node) -> bool:
    """Whether it ended only because its owner did."""
    return subagent.status in (None, "cancelled") or (subagent.is_warm and subagent.status == "completed")


def below(node: Node) -> Iterator[Node]:
    """The node, and all that lies below it."""
    yield node
    for child in node.children.values():
        yield from below(child)


def _with_its_outage(node: Node) -> list[Node]:
    """The node, or if it is part of a call that was parked, all of that call, since its outage may be long over."""
    if (call := _PARKED.sub("", node.name)) == node.name or node.parent is None:
        return [node]
    return [each for each in node.parent.children.values() if _PARKED.sub("", each.name) == call]


def _effects(node: Node) -> list[Node]:
    """A step's own effects, in order, without those that agentd adds to time it and to judge its doubt."""
    return [each for each in node.children.values() if each.effect is not None and not each.name.startswith("#")]


def _is_kept(node: Node) -> bool:
    """Whether an effect made a change, which is never made again, even if its step failed over the result."""
    effect, outcome = node.effect, node.outcome
    if effect is None or isinstance(effect, Wait) or not isinstance(outcome, ToolOutput | Done | PeerTask):
        return False
    if isinstance(outcome, ToolOutput) and outcome.error:
        return False
    if isinstance(outcome, ToolOutput) and isinstance(effect, SendHttp):
        return effect.is_a_change(outcome) and 200 <= outcome.structured["status"] < 300
    return effect.is_a_change(outcome)


def _is_unanswered(node: Node) -> bool:
    return node.outcome is None or isinstance(node.outcome, Failure)


def _has_failed(node: Node, is_of_an_agent: bool) -> bool:
    """Whether an effect failed its step. A control tool never fails an agent, whose model is told what came of it."""
    if isinstance(node.outcome, Joined):
        return node.outcome.status != "completed" and not is_of_an_agent
    is_told = is_of_an_agent and isinstance(node.effect, Inline) and not isinstance(node.effect, ListTools)
    return isinstance(node.outcome, Failure) and not is_told


def _has_failed_at_a_peer(node: Node, step: Step) -> bool:
    """Whether the step's task ended badly at a peer, which would answer the same key with that same task again."""
    tasks = [each.outcome for each in _effects(node) if isinstance(each.outcome, PeerTask)]
    return bool(tasks) and tasks[-1].is_over and tasks[-1].state != "completed" and not step.keeps_progress


def _is_final(node: Node) -> bool:
    return isinstance(node.last, StepEnded) and node.last.final


def _is_bad_finish(node: Node, step: Step) -> bool:
    return step.kind == "finish" and node.status == "completed" and getattr(step, "status", None) != "completed"


def _is_tolerated(node: Node, step: Step) -> bool:
    return step.on_error == "continue" and node.status not in (None, "cancelled")


def _has_acted(node: Node, step: Step) -> bool:
    """Whether a step has done more than to choose a way, or to fail at once."""
    if node.status == "completed":
        return step.kind != "switch"
    return any(each.effect is not None or each.status == "completed" for each in below(node))
