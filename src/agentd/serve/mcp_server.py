"""`agentd serve mcp`: the SDK's server, on stdio or Streamable HTTP."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, BinaryIO

from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Receive, Scope, Send

from agentd import __version__
from agentd.base.errors import ConfigError
from agentd.serve.guard import MAX_BODY, failure
from agentd.serve.mcp_resources import Resources
from agentd.serve.mcp_tools import Tools
from agentd.serve.service import Service


@asynccontextmanager
async def mcp_server(service: Service, name: str) -> AsyncIterator[Server[Any]]:
    tools, resources = Tools(service), Resources(service.resources)
    handlers: dict[str, Any] = {"on_list_tools": tools.list, "on_call_tool": tools.call}
    if service.resources:
        handlers |= {
            "on_list_resources": resources.list,
            "on_list_resource_templates": resources.list_templates,
            "on_read_resource": resources.read,
            "on_subscribe_resource": resources.subscribe,
            "on_unsubscribe_resource": resources.unsubscribe,
            "on_subscriptions_listen": resources.listen,
        }
    announcer = asyncio.create_task(resources.announce())
    try:
        yield Server(name, version=__version__, get_tool_input_schema=tools.input_schema, **handlers)
    finally:
        announcer.cancel()


@asynccontextmanager
async def http_app(server: Server[Any], path: str) -> AsyncIterator[ASGIApp]:
    """`Guard` checks hosts and origins in front of this, for every route."""
    unguarded = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    manager = StreamableHTTPSessionManager(server, security_settings=unguarded, max_request_body_size=MAX_BODY)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        handle = manager.handle_request if scope["path"] == path else failure(404, f"MCP is served at {path}")
        await handle(scope, receive, send)

    async with manager.run():
        yield app


async def serve_stdio(server: Server[Any], incoming: BinaryIO, outgoing: BinaryIO) -> None:
    pipes: Any = _Pipes(incoming, outgoing)
    async with stdio_server(pipes, pipes) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


class _Pipes:
    """Both files, as the SDK wants them. They have threads of their own, which busy tools cannot use up."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._threads = ThreadPoolExecutor(2)

    async def __aiter__(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        while line := await loop.run_in_executor(self._threads, self._incoming.readline, MAX_BODY + 1):
            if len(line) > MAX_BODY:
                raise ConfigError("a message on stdin is over the limit of 10 MiB")
            yield line.decode(errors="replace")

    async def write(self, text: str) -> None:
        await asyncio.get_running_loop().run_in_executor(self._threads, self._send, text.encode())

    async def flush(self) -> None:
        """`write` has done it, to save a change of thread."""

    def _send(self, data: bytes) -> None:
        self._outgoing.write(data)
        self._outgoing.flush()
