"""The agent's tools. Each function under `@tool` is one, and its docstring tells the model how to use it."""

import shutil

from agentd import tool


@tool(read_only=True)
def disk_usage() -> str:
    """Say how full this machine's disk is."""
    total, used, free = shutil.disk_usage(".")
    return f"The disk is {used / total:.0%} full, with {free / 1e9:.1f} GB free."
