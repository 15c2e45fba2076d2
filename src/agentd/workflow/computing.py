"""Working out what a step needs: on the spot if that is quick, and otherwise as a `Compute` effect.

The journal holds only that there was such an effect, and its outcome. A resume passes through the step again, and so
has the function and its argument at hand.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from agentd.base.cpu import Overrun, trial
from agentd.base.effects import Compute
from agentd.base.large import is_large, without_vetted
from agentd.base.outcomes import Done, Failure
from agentd.base.values import Json, json_or_text
from agentd.workflow.ambient import reads_of, with_ambient
from agentd.workflow.cel import DataError, Expression
from agentd.workflow.computation import Computation
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.narrowing import narrowed, selection_of
from agentd.workflow.step import Instant, Step, check_output
from agentd.workflow.templates import Hole, Lookup, Scope, Template

WHEN, RESULT, CHECK, PARSE = "+when", "+result", "+check", "+parse"
"""The names of a step's computations."""
TRIAL_SECONDS = 0.03
"""What work on little data may take on the spot, where the data's size says nothing of the time."""
_CEL_EFFORT, _JSON_EFFORT, _SCHEMA_EFFORT = 2, 4, 8


class Heavy(Exception):
    """The work is not to be done on the spot."""


class DataStep(Instant):
    """The base of the steps whose output is a function of what they read."""

    is_erratic: ClassVar[bool] = False
    """Whether it can be slow on little data."""

    @cached_property
    def effort(self) -> int:
        """How many times as long it takes to work on some data as to store it, or 0 if it only passes data on."""
        return 1

    def compute(self, scope: Scope) -> Json:
        raise NotImplementedError

    async def run(self, cx: Context, scope: Scope) -> Json:
        def is_heavy() -> bool:
            return self.effort > 0 and reads_much(self.holes, scope, self.effort)

        try:
            output = on_the_spot(cx, RESULT, lambda: self.compute(scope), is_heavy, self.is_erratic)
        except Heavy:
            return await _apart_for(cx, self, RESULT, self.checked_result, read_by(self.holes, scope))
        return await checked(cx, self, output)

    def checked_result(self, scope: Scope) -> Json:
        return self.checked(self.compute(scope))

    @cached_property
    def holes(self) -> list[Hole]:
        holes: list[Hole] = []
        for name, field in vars(self).items():
            if isinstance(field, Template):
                holes += field.holes
            elif isinstance(field, Expression) and name != "when":
                holes.append(field)
        return holes


def on_the_spot(
    cx: Context, name: str, work: Callable[[], Json], is_heavy: Callable[[], bool], is_erratic: bool = False
) -> Json:
    """Does the work, or raises `Heavy`. Work that `is_erratic` can be slow on little data, and so gets a trial."""
    if name in cx.node.children and not cx.is_new(name):
        raise Heavy
    if (planned := cx.frame.computes_apart(f"{cx.node.key}/{name}")) is not None:
        if planned:
            raise Heavy
        return work()
    if is_heavy():
        raise Heavy
    if not is_erratic:
        return work()
    with suppress(Overrun), trial(TRIAL_SECONDS):
        return work()
    raise Heavy


async def apart(cx: Context, name: str, function: Callable[[Json], Json], argument: Json) -> Json:
    """Has the runtime work the function out."""
    node = cx.child(name).node
    node.computation = Computation(function, argument)
    if cx.run.is_pending(node.key):
        cx.frame.recomputed.append(node.key)
    try:
        return (await cx.perform(name, Compute(), Done)).value
    finally:
        node.computation = None


async def _apart_for(cx: Context, step: Step, name: str, function: Callable[[Json], Json], argument: Json) -> Json:
    """An instant step has no recorded start and no timer, until it comes to this."""
    if not isinstance(step, Instant):
        return await apart(cx, name, function, argument)
    cx.begin(step.kind)
    work = apart(cx, name, function, argument)
    return await (work if step.timeout is None else cx.within(step.timeout, work))


def outcome_of(computation: Computation) -> Done | Failure:
    """Works it out in this process."""
    try:
        return Done(computation.function(computation.argument))
    except DataError as error:
        return Failure("failed", str(error))
    except StepFailed as failure:
        return Failure(failure.status, str(failure))


async def holds(cx: Context, name: str, condition: Expression, scope: Scope) -> bool:
    try:
        return bool(on_the_spot(cx, name, lambda: condition.holds(scope), lambda: reads_much([condition], scope)))
    except Heavy:
        return bool(await apart(cx, name, condition.holds, read_by([condition], scope)))


async def holds_now(cx: Context, name: str, condition: Expression, scope: Scope) -> bool:
    """Judges a condition on the variables and the memory as they are now, once for the life of the run."""
    verdict = False
    if cx.is_new(name):
        seen = await with_ambient(cx, reads_of([condition]), scope, f"+{name}")
        verdict = await holds(cx, name + RESULT, condition, {**seen, "vars": cx.run.vars})
    return cx.remember(name, lambda: verdict)


async def rendered(cx: Context, name: str, template: Template, scope: Scope) -> Json:
    """A large value comes back vetted, and so is cheap to record."""
    try:
        return on_the_spot(cx, name, lambda: template.render(scope), lambda: reads_much(template.holes, scope))
    except Heavy:
        return await apart(cx, name, template.render, read_by(template.holes, scope))


async def checked(cx: Context, step: Step, output: Json) -> Json:
    """The output, if it can be kept and fits the step's schema."""
    has_schema = step.output_schema is not None

    def is_heavy() -> bool:
        return is_large(output, _SCHEMA_EFFORT) if has_schema else is_large(without_vetted(output))

    try:
        return on_the_spot(cx, CHECK, lambda: step.checked(output), is_heavy, is_erratic=has_schema)
    except Heavy:
        return await _apart_for(cx, step, CHECK, step.checked if has_schema else _keepable, output)


async def parsed(cx: Context, text: str) -> Json:
    """The text as data if it is JSON, and otherwise as it is."""
    try:
        return on_the_spot(cx, PARSE, lambda: json_or_text(text), lambda: is_large(text, _JSON_EFFORT))
    except Heavy:
        return await apart(cx, PARSE, json_or_text, text)


def reads_much(holes: Iterable[Hole], scope: Scope, effort: int = 1) -> bool:
    """Whether these placeholders and expressions read more than should be worked on at once."""
    read: list[Json] = []
    for hole in holes:
        if isinstance(hole, Expression):
            read += hole.read_of(scope).values()
            effort = max(effort, _CEL_EFFORT)
        elif isinstance(hole, Lookup):
            with suppress(DataError):
                read.append(hole.evaluate(scope))
    return is_large(read[0] if len(read) == 1 else read, effort)


def read_by(holes: Iterable[Hole], scope: Scope) -> Scope:
    """The part of the scope that they read."""
    paths = [path for hole in holes if isinstance(hole, Expression | Lookup) for path in hole.paths]
    scope = {**scope, "vars": dict(scope["vars"])}  # The run goes on changing its own.
    part: Scope = narrowed(scope, selection_of(path for path in paths if path[0] in scope), with_names=True)
    return part


def _keepable(output: Json) -> Json:
    check_output(output)
    return output
