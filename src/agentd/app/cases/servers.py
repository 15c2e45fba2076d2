"""The real gate, in front of servers that are only what a case says of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from agentd.app.cases.case import TOOL_NAME, Case, KnownTool
from agentd.app.simulator.instance import silent_log
from agentd.base.errors import suggest
from agentd.base.outcomes import Tool
from agentd.runtime.access import Denied
from agentd.runtime.boot.setup import gate_for
from agentd.runtime.settings.root import Settings
from agentd.tools.connection import Connection
from agentd.tools.gate import Gate
from agentd.tools.policy import RESOURCES
from agentd.tools.settings import Server


@dataclass
class RecordedServer:
    """All that the gate reads of a connection in order to judge a call. Nothing can be sent to it."""

    server: Server
    tools: dict[str, Tool]
    has_resources: bool
    has_connected: bool = True
    can_subscribe: bool = True
    have_tools_expired: bool = False
    instructions: str = ""
    down: None = None


def gate_to(servers: list[RecordedServer], settings: Settings) -> Gate:
    return gate_for(settings, {each.server.name: cast(Connection, each) for each in servers}, silent_log())


def gate_of(case: Case, settings: Settings) -> Gate:
    """A tool that is called and not described takes any arguments, and is assumed to be destructive."""
    known = dict.fromkeys(_called(case, settings), KnownTool()) | case.tools
    return gate_to([_recorded(server, known) for server in settings.mcp.servers], settings)


def check_servers(case: Case, settings: Settings) -> None:
    """Raises `Denied` if the case describes a tool of a server that the settings do not have."""
    servers = [server.name for server in settings.mcp.servers]
    for name in case.tools:
        if (server := name.partition(".")[0]) not in servers:
            raise Denied(f"tools describes {name}, and no server is named {server!r}. {suggest(server, servers)}")


def _recorded(server: Server, known: dict[str, KnownTool]) -> RecordedServer:
    prefix = f"{server.name}."
    own = {name.removeprefix(prefix): each for name, each in known.items() if name.startswith(prefix)}
    has_resources = own.pop(RESOURCES, None) is not None
    tools = (
        Tool(server.name, name, each.description, each.schema_, each.read_only, each.idempotent, each.destructive)
        for name, each in own.items()
        if server.offers(name)
    )
    return RecordedServer(server, {tool.name: server.annotated(tool) for tool in tools}, has_resources)


def _called(case: Case, settings: Settings) -> Iterator[str]:
    """The tools that the case or the workflows name."""
    names = [each.call for each in case.calls if "*" not in each.call]
    names += (choice.call for turn in case.model for choice in turn.choices)
    yield from filter(TOOL_NAME.fullmatch, names)
    steps = [step for workflow in settings.workflows for _, step in workflow.walk()]
    for caller in (*steps, *(getattr(step, "verify", None) for step in steps), settings.agent.verify):
        if (server := getattr(caller, "server", None)) and (tool := getattr(caller, "tool", None)):
            yield f"{server}.{tool}"
