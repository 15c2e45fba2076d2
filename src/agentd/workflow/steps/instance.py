"""Steps that act on the instance's other runs. Each happens exactly once."""

from collections.abc import Iterator
from typing import Literal

from agentd.base.effects import AwaitRun, CancelRun, Emit, SendSignal, StartRun
from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.config.fields import Count, Word, required, setting
from agentd.workflow.context import Context, StepFailed
from agentd.workflow.fields import AnyTemplate, TextTemplate
from agentd.workflow.node import TIMEOUT
from agentd.workflow.step import Mention, Step, step_kind
from agentd.workflow.templates import Scope


@step_kind("workflow")
class RunWorkflow(Step):
    """Starts a run of a workflow, at its `manual` start or else its first.

    An `async` run that fails makes a job fail, unless a `join` took its result or `on_error` is `continue`.
    A `detached` one never does.
    """

    keeps_progress = True

    name: Word = required("The workflow.")
    inputs: AnyTemplate = setting({}, "Its inputs.")
    mode: Literal["sync", "async", "detached"] = setting(
        "sync", "`sync` waits, and ends as that run does. The others output the run's id at once, for `join`."
    )

    async def run(self, cx: Context, scope: Scope) -> Json:
        inputs = self.inputs.render(scope)
        if self.mode != "sync":
            may_fail = self.mode == "detached" or self.on_error == "continue"
            return await cx.inline(StartRun(self.name, inputs, may_fail=may_fail))
        run = await cx.inline(StartRun(self.name, inputs, owned=True))
        return await _output_of(self, cx, "join", AwaitRun(run, owned=True))

    def mentions(self) -> Iterator[Mention]:
        yield ("name",), "workflow", self.name


@step_kind("join")
class Join(Step):
    """Waits for runs or subagents, and outputs their outputs in order. It fails if any of them does not complete.

    With `min` or `partials`, one that has not ended gives `null`, and goes on. One that failed gives `{status, error}`.
    """

    keeps_progress = True

    handles: AnyTemplate = required("A list of the ids that `async` `workflow` and `subagent` steps give.")
    min: Count | None = setting(None, "Ends once this many have completed, and fails only once that cannot be.")
    partials: bool = setting(False, "At its `timeout`, it does not fail, but outputs what it has.")

    @property
    def times_itself(self) -> bool:
        return self.partials

    async def run(self, cx: Context, scope: Scope) -> Json:
        handles = cx.remember("handles", lambda: self.handles.render(scope))
        runs = handles if isinstance(handles, list) else [handles]
        if not all(isinstance(run, str) for run in runs):
            raise StepFailed("handles must be a list of run ids or subagent ids")
        if self.min or self.partials:
            return await self._enough_of(cx, runs)
        return [await self._one(cx, place, run) for place, run in enumerate(runs)]

    async def _one(self, cx: Context, place: int, run: str) -> Json:
        if subagent := cx.frame.subagents.members.get(run):
            return await subagent.join(cx)
        return await _output_of(self, cx, str(place), AwaitRun(run))

    async def _enough_of(self, cx: Context, runs: list[str]) -> list[Json]:
        results: list[Json] = [None] * len(runs)
        wanted = self.min or len(runs)
        if (may_fail := len(runs) - wanted) < 0:
            raise StepFailed(f"min is {wanted:,}, and there are only {len(runs):,} handles")
        with cx.group() as group:
            for place, run in enumerate(runs):
                group.start(str(place), self._one(cx, place, run))
            if self.partials and self.timeout:
                group.start(TIMEOUT, cx.sleep(TIMEOUT, self.timeout, is_timeout=True))
            while wanted and (task := await group.next()).name != TIMEOUT:
                try:
                    results[int(task.name)] = task.result()
                    wanted -= 1
                except StepFailed as failure:
                    if not may_fail:
                        raise
                    may_fail -= 1
                    results[int(task.name)] = {"status": failure.status, "error": str(failure)}
        return results

    def problems(self) -> Iterator[tuple[str, str]]:
        if self.partials and self.timeout is None:
            yield "partials", "would do nothing without a timeout."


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


@step_kind("emit")
class EmitEvent(Step):
    """Raises the event `emit`, on which an `event` start can fire. Outputs `{runs}`, those that it started."""

    note: TextTemplate = setting("", "A line for people, which `agentd runs show` gives.")
    value: AnyTemplate | None = setting(None, "Data for the runs that it starts.")
    audit: AnyTemplate = setting(
        False, "Also adds an entry to the audit trail: `true`, to name it after the step, or its name."
    )

    async def run(self, cx: Context, scope: Scope) -> Json:
        audit, value = self.audit.render(scope), self.value and self.value.render(scope)
        name = cx.step_key if audit is True else as_text(audit) if audit else ""
        return await cx.inline(Emit(cx.step_key, self.note.text(scope), value, name))


@step_kind("workflow.cancel")
class Cancel(Step):
    """Cancels a run. Outputs `{cancelled}`, which is false if it had already ended."""

    run_: TextTemplate = required("The run's id.", alias="run")
    reason: TextTemplate = setting("", "Why. It is added to that run's error.")

    async def run(self, cx: Context, scope: Scope) -> Json:
        return await cx.inline(CancelRun(self.run_.text(scope), clip(self.reason.text(scope), 500)))
