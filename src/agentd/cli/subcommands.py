"""The subcommands, each with its line of help, known without importing any of them."""

GROUPS = {
    "Begin": {
        "demo": "Watch a small job run. It needs no key.",
        "new": "Write a small project that runs at once.",
        "doctor": "Try what a run will need, and say how to mend it.",
        "tools": "List what each agent may call, and what needs approval.",
    },
    "Run": {
        "test": "Run workflows against recorded answers, with nothing outside.",
        "run": "Run one workflow now, and wait for its result.",
        "start": "Start an instance in the background.",
        "stop": "Stop an instance.",
        "restart": "Stop an instance, and start it with today's settings.",
        "service": "Print a systemd unit for a config.",
    },
    "Watch": {
        "ps": "List your instances.",
        "status": "Show how an instance stands.",
        "logs": "Print an instance's log.",
    },
    "Steer": {
        "runs": "See and steer runs: list, show, approve and more.",
        "memory": "Read and change what an instance remembers.",
        "store": "Copy an instance to another store.",
    },
    "Talk": {
        "tui": "Work with an agent in this terminal.",
        "ui": "Work with an agent in a browser.",
    },
    "Give tools": {
        "serve": "Serve Python functions as tools, over MCP or HTTP.",
        "dev": "Give a coding agent processes and proxies, over MCP.",
        "stack": "Run a project's services, and check their health.",
        "login": "Sign in to an MCP server that takes OAuth.",
    },
    "Your shell": {
        "completion": "Print the script for shell completion.",
    },
}
"""As `--help` lists them, a group to a line."""
SUBCOMMANDS = {name: text for group in GROUPS.values() for name, text in group.items()}
COMPLETING = "_AGENTD_COMPLETE"
