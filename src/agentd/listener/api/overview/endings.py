"""The three ways in which the Overview says that a run ended, and the links to such runs."""

from collections import Counter
from typing import NamedTuple

from agentd.base.status import EXIT_CODES
from agentd.journal.summary import LIVE
from agentd.runtime.control import ops

RECENT = 24 * 3600
"""Seconds for which an ending is news."""
_FAILURES = frozenset(status for status, code in EXIT_CODES.items() if code and status not in (*LIVE, "cancelled"))


class Endings(NamedTuple):
    """A number of ended runs. Somebody meant to cancel one, so that is no failure."""

    completed: int
    failed: int
    cancelled: int

    @classmethod
    def of(cls, statuses: Counter[str]) -> "Endings":
        failed = sum(count for status, count in statuses.items() if is_failure(status))
        return cls(statuses["completed"], failed, statuses.total() - statuses["completed"] - failed)

    @property
    def total(self) -> int:
        return sum(self)

    def in_words(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self._asdict().items() if count)


def is_failure(status: str) -> bool:
    return status in _FAILURES


def tone_of(status: str) -> ops.Tone:
    if is_failure(status):
        return "bad"
    tones: dict[str, ops.Tone] = {"completed": "good", "running": "busy", "queued": "busy", "waiting": "waiting"}
    return tones.get(status, "calm")


def runs_link(**filters: str) -> ops.Address:
    return ops.Address("runs", query=filters)


def recent_failures_link() -> ops.Address:
    return runs_link(status="unsuccessful", since="24h")
