"""The gate: a run's only way to an MCP server. It sends nothing that `authorize` has not passed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from agentd.base.authorized import Authorized
from agentd.base.effects import Call, CallTool, Grant, ReadResource, ServerRequest
from agentd.base.errors import suggest
from agentd.base.outages import UNREACHABLE, Trouble
from agentd.base.outcomes import Catalogue, Decision, Failure, NeedsInput, Question, Tool, ToolOutput
from agentd.base.redaction import Redactor
from agentd.base.tracing import Upstream, span_id, trace_id
from agentd.tools import policy
from agentd.tools.call_policy import CallPolicy, tool_name
from agentd.tools.connection import Connection, NoteQueued
from agentd.tools.destinations import DestinationSettings, default_destinations
from agentd.tools.errors import CutOff, RequestFailed, ServerDown, Unanswered
from agentd.tools.progress import Listener
from agentd.tools.rules import Rule
from agentd.tools.settings import Tag, ToolPolicy

if TYPE_CHECKING:
    from agentd.tools.elicitation import Asker
    from agentd.tools.session import Session

T = TypeVar("T")


async def nobody(question: Question) -> Decision:
    return Decision("unanswerable")


@dataclass(frozen=True)
class Gate:
    """The MCP connections, with the operator's limits on their use. It lists what a grant holds, and sends calls."""

    connections: Mapping[str, Connection]
    tool_policy: ToolPolicy
    allow_trifecta: bool
    redactor: Redactor
    approve: tuple[str, ...] = ()
    rules: Sequence[Rule] = ()
    destinations: DestinationSettings = field(default_factory=default_destinations)
    upstream: Upstream | None = None

    @cached_property
    def call_policy(self) -> CallPolicy:
        return CallPolicy(
            self.connections, self.tool_policy, self.approve, self.redactor, self.rules, self.destinations
        )

    def catalogue(self, grant: Grant, beyond: Mapping[str, set[Tag]] | None = None) -> Catalogue | Failure:
        """The tools that a grant holds, unless they make a trifecta. `beyond` has the tags of its control tools."""
        held = self._held(grant)
        tagged = self._tags_of(held) | dict(beyond or {})
        if not self.allow_trifecta and (holders := policy.trifecta(tagged.items())):
            return Failure(
                "invalid_config",
                f"one agent would hold {holders}, so text that it reads could make it leak what it knows. "
                "Narrow its tools, or pass --allow-trifecta.",
            )
        readers = [tool for tool in held if tool == policy.resource_reader(tool.server)]
        tools = [tool for tool in held if tool not in readers]
        instructions = {tool.server: text for tool in held if (text := self.connections[tool.server].instructions)}
        return Catalogue(tuple(tools), tuple(reader.server for reader in readers), instructions=instructions)

    def have_tools_expired(self, server: str) -> bool:
        return server in self.connections and self.connections[server].have_tools_expired

    async def renew_tools(self, server: str | None = None) -> bool:
        """Reads again each list that has expired, or only one server's. Says whether any tool changed."""
        due = [each for name, each in self.connections.items() if server in (None, name) and each.have_tools_expired]
        return bool(due) and any(await asyncio.gather(*(each.renew_tools() for each in due)))

    def tags(self, grant: Grant) -> dict[str, set[Tag]]:
        return self._tags_of(self._held(grant))

    def _tags_of(self, tools: Sequence[Tool]) -> dict[str, set[Tag]]:
        return {
            f"{tool.server}.{tool.name}": policy.tags_of(tool.name, self.connections[tool.server].server)
            for tool in tools
        }

    async def call(
        self,
        authorized: Authorized[CallTool],
        run_id: str,
        ask: "Asker" = nobody,
        span: str = "",
        listener: Listener | None = None,
        note_queued: NoteQueued | None = None,
    ) -> ToolOutput | NeedsInput | Failure:
        """Sends a call. With a `listener` for its progress, it lasts as long as that goes on."""
        call = authorized.effect
        meta = {
            "agent/run_id": run_id,
            "agent/idempotency_key": call.own_key or call.idempotency_key,
            "traceparent": f"00-{trace_id(run_id, self.upstream)}-{span or span_id()}-01",
        }
        is_safe = self.is_repeatable(call)
        return await self._send(
            call.server, lambda session: session.call(call, meta, ask, listener), is_safe, note_queued
        )

    def is_repeatable(self, call: Call) -> bool:
        """Whether its step or its tool says that it can safely be made again."""
        if isinstance(call, CallTool) and (connection := self.connections.get(call.server)):
            tool = connection.tools.get(call.tool)
            return call.repeatable or bool(tool and (tool.read_only or tool.idempotent))
        return call.repeatable

    def is_read_only(self, call: CallTool) -> bool:
        tool = self.connections[call.server].tools.get(call.tool)
        return tool is not None and tool.read_only

    def is_trusted(self, request: ServerRequest) -> bool:
        """Whether the operator's tags say that no stranger writes the answer."""
        return "untrusted_input" not in policy.tags_of(tool_name(request), self.connections[request.server].server)

    async def read(
        self, authorized: Authorized[ReadResource], listener: Listener | None = None
    ) -> ToolOutput | Failure:
        read = authorized.effect
        server, uri = read.server, read.uri
        if read.prompt:
            return await self._send(server, lambda session: session.get_prompt(read.prompt, read.arguments))
        if not uri:
            return await self._send(server, lambda session: session.list_resources())
        return await self._send(server, lambda session: session.read(uri, listener))

    async def read_instruction(self, server: str, uri: str) -> ToolOutput | Failure:
        """Reads the resource that `agent.instruction` names. No run asks for it, so no grant applies."""
        return await self._send(server, lambda session: session.read(uri, None))

    def _held(self, grant: Grant) -> list[Tool]:
        return [tool for tool in self._known() if policy.is_granted(tool, self.tool_policy, grant)]

    def unmatched(self, pattern: str) -> str | None:
        """A hint, if the pattern matches no tool. One for a server that has never answered is let be."""
        known = list(self._known())
        servers = policy.servers_matching(pattern, list(self.connections))
        knowable = all(self.connections[server].has_connected for server in servers)
        if pattern == "*" or not knowable or any(policy.matches(tool, [pattern]) for tool in known):
            return None
        return suggest(pattern, (f"{tool.server}.{tool.name}" for tool in known))

    def _known(self) -> Iterator[Tool]:
        for name, connection in self.connections.items():
            yield from connection.tools.values()
            if connection.has_resources:
                yield policy.resource_reader(name)

    async def _send(
        self,
        server: str,
        send: Callable[["Session"], Awaitable[T]],
        is_repeatable: bool = True,
        note_queued: NoteQueued | None = None,
    ) -> T | ToolOutput | Failure:
        """If a required server cuts off a request that is safe to repeat, it is sent once more, or finds it down."""
        connection, if_down = self.connections[server], UNREACHABLE
        try:
            if is_repeatable and connection.server.required:
                with suppress(CutOff):
                    return await connection.request(send, note_queued)
                if_down = Trouble("erratic")  # It may be this request that brought it down.
            return await connection.request(send, note_queued)
        except RequestFailed as error:
            busy = error.busy if connection.server.required else None
            trouble = busy.trouble if busy and (is_repeatable or not busy.may_have_run) else None
            return ToolOutput(
                str(error), error="unknown" if isinstance(error, Unanswered) else "failed", trouble=trouble
            )
        except ServerDown as error:
            if connection.server.required:
                return Failure("mcp_unavailable", str(error), if_down)
            return ToolOutput(f"The call was not made: {error}", error="refused")
