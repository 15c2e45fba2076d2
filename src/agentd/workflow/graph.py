"""Running a graph of steps, each as soon as its dependencies allow."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from agentd.base.events import StepEnded, StepStarted
from agentd.base.values import Json
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.step import Scope, Step
from agentd.workflow.tasks import Cancel


async def run_graph(cx: Context, steps: Mapping[str, Step]) -> Json:
    """Returns the output of the last step to end."""
    order = TopologicalSorter({name: step.depends_on for name, step in steps.items()})
    order.prepare()
    scope = Scope({})
    with cx.group() as group:
        while order.is_active():
            for name in order.get_ready():
                group.start(name, _run_step(cx.child(name), steps[name], scope))
            task = await group.next()
            scope.outputs[task.name] = task.result()
            order.done(task.name)
    return scope.outputs[task.name]


async def _run_step(cx: Context, step: Step, scope: Scope) -> Json:
    key = cx.node.key
    cx.record(StepStarted(key, step.kind))
    try:
        output = await step.run(cx, scope)
    except StepFailed as failure:
        cx.record(StepEnded(key, failure.status, failure.output, str(failure)))
        raise
    except Cancel:
        cx.record(StepEnded(key, "cancelled"))
        raise
    cx.record(StepEnded(key, "completed", output))
    return output
