"""Which request a reply is for, when it names only a task."""

from collections.abc import AsyncIterator, Sequence

from agentd.base.effects import AskPerson, AwaitRun
from agentd.base.events import Record, Requested, Resolved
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
    """Whether the latest that is no longer open expired, was withdrawn, or was decided by somebody else."""
    asked_at: dict[str, float] = {}
    deciders: dict[str, str] = {}
    async for run, records in _awaited_from(journal, task):
        ids_by_key: dict[str, str] = {}
        for record in records:
            match record.event:
                case Requested(key, AskPerson() as request):
                    ids_by_key[key] = request_id(run, key, request)
                    asked_at[ids_by_key[key]] = record.at
                case Resolved(key, Decision(by=by)) if key in ids_by_key:
                    deciders[ids_by_key[key]] = by
    closed = sorted((id for id in asked_at if id not in open_ids), key=lambda id: asked_at[id])
    return bool(closed) and deciders.get(closed[-1]) != str(who)


async def _awaited_from(journal: Journal, task: str) -> AsyncIterator[tuple[str, list[Record]]]:
    """The records of the task, and of each run that has held it up."""
    unread, seen = [task], {task}
    while unread:
        run = unread.pop()
        records = await journal.read_abridged(run, longest=None)
        yield run, records
        for record in records:
            match record.event:
                case Requested(_, AwaitRun(awaited)) if awaited not in seen:
                    seen.add(awaited)
                    unread.append(awaited)
