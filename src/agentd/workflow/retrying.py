"""Planning how a run that has ended goes on: the event that takes it up again, and the calls that this would repeat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem

from agentd.base import effects, outcomes
from agentd.base.effects import AwaitRun, Call, CallTool, Inline, Work
from agentd.base.events import Assigned, Defined, Record, Requested, Resolved, Retried, StepEnded
from agentd.base.outcomes import Catalogue
from agentd.base.values import Json
from agentd.workflow.agent.subagents import place_of
from agentd.workflow.definition import Workflow
from agentd.workflow.node import FOLLOWS, ROOM, Node
from agentd.workflow.reopening import Place, Reopening, below, is_cut_off, is_subagent
from agentd.workflow.state import Run, assigned

Keyed = tuple[str, Work | Inline]
"""An effect, with its key."""


@dataclass(frozen=True)
class RetryPlan:
    """What it would take to go on with a run."""

    event: Retried
    steps: list[str]
    """The steps of the workflow itself that go on, or are done again."""
    outdated: list[str]
    """Those whose work is kept, although their definition has changed."""
    repeats: list[Keyed]
    """The finished changes of the steps that start afresh."""
    in_doubt: list[Keyed]
    """The calls that may have run, are not known to be safe, and would be made again."""
    runs: list[str]
    """The other runs that it would wait for again."""


def plan_retry(
    run: Run, records: Sequence[Record], workflow: Workflow, today: Defined, by: str, start: str | None
) -> RetryPlan:
    """`today` defines `workflow`. The step `start`, if there is one, is done again, with all that depends on it."""
    reopening = Reopening(lambda place: _differs_at(run.defined, today, place) or run.config.vars != today.config.vars)
    if start is not None:
        _start_afresh(reopening, run, records, workflow, start)
    finishes = (run.root.children.get(name) for name, step in workflow.steps.items() if step.kind == "finish")
    has_finished = any(node and node.status == "completed" for node in finishes)
    if run.ended and run.ended.status == "stalled" and not has_finished:  # Today's definition may lead to one.
        reopening.undo_finish(run.root, workflow)
    reopening.graph(run.root, workflow)
    _reopen_subagents(reopening, run)
    afresh = tuple(f"{key}/" for key in reopening.afresh)
    started = workflow.restarted(run.started, today.config.vars) if run.started.error else None
    event = Retried(by, today, reopening.event(""), started, _vars_without(afresh, records) if afresh else None)
    anew = reopening.forgotten | reopening.afresh
    begun = {name: node for name in workflow.order if (node := run.root.children.get(name)) and node.has_begun}
    again = [each.effect for node in reopening.forgotten.values() for each in below(node)]
    return RetryPlan(
        event,
        steps=[name for name, node in begun.items() if name in anew | reopening.resumed and node.status != "pruned"],
        outdated=[
            name
            for name, node in begun.items()
            if name not in anew and node.status != "pruned" and _is_outdated(run.defined, today, name, node)
        ],
        repeats=[
            (key, effect)
            for key, effect in _changes(records)
            if key.startswith(afresh) and _is_worth_telling(effect, start)
        ],
        in_doubt=list(_in_doubt(run, records, again, afresh)),
        runs=[effect.run for effect in again if isinstance(effect, AwaitRun)],
    )


def _differs_at(then: Defined, today: Defined, place: Place) -> bool:
    return bool(_written_at(then, place) != _written_at(today, place))


def _written_at(defined: Defined, place: Place) -> Json:
    try:
        return reduce(getitem, place, defined.workflow)
    except (KeyError, TypeError):
        return None


def _is_outdated(then: Defined, today: Defined, name: str, node: Node) -> bool:
    """Whether a step's kept work rests on a part of its definition that has changed since.

    An agent that goes on keeps its transcript, and so its instruction. All else in it is read anew.
    """
    place = ("steps", name) if node.status in ("completed", "skipped") else ("steps", name, "instruction")
    was_read = node.status in ("completed", "skipped") or node.usage.total_tokens > 0
    return was_read and _differs_at(then, today, place)


def _start_afresh(reopening: Reopening, run: Run, records: Sequence[Record], workflow: Workflow, start: str) -> None:
    names = {name for name in workflow.steps if name == start or workflow.is_upstream(start, of=name)}
    if any(workflow.steps[name].kind == "finish" for name in names):  # What it cut off may be wanted now.
        reopening.undo_finish(run.root, workflow)
    places = [place for place, spawner in _spawners(records).items() if spawner.partition("/")[0] in names]
    for name, node in run.root.children.items():
        if node.has_begun and name.partition("+")[0] in (*names, *places):
            reopening.afresh[name] = node


def _spawners(records: Sequence[Record]) -> dict[str, str]:
    """The key at which each subagent was asked for, by its name."""
    keys = (getattr(record.event, "key", "") for record in records)
    return {place_of(spawner): spawner for key in keys if (spawner := key.removesuffix(ROOM)) != key}


def _reopen_subagents(reopening: Reopening, run: Run) -> None:
    """Reopens the run's own subagents. One that failed stays so if a step has gone on from that failure."""
    notes = {node.name for node in reopening.forgotten.values()}
    for name, node in run.root.children.items():
        if not is_subagent(node) or name in reopening.afresh:
            continue
        order = run.root.children[f"{name}+order"].noted
        is_heeded = order.get("may_fail") or order["mode"] == "warm" or f"{name}+joined" in run.root.children
        if is_cut_off(node) or (node.status != "completed" and (name + FOLLOWS in notes or not is_heeded)):
            reopening.subagent(node)


def _vars_without(afresh: tuple[str, ...], records: Sequence[Record]) -> dict[str, Json]:
    """The run's variables, had those steps never assigned any. An assignment is followed by the end of its step."""
    standing: list[tuple[str, Assigned]] = []
    latest: Assigned | None = None
    for record in records:
        match event := record.event:
            case Assigned():
                latest = event
            case StepEnded(key) if latest:
                standing.append((f"{key}/", latest))
                latest = None
            case Retried():
                standing = [each for each in standing if not each[0].startswith(_prefixes(event))]
    variables: dict[str, Json] = {}
    for key, each in standing:
        if not key.startswith(afresh):
            variables[each.name] = assigned(variables.get(each.name), each)
    return variables


def _prefixes(retried: Retried) -> tuple[str, ...]:
    return tuple(f"{key}/" for key in retried.reopened.afresh)


def _changes(records: Sequence[Record]) -> Iterator[Keyed]:
    """The effects that changed something. Of those that were made twice at one key, the later."""
    asked: dict[str, Work | Inline] = {}
    made: dict[str, Work | Inline] = {}
    for record in records:
        match event := record.event:
            case Requested(key, effect) if not isinstance(effect, effects.Wait):
                asked[key] = effect
            case Resolved(key, outcome) if action := asked.pop(key, None):
                was_made = isinstance(outcome, outcomes.Done | outcomes.PeerTask) or outcome.fate == "known"
                if was_made and action.is_a_change(outcome):
                    made[key] = action
            case Retried():
                made = {key: each for key, each in made.items() if not key.startswith(_prefixes(event))}
    return iter(made.items())


def _is_worth_telling(effect: Work | Inline, start: str | None) -> bool:
    """Whether to list a repeat. A task for a peer counts once, and not at all if it is sent again only for failing."""
    return not isinstance(effect, effects.CallPeer) or (effect.op == "send" and start is not None)


def _in_doubt(run: Run, records: Sequence[Record], again: Sequence[object], afresh: tuple[str, ...]) -> Iterator[Keyed]:
    if not run.unanswered:
        return
    recorded = (record.event.outcome for record in records if isinstance(record.event, Resolved))
    tools = {(tool.server, tool.name): tool for each in recorded if isinstance(each, Catalogue) for tool in each.tools}
    repeated = {effect.idempotency_key for effect in again if isinstance(effect, Call)}
    for idempotency_key, (key, call) in run.unanswered.items():
        tool = tools.get((call.server, call.tool)) if isinstance(call, CallTool) else None
        if tool and tool.read_only:
            continue
        is_safe = call.repeatable or (tool is not None and tool.idempotent)
        is_followed = isinstance(call, effects.CallPeer) and call.op != "send"
        if key.startswith(afresh) or (idempotency_key in repeated and not (is_safe or is_followed)):
            yield key, call


def definition_in(records: Sequence[Record]) -> Defined:
    """The definition that a run follows: that of its latest retry, or else the one that it began with."""
    retried = (each.event.defined for each in reversed(records) if isinstance(each.event, Retried))
    defined = next(retried, records[0].event)
    assert isinstance(defined, Defined)
    return defined
