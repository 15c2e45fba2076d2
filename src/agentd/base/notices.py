"""The events that a person can be told of. A channel's `on` chooses among them, and so does an `event` start."""

from typing import Literal

TroubleEvent = Literal[
    "request.open",
    "run.failed",
    "outage",
    "budget",
    "trigger.missed",
    "subscription.lost",
    "call.in_doubt",
    "crash",
    "notify.failing",
]
"""What needs a person. The names are stored in outboxes: never rename one."""

NoticeEvent = Literal[TroubleEvent, "run.completed", "message"]
"""A `message` is what a `notify` step sends."""

Occurrence = Literal["subagent.finished", "human.timeout", "config.reloaded", "budget.exhausted"]
"""What only an `event` start can be told of."""
