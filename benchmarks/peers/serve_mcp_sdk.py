"""The SDK's high-level server, with the function of `serve_agentd.py`. Given a port, it speaks HTTP."""

import sys

from mcp.server import MCPServer

server = MCPServer("add", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
