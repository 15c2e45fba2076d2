"""All of the checks, in order. None calls a tool, and none sends a message unless it is asked to."""

import asyncio
from collections.abc import Iterator

from agentd.app.doctor import machine
from agentd.app.doctor.check import Check
from agentd.app.doctor.models import check_models
from agentd.app.inspection import Inspection, inspecting, is_running
from agentd.app.loading import Loaded, load
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.base.text import count
from agentd.runtime.boot.startup import read_instruction
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.definitions.validation import Validator
from agentd.runtime.notices.channels import open_channels
from agentd.runtime.notices.rendering import Message
from agentd.telemetry.log import Line
from agentd.tools.settings import Server


def examine(sources: Sources, *, notifies: bool) -> Iterator[Check]:
    """The quick checks come first, and each is given as soon as it is known."""
    try:
        loaded = load(sources)
    except ConfigError as error:
        yield from (Check("settings", "failed", problem) for problem in error.problems)
        yield Check("the rest", "skipped", "it cannot be tried until the settings load")
        return
    for check in _checks(loaded, notifies):
        yield loaded.redactor.with_stars(check)


def _checks(loaded: Loaded, notifies: bool) -> Iterator[Check]:
    settings, running = loaded.settings, is_running(loaded)
    kind = "daemon" if settings.is_daemon else "job"
    state = ", which is running" if running else ""
    yield Check("settings", "ok", f"they are valid, for the {kind} {loaded.name}{state}")
    yield from (Check("settings", "warning", warning) for warning in loaded.warnings)
    yield Check("secrets", "ok", "each one that the settings name is set")
    if settings.store_kind == "memory":
        yield Check("store", "ok", "it is in memory, so nothing outlives the process")
    elif settings.store_kind == "file":
        yield machine.check_file_store(loaded)
    else:
        yield asyncio.run(machine.check_dialled_store(loaded))
    yield from machine.check_ports(settings, running)
    yield from machine.check_sandboxes(settings)
    yield from asyncio.run(_check_outside(loaded, running))
    yield from _check_channels(loaded, notifies)


async def _check_outside(loaded: Loaded, running: bool) -> list[Check]:
    async with inspecting(loaded, running) as inspection:
        return [
            *machine.check_certificates(loaded.settings, inspection.log),
            *(_check_server(inspection, server) for server in loaded.settings.mcp.servers),
            *await _check_workflows(inspection),
            *await check_models(inspection, running),
        ]


def _check_server(inspection: Inspection, server: Server) -> Check:
    if (problem := inspection.down.get(server.name)) is None:
        tools = inspection.gate.connections[server.name].tools
        return Check("server", "ok", f"{server.name} offers {count(len(tools), 'tool')}")
    if "cannot start" in problem:
        fix = f"Install {server.command}, or correct its command and cwd."
    elif server.command:
        fix = "Run its command by hand, to see what it lacks."
    else:
        fix = f"Start it, or correct its endpoint and headers. If it takes OAuth, run agentd login {server.name}."
    return Check("server", "failed" if server.required else "warning", problem, fix)


async def _check_workflows(inspection: Inspection) -> list[Check]:
    """What a start checks once the servers are up."""
    settings, gate, log, checks = inspection.settings, inspection.gate, inspection.log, list[Check]()

    def note_warning(line: Line) -> None:
        if line["event"] == "config.warning":
            checks.append(Check("workflows", "warning", line["problem"]))

    log.observe(note_warning)
    try:
        instruction = await read_instruction(settings, gate, log)
    except ConfigError as error:
        checks.append(Check("instruction", "failed", str(error), "Correct agent.instruction."))
        instruction = ""
    problems = list(Validator(gate, WorkflowRegistry(settings, instruction), log).settings_problems(settings))
    if problems or not gate.connections or inspection.down:
        return [*checks, *(Check("workflows", "failed", problem) for problem in problems)]
    return [*checks, Check("workflows", "ok", "each tool that they name exists, and may be used")]


def _check_channels(loaded: Loaded, notifies: bool) -> Iterator[Check]:
    if not loaded.settings.notify:
        if notifies:
            yield Check("notify", "failed", "there is no channel to send to", "Add one under notify.")
        elif loaded.settings.is_daemon:
            yield Check("notify", "warning", "nobody is told when a run fails", "Add a channel under notify.")
        return
    try:
        channels = open_channels(loaded.settings.notify)
    except ConfigError as error:
        yield from (Check("notify", "failed", problem) for problem in error.problems)
        return
    message = Message(f"{loaded.name}: a test", "agentd doctor --send sent this. The channel works.", "info")
    for channel in channels.values():
        if not notifies:
            yield Check("notify", "ok", f"{channel.name} has a sound URL. --send would send it a message")
        elif error_text := channel.send(message):
            yield Check("notify", "failed", f"{channel.name} took no message: {error_text}", "Correct its URL.")
        else:
            yield Check("notify", "ok", f"{channel.name} took a message")
