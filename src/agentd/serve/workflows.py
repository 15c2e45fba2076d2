"""The service for a config: its manual workflows are nodes, and their requests for a person are interrupts.

The runs belong to a supervisor, which is reached on its control socket. If none is up, one is started.
"""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import Any

import anyio

from agentd.base.errors import ConfigError
from agentd.base.outcomes import Decision
from agentd.base.values import Json
from agentd.journal.folder import Folder
from agentd.process.kernel import Kernel, Program
from agentd.process.privacy import keep_private
from agentd.runtime.access import Denied
from agentd.runtime.control import socket as control_socket
from agentd.serve.declare import Marks, Resource
from agentd.serve.functions import call_id
from agentd.serve.service import BadRequest, CallFailed, Interrupt, Offer, Outcome, Paused, Returned, Service
from agentd.workflow.definition import Workflow
from agentd.workflow.people import ANY_ANSWER

CALLER = "a caller of agentd serve"
_LONGEST_POLL = 0.25
_DRAIN_GRACE = 30


@asynccontextmanager
async def workflow_service(
    workflows: Iterable[Workflow], folder: Folder, flags: Sequence[str]
) -> AsyncIterator[Service]:
    keep_private()  # The supervisor is given this environment.
    async with Kernel() as kernel, aclosing(_Supervisor(kernel, folder, flags)) as supervisor:
        try:
            await supervisor.ask("request.list")
        except (CallFailed, Denied) as error:
            raise ConfigError(str(error)) from None
        yield WorkflowService(workflows, supervisor)


class _Supervisor:
    """A client of the config's supervisor, which starts one as a child if none is up."""

    def __init__(self, kernel: Kernel, folder: Folder, flags: Sequence[str]) -> None:
        self._kernel = kernel
        self._folder = folder
        self._program = Program([sys.executable, "-P", "-m", "agentd", *flags], dict(os.environ))
        self._ours = AsyncExitStack()
        self._starting = asyncio.Lock()
        self._is_closed = False

    async def ask(self, op: str, **arguments: Json) -> Json:
        """Raises `Denied` if the supervisor refuses, and `CallFailed` if there can be none."""
        async with self._starting:
            if self._is_closed:
                raise CallFailed("the server is stopping")
            with anyio.CancelScope(shield=True):  # One caller's leaving must not abandon a start that all need.
                connection = self._folder.connect() or await self._start()
        try:
            return await anyio.to_thread.run_sync(control_socket.request, connection, op, arguments, CALLER)
        except control_socket.NoAnswer as error:
            raise CallFailed(str(error)) from None

    async def aclose(self) -> None:
        """Stops the supervisor, if it was started here."""
        async with self._starting:
            self._is_closed = True
        await self._ours.aclose()

    async def _start(self) -> socket.socket:
        await self._ours.aclose()
        child = self._kernel.spawn(self._program, patience=0, grace=_DRAIN_GRACE)
        for stream in child.stdout, child.stderr:
            self._ours.callback(asyncio.create_task(_copy_to_stderr(stream)).cancel)
        await self._ours.enter_async_context(child)
        while (connection := self._folder.connect()) is None:
            if child.gone.is_set():
                raise CallFailed(f"the config's supervisor {child.fate}")
            await asyncio.sleep(0.02)
        return connection


async def _copy_to_stderr(stream: asyncio.StreamReader) -> None:
    while chunk := await stream.read(2**16):
        with suppress(OSError):  # Keep reading, or the supervisor would block on a full pipe.
            sys.stderr.buffer.write(chunk)
            sys.stderr.buffer.flush()


class WorkflowService:
    """The `Service` that offers workflows. Each call is a run."""

    def __init__(self, workflows: Iterable[Workflow], supervisor: _Supervisor) -> None:
        self.offers: Mapping[str, Offer] = {
            each.name: Offer(each.name, each.description, each.inputs.schema_ or {"type": "object"}, None, Marks(True))
            for each in workflows
        }
        self.resources: Mapping[str, Resource[Any]] = {}
        self._supervisor = supervisor

    async def call(self, name: str, arguments: dict[str, Json], key: str | None = None) -> Outcome:
        run = call_id(name, arguments, key or os.urandom(16).hex())
        try:
            await self._supervisor.ask("run.start_once", name=name, inputs=arguments, id=run)
        except Denied as denial:
            raise BadRequest(str(denial)) from None
        return await self._follow(run)

    async def resume(self, decisions: Mapping[str, Decision]) -> Outcome:
        run = next(iter(decisions)).partition(".")[0]
        try:
            asked = await self._asked(run)
            if any(interrupt_id not in asked for interrupt_id in decisions):
                raise Denied("it has been used, has expired, or is not one that this server gave out")
            for interrupt_id, decision in decisions.items():
                if interrupt_id in asked:  # An earlier rejection may have ended the run.
                    await self._decide(asked[interrupt_id], decision)
                    asked = await self._asked(run)
        except Denied as denial:
            raise BadRequest(f"the interrupt cannot be resumed: {denial}") from None
        return await self._follow(run)

    async def _asked(self, run: str) -> dict[str, Interrupt]:
        """A run's open interrupts, by id. There are none if it was not started by a caller of `agentd serve`."""
        progress = await self._supervisor.ask("run.progress", run=run)
        return {each.id: each for each in _interrupts(run, progress)} if progress["trigger"] == CALLER else {}

    async def _decide(self, interrupt: Interrupt, decision: Decision) -> None:
        request, value = interrupt.id.partition(".")[2], decision.value
        if decision.verdict != "approved":
            await self._supervisor.ask("request.decide", id=request, approve=False, reason=decision.reason)
        elif value is True or interrupt.effect != "question":
            await self._supervisor.ask("request.decide", id=request, approve=True)
        else:
            await self._supervisor.ask("request.decide", id=request, approve=True, value=value)

    async def _follow(self, run: str) -> Outcome:
        delay = 0.002
        while True:
            try:
                progress = await self._supervisor.ask("run.progress", run=run)
            except Denied as denial:
                raise CallFailed(str(denial)) from None
            if progress["requests"]:
                return Paused(_interrupts(run, progress))
            if progress["status"] == "completed":
                return Returned(progress["output"])
            if progress["ended"]:
                raise CallFailed(f"the run {run} ended as {progress['status']}: {progress['error']}")
            delay = min(delay * 1.5, _LONGEST_POLL)
            await asyncio.sleep(delay)


def _interrupts(run: str, progress: Json) -> list[Interrupt]:
    return [
        Interrupt(f"{run}.{each['id']}", each["tool"] or "question", _asked(each), each["arguments"], _wanted(each))
        for each in progress["requests"]
    ]


def _asked(request: Json) -> str:
    return f"{request['question']}\n{request['reason']}" if request.get("reason") else str(request["question"])


def _wanted(request: Json) -> Json:
    """The schema of the value to ask for. It is `false` where a yes or a no is all that is wanted."""
    return {"type": "string"} if request["schema"] == ANY_ANSWER else request["schema"] or False
