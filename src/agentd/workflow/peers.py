"""Seeing a task at another agent through: sending it once, following it, and passing its questions to a person."""

from collections.abc import Iterator
from typing import assert_never

from msgspec.structs import replace

from agentd.base.effects import CallPeer
from agentd.base.outcomes import CallOutcome, Done, Failure, InDoubt, PeerTask, ToolOutput
from agentd.base.values import as_text
from agentd.workflow import people
from agentd.workflow.approvals import Approvals
from agentd.workflow.calling import MAX_ROUNDS, ReplayPolicy, names_from
from agentd.workflow.context import Context, StepFailed, expect


async def send(
    cx: Context, names: Iterator[str], call: CallPeer, replay_policy: ReplayPolicy, approvals: Approvals | None = None
) -> PeerTask | ToolOutput:
    """A message with no answer is looked for at the peer, and sent again only if that is safe."""
    call, what = replace(call, repeatable=replay_policy.always_repeats), f"the peer {call.peer}"
    approvals = approvals or Approvals(cx)
    while True:
        call, outcome = await approvals.attempt(names, call)
        assert isinstance(outcome, CallOutcome | PeerTask), outcome
        match outcome:
            case InDoubt() | ToolOutput(error="unknown"):
                found = await cx.attempt(next(names), replace(call, op="find"))
                if isinstance(found, PeerTask):
                    return found
                if isinstance(outcome, ToolOutput):
                    return outcome
                is_safe = isinstance(found, Done) and found.value  # The peer runs a repeated message once.
                if not (is_safe or await replay_policy.allows_repeat(cx, next(names), what, list(call.parts))):
                    return ToolOutput("agentd stopped while sending it", error="unknown")
            case PeerTask() | ToolOutput():
                return outcome
            case Failure(status, message):
                raise StepFailed(message, status)
            case _:
                assert_never(outcome)


async def delegate(
    cx: Context, name: str, call: CallPeer, replay_policy: ReplayPolicy, approvals: Approvals | None = None
) -> ToolOutput:
    names = names_from(name)
    task = await send(cx, names, call, replay_policy, approvals)
    while isinstance(task, PeerTask) and not task.is_over:
        call = replace(call, task=task.id, parts=(), approved=True, repeatable=replay_policy.always_repeats)
        if task.state == "working":
            outcome = await cx.attempt(next(names), replace(call, op="follow"))
            task = outcome if isinstance(outcome, PeerTask) else expect(outcome, ToolOutput)
            continue
        if call.replies == MAX_ROUNDS:
            await cx.attempt(next(names), replace(call, op="cancel"))
            return ToolOutput(f"{call.peer} still wanted input after {MAX_ROUNDS} answers", error="failed")
        decision = await people.ask(cx, next(names), f"{call.peer} asks: {task.said}")
        if decision.verdict != "approved":
            await cx.attempt(next(names), replace(call, op="cancel"))
            return ToolOutput(
                f"{call.peer} asked {task.said!r}, and {people.why_not_granted(decision)}", error="failed"
            )
        answer = "Yes." if decision.value is True else as_text(decision.value)
        call = replace(call, parts=({"text": answer},), replies=call.replies + 1)
        task = await send(cx, names, call, replay_policy)
    return task if isinstance(task, ToolOutput) else output_of(task)


def output_of(task: PeerTask) -> ToolOutput:
    if task.is_over and task.state != "completed":
        return ToolOutput(f"the task ended as {task.state}: {task.said}".removesuffix(": "), error="failed")
    return ToolOutput("" if task.output is None else as_text(task.output), task.output)
