"""The six commands that `agentd stack mcp` offers as tools."""

from collections.abc import Callable
from typing import TypeVar

from agentd.base.toolset import Answer, Arguments, Tool, read_arguments
from agentd.base.values import Json
from agentd.dev.threads import in_thread
from agentd.stack import arguments
from agentd.stack.commands import FAILED_UP, Commands, reporting
from agentd.stack.problems import Report, StackError

A = TypeVar("A", bound=Arguments)


def stack_tools(commands: Commands) -> list[Tool]:
    def up(asked: arguments.Up) -> Report:
        return commands.up(asked.stack, asked.only, force=asked.force, wait=asked.wait_seconds)

    return [
        _tool("doctor", arguments.Doctor, lambda _: commands.doctor()),
        _tool("up", arguments.Up, up, FAILED_UP)._replace(effect="destructive", is_open_world=True),
        _tool("down", arguments.Down, lambda _: commands.down(), {"ok": False})._replace(effect="destructive"),
        _tool("status", arguments.Status, lambda _: commands.status()),
        _tool("logs", arguments.Logs, lambda asked: commands.logs(asked.services, asked.tail, asked.since)),
        _tool("resource_list", arguments.ResourceList, lambda asked: commands.resources(asked.stack)),
    ]


def _tool(name: str, takes: type[A], command: Callable[[A], Report], failed: Json = None) -> Tool:
    def run(given: dict[str, Json]) -> Report:
        try:
            asked = read_arguments(given, takes)
        except ValueError as error:
            raise StackError.of("USAGE", str(error), "Correct the arguments, and call it again.") from None
        return command(asked)

    async def call(given: dict[str, Json]) -> Answer:
        report = await in_thread(lambda: reporting(lambda: run(given), failed))
        return Answer(report.as_json(), is_error=bool(report.problems))

    return Tool(name, takes, "read_only", call)
