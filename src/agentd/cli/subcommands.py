"""The subcommands, each with its line of help, known without importing any of them."""

SUBCOMMANDS = {
    "demo": "Watch a small job run. It needs no key.",
    "run": "Run one workflow now, and wait for its result.",
    "runs": "See and steer runs: list, show, approve and more.",
    "store": "Copy an instance to another store.",
    "tui": "Work with an agent in this terminal.",
    "ui": "Work with an agent in a browser.",
    "login": "Sign in to an MCP server that takes OAuth.",
    "serve": "Serve Python functions as tools, over MCP or HTTP.",
    "dev": "Give a coding agent processes and proxies, over MCP.",
    "stack": "Run a project's services, and check their health.",
    "completion": "Print the script for shell completion.",
}
COMPLETING = "_AGENTD_COMPLETE"
