"""Steps that hold graphs of their own. A body's result is the output of its last step."""

import re
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Annotated

from agentd.base.values import Json
from agentd.config.fields import Count, Section, required, section, setting
from agentd.workflow.cel import Expression
from agentd.workflow.checks import NAMES
from agentd.workflow.computing import RESULT, holds, rendered
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, Id, expression
from agentd.workflow.graph import Walk, run_body
from agentd.workflow.step import Graph, Nested, Step, check_output, step_kind
from agentd.workflow.steps.data import MAX_ITEMS, items_of
from agentd.workflow.templates import Scope


class Batch(Section):
    """How items are worked through."""

    parallel: Count = setting(1, "How many items to work on at once.", le=256)


@step_kind("foreach")
class Foreach(Step):
    """Runs a body for each item, and outputs the results in order. The body sees `item` and `index`.

    With `on_error: continue`, a failed item does not stop the rest, and its result is `{status, error}`.
    """

    keeps_progress = True

    over: AnyTemplate = required("The list.")
    body: Graph = required("The steps for one item.")
    as_: str = setting("item", "Another name for `item`, which a body inside this one can still read.", alias="as")
    batch: Batch = section()

    async def run(self, cx: Context, scope: Scope) -> Json:
        over = await rendered(cx, RESULT, self.over, scope) if cx.is_new("over") else None
        items = cx.remember("over", lambda: items_of(over))
        passes = (
            partial(run_body, cx.child(str(index)), self.body, {**scope, "item": item, self.as_: item, "index": index})
            for index, item in enumerate(items)
        )
        if self.on_error == "fail":
            return await cx.gather((each() for each in passes), self.batch.parallel)
        results = await cx.gather(map(_result_or_failure, passes), self.batch.parallel)
        if not (failures := [each for each in results if isinstance(each, StepFailed)]):
            return results
        output = [{"status": it.status, "error": str(it)} if isinstance(it, StepFailed) else it for it in results]
        check_output(output)
        message = f"{len(failures):,} of {len(results):,} items failed. The first: {failures[0]}"
        raise StepFailed(message, failures[0].status, output, any(each.final for each in failures))

    def bodies(self) -> Iterator[Nested]:
        yield Nested(("body",), self.body, ("item", "index", self.as_))

    def problems(self) -> Iterator[tuple[str, str]]:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.as_, re.ASCII) or self.as_ in {*NAMES, "index"}:
            yield "as", f"{self.as_!r} is taken, or is not a name. Use letters, digits and _."


async def _result_or_failure(body: Callable[[], Awaitable[Json]]) -> Json | StepFailed:
    try:
        return await body()
    except StepFailed as failure:
        return failure


@step_kind("iterate")
class Iterate(Step):
    """Runs a body again and again, and outputs its last result.

    The body and the conditions see `index`, from 0, and `last`, the latest result (`null` before the first).
    """

    keeps_progress = True

    body: Graph = required("The steps for one pass.")
    while_: Annotated[Expression, *expression("index", "last")] | None = setting(
        None, "Checked before each pass.", alias="while"
    )
    until: Annotated[Expression, *expression("index", "last")] | None = setting(
        None, "Checked after each pass. It can also read the body's steps."
    )
    max_iterations: Count = setting(
        100, "The most passes. The step fails if `while` or `until` would have it go on after these.", le=MAX_ITEMS
    )

    async def run(self, cx: Context, scope: Scope) -> Json:
        last = None
        for index in range(self.max_iterations):
            inner = {**scope, "index": index, "last": last}
            if self.while_ and not await _holds(cx, f"while{index}", self.while_, inner):
                return last
            walk = Walk(cx.child(str(index)), self.body, inner)
            await walk.run()
            last = walk.result()
            if self.until and await _holds(cx, f"until{index}", self.until, walk.scope | {"last": last}):
                return last
        beyond = {**scope, "index": self.max_iterations, "last": last}
        if self.while_ and not await _holds(cx, f"while{self.max_iterations}", self.while_, beyond):
            return last
        if self.until or self.while_:
            unmet = f"until ({self.until}) is still false" if self.until else f"while ({self.while_}) is still true"
            raise StepFailed(f"it reached max_iterations ({self.max_iterations:,}), and {unmet}", output=last)
        return last

    def bodies(self) -> Iterator[Nested]:
        yield Nested(("body",), self.body, ("index", "last"))


async def _holds(cx: Context, name: str, condition: Expression, scope: Scope) -> bool:
    verdict = cx.is_new(name) and await holds(cx, name + RESULT, condition, {**scope, "vars": cx.run.vars})
    return cx.remember(name, lambda: verdict)


class Branching(Step):
    """The base of the steps that run several named bodies."""

    keeps_progress = True

    branches: dict[Id, Graph] = required("The bodies, by name.", min_length=1)

    def bodies(self) -> Iterator[Nested]:
        return (Nested(("branches", name), graph) for name, graph in self.branches.items())


@step_kind("parallel")
class Parallel(Branching):
    """Runs its branches together, and outputs their results by name. If one fails, the rest are cancelled."""

    async def run(self, cx: Context, scope: Scope) -> Json:
        bodies = (run_body(cx.child(name), graph, scope) for name, graph in self.branches.items())
        return dict(zip(self.branches, await cx.gather(bodies, len(self.branches)), strict=True))


@step_kind("race")
class Race(Branching):
    """Outputs `{winner, output}` for the first branch to succeed, and cancels the rest. It fails if all do."""

    async def run(self, cx: Context, scope: Scope) -> Json:
        failures: dict[str, StepFailed] = {}
        with cx.group() as group:
            for name, graph in self.branches.items():
                group.start(name, run_body(cx.child(name), graph, scope))
            while group:
                task = await group.next()
                try:
                    return {"winner": task.name, "output": task.result()}
                except StepFailed as failure:
                    failures[task.name] = failure
        causes = "; ".join(str(failures[name]) for name in self.branches)
        raise StepFailed(f"every branch failed: {causes}", final=any(each.final for each in failures.values()))
