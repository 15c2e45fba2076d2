"""The stacks of every project, as ops of the daemon. One that is down answers nothing."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from agentd.base.values import Json
from agentd.dev.daemon.server import Op
from agentd.dev.protocol import Caller, Refusal
from agentd.process.kernel import Kernel
from agentd.stack.claims import check_ports
from agentd.stack.commands import check_known
from agentd.stack.live.stack import Stack
from agentd.stack.plan import Plan
from agentd.stack.problems import StackError

S = TypeVar("S")

MAX_STACKS = 20


class _Up(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments of `stack.up`."""

    plan: Plan
    force: bool


class _About(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments of every other op: the stack's root, and the options of `progress` and `logs`."""

    root: str
    timeout: float = 0
    services: tuple[str, ...] = ()
    tail: int = 0
    since: float = 0
    follow: bool = False


class Stacks:
    """The daemon's `Tenant` that keeps the running stacks, by their projects' roots."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._stacks: dict[str, Stack] = {}
        self._turns = WeakValueDictionary[str, asyncio.Lock]()
        self.ops: Mapping[str, Op] = {
            "stack.up": partial(_answering, self._up),
            "stack.down": partial(_answering, self._down),
            "stack.status": self._status,
            "stack.progress": self._progress,
            "stack.logs": self._logs,
        }

    @property
    def is_needed(self) -> bool:
        return bool(self._stacks)

    def totals(self) -> dict[str, Json]:
        return {"stack_info": {"active": len(self._stacks)}}

    async def close(self) -> None:
        await asyncio.gather(*(self._down({"root": root}) for root in self._stacks), return_exceptions=True)

    async def _up(self, arguments: dict[str, Json], caller: Caller) -> Json:
        plan, force = msgspec.structs.astuple(_read(arguments, _Up))
        async with self._turns.setdefault(plan.root, asyncio.Lock()):
            running = self._stacks.get(plan.root)
            if running is None and len(self._stacks) >= MAX_STACKS:
                raise Refusal(f"{MAX_STACKS} stacks are running, which is the limit. Stop one with `down`.")
            others = [stack for stack in self._stacks.values() if stack is not running]
            claimed = {port: f"{name} in {each.root}" for each in others for port, name in each.claims().items()}
            own = running.ports_in_use() if running else set()
            check_ports((launch.service for launch in plan.launches), own, claimed)
            if running is not None and force:
                await self._close(running)
            if plan.root not in self._stacks:
                fixed = {service.port for service in plan.services if service.port}
                self._stacks[plan.root] = Stack(self._kernel, plan.root, avoid=fixed | set(claimed))
            await self._stacks[plan.root].apply(plan, caller.env)
        return {"was_running": running is not None}

    async def _down(self, arguments: dict[str, Json], caller: Caller | None = None) -> Json:
        async with self._turns.setdefault(root := _read(arguments, _About).root, asyncio.Lock()):
            if root in self._stacks:
                await self._close(self._stacks[root])
        return {}

    async def _close(self, stack: Stack) -> None:
        try:
            await stack.close()
        finally:
            del self._stacks[stack.root]

    async def _status(self, arguments: dict[str, Json], caller: Caller) -> AsyncGenerator[Json, None]:
        if stack := self._stacks.get(_read(arguments, _About).root):
            await stack.confirm()
            yield stack.status()

    async def _progress(self, arguments: dict[str, Json], caller: Caller) -> AsyncGenerator[Json, None]:
        """The status at each change, until it is settled or the time is up."""
        asked = _read(arguments, _About)
        if stack := self._stacks.get(asked.root):
            deadline = asyncio.get_running_loop().time() + asked.timeout
            await stack.confirm()
            while True:
                news, status = stack.news.next, stack.status()
                is_late = asyncio.get_running_loop().time() >= deadline
                yield status
                if is_late or status["is_closing"] or status["readiness"]["ready"] or status["readiness"]["failures"]:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await news.wait()

    async def _logs(self, arguments: dict[str, Json], caller: Caller) -> AsyncGenerator[Json, None]:
        asked = _read(arguments, _About)
        if stack := self._stacks.get(asked.root):
            try:
                check_known(asked.services, list(stack.services))
            except StackError as error:
                yield {"problems": error.problems}
                return
            async for lines in stack.logs.read(asked.services, asked.tail, asked.since, asked.follow):
                yield {"lines": lines}


async def _answering(
    op: Callable[[dict[str, Json], Caller], Awaitable[Json]], arguments: dict[str, Json], caller: Caller
) -> Json:
    try:
        return await op(arguments, caller)
    except StackError as error:
        return {"problems": error.problems}


def _read(arguments: dict[str, Json], shape: type[S]) -> S:
    try:
        return msgspec.convert(arguments, shape)
    except ValueError as error:
        raise Refusal(f"The request cannot be read: {error}.") from None
