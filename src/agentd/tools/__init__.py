"""Tools: connections to MCP servers, and the gate that every call passes."""
