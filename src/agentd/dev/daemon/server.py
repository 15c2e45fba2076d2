"""The dev daemon's server: it admits clients, dispatches their requests, and decides when to exit."""

import asyncio
import json
import os
import resource
import signal
import sys
import time
import traceback
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, closing, suppress
from pathlib import Path
from typing import Literal, Protocol

import msgspec

from agentd.base.errors import explain
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.base.version import __version__
from agentd.dev.clock import show_span
from agentd.dev.daemon.address import Address, is_alive, peer
from agentd.dev.daemon.state import DevState
from agentd.dev.protocol import MAX_REQUEST, PROTOCOL, Caller, Greeting, Refusal, Request, encode
from agentd.process.kernel import Kernel

MAX_CONNECTIONS = 512
_REQUEST_TIMEOUT = 30.0
_SOCKET_CHECK_INTERVAL = 1.0
_LAST_ANSWERS_TIMEOUT = 1.0

Op = Callable[[dict[str, Json], Caller], Awaitable[Json] | AsyncGenerator[Json, None]]
"""An operation. A coroutine runs to its end even if its client leaves. A generator only watches, and is closed then."""


class Tenant(Protocol):
    """A part of the daemon that holds state and answers some of its operations, such as the stacks."""

    @property
    def ops(self) -> Mapping[str, Op]: ...

    @property
    def is_needed(self) -> bool: ...

    def totals(self) -> dict[str, Json]: ...

    async def close(self) -> None: ...


class Daemon:
    """The server on the daemon's socket.

    `lock` is the descriptor that holds the address's lock. `guests` make the tenants besides `DevState`. If
    `is_transient`, it exits once no tenant needs it.
    """

    def __init__(
        self, address: Address, lock: int, guests: Sequence[Callable[[Kernel], Tenant]] = (), *, is_transient: bool
    ) -> None:
        self._address = address
        self._lock = lock
        os.set_inheritable(lock, False)
        self._is_transient = is_transient
        self._listener = address.listen()
        self._bound = _identity(address.path)
        self._began = time.monotonic()
        self._clients: set[int] = set()
        self._attending: set[asyncio.Task[None]] = set()
        self._ending = asyncio.Event()
        self._kernel = Kernel()
        self._tenants: list[Tenant] = [DevState(self._kernel), *(guest(self._kernel) for guest in guests)]
        self._ops: dict[str, Op] = {"info": self._info}
        for tenant in self._tenants:
            self._ops |= tenant.ops

    async def serve(self) -> None:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._kernel)
            _allow_more_files()  # After the keeper has started, so that children get the usual limit.
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                if signal.getsignal(number) is not signal.SIG_IGN:  # As `nohup` leaves it.
                    asyncio.get_running_loop().add_signal_handler(number, self._ending.set)
            await self._listen()
            await asyncio.gather(*(tenant.close() for tenant in self._tenants))
            if self._attending:
                await asyncio.wait(self._attending, timeout=_LAST_ANSWERS_TIMEOUT)

    async def _listen(self) -> None:
        """Accepts connections until the daemon ends. If its socket or its lock file is deleted, it makes them again."""
        while not self._ending.is_set():
            with closing(await asyncio.start_unix_server(self._accept, sock=self._listener, limit=MAX_REQUEST)):
                while self._is_findable() and not self._ending.is_set():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._ending.wait(), _SOCKET_CHECK_INTERVAL)
            if not self._ending.is_set():
                self._rebind()
        if _identity(self._address.path) == self._bound:
            self._address.path.unlink(missing_ok=True)

    def _is_findable(self) -> bool:
        return _identity(self._address.path) == self._bound and _identity(self._address.lock) == _identity(self._lock)

    def _rebind(self) -> None:
        try:
            if _identity(self._address.lock) != _identity(self._lock):
                if (lock := self._address.try_lock()) is None:
                    raise Refusal("another daemon has taken its place")
                os.close(self._lock)
                self._lock = lock
            self._listener = self._address.listen()
            self._bound = _identity(self._address.path)
        except (OSError, Refusal) as error:
            print(f"agentd: ending, since nobody can reach {self._address.path}: {error}", file=sys.stderr)
            self._bound = 0, 0
            self._ending.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        pid, uid = peer(writer.get_extra_info("socket"))
        if uid != os.getuid() or self._ending.is_set() or len(self._attending) >= MAX_CONNECTIONS:
            writer.close()  # With no greeting, a client knows that nothing was done, and tries again.
            return
        if pid not in self._clients:
            self._clients = {pid, *filter(is_alive, self._clients)}
        task = asyncio.create_task(self._attend(reader, writer))
        self._attending.add(task)
        task.add_done_callback(self._attending.discard)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            writer.write(encode(Greeting(PROTOCOL, __version__)))
            if answer := await self._answer(reader, writer):
                is_needed = len(self._attending) > 1 or any(tenant.is_needed for tenant in self._tenants)
                if self._is_transient and not is_needed:
                    self._ending.set()
                if self._ending.is_set():
                    os.dup(writer.get_extra_info("socket").fileno())  # The client learns of our exit as it closes.
                writer.write(encode(answer))
                await writer.drain()
        except OSError:
            pass  # The client has left.
        finally:
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> dict[str, Json] | None:
        try:
            if (request := await _read_request(reader)) is None:
                return None
            if request == "stop":
                self._ending.set()
                return {"result": {}}
            if self._ending.is_set():
                raise Refusal("The daemon is stopping. Try again.")
            if request.op not in self._ops:
                raise Refusal(f"This daemon, agentd {__version__}, does not know {clip(request.op, 100)!r}.")
            outcome = self._ops[request.op](request.arguments, request.caller)
            if isinstance(outcome, AsyncGenerator):
                await _relay(outcome, reader, writer)
                return {"result": None}
            return {"result": await outcome}
        except Refusal as refusal:
            return {"error": str(refusal)}
        except Exception as error:
            traceback.print_exc()
            return {"error": f"The daemon failed at this: {explain(error)}. See {self._address.log}."}

    async def _info(self, arguments: dict[str, Json], caller: Caller) -> Json:
        if arguments.get("keep"):
            self._is_transient = False
        return {
            "version": __version__,
            "pid": os.getpid(),
            "uptime": show_span(time.monotonic() - self._began),
            "client_count": sum(map(is_alive, self._clients)),
            **{name: counts for tenant in self._tenants for name, counts in tenant.totals().items()},
        }


async def _read_request(reader: asyncio.StreamReader) -> Request | Literal["stop"] | None:
    try:
        async with asyncio.timeout(_REQUEST_TIMEOUT):
            line = await reader.readuntil()
    except (asyncio.IncompleteReadError, OSError):
        return None
    except asyncio.LimitOverrunError:
        raise Refusal("The request is over the limit of 10 MiB.") from None
    try:
        message = json.loads(line)
        match message:
            case {"op": "stop"}:
                return "stop"
            case {"protocol": int(version)} if version != PROTOCOL:
                raise Refusal(f"This daemon, agentd {__version__}, speaks protocol {PROTOCOL} only.")
        request = msgspec.convert(message, Request)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The request cannot be read: {clip(str(error), 300)}.") from None
    if not Path(request.caller.cwd).is_absolute():
        raise Refusal("The request cannot be read: its cwd is not absolute.")
    return request


async def _relay(
    events: AsyncGenerator[Json, None], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Sends events to a client until they end, or the client leaves."""

    async def send() -> None:
        async with aclosing(events):
            async for event in events:
                writer.write(encode({"event": event}))
                await writer.drain()

    tasks = [asyncio.create_task(send()), asyncio.create_task(reader.read(1))]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    for task in done:
        with suppress(ConnectionError):
            task.result()


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        found = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _allow_more_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (10240 if most == resource.RLIM_INFINITY else most, most))
