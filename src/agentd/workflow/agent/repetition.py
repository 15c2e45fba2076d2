"""Noticing that a model is going round in circles."""

from collections.abc import Hashable, Iterable

WARN_AT = 3
STOP_AT = 6
_LONGEST_CYCLE = 4


class Repetition:
    """An agent's latest turns, kept to count how often they repeat."""

    def __init__(self) -> None:
        self._turns: list[Hashable] = []

    def reset(self) -> None:
        self._turns.clear()

    def count(self, turn: Hashable) -> int:
        """Adds a turn's calls and results, and returns how often its cycle has now come in a row."""
        turns = self._turns = [turn, *self._turns[: _LONGEST_CYCLE * STOP_AT - 1]]
        return max(_repeats(turns, length) for length in range(1, _LONGEST_CYCLE + 1))


def is_stuck(calls: Iterable[Hashable]) -> bool:
    """Whether the calls of a single turn go round often enough to have stopped a run, had each been a turn."""
    repetition = Repetition()
    return any(repetition.count(call) >= STOP_AT for call in calls)


def _repeats(turns: list[Hashable], length: int) -> int:
    repeats = 1
    while turns[repeats * length : (repeats + 1) * length] == turns[:length]:
        repeats += 1
    return repeats
