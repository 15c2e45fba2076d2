"""The lines in which runs with one `concurrency.key` take turns. They are rebuilt from summaries at each start."""

import hashlib

from msgspec.structs import replace

from agentd.journal.summary import RunSummary

_LONGEST_KEY = 200


def stored_key(key: str) -> str:
    """A long key is kept as its beginning and a digest."""
    return key if len(key) <= _LONGEST_KEY else key[:_LONGEST_KEY] + hashlib.sha256(key.encode()).hexdigest()[:32]


class Lines:
    """The unfinished runs of each workflow and key, oldest first. Only the first of a line may execute."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], dict[str, int]] = {}
        self._line_of: dict[str, dict[str, int]] = {}

    @property
    def behind(self) -> int:
        """How many runs wait for their turn."""
        return len(self._line_of) - len(self._lines)

    def join(self, summary: RunSummary) -> RunSummary:
        """Puts a run that has a key last in its line. Returns it with its `place`, which no clock can disturb."""
        if not summary.key:
            return summary
        line = self._line_of[summary.id] = self._lines.setdefault((summary.workflow, summary.key), {})
        line[summary.id] = max(summary.place, next(reversed(line.values()), 0) + 1)
        return replace(summary, place=line[summary.id])

    def leave(self, summary: RunSummary) -> str | None:
        """Returns the run that is now first in that line."""
        if (line := self._line_of.pop(summary.id, None)) is None:
            return None
        del line[summary.id]
        if not line:
            del self._lines[summary.workflow, summary.key]
        return next(iter(line), None)

    def runs_with(self, workflow: str, key: str) -> list[str]:
        return list(self._lines.get((workflow, key), ()))

    def held_by(self, run_id: str) -> str | None:
        """The run whose turn it is, if this one is behind it."""
        first = next(iter(self._line_of.get(run_id, ())), run_id)
        return None if first == run_id else first
