"""What a call is judged against: the servers' tools and the operator's settings. No IO."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from agentd.base.effects import CallTool, ServerRequest
from agentd.base.errors import suggest
from agentd.base.outcomes import Tool
from agentd.base.redaction import Redactor
from agentd.base.schemas import violations
from agentd.base.values import as_text
from agentd.tools.destinations import DestinationSettings, default_destinations
from agentd.tools.policy import RESOURCES, is_granted, resource_reader
from agentd.tools.rules import Rule
from agentd.tools.settings import Server, ToolPolicy

_SCHEMA_CPU_SECONDS = 1.0


class KnownServer(Protocol):
    """What is known of an MCP server. A live connection will do, and so will a plain record."""

    @property
    def server(self) -> Server: ...

    @property
    def has_connected(self) -> bool: ...

    @property
    def tools(self) -> Mapping[str, Tool]: ...


@dataclass(frozen=True)
class CallPolicy:
    """The facts that `authorize` decides by. Each check gives what is wrong, in words for a model, or `None`.

    The checks stand apart so that a workflow's calls can be put to them when it is loaded, too.
    """

    servers: Mapping[str, KnownServer]
    tools: ToolPolicy
    approve: tuple[str, ...]
    redactor: Redactor
    rules: Sequence[Rule] = ()
    destinations: DestinationSettings = field(default_factory=default_destinations)

    def tool(self, call: CallTool) -> Tool:
        """The tool of a call that has no `grant_problem`."""
        return self.servers[call.server].tools[call.tool]

    def grant_problem(self, request: ServerRequest) -> str | None:
        """The tool must exist, and both the operator and the request's own grant must allow it."""
        if (server := self.servers.get(request.server)) is None:
            return f"No MCP server is named {request.server!r} any more."
        if not server.has_connected:
            return f"The call was not made: the MCP server {request.server} is down."
        name = tool_name(request)
        tool = server.tools.get(name) if isinstance(request, CallTool) else resource_reader(request.server)
        if tool is None:
            return f"{request.server} has no tool named {name!r}. {suggest(name, server.tools)}"
        if not is_granted(tool, self.tools, request.grant):
            return f"{request.server}.{name} is not among the tools that may be used here."
        return None

    def secret_problem(self, request: ServerRequest) -> str | None:
        """The marker of a redacted secret must not be sent as if it were the secret."""
        sent = as_text(request.arguments) if isinstance(request, CallTool) or request.prompt else request.uri
        if marker := self.redactor.marker_in(sent or ""):
            return f"The arguments hold {marker}, which stands for a secret that you cannot use. Leave it out."
        return None

    def schema_problem(self, call: CallTool) -> str | None:
        """The arguments must fit the tool's schema."""
        schema = self.redactor.with_markers(
            self.tool(call).schema
        )  # A violation quotes it, and could cut a secret in two.
        if wrong := violations(schema, call.arguments, _SCHEMA_CPU_SECONDS):
            return f"The arguments do not fit the tool: {wrong}"
        return None


def tool_name(request: ServerRequest) -> str:
    return request.tool if isinstance(request, CallTool) else RESOURCES
