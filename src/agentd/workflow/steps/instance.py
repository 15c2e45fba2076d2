"""Steps that act on the instance's other runs. Each happens exactly once."""

from collections.abc import Iterator
from typing import Literal

from agentd.base.effects import AwaitRun, CancelRun, SendSignal, StartRun
from agentd.base.values import Json
from agentd.config.fields import Word, required, setting
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, TextTemplate
from agentd.workflow.step import Mention, Step, step_kind
from agentd.workflow.templates import Scope


@step_kind("workflow")
class RunWorkflow(Step):
    """Starts a run of a workflow, at its `manual` start or else its first.

    An `async` run that fails makes a job fail, unless a `join` took its result or `on_error` is `continue`.
    """

    keeps_progress = True

    name: Word = required("The workflow.")
    inputs: AnyTemplate = setting({}, "Its inputs.")
    mode: Literal["sync", "async"] = setting(
        "sync", "`sync` waits, and ends as that run does. `async` outputs the run's id at once, for `join`."
    )

    async def run(self, cx: Context, scope: Scope) -> Json:
        inputs = self.inputs.render(scope)
        if self.mode == "async":
            return await cx.inline(StartRun(self.name, inputs, may_fail=self.on_error == "continue"))
        run = await cx.inline(StartRun(self.name, inputs, owned=True))
        return await _output_of(self, cx, "join", AwaitRun(run, owned=True))

    def mentions(self) -> Iterator[Mention]:
        yield ("name",), "workflow", self.name


@step_kind("join")
class Join(Step):
    """Waits for runs or subagents, and outputs their outputs in order. It fails if any of them does not complete."""

    keeps_progress = True

    handles: AnyTemplate = required("A list of the ids that `async` `workflow` and `subagent` steps give.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        handles = cx.remember("handles", lambda: self.handles.render(scope))
        runs = handles if isinstance(handles, list) else [handles]
        if not all(isinstance(run, str) for run in runs):
            raise StepFailed("handles must be a list of run ids or subagent ids")
        subagents = cx.frame.subagents.members
        return [
            await (subagents[run].join(cx) if run in subagents else _output_of(self, cx, str(place), AwaitRun(run)))
            for place, run in enumerate(runs)
        ]


async def _output_of(step: Step, cx: Context, name: str, wait: AwaitRun) -> Json:
    if (end := await cx.await_run(name, wait, step.is_repeatable)).status != "completed":
        status = "failed" if end.status == "cancelled" else end.status
        raise StepFailed(f"the run {wait.run} ended as {end.status}: {end.error}", status, end.output, end.final)
    return end.output


@step_kind("workflow.signal")
class Signal(Step):
    """Sends a signal to one run, or to every wait and `signal` start of that name. Outputs `{runs}`, those reached."""

    name: TextTemplate = required("The signal's name.")
    payload: AnyTemplate | None = setting(None, "Its payload.")
    run_: TextTemplate | None = setting(None, "The run's id.", alias="run")

    async def run(self, cx: Context, scope: Scope) -> Json:
        payload, run = self.payload and self.payload.render(scope), self.run_.text(scope) if self.run_ else None
        return await cx.inline(SendSignal(self.name.text(scope), payload, run))


@step_kind("workflow.cancel")
class Cancel(Step):
    """Cancels a run. Outputs `{cancelled}`, which is false if it had already ended."""

    run_: TextTemplate = required("The run's id.", alias="run")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(CancelRun(self.run_.text(scope)))
