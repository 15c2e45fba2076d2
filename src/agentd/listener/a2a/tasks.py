"""A run as an A2A task."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
from a2a.types import Artifact, Message, Part, Role, Task, TaskState, TaskStatus

from agentd.base.effects import AskPerson, AwaitSignal, AwaitTurn
from agentd.base.events import Record, Requested, Resolved, RunEnded
from agentd.base.outcomes import Decision
from agentd.base.values import as_text
from agentd.journal.summary import RunSummary
from agentd.listener.a2a.parts import parts_of
from agentd.listener.api.task_transcript import asked
from agentd.runtime.instance import Instance
from agentd.runtime.runs.manager import Runs
from agentd.runtime.runs.summaries import holding_up
from agentd.runtime.runs.views import Request
from agentd.workflow.people import request_id
from agentd.workflow.steps.waits import message_signal

UNDER_WAY = TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING
_ENDINGS = {
    "completed": TaskState.TASK_STATE_COMPLETED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "refused": TaskState.TASK_STATE_REJECTED,
}


def ending_of(status: str) -> TaskState:
    """Half an answer is no answer, so `partial` and its kin fail the task."""
    return _ENDINGS.get(status, TaskState.TASK_STATE_FAILED)


def status_of(summary: RunSummary, runs: Runs) -> TaskStatus:
    state, name, parts = TaskState.TASK_STATE_WORKING, "", list[Part]()
    if not summary.is_live:
        state, name = ending_of(summary.status), "end"
        parts = (
            []
            if summary.status == "completed"
            else [Part(text=f"{summary.status}: {summary.error}".removesuffix(": "))]
        )
    elif requests := holding_up(summary, runs):
        state, name = TaskState.TASK_STATE_INPUT_REQUIRED, requests[0].id
        parts = [
            Part(text=_question(requests[0])),
            *parts_of({"agentd": {"request": msgspec.to_builtins(requests[0])}}),
        ]
    elif key := _wait_for_message(summary):
        state, name, parts = TaskState.TASK_STATE_INPUT_REQUIRED, key, [Part(text="Send your next message.")]
    elif not summary.steps and (
        summary.status == "queued" or any(isinstance(each, AwaitTurn) for each in summary.waits.values())
    ):
        state = TaskState.TASK_STATE_SUBMITTED
    said = _message(summary, f"{summary.id}-{name}", Role.ROLE_AGENT, parts) if parts else None
    return TaskStatus(state=state, message=said, timestamp=datetime.fromtimestamp(round(summary.updated_at, 3), UTC))


def _wait_for_message(summary: RunSummary) -> str | None:
    """The key at which it waits for a message in its own conversation, if it does."""
    wanted = AwaitSignal(message_signal(summary.lineage.conversation))
    return next((key for key, wait in summary.waits.items() if wait == wanted), None)


async def task_of(summary: RunSummary, instance: Instance, *, with_records: bool = True) -> Task:
    """Its history and its artifact come from its records."""
    task = Task(id=summary.id, context_id=summary.lineage.conversation, status=status_of(summary, instance.runs))
    if not (records := await instance.journal.read_abridged(summary.id, longest=None) if with_records else []):
        return task
    message_id = await instance.conversations.message_of(summary) or f"{summary.id}-start"
    task.history.append(_message(summary, message_id, Role.ROLE_USER, [Part(text=asked(summary, records))]))
    task.history.extend(_exchanges(summary, records))
    if not summary.is_live and isinstance(ended := records[-1].event, RunEnded) and (parts := parts_of(ended.output)):
        task.artifacts.append(Artifact(artifact_id=f"{summary.id}-answer", name="answer", parts=parts))
    return task


def _exchanges(summary: RunSummary, records: list[Record]) -> Iterator[Message]:
    """Each of its own requests that was decided, and the answer."""
    requests: dict[str, AskPerson] = {}
    for record in records:
        match record.event:
            case Requested(key, AskPerson() as request):
                requests[key] = request
            case Resolved(key, Decision("approved" | "rejected" as verdict, value, reason)):
                name = f"{summary.id}-{request_id(summary.id, key, requests[key])}"
                is_bare = value is None or value is True
                said = f"no {reason}".strip() if verdict == "rejected" else "yes" if is_bare else as_text(value)
                yield _message(summary, name, Role.ROLE_AGENT, [Part(text=requests[key].question)])
                yield _message(summary, f"{name}-answer", Role.ROLE_USER, [Part(text=said)])


def _message(summary: RunSummary, id: str, role: Role, parts: list[Part]) -> Message:
    return Message(message_id=id, task_id=summary.id, context_id=summary.lineage.conversation, role=role, parts=parts)


def _question(request: Request) -> str:
    if request.tool:
        call = f"{request.question} {as_text(request.arguments)}"
        return "\n".join(filter(None, [call, request.reason, "An operator may reply yes, or no and a reason."]))
    if request.kind == "confirmation":
        return f"{request.question}\n{request.hint}"
    return request.question
