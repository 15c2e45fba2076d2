"""Which request a reply is for, when it names only a task."""

from collections.abc import Sequence

from agentd.base.effects import AskPerson, AwaitRun
from agentd.base.events import Abandoned, Record, Requested, Resolved
from agentd.base.outcomes import Decision
from agentd.journal.journal import Journal
from agentd.runtime.access import Denied, Principal
from agentd.runtime.runs.views import Request
from agentd.workflow.people import request_id


async def request_meant(journal: Journal, who: Principal, task: str, open_requests: Sequence[Request]) -> Request:
    """The first that is open. Raises `Denied` if a yes would grant it, and may be a late answer to an earlier one."""
    first = open_requests[0]
    if first.kind != "open" and await _has_missed_a_request(journal, who, task, {each.id for each in open_requests}):
        raise Denied(
            f"an earlier request of the task {task} closed without your answer, so this reply may be meant for that"
            f" one. It now asks: {first.question} To decide that, send request.decide with the id {first.id}"
        )
    return first


async def _has_missed_a_request(journal: Journal, who: Principal, task: str, open_ids: set[str]) -> bool:
    """Whether one has closed since the caller's last answer, in the task or in a run that it has waited for.

    Only the order of records counts, since a clock can be set back. That says nothing of the order between two runs, so
    an answer to a run below makes up for no request but that run's own.
    """
    runs = [task]
    for run in runs:  # The list grows as it is walked.
        for wait in _waits_since_last_answer(await journal.read_abridged(run, longest=None), who):
            match wait:
                case Requested(key, AskPerson() as request) if request_id(run, key, request) not in open_ids:
                    return True
                case Requested(_, AwaitRun(awaited)) if awaited not in runs:
                    runs.append(awaited)
    return False


def _waits_since_last_answer(records: Sequence[Record], who: Principal) -> list[Requested]:
    """A run's waits for a person or another run, but for those that had ended when the caller last answered it."""
    ended: list[Requested] = []
    pending: dict[str, Requested] = {}
    for record in records:
        match record.event:
            case Requested(key, AskPerson() | AwaitRun()) as wait:
                pending[key] = wait
            case Resolved(key, Decision(by=by)) if by == str(who):
                pending.pop(key, None)
                ended.clear()
            case Resolved(key) | Abandoned(key) if key in pending:
                ended.append(pending.pop(key))
    return [*ended, *pending.values()]
