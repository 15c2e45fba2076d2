"""What a replica's runs have spent, and the fleet's budget has yet to be charged."""

from agentd.base.messages import Usage
from agentd.runtime.runs.budget import Budget

_MOST_OWED = 100
_Owed = tuple[tuple[str, Usage | None], ...]
"""The workflow of each model call, and what it used."""


class PendingCharges:
    """The usage that is yet to be charged to the budget, so that a model's reply can be saved without a turn.

    If the budget has a limit, a charge is due at once.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._owed: _Owed = ()
        self._owed_when_saved: _Owed = ()

    @property
    def is_due(self) -> bool:
        return bool(self._owed) and (self._budget.has_limits or len(self._owed) >= _MOST_OWED)

    def add(self, workflow: str, usage: Usage | None, at: float) -> None:
        self._owed += ((workflow, usage),)

    def pay(self, now: float) -> None:
        """Call it in a turn. A window of the budget never goes back, so what is owed counts as spent now."""
        for workflow, usage in self._owed:
            self._budget.charge(workflow, usage, now)
        self._owed = ()

    def note_saved(self) -> None:
        self._owed_when_saved = self._owed

    def roll_back(self) -> None:
        """Goes back to the last save, for a pass that is dropped."""
        self._owed = self._owed_when_saved
