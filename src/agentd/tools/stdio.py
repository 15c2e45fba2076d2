"""MCP over the stdio of a child that the process kernel owns."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, JSONRPCMessage, jsonrpc_message_adapter

from agentd.process.child import Child, Overlong, lines
from agentd.telemetry.log import Log
from agentd.tools.errors import MAX_MESSAGE, TOO_LARGE

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]

# A response's id comes before its result or after it, with at most the version beside it.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:%b\s*,\s*)?"id"\s*:\s*(\d+)\s*,(?!\s*"method")' % _VERSION)
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*%b\s*)?\}\s*$' % _VERSION)


@asynccontextmanager
async def transport(child: Child, log: Log) -> AsyncIterator[Streams]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            async for line in lines(child.stdout, MAX_MESSAGE):
                if message := _parse(line, log):
                    await to_client.send(SessionMessage(message))
        await child.stop()  # It can answer nothing more.

    async def write() -> None:
        with from_client:
            async for sent in from_client:
                child.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async with asyncio.TaskGroup() as group:
        pumps = group.create_task(read()), group.create_task(write())
        with incoming, outgoing:
            yield incoming, outgoing
        for pump in pumps:
            pump.cancel()


def _parse(line: bytes | Overlong, log: Log) -> JSONRPCMessage | None:
    """A line that cannot be read fails the call that it answers, and no other."""
    if isinstance(line, Overlong):
        return _failure(line, TOO_LARGE, log)
    try:
        return jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
    except ValueError:
        if not line.strip():
            return None
        return _failure(
            Overlong(line[:1024], line[-1024:]), "the server's message is not valid JSON-RPC", log
        )


def _failure(line: Overlong, reason: str, log: Log) -> JSONRPCError | None:
    log.warn("mcp.bad_message", error=reason)
    if found := _ID_FIRST.match(line.head) or _ID_LAST.search(line.tail):
        return JSONRPCError(
            jsonrpc="2.0", id=int(found[1]), error=ErrorData(code=PARSE_ERROR, message=reason)
        )
    return None
