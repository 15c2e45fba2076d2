"""How a run or the process can end, and the exit code for each."""

from typing import Literal

Status = Literal[
    "completed",
    "drained",
    "failed",
    "invalid_config",
    "partial",
    "loop_detected",
    "stalled",
    "unverified",
    "waiting",
    "interrupted",
    "cancelled",
    "intelligence_unavailable",
    "refused",
    "mcp_unavailable",
    "exhausted_steps",
    "exhausted_tokens",
    "exhausted_cost",
    "deadline",
    "killed",
]

EXIT_CODES: dict[Status, int] = {
    "completed": 0,
    "drained": 0,
    "failed": 1,
    "invalid_config": 2,
    "partial": 3,
    "loop_detected": 3,
    "stalled": 3,
    "unverified": 3,
    "waiting": 3,
    "interrupted": 3,
    "cancelled": 3,
    "intelligence_unavailable": 4,
    "refused": 5,
    "mcp_unavailable": 6,
    "exhausted_steps": 7,
    "exhausted_tokens": 7,
    "exhausted_cost": 7,
    "deadline": 7,
    "killed": 124,
}

WAITS = {
    "person": "needs a person",
    "signal": "needs a signal",
    "resource": "needs an update",
    "run": "needs another run",
    "turn": "waits its turn",
    "sleep": "asleep",
    "budget": "needs more budget",
}
"""What a run can wait for, in words."""
