"""The `run` and `proc` tools."""

import asyncio
import re
from pathlib import Path

from agentd.base.errors import suggest
from agentd.base.text import clip
from agentd.base.values import Json
from agentd.dev import arguments, ports
from agentd.dev.procs import reading
from agentd.dev.procs.detect import detect
from agentd.dev.procs.process import Order, Process
from agentd.dev.protocol import Caller, Refusal
from agentd.process.kernel import Kernel, Program

MAX_ACTIVE = 200
MAX_ENDED = 100


class Processes:
    """The table of processes by id: all that are running, and the last `MAX_ENDED` to end."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._table: dict[str, Process] = {}
        self._started = 0
        self._failed = 0

    def totals(self) -> dict[str, int]:
        return {"active": len(self._active()), "total_started": self._started, "total_failed": self._failed}

    async def close(self) -> None:
        await asyncio.gather(*(process.stop() for process in self._active()))

    async def run(self, asked: arguments.Run, caller: Caller) -> dict[str, Json]:
        folder = caller.folder(asked.path)
        argv = _command(asked, folder)
        if not caller.may_run(argv[0]):
            raise Refusal(f"{clip(argv[0], 200)!r} is not allowed here. Run one of: {', '.join(caller.allow or ())}.")
        is_background = asked.mode == "background"
        timeout = asked.timeout or (None if is_background else arguments.FOREGROUND_TIMEOUT)
        name = asked.id or self._unused_id(asked.script_name or Path(argv[0]).name)
        program = Program(argv, caller.env, str(folder), caller.sandbox)
        process = await self._start(Order(name, program, caller.home, timeout, is_background))
        if not is_background:
            await process.ended.wait()
        return process.status() | (reading.both_streams(process) if asked.mode == "foreground-raw" else {})

    async def proc(self, asked: arguments.Proc, caller: Caller) -> dict[str, Json]:
        if asked.action == "list":
            return self._list(caller, asked.everywhere)
        if asked.action == "cleanup_port":
            return await self._clean_up(asked.port or 0, caller)
        visible = self._visible(caller)
        name = asked.process_id or ""
        process = visible.get(name)
        if process is None:
            raise Refusal(f"No process has the id {name!r}. {suggest(name, visible)} `list` with global shows all.")
        if asked.action == "output":
            return await reading.read_output(self._kernel, process, asked)
        if asked.action == "wait":
            return await reading.wait(self._kernel, process, asked)
        if asked.action != "status":
            await process.stop(force=asked.force)
        if asked.action == "restart":
            process = await self._start(process.order)
        return {**process.status(), "success": True}

    async def _start(self, order: Order) -> Process:
        if (earlier := self._table.get(order.id)) and not earlier.ended.is_set():
            raise Refusal(
                f"A process with the id {order.id!r} is {earlier.state}. Use it, stop it, or give another id."
            )
        if len(self._active()) >= MAX_ACTIVE:
            raise Refusal(f"{MAX_ACTIVE} processes are running, which is the limit. Stop some.")
        self._table.pop(order.id, None)
        process = self._table[order.id] = Process(self._kernel, order)
        process.life.add_done_callback(lambda _: self._note_end(process))
        self._started += 1
        await process.launched.wait()
        if process.error is not None:
            is_line = len(order.program.argv[0].split()) > 1
            advice = "No shell reads it: put its arguments in args." if is_line else "Check its name, and PATH."
            raise Refusal(f"Cannot start {clip(process.error, 500)}. {advice}")
        return process

    def _note_end(self, process: Process) -> None:
        if process.state == "failed":
            self._failed += 1
        if self._table.get(process.order.id) is process:  # Move it last, so that the first to end is dropped first.
            self._table[process.order.id] = self._table.pop(process.order.id)
        ended = [name for name, each in self._table.items() if each.ended.is_set()]
        for name in ended[:-MAX_ENDED]:
            del self._table[name]

    def _unused_id(self, stem: str) -> str:
        stem, number = re.sub(r"[^\w.:-]", "_", stem[:100]), self._started + 1
        while f"{stem}-{number}" in self._table:
            number += 1
        return f"{stem}-{number}"

    def _active(self) -> list[Process]:
        return [process for process in self._table.values() if not process.ended.is_set()]

    def _visible(self, caller: Caller) -> dict[str, Process]:
        """A confined client is shown only what it could have started."""
        return {
            name: process
            for name, process in self._table.items()
            if caller.may_reach(process.folder)
            and caller.may_run(process.order.program.argv[0])
            and caller.sandbox in (None, process.order.program.sandbox)
        }

    def _list(self, caller: Caller, everywhere: bool) -> dict[str, Json]:
        listed = [
            _listed(process)
            for process in sorted(self._visible(caller).values(), key=lambda each: each.started)
            if everywhere or process.order.origin == caller.home or Path(process.folder).is_relative_to(caller.home)
        ]
        return {"count": len(listed), "processes": listed}

    async def _clean_up(self, port: int, caller: Caller) -> dict[str, Json]:
        killed, others = [], []
        for holder in ports.holders(port):
            owner = next((each for each in self._visible(caller).values() if each.owns(holder.pid)), None)
            if owner is not None:
                await owner.stop()
                killed.append(holder.pid)
            else:
                others.append({"pid": holder.pid, "name": holder.name})
        is_free = not ports.is_taken(port)
        message = f"Port {port} is free." if is_free else f"The {ports.in_use(port)}, which `run` did not start."
        return {"port": port, "killed_pids": killed, "other_holders": others, "success": is_free, "message": message}


def _listed(process: Process) -> dict[str, Json]:
    status = process.status()
    name = status.pop("process_id")
    return {"id": name, **status, "project_path": process.folder}


def _command(asked: arguments.Run, folder: Path) -> list[str]:
    if asked.raw and asked.command and asked.script_name is None:
        return [asked.command, *asked.args]
    if asked.raw or asked.command is not None or asked.script_name is None:
        raise Refusal("Give either script_name, or raw: true with command.")
    project = detect(folder)
    if asked.script_name not in project.scripts:
        hint = suggest(asked.script_name, project.scripts)
        raise Refusal(
            f"{folder} has no script named {clip(asked.script_name, 100)!r}. {hint} "
            "To run a program, give raw: true with command."
        )
    return project.command(asked.script_name, asked.args)
