"""`agentd serve`: Python functions, pausable nodes and workflows, over MCP and HTTP."""
