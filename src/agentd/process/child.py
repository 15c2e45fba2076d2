"""An owner's handle on one child: its pipes, its exit, and the way to stop it."""

import asyncio
import errno
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from functools import partial
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from agentd.process.cgroups import ran_out_of_memory


class SpawnError(Exception):
    """The child never started."""

    @property
    def is_shortage(self) -> bool:
        """Whether the machine was out of processes, descriptors or memory, so that it may start later."""
        return str(self).endswith(tuple(map(os.strerror, (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM))))


class Overlong(NamedTuple):
    """The two ends of a line that was too long to keep."""

    head: bytes
    tail: bytes


class Child:
    """Use it as `async with`: the block starts with the child running, and ends with its whole group gone.

    To stop a child, its stdin is closed. TERM follows after `patience` seconds, and KILL after `grace` more.
    """

    def __init__(
        self, patience: float, grace: float, send_stop: Callable[[float, float], None], cgroup: Path | None = None
    ) -> None:
        self.cgroup = cgroup
        self.ran_out_of_memory = False
        self.pid = 0
        self.code: int | None = None
        self.exited = asyncio.Event()
        self.gone = asyncio.Event()
        self.stdout = asyncio.StreamReader()
        self.stderr = asyncio.StreamReader()
        self._ladder = patience, grace
        self._send_stop = send_stop
        self._stdin: asyncio.WriteTransport | None = None
        self._readers: list[asyncio.ReadTransport] = []

        with ExitStack() as opened:  # Descriptors can run out halfway.
            self.launch, their_launch = map(opened.enter_context, socket.socketpair())
            their_stdin, stdin = map(opened.enter_context, _pipe())
            stdout, their_stdout = map(opened.enter_context, _pipe())
            stderr, their_stderr = map(opened.enter_context, _pipe())
            opened.pop_all()
        self.their_ends = their_launch, their_stdin, their_stdout, their_stderr
        self._pipes = stdin, stdout, stderr

    async def __aenter__(self) -> "Child":
        try:
            await self._attach()
            await self._await_launch()
        except BaseException:
            self.kill()
            self._close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.stop()
        finally:
            self._close()

    def write(self, data: bytes) -> None:
        """Never blocks. If the child has died the data is lost, and its stdout says so by ending."""
        if self._stdin is not None and not self._stdin.is_closing():
            self._stdin.write(data)

    @property
    def unsent(self) -> int:
        """How many of the bytes that were written it has yet to take."""
        return self._stdin.get_write_buffer_size() if self._stdin else 0

    def close_stdin(self) -> None:
        if self._stdin is not None:
            self._stdin.close()

    async def stop(self) -> None:
        self.close_stdin()
        self._send_stop(*self._ladder)
        await self.gone.wait()

    def kill(self) -> None:
        self._send_stop(0, 0)

    def note_exit(self, code: int) -> None:
        self.code = code
        self.ran_out_of_memory = self.cgroup is not None and ran_out_of_memory(self.cgroup)
        self.exited.set()

    @property
    def fate(self) -> str:
        """How the child ended, as a phrase."""
        if self.code is None:
            return "is still running"
        if self.ran_out_of_memory:
            return "was killed for exceeding its cgroup's memory_max"
        if self.code >= 0:
            return f"exited with code {self.code}"
        return f"was ended by signal {-self.code} ({signal.strsignal(-self.code)})"

    async def _attach(self) -> None:
        loop = asyncio.get_running_loop()
        stdin, *outputs = self._pipes
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin)
        for pipe, reader in zip(outputs, (self.stdout, self.stderr), strict=True):
            transport, _ = await loop.connect_read_pipe(partial(asyncio.StreamReaderProtocol, reader), pipe)
            self._readers.append(transport)

    async def _await_launch(self) -> None:
        self.launch.setblocking(False)
        answer = b""
        try:
            while chunk := await asyncio.get_running_loop().sock_recv(self.launch, 4096):
                answer += chunk
        except ConnectionResetError:
            pass  # Nobody read the program, because the fork failed or the keeper died.
        pid, _, error = answer.decode(errors="replace").partition("\n")
        if error or not pid:
            raise SpawnError(error or "the keeper died")
        self.pid = int(pid)

    def _close(self) -> None:
        self.launch.close()
        if self._stdin is not None and (not self._stdin.is_closing() or self._stdin.get_write_buffer_size()):
            self._stdin.abort()
        for reader in self._readers:
            reader.close()
        for pipe in self._pipes[(self._stdin is not None) + len(self._readers) :]:
            pipe.close()


def _pipe() -> tuple[FileIO, FileIO]:
    reader, writer = os.pipe()
    return FileIO(reader), FileIO(writer, "w")


async def lines(stream: asyncio.StreamReader, limit: int) -> AsyncIterator[bytes | Overlong]:
    """Each line of a stream, in memory bounded by `limit`."""
    keep = min(limit, 1024)
    line = bytearray()
    head: bytes | None = None
    while chunk := await stream.read(2**18):
        for piece in chunk.splitlines(keepends=True):
            line += piece
            if len(line) > limit:
                head = head or bytes(line[:keep])
                del line[:-keep]
            if piece.endswith(b"\n"):
                yield Overlong(head, bytes(line[-keep:])) if head else bytes(line)
                line, head = bytearray(), None
    if line:
        yield Overlong(head, bytes(line[-keep:])) if head else bytes(line)
