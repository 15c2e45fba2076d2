"""An MCP server on stdio for a fixed set of tools. `agentd dev` and `agentd stack mcp` are built on it."""

import gc
import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

import mcp_types as types
from mcp import MCPError
from mcp.server import Server

from agentd.base.errors import suggest
from agentd.base.text import clip
from agentd.base.toolset import Tool
from agentd.base.values import as_text
from agentd.base.version import __version__
from agentd.serve.mcp.stdio import Pipes, serve_stdio
from agentd.serve.underway import Stop, run_loop


def serve_toolset(name: str, opening: AbstractAsyncContextManager[Sequence[Tool]]) -> None:
    """Returns once stdin has ended or a signal has come, and calls under way have had their few seconds."""
    gc.freeze()
    gc.enable()
    run_loop(_run(name, opening))


async def _run(name: str, opening: AbstractAsyncContextManager[Sequence[Tool]]) -> None:
    stop = Stop()
    pipes = Pipes(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), stop.underway, stop.asked.set)
    async with opening as tools:
        await stop.run(serve_stdio(_server(name, {tool.name: tool for tool in tools}), pipes))


def _server(name: str, tools: dict[str, Tool]) -> Server[object]:
    async def on_list(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_described, tools.values())))

    async def on_call(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in tools:
            hint = suggest(params.name, tools)
            raise MCPError(types.INVALID_PARAMS, f"no tool is named {clip(params.name, 100)!r}. {hint}")
        value, is_error = await tools[params.name].call(params.arguments or {})
        text = types.TextContent(text=as_text(value))
        return types.CallToolResult(content=[text], structured_content=value, is_error=is_error)

    return Server(name, version=__version__, on_list_tools=on_list, on_call_tool=on_call)


def _described(tool: Tool) -> types.Tool:
    reads = tool.effect == "read_only"
    hints = types.ToolAnnotations(
        read_only_hint=reads, idempotent_hint=reads, destructive_hint=not reads, open_world_hint=tool.is_open_world
    )
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.input_schema, annotations=hints)
