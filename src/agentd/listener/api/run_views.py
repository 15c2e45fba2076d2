"""A run as the clients draw it: its graph with each step's state, its timeline, and its subagents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agentd.base.effects import AskModel, Sleep
from agentd.base.events import Defined, Record, Reopened, Requested, Resolved, Retried, Steered, StepEnded, StepStarted
from agentd.base.messages import User
from agentd.base.outcomes import Reply
from agentd.base.text import clip
from agentd.base.values import as_text
from agentd.journal.summary import RunSummary
from agentd.runtime.control.timeline import key_of, tell
from agentd.runtime.runs.summaries import timestamp
from agentd.runtime.runs.views import Body, Parent, StepView, SubagentMessage, SubagentView, TimelineLine
from agentd.workflow.definition import recorded
from agentd.workflow.mermaid import edge_label
from agentd.workflow.retrying import definition_in
from agentd.workflow.state import SUBAGENT_KINDS, WARM
from agentd.workflow.step import Graph

Path = tuple[str, ...]
"""A step's place in its definition. Every pass of a loop has the same."""

_LONGEST_TEXT = 2000
_MESSAGES_SHOWN = 50


@dataclass
class _Tally:
    """What a step has done so far, over all its passes."""

    ends: dict[str, StepEnded] = field(default_factory=dict)
    """By key, the latest last."""
    open: dict[str, float] = field(default_factory=dict)
    is_waiting: bool = False
    seconds: float = 0
    tokens: int = 0


def graph(summary: RunSummary, records: Sequence[Record], now: float) -> list[StepView]:
    """The steps, parents first. Those in a body sum up all its passes."""
    if not records or not isinstance(records[0].event, Defined):
        return []
    workflow, tallies = recorded(definition_in(records).workflow), defaultdict[Path, _Tally](_Tally)
    for record in records:
        match event := record.event:
            case StepStarted() | StepEnded() if path := dict(_steps_over(workflow, event.key)).get(event.key):
                tally = tallies[path]
                if isinstance(event, StepStarted):
                    tally.open[event.key] = record.at
                else:
                    tally.seconds += record.at - tally.open.pop(event.key, record.at)
                    tally.ends.pop(event.key, None)
                    tally.ends[event.key] = event
            case Reopened() | Retried():
                _reopen(workflow, tallies, _reopened_by(event), record.at)
            case Resolved(key, Reply(usage=usage)):
                for _, path in _steps_over(workflow, key):
                    tallies[path].tokens += usage.total_tokens
    for key, wait in summary.waits.items():
        if isinstance(wait, Sleep) and wait.is_timeout:
            continue
        for _, path in _steps_over(workflow, key):
            tallies[path].is_waiting = True
    return _drawn(workflow, (), tallies, now)


def _reopened_by(event: Reopened | Retried) -> Reopened:
    return event.reopened if isinstance(event, Retried) else event


def _reopen(workflow: Graph, tallies: dict[Path, _Tally], event: Reopened, at: float) -> None:
    resumed = set(event.resumed)
    for key in (*event.resumed, *event.forgotten):
        if path := dict(_steps_over(workflow, key)).get(key):
            tallies[path].ends.pop(key, None)
            if key in resumed:
                tallies[path].open[key] = at
    if afresh := tuple(f"{key}/" for key in event.afresh):
        for tally in tallies.values():
            tally.ends = {key: end for key, end in tally.ends.items() if not f"{key}/".startswith(afresh)}


def _steps_over(graph: Graph, key: str) -> Iterator[tuple[str, Path]]:
    """The key and the path of each step that a key lies in, outermost first."""
    names, path, at = key.split("/"), Path(), 0
    while at < len(names) and (step := graph.steps.get(names[at])):
        path = (*path, names[at])
        yield "/".join(names[: at + 1]), path
        at += 1
        if at < len(names) and names[at].startswith("#"):  # An attempt.
            at += 1
        inner = (each for each in step.bodies() if each.place in (("body",), ("branches", *names[at : at + 1])))
        if (nested := next(inner, None)) is None:
            return
        graph, path, at = nested.graph, (*path, nested.place[-1]), at + 1


def _drawn(graph: Graph, path: Path, tallies: dict[Path, _Tally], now: float) -> list[StepView]:
    layers, steps = dict[str, int](), []
    for name in graph.order:
        step, tally, parents = graph.steps[name], tallies[*path, name], graph.parents[name]
        layers[name] = max((layers[parent] + 1 for parent in parents), default=0)
        end, under_way = next(reversed(tally.ends.values()), None), "waiting" if tally.is_waiting else "running"
        bodies = {each.place[-1]: each.graph for each in step.bodies()}
        steps.append(
            StepView(
                id=name,
                kind=step.kind,
                description=step.description,
                layer=layers[name],
                parents=[Parent(parent, edge_label(graph, parent, name)) for parent in parents],
                state=under_way if tally.open else end.status if end else "pending",
                passes=len(tally.ends),
                seconds=round(tally.seconds + sum(now - since for since in tally.open.values()), 3),
                tokens=tally.tokens,
                output=clip(as_text(end.output), _LONGEST_TEXT) if end and end.output is not None else None,
                error=end.error if end and end.error else None,
                bodies=[
                    Body(label, _drawn(body, (*path, name, label), tallies, now)) for label, body in bodies.items()
                ],
            )
        )
    return steps


def timeline(run: str, records: Sequence[Record], first: int) -> list[TimelineLine]:
    return [
        TimelineLine(
            seq, timestamp(record.at), key_of(record.event), line.status, clip(line.in_local_time(), _LONGEST_TEXT)
        )
        for seq, record in enumerate(records, first)
        for line in tell(run, record)
    ]


def subagents(summary: RunSummary, records: Sequence[Record]) -> list[SubagentView]:
    found: dict[str, SubagentView] = {}
    busy: set[str] = set()
    for record in records:
        event = record.event
        owner = found.get(getattr(event, "key", "").rpartition("/")[0])
        match event:
            case StepStarted(key, kind) if kind in SUBAGENT_KINDS:
                found[key] = SubagentView(
                    summary.id, summary.workflow, key, warm=kind == WARM, started=timestamp(record.at)
                )
            case Requested(key, AskModel(messages)) if owner:
                told = (each.text for each in messages if isinstance(each, User))
                owner.messages += [SubagentMessage("to", clip(text, _LONGEST_TEXT)) for text in told]
                busy.add(owner.key)
            case Resolved(key, Reply(message, usage)) if owner:
                owner.tokens += usage.total_tokens
                if message.text.strip():
                    owner.messages.append(SubagentMessage("from", clip(message.text, _LONGEST_TEXT)))
                if not message.calls:
                    busy.discard(owner.key)
            case Reopened() | Retried():
                for key in found.keys() & _reopened_by(event).resumed:
                    found[key].state, found[key].error = "running", None
            case Steered(key, by, None) if key in found:
                found[key].error = f"killed by {by}"
            case StepEnded(key, status) if key in found:
                found[key].state = status
                found[key].error = event.error or found[key].error
    begun = [each for each in found.values() if each.messages]
    for each in begun:
        if each.state == "running" and each.warm and each.key not in busy:
            each.state = "idle"
        each.instruction = each.messages[0].text
        each.messages = each.messages[-_MESSAGES_SHOWN:]
    return begun
