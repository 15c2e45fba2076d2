"""Putting a job's requests to the person at its terminal, one at a time."""

import asyncio
import os
import sys
import termios
from contextlib import suppress

from agentd.base.exact import visible
from agentd.runtime.access import Denied, Principal
from agentd.runtime.control import ops
from agentd.runtime.control.commands import Commands
from agentd.runtime.control.request_text import has_draft, request_rows
from agentd.runtime.runs.views import Request
from agentd.telemetry.log import Log


def has_person() -> bool:
    """Whether the job has a terminal, and is in its foreground. In the background, a read would stop the process."""
    try:
        return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


class Terminal:
    """The prompt at a job's terminal, which asks each open request and decides it by what is typed."""

    def __init__(self, commands: Commands, by: Principal, log: Log) -> None:
        self._commands = commands
        self._by = by
        self._log = log
        self._changed = asyncio.Event()

    def notice(self) -> None:
        """The open requests may have changed."""
        self._changed.set()

    async def attend(self) -> None:
        """Returns if the input ends, which decides nothing."""
        with suppress(EOFError, OSError, termios.error):
            await self._put_all()

    async def _put_all(self) -> None:
        while True:
            self._changed.clear()
            if pending := self._commands.requests():
                await self._put(pending[0])
            else:
                await self._changed.wait()

    async def _put(self, request: Request) -> None:
        self._log.always("info", "request.prompt", id=request.id)
        termios.tcflush(0, termios.TCIFLUSH)  # A key pressed earlier must not approve this.
        _say(_describe(request))
        while (line := await self._read_line(request)) is not None:
            answer = _answer(request, line)
            try:
                await self._commands.execute(answer.op, answer.arguments(), self._by)
                break
            except Denied as denial:
                _say(f"{denial}\n> ")
        self._log.always("info", "request.prompted", id=request.id)

    async def _read_line(self, request: Request) -> str | None:
        """`None` if the request is decided elsewhere, or expires, first."""
        loop, lines = asyncio.get_running_loop(), list[bytes]()

        def read() -> None:
            try:
                lines.append(os.read(0, 2**16))
            except OSError:
                lines.append(b"")
            self.notice()

        loop.add_reader(0, read)
        try:
            while not lines and request in self._commands.requests():
                await self._changed.wait()
                self._changed.clear()
        finally:
            loop.remove_reader(0)
        if lines and not lines[0]:
            _say("\n")
            raise EOFError
        return lines[0].decode(errors="replace").strip() if lines else None


def _describe(request: Request) -> str:
    if request.later:
        prompt = f"y to approve the first, all for all {len(request.later) + 1}, none, or n and a reason: "
    elif request.tool:
        prompt = "y to approve, or n and a reason: "
    elif has_draft(request):
        prompt = "y to approve, yes=VALUE to replace it, or n and a reason: "
    else:
        prompt = f"{request.hint}\n" + ("Your answer, or nothing to decline: " if request.kind == "open" else "> ")
    rows = request_rows(request, os.get_terminal_size(sys.stderr.fileno()).columns or None)
    return "\n".join(["", *(row.text for row in rows), prompt])


def _answer(request: Request, line: str) -> ops.DecideRequest:
    if request.later and line.lower() in ("all", "none"):
        return ops.DecideRequest(request.id, approve=line.lower() == "all", all=True)
    return ops.DecideRequest(request.id, text=line) if line else ops.DecideRequest(request.id, approve=False)


def _say(text: str) -> None:
    print(visible(text), end="", file=sys.stderr, flush=True)
