"""Running one step: its guard, its attempts and their timeout, and the record of how it ended."""

from collections.abc import Awaitable, Callable
from functools import partial

from agentd.base.effects import AwaitRun
from agentd.base.events import StepEnded
from agentd.base.text import abridge
from agentd.base.values import Json
from agentd.workflow import caching
from agentd.workflow.ambient import reads_of, with_ambient
from agentd.workflow.calling import minding_doubt
from agentd.workflow.cel import DataError
from agentd.workflow.collecting import Collecting
from agentd.workflow.computing import WHEN, checked, holds
from agentd.workflow.context import WORTH_RETRYING, Context, StepCached, StepFailed, StepSkipped
from agentd.workflow.filling import filled_in
from agentd.workflow.node import AFRESH
from agentd.workflow.reopening import Reopening, attempts_of
from agentd.workflow.step import Instant, Step
from agentd.workflow.tasks import Cancel, suspend
from agentd.workflow.templates import Scope

_BEFORE_ATTEMPTS = WHEN, caching.KEY, caching.LOOKUP, AFRESH + WHEN, AFRESH + caching.KEY
"""How the names begin of what a step may have recorded before its first attempt."""


async def run_step(cx: Context, step: Step, scope: Scope) -> StepEnded:
    if isinstance(step, Collecting) and step.collect:
        return await run_once(cx, partial(_collected, cx, step, scope))
    return await run_once(cx, partial(_guarded, cx, step, scope))


async def run_once(cx: Context, body: Callable[[], Awaitable[Json]]) -> StepEnded:
    """Reuses the recorded end, or else runs the body and records one."""
    if isinstance(cx.node.last, StepEnded):
        await cx.await_turn()
    else:
        try:
            ending = await ending_of(cx, body())
        except Cancel:
            cx.record(StepEnded(cx.node.key, "cancelled"))
            raise
        cx.record(ending)
    end = cx.node.last  # As it was recorded, which is with any secret redacted.
    assert isinstance(end, StepEnded)
    while end.status == "cancelled":  # Whatever cancelled it before is about to do so again.
        await suspend()
    return end


async def ending_of(cx: Context, body: Awaitable[Json]) -> StepEnded:
    key = cx.node.key
    try:
        return StepEnded(key, "completed", await body)
    except StepSkipped:
        return StepEnded(key, "skipped")
    except StepCached as hit:
        return StepEnded(key, "completed", hit.output, cached=True)
    except DataError as error:
        return StepEnded(key, "failed", error=str(error))
    except StepFailed as failure:
        return StepEnded(key, failure.status, failure.output, abridge(str(failure), 2000), failure.final)


async def _collected(cx: Context, step: Collecting, scope: Scope) -> Json:
    try:
        results = await _guarded(cx, step, scope)
    except StepFailed as failure:
        if step.on_error == "continue" and isinstance(failure.output, list):
            step.write_results(cx, failure.output)
        raise
    step.write_results(cx, results)
    return results


async def _guarded(cx: Context, step: Step, scope: Scope) -> Json:
    if cx.node.last is None:
        cx.check_deadline()
        if step.when:
            seen = await with_ambient(cx, reads_of([step.when]), scope, WHEN)
            if not await holds(cx, WHEN, step.when, {**seen, "vars": cx.run.vars}):
                raise StepSkipped
    if step.cache is None or (cx.node.last is not None and cx.is_new(caching.KEY) and cx.is_new(caching.LOOKUP)):
        return await _attempts(cx, step, scope)  # One that began without a cache goes on without it.
    seen = await with_ambient(cx, reads_of([step.cache.key]), scope, caching.KEY)
    entry = await caching.look_up(cx, step, step.cache, seen)
    output = await _attempts(cx, step, scope)
    await caching.keep(cx, entry, step.cache, output)
    return output


async def _attempts(cx: Context, step: Step, scope: Scope) -> Json:
    if not _has_attempts(cx, step):
        return await _attempt(cx, step, scope)
    cx.begin(step.kind)
    end, number = await _until_done(cx, step, scope)
    if end.status == "completed":
        return end.output
    if end.status in ("skipped", "pruned"):
        raise StepSkipped
    raise StepFailed(
        end.error + (f" (after {number} attempts)" if number > 1 else ""), end.status, end.output, end.final
    )


def _has_attempts(cx: Context, step: Step) -> bool:
    """A step that is under way goes on as it began, even if its run was retried under another definition."""
    children = cx.node.children
    if children and any(child.has_begun and not name.startswith(_BEFORE_ATTEMPTS) for name, child in children.items()):
        return bool(attempts_of(cx.node))
    return step.retry is not None


async def _until_done(cx: Context, step: Step, scope: Scope) -> tuple[StepEnded, int]:
    """Returns the end of the last attempt, and its number.

    A step that `keeps_progress` has its failed attempt reopened. Any other begins a new one.
    """
    begun = attempts_of(cx.node)
    place, earlier = (int(begun[-1].name[1:]), len(begun) - 1) if begun else (1, 0)
    while True:
        attempt = cx.child(f"#{place}")
        end = await run_once(attempt, partial(_attempt, attempt, step, scope))
        number = earlier + 1 + attempt.node.retries
        if end.status not in WORTH_RETRYING or end.final or step.retry is None or number > step.retry.max:
            return end, number
        await cx.sleep(f"backoff{number}", step.retry.backoff.delay(number))
        if step.keeps_progress and not cx.run.config.restarts_steps:
            reopening = Reopening()
            reopening.attempt(attempt.node, step)
            cx.record(reopening.event(attempt.node.key))
        else:
            place, earlier = place + 1, number


async def _attempt(cx: Context, step: Step, scope: Scope) -> Json:
    if isinstance(step, Instant):
        if step.ambient_reads:
            cx.begin(step.kind)
            scope = await with_ambient(cx, step.ambient_reads, scope)
        return await filled_in(step, scope := {**scope, "vars": cx.run.vars}).run(cx, scope)
    cx.begin(step.kind)
    body = _timed(cx, step, {**scope, "vars": cx.node.vars})
    return await (body if step.is_repeatable else minding_doubt(cx, body))


async def _timed(cx: Context, step: Step, scope: Scope) -> Json:
    def cuts_a_run() -> bool:
        """What a run that it started was in the middle of cannot be seen from here, so it may be in doubt."""
        inside = (wait for key, wait in cx.run.waits.items() if key.startswith(f"{cx.node.key}/"))
        return not step.is_repeatable and any(isinstance(wait, AwaitRun) and wait.owned for wait in inside)

    if step.ambient_reads:
        scope = await with_ambient(cx, step.ambient_reads, scope)
    step = filled_in(step, scope)
    usual = cx.run.config.step_timeout
    timeout = step.timeout or (usual if usual and _does_its_own_work(step) else None)
    if timeout is None or step.times_itself:
        return await _run_and_check(cx, step, scope)
    return await cx.within(timeout, _run_and_check(cx, step, scope), cuts_a_run)


def _does_its_own_work(step: Step) -> bool:
    """Whether `limits.step_timeout` applies. A step that waits, or runs other steps, may rightly take days."""
    return not (step.only_waits or step.kind in ("workflow", "join") or any(step.bodies()))


async def _run_and_check(cx: Context, step: Step, scope: Scope) -> Json:
    return await checked(cx, step, await step.run(cx, scope))
