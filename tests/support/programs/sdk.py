"""An MCP server on the Python SDK: `sdk.py LEDGER [sse]`. It serves HTTP if `PORT` is set, or else stdio."""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

READ_ONLY = ToolAnnotations(read_only_hint=True)


async def record(context, call_next):
    with Path(sys.argv[1]).open("a") as ledger:
        entry = {"pid": os.getpid(), "method": context.method, "params": context.params or {}}
        entry["id"] = context.request_id
        ledger.write(json.dumps(entry) + "\n")
    return await call_next(context)


server = MCPServer("sdk", instructions="Add before you write.", log_level="WARNING", middleware=[record])


@server.tool(annotations=READ_ONLY)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def write(text: str) -> str:
    """Stands for any change: the ledger shows how often it was made."""
    return f"wrote {text}"


@server.prompt()
def review(topic: str) -> str:
    """Asks for a review."""
    return f"Review {topic}."


@server.tool()
def fail(text: str) -> str:
    """Fail with this text."""
    raise ToolError(text)


@server.tool()
async def wait(path: str) -> str:
    """Answer once this file exists."""
    while not await anyio.Path(path).exists():
        await anyio.sleep(0.01)
    return "released"


@server.tool()
async def build(path: str, context: Context) -> str:
    """Report progress, and answer once this file exists."""
    await context.report_progress(1, 2, "compiling")
    return await wait(path)


@server.resource("builds://{name}")
async def log_of(name: str, context: Context) -> str:
    await context.report_progress(1, None, "fetching")
    return await wait(str(Path(sys.argv[1]).with_name(name)))


@server.resource("instruction://task")
def task() -> str:
    return "Add 2 and 3."


if "PORT" in os.environ:
    server.run(sys.argv[2] if sys.argv[2:] else "streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
else:
    server.run()
