"""The control socket: one JSON request on a connection, and one answer. Only the owner's user can open it."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from agentd.base.units import show_size
from agentd.base.values import Json, parse_json
from agentd.journal.store import StoreUnavailable, StoreUnusable
from agentd.process.family import keepers_above
from agentd.runtime.access import Denied, Principal, Unreachable
from agentd.runtime.control import ops
from agentd.runtime.control.commands import Commands

PROTOCOL = 1
MAX_REQUEST = 32 * 2**20
"""It has room for the attachments of one run, as base64."""
_TIMEOUT = 120
_LAST_ANSWERS = 1.0


class NoAnswer(Unreachable):
    """The supervisor ended, or is stuck, with a command in hand."""


@asynccontextmanager
async def serving(bound: socket.socket, commands: Commands) -> AsyncIterator[None]:
    clients: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        clients.add(task := asyncio.create_task(_attend(reader, writer, commands)))
        task.add_done_callback(clients.discard)

    server = await asyncio.start_unix_server(accept, sock=bound, limit=MAX_REQUEST)
    try:
        yield
    finally:
        server.close()
        if clients:  # The answer to `drain` may still be on its way.
            for task in (await asyncio.wait(clients, timeout=_LAST_ANSWERS))[1]:
                task.cancel()


async def _attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, commands: Commands) -> None:
    try:
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_TIMEOUT):
                writer.write(msgspec.json.encode(await _answer(reader, writer, commands)) + b"\n")
                await writer.drain()
                writer.close()
                await writer.wait_closed()
    finally:
        writer.close()


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, commands: Commands) -> Json:
    try:
        match parse_json(await reader.readline()):
            case {"protocol": int(version), "op": str(op), "arguments": dict(arguments), "by": str(by)} as asked:
                if version != PROTOCOL:
                    raise Denied("the running supervisor is of another version. Restart it")
                if op == ops.DecideRequest.op and _is_our_own(writer.get_extra_info("socket"), commands.is_of_a_fleet):
                    raise Denied("a program that agentd started cannot decide its requests")
                return {"result": await commands.execute(op, arguments, Principal(by), str(asked.get("once", "")))}
        raise ValueError("it is not a command")
    except (Denied, StoreUnavailable, StoreUnusable) as error:
        return {"error": str(error)}
    except ValueError as error:
        return {"error": f"the request cannot be read: {error}"}


def _is_our_own(connection: socket.socket, is_fleet: bool) -> bool:
    """Whether a descendant is at the other end. None can disown us, but one may have gone by now.

    In a fleet, any other agentd on this machine may be a replica, so its descendants count too.
    """
    import psutil

    if sys.platform != "linux" or not (pid := connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)):
        return False
    if is_fleet and set(keepers_above(pid)) - set(keepers_above(os.getpid())):
        return True
    try:
        return os.getpid() in (each.pid for each in psutil.Process(pid).parents())
    except psutil.Error:
        return not psutil.pid_exists(pid)


def request(
    connection: socket.socket, op: str, arguments: dict[str, Json], by: str, once: str = "", timeout: float = _TIMEOUT
) -> Json:
    """The client's side. A change is made only once for each `once`. Raises `Denied`."""
    asked = msgspec.json.encode({"protocol": PROTOCOL, "op": op, "arguments": arguments, "by": by, "once": once})
    with connection, connection.makefile("rb") as answers:
        if len(asked) > MAX_REQUEST:
            raise Denied(f"the command is over the limit of {show_size(MAX_REQUEST)}")
        connection.settimeout(timeout)
        try:
            connection.sendall(asked + b"\n")
            answer = msgspec.json.decode(answers.readline())
        except (OSError, msgspec.DecodeError):
            raise NoAnswer("the supervisor did not answer, so the command may or may not have taken effect") from None
    if "error" in answer:
        raise Denied(answer["error"])
    return answer["result"]
