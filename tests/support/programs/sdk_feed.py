"""A 2026-07-28 server on the Python SDK, which announces and asks: `sdk_feed.py FOLDER`, over HTTP at `PORT`."""

import os
import sys
from pathlib import Path

import mcp_types as types
from mcp.server.mcpserver import Context, MCPServer

CONTENT = Path(sys.argv[1]) / "content"
URI = "feed://news"

server = MCPServer("sdk", log_level="WARNING")


@server.resource(URI)
def news() -> str:
    return CONTENT.read_text()


@server.tool()
async def publish(text: str, context: Context) -> str:
    CONTENT.write_text(text)
    await context.notify_resource_updated(URI)
    return "published"


@server.tool()
async def grow(name: str, context: Context) -> str:
    server.add_tool(lambda: "new", name)
    await context.notify_tools_changed()
    return "grown"


@server.tool()
def greet(context: Context) -> str | types.InputRequiredResult:
    if answer := (context.input_responses or {}).get("who"):
        return f"{answer.action} {answer.content} {context.request_state}"
    form = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    question = types.ElicitRequest(params=types.ElicitRequestFormParams(message="Who?", requested_schema=form))
    return types.InputRequiredResult(input_requests={"who": question}, request_state="kept")


server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
