"""The one tool of `agentd dev exec`, which runs an allowed program to its end. No daemon is involved."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Annotated, NamedTuple

from msgspec import Meta

from agentd.base.text import clip
from agentd.base.toolset import Answer, Arguments, Tool, read_arguments
from agentd.base.values import Json
from agentd.dev.protocol import Caller, Refusal, presentable
from agentd.process.child import SpawnError
from agentd.process.kernel import Kernel, Program

_GRACE = 2.0
"""Seconds from TERM to KILL."""
_LAST_OUTPUT = 1.0


class Exec(Arguments, frozen=True):
    """Run a program, with no shell, and wait for it. Gives `stdout`, `stderr`, `exit_code` and `timed_out`."""

    cmd: Annotated[str, Meta(max_length=4096, description="The program. Only some are allowed.")]
    args: tuple[str, ...] = ()
    cwd: Annotated[str, Meta(max_length=4096, description="A folder inside the working one.")] | None = None
    stdin: str = ""
    timeout: Annotated[float, Meta(gt=0, description="Seconds. It can only shorten the limit.")] | None = None


class Fence(NamedTuple):
    """What every command is held to. `caller` has the allowed programs and the root."""

    caller: Caller
    seconds: float
    most_output: int
    variables: tuple[str, ...]


class _Capture:
    """What a command wrote. Its two streams share one allowance, and the rest is read and let go."""

    def __init__(self, most: int) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.is_cut = False
        self._room = most

    async def read(self, pipe: asyncio.StreamReader, kept: bytearray) -> None:
        while chunk := await pipe.read(2**18):
            kept += chunk[: self._room]
            self.is_cut |= len(chunk) > self._room
            self._room = max(self._room - len(chunk), 0)


@asynccontextmanager
async def exec_tools(fence: Fence) -> AsyncIterator[list[Tool]]:
    async with Kernel() as kernel:
        yield [Tool("exec", Exec, "destructive", partial(_call, kernel, fence), is_open_world=True)]


async def _call(kernel: Kernel, fence: Fence, given: dict[str, Json]) -> Answer:
    try:
        return Answer(await _run(kernel, fence, read_arguments(given, Exec)))
    except (ValueError, Refusal, SpawnError) as error:
        return Answer({"error": presentable(str(error))}, is_error=True)


async def _run(kernel: Kernel, fence: Fence, asked: Exec) -> dict[str, Json]:
    capture = _Capture(fence.most_output)
    async with kernel.spawn(_program(fence, asked), patience=0, grace=_GRACE) as child, asyncio.TaskGroup() as owner:
        pipes = (child.stdout, capture.stdout), (child.stderr, capture.stderr)
        readers = [owner.create_task(capture.read(*pair)) for pair in pipes]
        child.write(asked.stdin.encode(errors="replace"))
        child.close_stdin()
        with suppress(TimeoutError):
            await asyncio.wait_for(child.exited.wait(), min(asked.timeout or fence.seconds, fence.seconds))
        timed_out = not child.exited.is_set()
        await child.stop()
        for reader in (await asyncio.wait(readers, timeout=_LAST_OUTPUT))[1]:  # A stray may hold the pipes open.
            reader.cancel()
    return {
        "stdout": capture.stdout.decode(errors="replace"),
        "stderr": capture.stderr.decode(errors="replace"),
        "exit_code": None if timed_out else child.code,
        "timed_out": timed_out,
        "truncated": capture.is_cut,
    }


def _program(fence: Fence, asked: Exec) -> Program:
    """The program is found on this server's `PATH`, since the command may be given none."""
    if not fence.caller.may_run(asked.cmd):
        raise Refusal(f"{clip(asked.cmd, 100)!r} is not allowed. These are: {', '.join(fence.caller.allow or ())}.")
    if any("\0" in word for word in asked.args):
        raise Refusal("An argument cannot hold a NUL.")
    if (path := asked.cmd if "/" in asked.cmd else shutil.which(asked.cmd)) is None:
        raise Refusal(f"{asked.cmd} is not installed, or is not on the PATH.")
    env = {name: os.environ[name] for name in fence.variables if name in os.environ}
    return Program([path, *asked.args], env, str(fence.caller.folder(asked.cwd)))
