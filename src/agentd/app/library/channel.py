"""What passes between a program that has called `agentd.run`, which is the host, and its supervisor.

The host writes an `Order` to the supervisor's stdin, and reads the result from its stdout. All else goes over a pair of
sockets, on which the supervisor asks and the host replies.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from agentd.app.library.results import Event
from agentd.base.values import Json
from agentd.runtime.runs.views import Request
from agentd.serve.service import Offer

Incoming = TypeVar("Incoming")

_HEADER = 8


class Order(Struct, kw_only=True):
    """What the supervisor is to run, and what its host will do for it."""

    files: list[str]
    settings: dict[str, Json]
    servers: list[dict[str, Json]]
    workflow: str | None
    inputs: dict[str, Json]
    attachments: dict[str, bytes | None]
    """The contents of each by its name, or `None` if that is a path to read."""
    output_schema: Json
    tools: list[Offer]
    wants_events: bool
    decides: bool


class CallTool(Struct, tag=True):
    """Asks the host to call one of its functions."""

    id: int
    name: str
    arguments: dict[str, Json]


class Decide(Struct, tag=True):
    """Asks the host about a request. The reply has the arguments of `request.decide`, or `None` to leave it open."""

    id: int
    request: Request


class Withdrawn(Struct, tag=True):
    """No reply with this id is wanted any more."""

    id: int


class Happened(Struct, tag=True):
    """An event has been saved."""

    event: Event


class Refused(Struct, tag=True):
    """A decision of the host's cannot be used."""

    reason: str


FromSupervisor = CallTool | Decide | Withdrawn | Happened | Refused


class Reply(Struct):
    """The host's reply to the message with this id."""

    id: int
    value: Json = None
    error: str | None = None


class Channel(Generic[Incoming]):
    """One end of the pair of sockets. Each message is JSON, after its length."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, incoming: Any) -> None:
        self._reader = reader
        self._writer = writer
        self._decoder: msgspec.json.Decoder[Incoming] = msgspec.json.Decoder(incoming)

    @classmethod
    async def open(cls, end: socket.socket, incoming: Any) -> "Channel[Incoming]":
        return cls(*await asyncio.open_unix_connection(sock=end), incoming)

    def send(self, message: FromSupervisor | Reply) -> None:
        """It never waits, since each end reads all the time. If the other end has gone, it does nothing."""
        body = msgspec.json.encode(message)
        if not self._writer.is_closing():
            self._writer.write(len(body).to_bytes(_HEADER) + body)

    async def messages(self) -> AsyncIterator[Incoming]:
        """Ends when the other end has gone."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = int.from_bytes(await self._reader.readexactly(_HEADER))
                yield self._decoder.decode(await self._reader.readexactly(length))

    async def finish(self) -> None:
        """Sends what is left, and waits for nothing more to be in the buffer."""
        self._writer.transport.set_write_buffer_limits(0)
        with suppress(ConnectionError):
            await self._writer.drain()

    def close(self) -> None:
        self._writer.transport.abort()
