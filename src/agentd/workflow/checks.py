"""What is wrong with a workflow as a whole, found before it ever runs."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from graphlib import CycleError

from pydantic import BaseModel

from agentd.base.errors import suggest
from agentd.base.values import Json
from agentd.workflow.ambient import AMBIENT, ambient_problems
from agentd.workflow.cel import Expression
from agentd.workflow.definition import Workflow
from agentd.workflow.fields import NAMES
from agentd.workflow.filling import data_templates, unfilled_templates
from agentd.workflow.http_checks import request_problems
from agentd.workflow.step import Graph, Step, templated
from agentd.workflow.steps.calls import Http
from agentd.workflow.steps.flow import Finish
from agentd.workflow.steps.models import ModelStep, SubagentStep
from agentd.workflow.steps.starts import Start
from agentd.workflow.templates import MISSING, Lookup, Template

Place = tuple[str | int, ...]
Problem = tuple[Place, str]
Sees = Callable[[str], bool]
"""Whether a step of that id is sure to have ended."""

_STEP_FIELDS = "output", "status", "error", "cached"
_RUN_FIELDS = "id", "workflow", "start", "principal", "conversation"
_CACHEABLE_CALLS = "mcp.tool", "tool", "mcp.resource", "http", "a2a.delegate"


def check(
    workflow: Workflow,
    servers: Collection[str] | None,
    workflows: Collection[str],
    config: Json,
    peers: Collection[str] | None = None,
    skills: Collection[str] | None = None,
) -> Iterator[Problem]:
    steps = workflow.steps.values()
    if not any(isinstance(step, Start) for step in steps):
        yield ("steps",), "has no start. Add a step such as {kind: once} or {kind: manual}."
    if not any(isinstance(step, Finish) for step in steps):
        yield ("steps",), "has no finish step."
    yield from unfilled_templates(workflow)
    if key := workflow.concurrency.key:
        problems = _check_uses(key, frozenset({"config"}), lambda _: False, config)
        yield from ((("concurrency", "key"), problem) for problem in problems)
    yield from _check_graph(workflow, (), NAMES, lambda _: False, config)
    for place, step in workflow.walk():
        yield from (((*place, field), message) for field, message in step.problems())
        if step.cache and (why := _why_uncacheable(step)):
            yield (*place, "cache"), why
        if isinstance(step, Http):
            yield from (((*place, *field), message) for field, message in request_problems(step, config))
        for field, noun, name in step.mentions():
            known = {"server": servers, "workflow": workflows, "peer": peers, "skill": skills}[noun]
            if known is not None and name not in known:
                yield (*place, *field), f"no {noun} is named {name!r}. {suggest(name, known)}"


def _why_uncacheable(step: Step) -> str | None:
    """An output cannot stand in for a wait, for a person's decision, or for what a step does to its own run."""
    if isinstance(step, SubagentStep) and (step.mode != "sync" or step.to):
        return "is only for a sync subagent, since any other outlives its step."
    if isinstance(step, ModelStep) or step.kind in _CACHEABLE_CALLS:
        return None
    advice = " Put it on a step within." if step.keeps_progress else ""
    return f"is only for a step that calls a model, and for {', '.join(_CACHEABLE_CALLS)}.{advice}"


def _check_graph(graph: Graph, at: Place, names: frozenset[str], outer: Sees, config: Json) -> Iterator[Problem]:
    for name in graph.steps:
        yield from (((*at, "steps", name, *field), text) for field, text in _check_links(graph, name, nested=bool(at)))
    try:
        order = graph.order
    except CycleError as error:
        yield (*at, "steps", error.args[1][0]), f"these steps form a cycle: {' -> '.join(error.args[1])}."
        return
    for name in order:
        step, place = graph.steps[name], (*at, "steps", name)

        def sees(other: str, name: str = name) -> bool:
            return graph.is_upstream(other, of=name) if other in graph.steps else outer(other)

        readable = frozenset({"config"}) if isinstance(step, Start) else names
        ambient = frozenset() if isinstance(step, Start) else AMBIENT
        for field, value in templated(step):
            visible = partial(_sees_body, step, sees) if field == ("until",) else sees
            problems = [*_check_uses(value, readable | ambient, visible, config)] or ambient_problems(value, names)
            yield from (((*place, *field), text) for text in problems)
        for key, schema in data_templates(step):
            yield from (((*place, *key), text) for text in _check_uses(schema, readable, sees, config))
        for nested in step.bodies():
            yield from _check_graph(nested.graph, (*place, *nested.place), names | set(nested.names), sees, config)


def _sees_body(step: Step, sees: Sees, other: str) -> bool:
    """`until` is judged after a pass, so it can read the steps of the body too."""
    return sees(other) or any(other in nested.graph.steps for nested in step.bodies())


def _check_links(graph: Graph, name: str, nested: bool) -> Iterator[Problem]:
    step = graph.steps[name]
    for field, others in (("depends_on", step.depends_on), ("cases", sorted(step.targets()))):
        for other in others:
            if other not in graph.steps:
                yield (field,), f"no step is named {other!r}. {suggest(other, graph.steps)}"
    if isinstance(step, Start):
        if nested:
            yield ("kind",), "a body cannot hold a start. Its steps with no depends_on begin it."
        elif graph.parents[name]:
            yield ("depends_on",), "a start cannot come after another step."
    elif not (nested or graph.parents[name] or step.depends_on):
        yield (), "is unreachable: it is not a start, and has no depends_on."
    for parent in graph.parents[name]:
        if isinstance(other_step := graph.steps[parent], Finish) and other_step.when is None:
            yield ("depends_on",), f"is unreachable: the run has ended at {parent}."


def check_alone(step: BaseModel, config: Json) -> Iterator[Problem]:
    """The templates of something that stands outside any graph."""
    yield from unfilled_templates(step)
    for field, value in templated(step):
        yield from ((field, message) for message in _check_uses(value, NAMES, lambda _: False, config))


def _check_uses(value: Template | Expression, names: frozenset[str], sees: Sees, config: Json) -> Iterator[str]:
    names |= value.extra
    for hole in value.holes if isinstance(value, Template) else [value]:
        if isinstance(hole, Expression):
            try:
                hole.check(names)
            except ValueError as error:
                yield str(error)
            else:
                yield from _check_steps(hole.uses.get("steps", ()), sees)
        elif isinstance(hole, Lookup):
            yield from _check_lookup(hole, names, sees, config)


def _check_lookup(lookup: Lookup, names: frozenset[str], sees: Sees, config: Json) -> Iterator[str]:
    root, first, second = (*map(str, lookup.path), None, None)[:3]
    if root not in names:
        yield f"{{{{{lookup.text}}}}} cannot read {root!r} here. {suggest(str(root), names)}"
    elif root == "steps":
        yield from _check_steps([first], sees)
        if second is not None and second not in _STEP_FIELDS:
            yield f"{{{{{lookup.text}}}}}: a step has only {', '.join(_STEP_FIELDS)}."
    elif root == "run" and first is not None and first not in _RUN_FIELDS and lookup.fallback is MISSING:
        yield f"{{{{{lookup.text}}}}}: a run has only {', '.join(_RUN_FIELDS)}."
    elif root == "config" and config is not None and first and first not in config and lookup.fallback is MISSING:
        yield f"{{{{{lookup.text}}}}}: vars has no {first!r}. {suggest(first, config)}"


def _check_steps(used: Collection[str | None], sees: Sees) -> Iterator[str]:
    for name in sorted(used, key=str):
        if name is None:
            yield "reads all of steps. Name one, as in steps.ID.output."
        elif not sees(name):
            yield f"reads the step {name!r}, which is not upstream. Check its id, or add it to depends_on."
