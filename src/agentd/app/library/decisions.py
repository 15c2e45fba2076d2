"""What a Python program can say to a request."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from agentd.app.library.typed import plain
from agentd.base.values import Json
from agentd.runtime.runs.views import Request


@dataclass(frozen=True)
class Approve:
    """Lets it go ahead. A `correction` replaces all of a call's arguments, or a confirmation's draft."""

    correction: object = None


@dataclass(frozen=True)
class Reject:
    """Refuses it. The model or the step is told the `reason`."""

    reason: str = ""


@dataclass(frozen=True)
class Answer:
    """Answers a question, with a value that fits its schema."""

    value: object


Decision = Approve | Reject | Answer | bool
OnRequest = Callable[[Request], Decision | Awaitable[Decision | None] | None]
"""Decides a request, or with `None`, leaves it open."""


def arguments_of(decision: Decision) -> dict[str, Json]:
    """A decision as the arguments of `request.decide`. Nothing approves merely by being true, as "no" is."""
    match decision:
        case bool():
            return {"approve": decision}
        case Approve(correction):
            return {"approve": True, "value": plain(correction)}
        case Reject(reason):
            return {"approve": False, "reason": reason}
        case Answer(value):
            return {"value": plain(value)}
    raise TypeError(f"a decision is Approve(), Reject(), Answer(), True or False, and not {decision!r:.100}")
