"""Steps that hold graphs of their own. A body's result is the output of its last step."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

from agentd.base.values import Json, canonical
from agentd.config.fields import Count, RateField, Section, required, section, setting
from agentd.workflow.ambient import ALIASES
from agentd.workflow.cel import Expression, check_unaltered
from agentd.workflow.collecting import Collecting
from agentd.workflow.computing import RESULT, Heavy, apart, holds_now, on_the_spot, read_by, reads_much, rendered
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, CountTemplate, Id, alias_problems, count_from, expression
from agentd.workflow.graph import Walk, run_body
from agentd.workflow.pacing import Pacer
from agentd.workflow.step import Graph, Nested, Step, check_output, step_kind
from agentd.workflow.steps.data import MAX_ITEMS, ItemKey, items_of
from agentd.workflow.templates import Scope

_GROUP_SIZE = 10


class Pace(Section):
    """How items are worked through."""

    size: Count = setting(1, "How many items in a row make a group. Those of one group go one after another.")
    parallel: Count = setting(1, "How many groups to work on at once.", le=256)
    rate: RateField | None = setting(None, "How many groups may begin in a period, such as `10/1m`.")


class OverItems(Collecting):
    """The base of the steps that run a body for each item of a list."""

    over: AnyTemplate = required("The list.")
    body: Graph = required("The steps for one item.")
    as_: str = setting("item", "Another name for `item`, which a body inside this one can still read.", alias="as")

    def result_of(self, walk: Walk) -> Json:
        return walk.result()

    async def work_through(self, cx: Context, scope: Scope, items: list[Json], pace: Pace) -> Json:
        scope = {**scope, ALIASES: (*scope.get(ALIASES, ()), self.as_)}
        pacer = Pacer(cx, pace.rate, pace.parallel) if pace.rate else None

        async def work_on_group(first: int) -> list[Json]:
            places = range(first, min(first + pace.size, len(items)))
            if pacer:
                await pacer.wait(first, is_finished=all(self._is_finished(cx, index) for index in places))
            return [await self._work_on(cx, scope, index, items[index]) for index in places]

        groups = await cx.gather(map(work_on_group, range(0, len(items), pace.size)), pace.parallel)
        results = [result for group in groups for result in group]
        if not (failures := [each for each in results if isinstance(each, StepFailed)]):
            return results
        output = [{"status": it.status, "error": str(it)} if isinstance(it, StepFailed) else it for it in results]
        check_output(output)
        message = f"{len(failures):,} of {len(results):,} items failed. The first: {failures[0]}"
        raise StepFailed(message, failures[0].status, output, any(each.final for each in failures))

    async def _work_on(self, cx: Context, scope: Scope, index: int, item: Json) -> Json | StepFailed:
        walk = Walk(cx.child(str(index)), self.body, {**scope, "item": item, self.as_: item, "index": index})
        try:
            await walk.run()
            return self.result_of(walk)
        except StepFailed as failure:
            if self.on_error == "fail":
                raise
            return failure

    def _is_finished(self, cx: Context, index: int) -> bool:
        begun = cx.child(str(index)).node.children
        return all(name in begun and begun[name].status is not None for name in self.body.steps)

    def bodies(self) -> Iterator[Nested]:
        yield Nested(("body",), self.body, ("item", "index", self.as_))

    def problems(self) -> Iterator[tuple[str, str]]:
        return alias_problems("as", self.as_, taken=["index"])


@step_kind("foreach")
class Foreach(OverItems):
    """Runs a body for each item, and outputs the results in order. The body sees `item` and `index`.

    With `on_error: continue`, a failed item does not stop the rest, and its result is `{status, error}`.
    """

    batch: Pace = section()

    async def run(self, cx: Context, scope: Scope) -> Json:
        over = await rendered(cx, RESULT, self.over, scope) if cx.is_new("over") else None
        return await self.work_through(cx, scope, cx.remember("over", lambda: items_of(over)), self.batch)


@step_kind("batch")
class Batch(OverItems):
    """Cuts a list into groups, and is then a `foreach` over those: the body's `item` is a list.

    A body that ends in several steps gives a map of their outputs, by id.
    """

    body: Graph = required("The steps for one group.")
    size: CountTemplate | None = setting(None, "The most items in a group. Without `by`, the default is 10.")
    by: ItemKey | None = setting(
        None, "Groups the items that are equal in this field or template, in the order in which each first comes."
    )
    parallel: Count = setting(1, "How many groups to work on at once.", le=256)
    rate: RateField | None = setting(None, "How many groups may begin in a period, such as `10/1m`.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        made = await self._grouped(cx, scope) if cx.is_new("over") else None
        pace = Pace.model_construct(size=1, parallel=self.parallel, rate=self.rate)
        return await self.work_through(cx, scope, cx.remember("over", lambda: items_of(made)), pace)

    def result_of(self, walk: Walk) -> Json:
        return walk.results_of_last_steps()

    async def _grouped(self, cx: Context, scope: Scope) -> Json:
        holes = [hole for each in (self.over, self.size, self.by) if each for hole in each.holes]
        work, is_heavy = partial(self.groups, scope), partial(reads_much, holes, scope, effort=4)
        try:
            return on_the_spot(cx, RESULT, work, is_heavy, is_erratic=self.by is not None)
        except Heavy:
            return await apart(cx, RESULT, self.groups, read_by(holes, scope))

    def groups(self, scope: Scope) -> list[list[Json]]:
        by_key: dict[bytes, list[Json]] = {}
        for index, item in enumerate(items_of(self.over.render(scope))):
            key = self.by and check_unaltered(self.by.render({**scope, "item": item, "index": index}), "by")
            by_key.setdefault(canonical(key), []).append(item)
        size = count_from(self.size, scope, "size") if self.size else MAX_ITEMS if self.by else _GROUP_SIZE
        return [items[first : first + size] for items in by_key.values() for first in range(0, len(items), size)]


@step_kind("subgraph")
class Subgraph(Step):
    """Runs a body once, so that one `when`, `timeout` or `retry` covers all of its steps.

    A body that ends in several steps gives a map of their outputs, by id.
    """

    keeps_progress = True

    body: Graph = required("The steps.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        walk = Walk(cx.child("0"), self.body, scope)
        await walk.run()
        return walk.results_of_last_steps()

    def bodies(self) -> Iterator[Nested]:
        yield Nested(("body",), self.body)


@step_kind("iterate")
class Iterate(Collecting):
    """Runs a body again and again, and outputs its last result, or with `collect`, the list of them all.

    The body and the conditions see `index`, from 0, and `last`, the latest result (`null` before the first).
    """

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
        results: list[Json] = []
        try:
            last = await self._repeat(cx, scope, results)
        except StepFailed as failure:
            if self.collect:
                failure.output = results
            raise
        return results if self.collect else last

    async def _repeat(self, cx: Context, scope: Scope, results: list[Json]) -> Json:
        """Returns the last result. With `collect`, each is also added to `results`."""
        last = None
        for index in range(self.max_iterations):
            inner = {**scope, "index": index, "last": last}
            if self.while_ and not await holds_now(cx, f"while{index}", self.while_, inner):
                return last
            walk = Walk(cx.child(str(index)), self.body, inner)
            await walk.run()
            last = walk.result()
            if self.collect:
                results.append(last)
            if self.until and await holds_now(cx, f"until{index}", self.until, walk.scope | {"last": last}):
                return last
        beyond = {**scope, "index": self.max_iterations, "last": last}
        if self.while_ and not await holds_now(cx, f"while{self.max_iterations}", self.while_, beyond):
            return last
        if self.until or self.while_:
            unmet = f"until ({self.until}) is still false" if self.until else f"while ({self.while_}) is still true"
            raise StepFailed(f"it reached max_iterations ({self.max_iterations:,}), and {unmet}", output=last)
        return last

    def bodies(self) -> Iterator[Nested]:
        yield Nested(("body",), self.body, ("index", "last"))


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
