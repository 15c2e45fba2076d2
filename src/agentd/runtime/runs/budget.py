"""The instance's token budget. What is spent is saved with the reply that spent it."""

from typing import NamedTuple

from agentd.base.effects import Deferred, Failure
from agentd.journal.journal import Journal
from agentd.runtime.runs.clock import ClockStep
from agentd.runtime.settings.intelligence import BudgetSettings

_SECONDS = {"hour": 3600, "day": 86400}


class Allowance(NamedTuple):
    """One limit of the budget, and how much of it is used."""

    name: str
    used: int
    limit: int
    renews_at: float | None

    @property
    def is_spent(self) -> bool:
        return self.used >= self.limit

    @property
    def shown(self) -> str:
        return f"{self.used:,} of {self.limit:,} tokens"


class Budget:
    """Counts the tokens spent, and says when a limit forbids a model call.

    It counts with or without limits, so one that is added later starts from the truth.
    """

    def __init__(self, journal: Journal, limits: BudgetSettings) -> None:
        self.limits = limits
        self.lifetime = 0
        self._journal = journal
        self._windows: dict[str, tuple[int, int]] = {}
        """For an hour and a day, the number of the latest one and the tokens spent in it."""

    async def load(self) -> None:
        if saved := await self._journal.get("budget"):
            self.lifetime, self._windows = saved["lifetime"], saved["windows"]

    def charge(self, tokens: int, now: float) -> None:
        self.lifetime += tokens
        self._windows = {per: (self._window(per, now), self._spent(per, now) + tokens) for per in _SECONDS}
        self._save()

    def follow_clock(self, step: ClockStep, now: float) -> None:
        """What was spent counts in the window that the clock now shows, unless downtime has ended that window."""
        for per in self._windows:
            is_over = self._window(per, now - step.downtime) != self._window(per, now)
            self._windows[per] = self._window(per, now), 0 if is_over else self._spent(per, now - step.seconds)
        self._save()

    def refusal(self, now: float) -> Deferred | Failure | None:
        """Why a model call may not be made now."""
        if (limit := self.limits.lifetime_tokens) and self.lifetime >= limit:
            return Failure("exhausted_tokens", f"the lifetime budget of {limit:,} tokens is spent")
        spent = [each for each in self.limits.windows if self._spent(each.per, now) >= each.tokens]
        if not spent:
            return None
        if self.limits.on_exhausted == "fail":
            return Failure("exhausted_tokens", f"this {spent[0].per}'s budget of {spent[0].tokens:,} tokens is spent")
        return Deferred(max((self._window(each.per, now) + 1) * _SECONDS[each.per] for each in spent))

    def allowances(self, now: float) -> list[Allowance]:
        found = [Allowance("lifetime", self.lifetime, limit, None)] if (limit := self.limits.lifetime_tokens) else []
        for each in self.limits.windows:
            renews_at = (self._window(each.per, now) + 1) * _SECONDS[each.per]
            found.append(Allowance(f"{each.per}'s", self._spent(each.per, now), each.tokens, renews_at))
        return found

    def _save(self) -> None:
        self._journal.put("budget", {"lifetime": self.lifetime, "windows": self._windows})

    def _window(self, per: str, now: float) -> int:
        return int(now // _SECONDS[per])

    def _spent(self, per: str, now: float) -> int:
        window, tokens = self._windows.get(per, (0, 0))
        return tokens if window == self._window(per, now) else 0
