"""Simulated motors. They take goals: control loops and the emergency stop belong in firmware."""

import sys
from typing import Literal

from agentd import tool


@tool(idempotent=True)
def drive(to: Literal["dock", "shelf", "door"]) -> str:
    """Set off for a place."""
    return _report(f"driving to the {to}")


@tool(idempotent=True, destructive=False)
def stop() -> str:
    """Brake, and give up the goal."""
    return _report("stopped")


def _report(state: str) -> str:
    print(state, file=sys.stderr)  # agentd logs it, as `mcp.stderr`.
    return state
