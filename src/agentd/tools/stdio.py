"""MCP over the stdio of a child that the process kernel owns."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import ErrorData, JSONRPCError, JSONRPCMessage, jsonrpc_message_adapter

from agentd.process.child import Child, Overlong, lines
from agentd.telemetry.log import Log
from agentd.tools.errors import MAX_MESSAGE, NO_ANSWER, TOO_LARGE
from agentd.tools.large_messages import LARGE_MESSAGE, parse_beside
from agentd.tools.large_results import Beside
from agentd.tools.surrogates import well_formed_json

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]

# A response's id comes before its result or after it, with at most the version beside it.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:%b\s*,\s*)?"id"\s*:\s*(\d+)\s*,(?!\s*"method")' % _VERSION)
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*%b\s*)?\}\s*$' % _VERSION)
_LAST_ANSWERS_TIMEOUT = 0.5


@asynccontextmanager
async def transport(child: Child, lost: asyncio.Event, log: Log, beside: Beside) -> AsyncIterator[Streams]:
    """Sets `lost` as soon as the child can answer nothing more, and before its pending calls fail."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    reading_large = asyncio.Lock()

    async def read() -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for line in lines(child.stdout, MAX_MESSAGE):
                if isinstance(line, bytes) and len(line) > LARGE_MESSAGE:
                    async with reading_large:
                        await deliver(await parse_beside(line, beside) or _parse(line, log))
                else:
                    await deliver(_parse(line, log))
            end()

    async def deliver(message: JSONRPCMessage | None) -> None:
        if message:
            await to_client.send(SessionMessage(message))

    async def watch() -> None:
        await child.exited.wait()
        await asyncio.sleep(_LAST_ANSWERS_TIMEOUT)  # A descendant may hold its stdout open for good.
        async with reading_large:
            reader.cancel()
        end()

    def end() -> None:
        lost.set()
        to_client.close()

    async def write() -> None:
        with from_client:
            async for sent in from_client:
                child.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async with asyncio.TaskGroup() as group:
        reader = group.create_task(read())
        pumps = reader, group.create_task(write()), group.create_task(watch())
        with incoming, outgoing, to_client:
            yield incoming, outgoing
        for pump in pumps:
            pump.cancel()


def _parse(line: bytes | Overlong, log: Log) -> JSONRPCMessage | None:
    """A line that cannot be read fails the call that it answers, and no other."""
    if isinstance(line, Overlong):
        return _failure(line, TOO_LARGE, log)
    try:
        return jsonrpc_message_adapter.validate_json(well_formed_json(line), by_name=False)
    except ValueError:
        if not line.strip():
            return None
        return _failure(Overlong(line[:1024], line[-1024:]), "the server's message is not valid JSON-RPC", log)


def _failure(line: Overlong, reason: str, log: Log) -> JSONRPCError | None:
    log.warn("mcp.bad_message", error=reason)
    if found := _ID_FIRST.match(line.head) or _ID_LAST.search(line.tail):
        return JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=ErrorData(code=NO_ANSWER, message=reason))
    return None
