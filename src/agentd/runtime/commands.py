"""What an operator can ask of an instance. Every answer is plain JSON."""

import getpass
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from typing import get_type_hints

import msgspec

from agentd.base.effects import AskPerson, AwaitRun, Decision
from agentd.base.events import Resolved, Signalled
from agentd.base.schemas import violations
from agentd.base.values import Json, parse_json
from agentd.journal.head import Head, Lineage
from agentd.journal.journal import Journal
from agentd.runtime.instance import Instance
from agentd.runtime.runs import Denied
from agentd.runtime.waiters import topic_of
from agentd.workflow.people import request_id

Write = Callable[[Callable[[], Awaitable[Json]]], Awaitable[Json]]
"""Runs a change in its turn, and returns once it is saved."""

READS = "list", "records", "pending", "progress"
WRITES = "approve", "reject", "answer", "start", "start_once", "signal", "cancel", "pause", "resume", "drain"


def operator() -> str:
    """Who is at this terminal, for the journal."""
    try:
        return f"operator {getpass.getuser()}"
    except (KeyError, OSError):
        return f"operator {os.getuid()}"


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Commands:
    """Each method named in `READS` or `WRITES` is a command. They raise `Denied`."""

    def __init__(self, instance: Instance, write: Write, drain: Callable[[], None] | None) -> None:
        self._instance = instance
        self._runs = instance.runs
        self._write = write
        self._start_draining = drain

    async def execute(self, op: str, arguments: dict[str, Json], by: str) -> Json:
        if op not in (*READS, *WRITES):
            raise Denied(f"there is no command {op!r}")
        command = getattr(self, f"_{op}")
        if op in READS:
            return await _bound(command, arguments)()
        return await self._write(_bound(command, arguments | {"by": by}))

    def requests(self) -> list[Json]:
        """Those that can be decided here. `pending` also has those of other jobs on the store."""
        return _requests(self._runs.live.values())

    async def _list(self, limit: int | None, workflow: str | None, status: str | None, generation: int | None) -> Json:
        found: list[Json] = []
        async for head in _latest_first(self._journal(generation)):
            if len(found) == limit:
                break
            summary = self._summary(head)
            if workflow in (None, head.workflow) and status in (None, summary["status"]):
                found.append(summary)
        return found

    async def _records(self, run: str, after: int, generation: int | None) -> Json:
        """A run's records from the `after`th on, as the journal holds them."""
        journal = self._journal(generation)
        if (head := await journal.head(run)) is None:
            raise Denied(f"no run has the id {run!r}")
        return {"run": self._summary(head), "records": msgspec.to_builtins((await journal.read(run))[after:])}

    async def _pending(self) -> Json:
        return _requests(await self._runs.journal.live())

    async def _progress(self, run: str) -> Json:
        """Where a run stands, with the requests that hold it up: its own, and those of the runs that it waits for."""
        if (head := await self._runs.journal.head(run)) is None:
            raise Denied(f"no run has the id {run!r}")
        live, ended = self._runs.live, await self._runs.outcome_of(run)
        for each in (heads := [head]):
            awaited = (live.get(wait.run) for wait in each.waits.values() if isinstance(wait, AwaitRun))
            heads += [other for other in awaited if other and other not in heads]
        found = {"trigger": head.lineage.trigger, "requests": _requests(heads), "output": ended and ended.output}
        return self._summary(head) | found

    async def _approve(self, by: str, id: str) -> Json:
        schema = (await self._request(id))[2].schema
        value = bare_approval(schema)
        if schema and violations(schema, value):
            raise Denied(f"the request {id} needs a value. Use `agentd runs answer {id} VALUE`")
        return await self._decide(id, Decision("approved", value, by=by))

    async def _reject(self, by: str, id: str, reason: str) -> Json:
        return await self._decide(id, Decision("rejected", reason=reason, by=by))

    async def _answer(self, by: str, id: str, text: str) -> Json:
        request = (await self._request(id))[2]
        if request.tool is not None:
            raise Denied(f"the request {id} is an approval. Use approve or reject")
        return await self._decide(id, Decision("approved", _fitting(text, request.schema), by=by))

    async def _start(self, by: str, workflow: str, inputs: Json) -> Json:
        return {"id": await self._runs.start_by_hand(workflow, inputs, by, Lineage())}

    async def _start_once(self, by: str, workflow: str, inputs: Json, id: str) -> Json:
        """Starts a run under the caller's own id, unless there is one already."""
        if not (id.isascii() and id.isalnum()):
            raise Denied("a run's id must be letters and digits")
        if await self._runs.journal.head(id) is None:
            await self._runs.start_by_hand(workflow, inputs, by, Lineage(trigger=by), id)
        return {"id": id}

    async def _signal(self, by: str, name: str, run: str | None, payload: Json) -> Json:
        triggers = self._instance.triggers
        reached = await triggers.signal(Signalled(name, by, payload), run, Lineage())
        if not reached and not triggers.listening("signal", name):
            raise Denied(f"nothing waits for the signal {name!r}. To keep it for a run that will, give --run")
        return {"runs": reached}

    async def _cancel(self, by: str, run: str) -> Json:
        if not await self._runs.cancel(run, f"cancelled by {by}"):
            head = await self._runs.journal.head(run)
            raise Denied(
                f"the run {run} is {head.status}, and not under way here" if head else f"no run has the id {run!r}"
            )
        return {"id": run, "status": "cancelled"}

    async def _pause(self, by: str) -> Json:
        self._instance.pause(True)
        return {"paused": True}

    async def _resume(self, by: str) -> Json:
        self._instance.pause(False)
        return {"paused": False}

    async def _drain(self, by: str) -> Json:
        if self._start_draining is None:
            raise Denied("no supervisor is running")
        self._start_draining()
        return {"draining": True}

    def _journal(self, generation: int | None) -> Journal:
        journal = self._runs.journal
        if generation is not None and not 1 <= generation <= journal.generation:
            raise Denied(f"the generations run from 1 to {journal.generation}")
        return journal if generation is None else journal.at_generation(generation)

    async def _request(self, id: str) -> tuple[str, str, AskPerson]:
        for (run_id, key), wait in self._runs.waiters.on("person", id).items():
            if isinstance(wait, AskPerson) and wait.until > self._runs.now:
                return run_id, key, wait
        if any(request["id"] == id for request in await self._pending()):
            raise Denied(f"the request {id} is another job's. Decide it once the job that holds the store has ended")
        raise Denied(f"no open request has the id {id!r}: it may have been decided, or have expired")

    async def _decide(self, id: str, decision: Decision) -> Json:
        run_id, key, _ = await self._request(id)
        await self._runs.post(run_id, Resolved(key, decision))
        return {"id": id, "run": run_id, "verdict": decision.verdict}

    def _summary(self, head: Head) -> Json:
        lost_its_slot = head.status == "running" and head.id not in self._runs.admission.executing
        return {
            "id": head.id,
            "workflow": head.workflow,
            "status": "queued" if lost_its_slot else head.status,
            "started": timestamp(head.started_at),
            "ended": None if head.is_live else timestamp(head.updated_at),
            "waiting_for": sorted(
                {kind for key, wait in head.waits.items() if (kind := topic_of(head.id, key, wait)[0]) != "timeout"}
            ),
            "steps": head.steps,
            "input_tokens": head.usage.input_tokens,
            "output_tokens": head.usage.output_tokens,
            "error": head.error or None,
        }


def bare_approval(schema: Json) -> Json:
    """The answer that approving gives: an empty form, or `true`."""
    return {} if schema and schema.get("type") == "object" else True


def _bound(command: Callable[..., Awaitable[Json]], arguments: dict[str, Json]) -> Callable[[], Awaitable[Json]]:
    """Checks the arguments first: an error inside the supervisor's loop would end every run."""
    fields = [field for field in get_type_hints(command).items() if field[0] != "return"]
    try:
        msgspec.convert(arguments, msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True))
    except msgspec.ValidationError as error:
        raise Denied(f"the command's arguments are wrong: {error}") from None
    return partial(command, **arguments)


async def _latest_first(journal: Journal) -> AsyncIterator[Head]:
    for head in reversed(await journal.live()):
        yield head
    async for head in journal.ended():
        yield head


def _requests(heads: Iterable[Head]) -> list[Json]:
    return [
        {
            "id": request_id(head.id, key),
            "run": head.id,
            "workflow": head.workflow,
            "question": wait.question,
            "tool": wait.tool,
            "arguments": wait.arguments,
            "schema": wait.schema,
            "expires": timestamp(wait.until),
        }
        for head in heads
        for key, wait in head.waits.items()
        if isinstance(wait, AskPerson) and wait.until > datetime.now(UTC).timestamp()
    ]


def _fitting(text: str, schema: Json) -> Json:
    """What a person typed: JSON if it reads as that, or else text. A form's only field need not be named."""
    try:
        readings = [parse_json(text), text]
    except ValueError:
        readings = [text]
    if not schema:
        return readings[0]
    if len(fields := list(schema.get("properties", ()))) == 1:
        readings += [{fields[0]: reading} for reading in readings]
    for reading in readings:
        if not violations(schema, reading):
            return reading
    raise Denied(f"the answer does not fit: {violations(schema, readings[0])}")
