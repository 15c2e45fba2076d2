"""The host's side of `agentd.run`: it starts a supervisor, does what that asks, and ends it if anything goes wrong."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

import anyio
import msgspec

from agentd.app.library import channel
from agentd.app.library.blocking import CallBack
from agentd.app.library.channel import Channel, FromSupervisor, Order, Reply
from agentd.app.library.decisions import OnRequest, arguments_of
from agentd.app.library.results import Event, Result
from agentd.app.library.typed import plain
from agentd.base.errors import ConfigError
from agentd.base.messages import Usage
from agentd.base.tasks import is_cancelling
from agentd.runtime.access import Denied

if TYPE_CHECKING:
    from agentd.app.library.functions import LocalTools

_SUPERVISOR = [sys.executable, "-P", "-m", "agentd.app.hosted"]


@dataclass(frozen=True)
class HostCode:
    """The host's own code, which the supervisor calls on."""

    tools: "LocalTools | None"
    on_event: Callable[[Event], object] | None
    on_request: OnRequest | None
    call_back: CallBack[Any]


async def supervise(order: Order, host_code: HostCode) -> Result[Any]:
    """Runs a supervisor to its end. However this returns or raises, all that it started is gone by then."""
    fields = msgspec.structs.asdict(order) | {"attachments": msgspec.to_builtins(order.attachments)}
    line = json.dumps(plain(fields)).encode() + b"\n"
    ours, theirs = socket.socketpair()
    with ours, theirs, closing(await Channel[FromSupervisor].open(ours, FromSupervisor)) as link:
        child = await asyncio.create_subprocess_exec(
            *_SUPERVISOR,
            str(theirs.fileno()),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env=_environ(),
            start_new_session=True,
        )
        assert child.stdin is not None and child.stdout is not None
        try:
            theirs.close()
            child.stdin.write(line)
            await _Attendance(link, host_code).attend()
            answer = await child.stdout.read()
        finally:
            if not child.stdin.is_closing():  # The lifeline. A fork may hold it open, so a byte cuts it too.
                child.stdin.write(b"\n")
            child.stdin.close()
            link.close()
            with anyio.CancelScope(shield=True):  # A host built on anyio cancels every await, not just one.
                await child.stdout.read()
                code = await child.wait()
    return _result(answer, code)


class _Attendance:
    """Does all that one supervisor asks, each thing in a task of its own."""

    def __init__(self, link: Channel[FromSupervisor], host_code: HostCode) -> None:
        self._link = link
        self._host_code = host_code
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._replying: dict[int, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()

    async def attend(self) -> None:
        """Returns once the supervisor has no more to say, and every event is told. Raises what a callback raises."""
        self._start(self._listen)
        self._start(self._tell_events)
        try:
            if error := await self._ended:
                raise error
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                with anyio.CancelScope(shield=True):
                    await asyncio.wait(self._tasks)

    def _start(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        """A task group would wrap a callback's exception, and its `SystemExit` would stop the host's loop."""

        async def do() -> None:
            try:
                await work()
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if not is_cancelling():
                    self._end(error)

        self._tasks.add(task := asyncio.create_task(do()))
        task.add_done_callback(self._tasks.discard)
        return task

    def _end(self, error: BaseException | None) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    async def _listen(self) -> None:
        async for message in self._link.messages():
            match message:
                case channel.CallTool(id) | channel.Decide(id):
                    self._replying[id] = self._start(partial(self._reply, message))
                case channel.Withdrawn(id):
                    if task := self._replying.pop(id, None):
                        task.cancel()
                case channel.Happened(event):
                    self._events.put_nowait(event)
                case channel.Refused(reason):
                    raise Denied(reason)
                case _:
                    assert_never(message)
        self._events.put_nowait(None)

    async def _tell_events(self) -> None:
        while event := await self._events.get():
            assert self._host_code.on_event is not None
            await self._host_code.call_back(self._host_code.on_event, event)
        self._end(None)

    async def _reply(self, message: channel.CallTool | channel.Decide) -> None:
        host_code = self._host_code
        if isinstance(message, channel.CallTool):
            assert host_code.tools is not None
            reply = await host_code.tools.call(message)
        else:
            assert host_code.on_request is not None
            decision = await host_code.call_back(host_code.on_request, message.request)
            reply = Reply(message.id, None if decision is None else arguments_of(decision))
        self._replying.pop(message.id, None)
        self._link.send(reply)


def _environ() -> dict[str, str]:
    """The host's import path without its own folders, where a `secrets.py` or `mcp/` would hide ours."""
    own = {Path.cwd(), Path(sys.argv[0]).resolve().parent} - {Path(__file__).resolve().parents[3]}
    folders = (Path(entry).resolve() for entry in sys.path)
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(each) for each in folders if each not in own)}


def _result(answer: bytes, code: int) -> Result[Any]:
    if not answer.endswith(b"\n"):
        error = f"the supervisor died with status {code}"
        return Result(status="failed", output=None, usage=Usage(), error=error, exit_code=1, run_id="")
    result: Result[Any] = msgspec.json.decode(answer, type=Result)
    if result.status == "invalid_config":
        raise ConfigError(*(result.error or "").splitlines())
    return result
