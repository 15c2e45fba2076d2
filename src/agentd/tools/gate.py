"""The gate: the one place where a tool call is checked, and the only way to a server."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from agentd.base.effects import CallTool, Catalogue, Failure, Grant, ReadResource, Tool, ToolOutput
from agentd.base.errors import suggest
from agentd.base.redaction import Redactor
from agentd.base.schemas import violations
from agentd.base.values import as_text
from agentd.tools import policy
from agentd.tools.connection import Connection
from agentd.tools.errors import Rejected, ServerDown, Unanswered
from agentd.tools.settings import ToolPolicy

if TYPE_CHECKING:
    from agentd.tools.session import Session

_SCHEMA_CPU_SECONDS = 1.0


class Gate:
    def __init__(
        self,
        connections: Mapping[str, Connection],
        rules: ToolPolicy,
        allow_trifecta: bool,
        redactor: Redactor,
    ) -> None:
        self._connections = connections
        self._rules = rules
        self._allow_trifecta = allow_trifecta
        self._redactor = redactor

    def catalogue(self, grant: Grant) -> Catalogue | Failure:
        held = [tool for tool in self._known() if policy.is_granted(tool, self._rules, grant)]
        tagged = (
            (f"{t.server}.{t.name}", policy.tags_of(t, self._connections[t.server].server)) for t in held
        )
        if not self._allow_trifecta and (holders := policy.trifecta(tagged)):
            return Failure(
                "invalid_config",
                f"one agent would hold {holders}, so text that it reads could make it leak what it knows. "
                "Narrow its tools, or pass --allow-trifecta.",
            )
        readers = [tool for tool in held if tool == policy.resource_reader(tool.server)]
        tools = [tool for tool in held if tool not in readers]
        return Catalogue(tuple(tools), tuple(reader.server for reader in readers))

    def refusal(self, effect: CallTool | ReadResource) -> ToolOutput | None:
        """Why the server must not see this call, if it must not."""
        reason = self._objection(effect)
        return None if reason is None else ToolOutput(reason, error="refused")

    async def call(self, call: CallTool, run_id: str) -> ToolOutput | Failure:
        """Sends a call that has no `refusal`."""
        trace = hashlib.sha256(run_id.encode()).hexdigest()[:32]
        meta = {
            "agent/run_id": run_id,
            "agent/idempotency_key": call.idempotency_key,
            "traceparent": f"00-{trace}-{secrets.token_hex(8)}-01",
        }
        return await self._send(call.server, lambda session: session.call(call.tool, call.arguments, meta))

    async def read(self, server: str, uri: str | None) -> ToolOutput | Failure:
        return await self._send(
            server, lambda session: session.read(uri) if uri else session.list_resources()
        )

    def unmatched(self, pattern: str) -> str | None:
        """A hint, if the pattern matches no tool. One for a server that has never answered is let be."""
        known = list(self._known())
        servers = policy.servers_matching(pattern, list(self._connections))
        knowable = all(self._connections[server].has_connected for server in servers)
        if pattern == "*" or not knowable or any(policy.matches(tool, [pattern]) for tool in known):
            return None
        return suggest(pattern, (f"{tool.server}.{tool.name}" for tool in known))

    def _known(self) -> Iterator[Tool]:
        for name, connection in self._connections.items():
            yield from connection.tools.values()
            if connection.has_resources:
                yield policy.resource_reader(name)

    def _objection(self, effect: CallTool | ReadResource) -> str | None:
        connection = self._connections[effect.server]
        if isinstance(effect, CallTool):
            name, tool, sent = effect.tool, connection.tools.get(effect.tool), as_text(effect.arguments)
        else:
            name, tool, sent = policy.RESOURCES, policy.resource_reader(effect.server), effect.uri or ""
        if tool is None:
            return f"{effect.server} has no tool named {name!r}. {suggest(name, connection.tools)}"
        if not policy.is_granted(tool, self._rules, effect.grant):
            return f"{effect.server}.{name} is not among the tools that this agent may use."
        if marker := self._redactor.marker_in(sent):
            return (
                f"The arguments hold {marker}, which stands for a secret that you cannot use. Leave it out."
            )
        if isinstance(effect, CallTool):
            schema = self._redactor.mark(tool.schema)  # A violation quotes it, and could cut a secret in two.
            if wrong := violations(schema, effect.arguments, _SCHEMA_CPU_SECONDS):
                return f"The arguments do not fit the tool: {wrong}"
        return None

    async def _send(
        self, server: str, send: Callable[["Session"], Awaitable[ToolOutput]]
    ) -> ToolOutput | Failure:
        connection = self._connections[server]
        try:
            return await connection.request(send)
        except Rejected as error:
            return ToolOutput(str(error), error="failed")
        except Unanswered as error:
            return ToolOutput(str(error), error="unknown")
        except ServerDown as error:
            if connection.server.required:
                return Failure("mcp_unavailable", str(error))
            return ToolOutput(f"The call was not made: {error}", error="refused")
