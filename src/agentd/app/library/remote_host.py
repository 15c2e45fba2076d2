"""The supervisor's side of `agentd.run`: it has its host call local tools, hear events and decide requests.

The tools are put behind an MCP server within the supervisor, so the gate knows no difference. The host needs no MCP.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial
from itertools import count
from typing import Any

from agentd.app.library import channel
from agentd.app.library.channel import Channel, FromSupervisor, Order, Reply
from agentd.app.library.events import event_of
from agentd.base.events import Record
from agentd.base.outcomes import Decision
from agentd.base.values import Json
from agentd.journal.summary import RunSummary
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control import ops
from agentd.runtime.control.commands import Commands
from agentd.runtime.control.ports import Engine
from agentd.runtime.runs.views import Request
from agentd.serve.declare import Resource
from agentd.serve.service import BadRequest, CallFailed, Offer, Outcome, Returned
from agentd.tools.settings import LOCAL

_DECIDER = Principal("on_request")

Ask = Callable[[Callable[[int], FromSupervisor]], Awaitable[Reply]]
"""Sends the message that is made for a new id, and waits for the host's reply."""


class RemoteHost:
    """The `Host` at the other end of a socket."""

    def __init__(self, order: Order, end: socket.socket) -> None:
        self.decides = order.decides
        self.open_requests: list[Request] = []
        """Those that the job has left open, once it has ended."""
        self._order = order
        self._end = end
        self._link: Channel[Reply] | None = None
        self._ids = count()
        self._awaited: dict[int, asyncio.Future[Reply]] = {}

    @asynccontextmanager
    async def local_server(self) -> AsyncIterator[object]:
        from agentd.serve.mcp.server import mcp_server

        async with mcp_server(_LocalService(self._order.tools, self._ask), LOCAL) as server:
            yield server

    @asynccontextmanager
    async def attending(self, engine: Engine, commands: Commands) -> AsyncIterator[None]:
        self._link = link = await Channel[Reply].open(self._end, Reply)
        with closing(link):
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(self._listen(link))
                requests = _Requests(engine, commands, self._ask, link, tasks)
                if self._order.wants_events:
                    engine.observe(partial(_tell_events, link))
                if self.decides:
                    engine.observe(lambda *_: requests.review())
                try:
                    yield
                finally:
                    self.open_requests = commands.requests()
                    requests.withdraw_all()
                    await link.finish()
                    listening.cancel()

    async def _listen(self, link: Channel[Reply]) -> None:
        async for reply in link.messages():
            if (awaited := self._awaited.pop(reply.id, None)) and not awaited.done():
                awaited.set_result(reply)

    async def _ask(self, message: Callable[[int], FromSupervisor]) -> Reply:
        """If the host has gone, it waits until the lifeline ends the job. So a call stays in doubt, as it should."""
        assert self._link is not None
        id = next(self._ids)
        self._awaited[id] = reply = asyncio.Future[Reply]()
        try:
            self._link.send(message(id))
            return await reply
        finally:
            if self._awaited.pop(id, None):
                self._link.send(channel.Withdrawn(id))


def _tell_events(link: Channel[Reply], _: object, saved: list[tuple[RunSummary, Record]]) -> None:
    for summary, record in saved:
        link.send(channel.Happened(event_of(summary.id, record)))


class _Requests:
    """Puts each request to the host once. The job waits for its requests only while the host has one in hand."""

    def __init__(
        self, engine: Engine, commands: Commands, ask: Ask, link: Channel[Reply], tasks: asyncio.TaskGroup
    ) -> None:
        self._engine = engine
        self._commands = commands
        self._ask = ask
        self._link = link
        self._tasks = tasks
        self._asked: dict[str, asyncio.Task[None]] = {}
        self._left_open: set[str] = set()

    def review(self) -> None:
        has_any = self._engine.instance.runs.waiters.any("person")
        requests = {each.id: each for each in self._commands.requests()} if has_any else {}
        for id in self._asked.keys() - requests.keys():
            self._asked.pop(id).cancel()
            self._left_open.discard(id)
        for id, request in requests.items():
            if id not in self._asked:
                self._asked[id] = self._tasks.create_task(self._put(request))
        self._engine.lifecycle.has_person = not requests or requests.keys() != self._left_open

    def withdraw_all(self) -> None:
        for task in self._asked.values():
            task.cancel()

    async def _put(self, request: Request) -> None:
        decision = (await self._ask(lambda id: channel.Decide(id, request))).value
        if decision is None:
            self._left_open.add(request.id)
            self._engine.inbox.wake()
            return
        try:
            await self._commands.execute(ops.DecideRequest.op, {"id": request.id, **decision}, _DECIDER)
        except Denied as denial:
            if any(each.id == request.id for each in self._commands.requests()):  # Or it has just closed.
                self._link.send(channel.Refused(f"on_request: {denial}"))


class _LocalService:
    """The `Service` whose functions are the host's."""

    def __init__(self, offers: list[Offer], ask: Ask) -> None:
        self.offers: Mapping[str, Offer] = {each.name: each for each in offers}
        self.resources: Mapping[str, Resource[Any]] = {}
        self._ask = ask

    async def call(self, name: str, arguments: dict[str, Json], key: str | None = None) -> Outcome:
        reply = await self._ask(lambda id: channel.CallTool(id, name, arguments))
        if reply.error is not None:
            raise CallFailed(reply.error)
        return Returned(reply.value)

    async def resume(self, decisions: Mapping[str, Decision]) -> Outcome:
        raise BadRequest("a local tool never pauses, so there is nothing to resume")
