"""Builds the SDK's server for `agentd serve mcp`, and its Streamable HTTP app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from agentd.base.serving import MAX_BODY
from agentd.base.version import __version__
from agentd.serve.http.guard import failure
from agentd.serve.mcp.resources import Resources
from agentd.serve.mcp.tools import Tools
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
    async with resources.announcing():
        yield Server(name, version=__version__, get_tool_input_schema=tools.input_schema, **handlers)


@asynccontextmanager
async def http_app(server: Server[Any], path: str, is_stateless: bool) -> AsyncIterator[ASGIApp]:
    """The server as an ASGI app. The SDK's checks of host and origin are off: `Guard` makes them, for every route."""
    unguarded = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    manager = StreamableHTTPSessionManager(
        server, stateless=is_stateless, security_settings=unguarded, max_request_body_size=MAX_BODY
    )

    routes: dict[str, ASGIApp] = {"/health": JSONResponse({"status": "ok"}), path: manager.handle_request}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        handle = routes.get(scope["path"]) or failure(404, f"MCP is served at {path}")
        await handle(scope, receive, send)

    async with manager.run():
        yield app
