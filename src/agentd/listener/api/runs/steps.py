"""A run's steps as the clients draw them: the graph, one pass in detail, and where the run went wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from agentd.base import effects, events, outcomes
from agentd.base.text import clip
from agentd.base.values import as_text
from agentd.listener.api.runs.history import Pass, RunHistory, is_attempt, is_bad, keys_over
from agentd.listener.api.runs.texts import LONGEST_EXCERPT
from agentd.runtime.runs.page_views import AnyEntry, Body, CallEntry, Cause, Parent, PassInfo, StepDetail, StepView
from agentd.workflow.mermaid import edge_label
from agentd.workflow.node import WARM
from agentd.workflow.step import Graph, Step

Path = tuple[str, ...]
"""A step's place in its definition. Every pass of a loop has the same."""

_CALLS_SHOWN = 20
_ERROR_END = 200
"""An error that wraps another may have lost its middle, but it keeps at least this much of the end."""
_LEAST_NOTABLE_FIRST = "pruned", "skipped", "completed", "cancelled", "bad", "waiting", "running"


class Located(NamedTuple):
    """A step of the definition, and the key of one pass of it."""

    key: str
    path: Path
    step: Step


def steps_over(graph: Graph, key: str) -> Iterator[Located]:
    """Each step that a key lies in, outermost first."""
    names, path, at = key.split("/"), Path(), 0
    while at < len(names) and (step := graph.steps.get(names[at])):
        path = (*path, names[at])
        yield Located("/".join(names[: at + 1]), path, step)
        at += 1
        if at < len(names) and is_attempt(names[at]):
            at += 1
        inner = (each for each in step.bodies() if each.place in (("body",), ("branches", *names[at : at + 1])))
        if (nested := next(inner, None)) is None:
            return
        graph, path, at = nested.graph, (*path, nested.place[-1]), at + 1


class Steps:
    """A run's passes, grouped by the step that each is a pass of."""

    def __init__(self, history: RunHistory, workflow: Graph, entries_at: Callable[[str], list[AnyEntry]]) -> None:
        """`entries_at` gives the transcript of the pass at a key."""
        self._entries_at = entries_at
        self._history = history
        self._workflow = workflow
        self._passes = defaultdict[Path, list[Pass]](list)
        for key, taken in history.passes.items():
            if found := self._step_at(key):
                self._passes[found.path].append(taken)

    def graph(self) -> list[StepView]:
        """The steps, parents first."""
        return self._drawn(self._workflow, ())

    def detail(self, key: str, state: str | None, offset: int, limit: int) -> StepDetail | None:
        """The pass at a key, with a page of the passes in that `state`. It is `None` if no step has the key."""
        if (found := self._step_at(key)) is None:
            return None
        history, taken = self._history, self._history.passes.get(key)
        passes = [PassInfo(each.key, _label(each.key), self._state(each)) for each in self._passes[found.path]]
        wanted = [each for each in passes if state in (None, each.state)]
        calls = [each for each in self._entries_at(key) if isinstance(each, CallEntry)] if taken else []
        has_output = taken and taken.end and taken.end.output is not None
        agent = history.subagents_of_steps.get(key, key)
        return StepDetail(
            id=found.path[-1],
            kind=found.step.kind,
            description=found.step.description,
            path=list(found.path),
            key=key,
            state=self._state(taken) if taken else "pending",
            output=history.texts.excerpt(taken.end_seq, "output") if taken and has_output else None,
            error=self._error(taken) if taken else None,
            calls=calls[-_CALLS_SHOWN:],
            earlier_calls=max(0, len(calls) - _CALLS_SHOWN),
            agent=agent if agent in history.turns else None,
            retry_from=found.path[0] if taken and history.state_of(found.path[0]) != "pruned" else None,
            outcomes=dict(Counter(each.state for each in passes)),
            passes=wanted[offset : offset + limit],
            later_passes=max(0, len(wanted) - offset - limit),
        )

    def cause(self) -> Cause | None:
        """The innermost failure whose error became the run's."""
        history, ended = self._history, self._history.ended
        if ended is None or not is_bad(ended.status):
            return None
        ends = sorted((each for each in history.passes.values() if each.end), key=lambda each: each.end_seq)
        blamed = [each for each in ends if _is_blamed(each, ended.error)]
        outermost = next((each for each in reversed(blamed) if "/" not in each.key), None)
        if outermost is None:
            return None
        inside = [each for each in blamed if outermost.key in keys_over(each.key) and self._step_at(each.key)]
        named = [each for each in inside if f"step {each.key}: " in ended.error]
        failed = max(named or inside or [outermost], key=lambda each: each.key.count("/"))
        subagents = {name: step for step, name in history.subagents_of_steps.items()}
        subagent = next((each.key for each in reversed(blamed) if each.key in subagents), None)
        step = subagents.get(failed.key, failed.key)
        return Cause(step, subagent, self._failed_run_of(step))

    def _failed_run_of(self, step: str) -> str | None:
        """The other run that the step waited for last, if that did not complete."""
        awaited, failed = dict[str, str](), None
        for record in self._history.records:
            match record.event:
                case events.Requested(key, effects.AwaitRun(run)) if key.startswith(f"{step}/"):
                    awaited[key] = run
                case events.Resolved(key, outcomes.Joined(status)) if key in awaited and status != "completed":
                    failed = awaited[key]
        return None if step in self._history.turns else failed  # An agent is told of that, and goes on.

    def _step_at(self, key: str) -> Located | None:
        return next((each for each in steps_over(self._workflow, key) if each.key == key), None)

    def _failed_subagent(self, taken: Pass) -> Pass | None:
        """An async subagent fails after its step has completed. A warm one fails the step that waits for it."""
        subagent = self._history.passes.get(self._history.subagents_of_steps.get(taken.key, ""))
        has_failed = subagent and subagent.kind != WARM and subagent.end and is_bad(subagent.end.status)
        return subagent if has_failed else None

    def _state(self, taken: Pass) -> str:
        return self._history.state_of((self._failed_subagent(taken) or taken).key)

    def _error(self, taken: Pass) -> str | None:
        if (subagent := self._failed_subagent(taken)) and subagent.end:
            return f"its subagent ended as {subagent.end.status}: {subagent.end.error}"
        return (taken.end.error or None) if taken.end else None

    def _notability(self, taken: Pass) -> int:
        state = self._state(taken)
        return _LEAST_NOTABLE_FIRST.index("bad" if is_bad(state) else state)

    def _tokens(self, taken: Pass) -> int:
        keys = filter(None, (taken.key, self._history.subagents_of_steps.get(taken.key)))
        return sum(self._history.usage[key].total_tokens for key in keys)

    def _drawn(self, graph: Graph, around: Path) -> list[StepView]:
        layers, steps = dict[str, int](), []
        for name in graph.order:
            step, path, parents = graph.steps[name], (*around, name), graph.parents[name]
            layers[name] = max((layers[parent] + 1 for parent in parents), default=0)
            passes = self._passes[path]
            shown = max(reversed(passes), key=self._notability, default=None)
            output = shown.end.output if shown and shown.end else None
            steps.append(
                StepView(
                    id=name,
                    kind=step.kind,
                    description=step.description,
                    layer=layers[name],
                    parents=[Parent(parent, edge_label(graph, parent, name)) for parent in parents],
                    key=shown.key if shown else "/".join(path),
                    state=self._state(shown) if shown else "pending",
                    passes=sum(each.end is not None for each in passes),
                    outcomes=dict(Counter(map(self._state, passes))),
                    seconds=round(sum(map(self._history.seconds_of, passes)), 3),
                    tokens=sum(map(self._tokens, passes)),
                    output=None if output is None else clip(as_text(output), LONGEST_EXCERPT),
                    error=self._error(shown) if shown else None,
                    bodies=[Body(it.place[-1], self._drawn(it.graph, (*path, it.place[-1]))) for it in step.bodies()],
                )
            )
        return steps


def _is_blamed(taken: Pass, error: str) -> bool:
    """Whether a run's error tells of this pass: of its failure, or that it is a `finish` with a bad status."""
    if taken.end and is_bad(taken.end.status):
        return taken.end.error[-_ERROR_END:] in error
    return error.startswith(f"step {taken.key} finished as ")


def _label(key: str) -> str:
    """`each/3/ask` is `3`: the index that its body sees."""
    return ".".join(name for name in key.split("/")[:-1] if name.isdecimal()) or key
