"""Running a graph of steps, each as soon as its dependencies allow."""

from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agentd.base.events import StepEnded
from agentd.base.values import Json
from agentd.workflow.agent.spawning import agent_for
from agentd.workflow.agent.subagents import Subagents, output_of
from agentd.workflow.ambient import reads_of
from agentd.workflow.attempts import run_step
from agentd.workflow.calling import minding_doubt
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.finishing import Finishing
from agentd.workflow.step import Graph, Step
from agentd.workflow.steps.flow import REASON, Finish, Switch
from agentd.workflow.steps.starts import Start
from agentd.workflow.tasks import Change
from agentd.workflow.templates import Scope

if TYPE_CHECKING:
    from agentd.workflow.definition import Workflow


async def run_workflow(cx: Context, workflow: "Workflow") -> Json:
    started = cx.run.started
    scope = {
        "inputs": started.inputs,
        "config": cx.run.config.vars,
        "run": {
            "id": cx.run.id,
            "workflow": workflow.name,
            "start": started.start,
            "principal": started.principal or None,
            "conversation": started.conversation or None,
        },
    }
    return await minding_doubt(cx, _to_its_finish(cx, Walk(cx, workflow, scope | {"steps": {}})))


async def _to_its_finish(cx: Context, walk: "Walk") -> Json:
    with Subagents(cx, agent_for) as cx.frame.subagents:
        cx.frame.subagents.recall()
        await walk.run()
        if walk.finish is None:
            raise StepFailed("no step is left to take, and no finish step was reached", "stalled")
        for subagent, end in await cx.frame.subagents.uncollected(wait=True):
            if not (subagent.order.may_fail or subagent.is_joined):
                output_of(end)
    return walk.result()


async def run_body(cx: Context, body: Graph, scope: Scope) -> Json:
    walk = Walk(cx, body, scope)
    await walk.run()
    return walk.result()


class Walk:
    """One pass over a graph.

    Once a `finish` has run, `Finishing` says which steps may begin and which waits go on. Other steps that are under
    way run to their end.
    """

    def __init__(self, cx: Context, graph: Graph, outer: Scope) -> None:
        self._cx = cx
        self._graph = graph
        self._group = cx.group()
        self._finishes_in_line: list[str] = []
        self._line_moved = Change(cx.frame.scheduler)
        self._ended: dict[str, StepEnded] = {}
        self._views: dict[str, Json] = {}
        self.scope = {**outer, "steps": ChainMap(self._views, outer["steps"])}
        done = (name for name, node in cx.node.children.items() if _status(node.last) == "completed")
        self.finish = next((Finishing(graph, name) for name in done if isinstance(graph.steps.get(name), Finish)), None)

    async def run(self) -> None:
        graph = self._graph
        blockers = {name: len(parents) for name, parents in graph.parents.items()}
        ready = [name for name, count in blockers.items() if not count]
        with self._group as group:
            while True:
                for name in sorted(ready, key=lambda name: _rank(graph.steps[name])):
                    if self._is_wanted(name) or not self._cx.is_new(name):
                        group.start(name, self._take(name))
                if self.finish is not None:
                    self._give_up_waits(ready)
                if not group:
                    break
                task = await group.next()
                self._note(task.name, task.result())
                ready = []
                for child in graph.children[task.name]:
                    blockers[child] -= 1
                    if not blockers[child]:
                        ready.append(child)
        if self.finish is not None:
            self._record_steps_cut_off(self.finish)

    def result(self) -> Json:
        """What `finish` gave, or else the output of the last step that was not pruned."""
        if self.finish is None:
            ends = (self._ended[name] for name in reversed(self._graph.order))
            return next((end.output for end in ends if end.status != "pruned"), None)
        name, status = self.finish.name, self.finish.step.status
        end = self._cx.child(name).node.last
        assert isinstance(end, StepEnded)
        if status != "completed":
            reason = self._cx.child(name + REASON).node.noted
            raise StepFailed(
                f"step {name} finished as {status}" + (f": {reason}" if reason else ""), status, end.output
            )
        return end.output

    def results_of_last_steps(self) -> Json:
        """As `result`, but a graph that ends in several steps gives a map of their outputs, by id."""
        last = [name for name, children in self._graph.children.items() if not children]
        if self.finish is not None or len(last) == 1:
            return self.result()
        return {name: self._ended[name].output for name in last if self._ended[name].status != "pruned"}

    async def _take(self, name: str) -> StepEnded:
        cx = self._cx.child(name)
        if cx.node.last is None and self._is_pruned(name):
            cx.record(StepEnded(cx.node.key, "pruned"))
        step = self._graph.steps[name]
        if not isinstance(step, Finish):
            return await run_step(cx, step, self.scope)
        with self._in_line(name, step):
            while self._finishes_in_line[:1] not in ([], [name]):
                await self._line_moved.wait()
            end = await run_step(cx, step, self.scope | {"#parents": self._graph.parents[name]})
        if end.status == "completed":
            self.finish = self.finish or Finishing(self._graph, name)
            self._give_up_waits(list(self._group.running))  # At once, so that no crash can come between the two.
        return end

    @contextmanager
    def _in_line(self, name: str, step: Finish) -> Iterator[None]:
        """A `finish` that stops to read memory is not overtaken by one that was reached after it."""
        if not (self._finishes_in_line or step.ambient_reads or (step.when and reads_of([step.when]))):
            yield
            return
        self._finishes_in_line.append(name)
        try:
            yield
        finally:
            self._finishes_in_line.remove(name)
            self._line_moved.announce()

    def _note(self, name: str, end: StepEnded) -> None:
        step, failed = self._graph.steps[name], end.status not in ("completed", "skipped", "pruned")
        if failed and step.on_error == "fail":
            assert end.status not in ("skipped", "pruned")
            where = "" if end.error.startswith("step ") or self._cx.run.config.is_bare else f"step {end.key}: "
            raise StepFailed(where + end.error, end.status, end.output, end.final)
        self._ended[name] = end
        view: dict[str, Json] = {"status": end.status, "error": end.error or None}
        self._views[name] = view
        if end.status == "completed" or end.output is not None:
            view["output"] = end.output
        if step.cache:
            view["cached"] = end.cached

    def _is_wanted(self, name: str) -> bool:
        """Pruning goes on after a `finish`, since a side branch may join one that was not taken."""
        if self.finish is None or self._is_pruned(name):
            return True
        return self.finish.goes_on(name, was_pruned=lambda parent: self._ended[parent].status == "pruned")

    def _give_up_waits(self, names: list[str]) -> None:
        for name in names:
            if name in self._group.running and self._graph.steps[name].only_waits and self._is_given_up(name):
                self._group.cancel([name])

    def _is_given_up(self, wait: str) -> bool:
        """The choice is recorded, so that a resume can tell a wait given up here from one cancelled from outside."""
        status = _status(self._cx.child(wait).node.last)
        if status not in (None, "cancelled"):
            return False
        return self._cx.remember(f"{wait}+dropped", lambda: status == "cancelled" or not self._is_wanted(wait))

    def _record_steps_cut_off(self, finish: Finishing) -> None:
        for name in self._graph.order:
            if self._cx.is_new(name):
                why = "" if finish.is_meant_to_skip(name) else f"it never ran, since {finish.name} was reached first"
                self._cx.record(StepEnded(self._cx.child(name).node.key, "pruned", error=why))

    def _is_pruned(self, name: str) -> bool:
        graph = self._graph
        if isinstance(graph.steps[name], Start):
            return name != self._cx.run.started.start
        live = [parent for parent in graph.parents[name] if self._ended[parent].status != "pruned"]
        passed_over = [parent for parent in live if self._passes_over(parent, name)]
        live = [parent for parent in live if parent not in passed_over]
        if any(name in graph.steps[parent].targets() for parent in live):
            return False
        # A target that was passed over still runs if the branch that was taken leads to it.
        rejoined = all(any(graph.is_upstream(switch, of=parent) for parent in live) for switch in passed_over)
        return bool(graph.parents[name]) and not (live and rejoined)

    def _passes_over(self, parent: str, name: str) -> bool:
        step, end = self._graph.steps[parent], self._ended[parent]
        if not isinstance(step, Switch) or name not in step.targets():
            return False
        return name != (step.choose(end.output) if end.status == "completed" else step.default)


def _rank(step: Step) -> int:
    """Of steps that are ready together, a `finish` goes last, and one with no `when` after one that has."""
    if not isinstance(step, Finish):
        return 0
    return 1 if step.when else 2


def _status(event: object) -> str | None:
    return event.status if isinstance(event, StepEnded) else None
