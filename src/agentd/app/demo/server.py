"""The demo's MCP server: it reads and writes the files of one folder."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

server = MCPServer("files", log_level="WARNING")


def _path(name: str) -> Path:
    folder = Path(sys.argv[1]).resolve()
    if (path := (folder / name).resolve()).parent != folder:
        raise ToolError("Give the name of a file in the folder, such as report.md.")
    return path


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def read_file(name: str) -> str:
    """Read a text file."""
    if not _path(name).is_file():
        raise ToolError(f"There is no file named {name}.")
    return _path(name).read_text(encoding="utf-8")


@server.tool()
def write_file(name: str, text: str) -> str:
    """Write a text file."""
    _path(name).write_text(text, encoding="utf-8")
    return f"Wrote {name} ({len(text.splitlines())} lines)."


if __name__ == "__main__":
    server.run()
