"""The instance's budget, in tokens and in money. What is spent is saved with the reply that spent it."""

import time
from calendar import timegm
from collections.abc import Iterator
from typing import NamedTuple, get_args

import msgspec

from agentd.base.messages import Usage
from agentd.base.outcomes import Deferred, Failure
from agentd.base.units import show_cost
from agentd.base.values import Json
from agentd.journal.journal import Journal
from agentd.runtime.runs.clock import ClockStep
from agentd.runtime.settings.intelligence import BudgetSettings, BudgetWindow, OnExhausted, Period

_PERIODS: tuple[Period, ...] = get_args(Period)
_SECONDS = {"hour": 3600, "day": 86400, "week": 7 * 86400}
_HEAD_START = {"hour": 0, "day": 0, "week": 3 * 86400}
"""The epoch fell on a Thursday."""
_KEY = "budget"
_UNATTRIBUTED = ""
"""Stands for a workflow, in the account of a release that kept only one."""


def _window_at(per: Period, now: float) -> int:
    if per == "month":
        date = time.gmtime(now)
        return date.tm_year * 12 + date.tm_mon - 1
    return int((now + _HEAD_START[per]) // _SECONDS[per])


def _start_of(per: Period, window: int) -> float:
    if per == "month":
        return timegm((window // 12, window % 12 + 1, 1, 0, 0, 0))
    return window * _SECONDS[per] - _HEAD_START[per]


class _Tally(NamedTuple):
    """What was spent in the window with this number. It is stored."""

    window: int
    tokens: int = 0
    cost: float = 0


class _Account(msgspec.Struct):
    """What one workflow has spent: in all, and in the latest window of each period. It is stored."""

    lifetime: int = 0
    windows: dict[Period, _Tally] = {}
    dearest: float = 0
    """The most that one call cost, in the latest month with a call."""

    def tally(self, per: Period, now: float) -> _Tally:
        window, latest = _window_at(per, now), self.windows.get(per)
        return latest if latest and latest.window == window else _Tally(window)

    def add(self, tokens: int, cost: float, now: float) -> None:
        self.lifetime += tokens
        self.dearest = max(cost, self.dearest if self.tally("month", now).cost else 0)
        for per in _PERIODS:
            so_far = self.tally(per, now)
            self.windows[per] = _Tally(so_far.window, so_far.tokens + tokens, round(so_far.cost + cost, 12))


class Allowance(NamedTuple):
    """One limit of the budget, and how much of it is used. With no `per`, it is for the lifetime."""

    per: Period | None
    workflow: str | None
    is_money: bool
    used: float
    limit: float
    renews_at: float | None
    on_exhausted: OnExhausted

    @property
    def is_spent(self) -> bool:
        return self.used >= self.limit

    @property
    def name(self) -> str:
        return f"{self.per}'s budget" if self.per else "lifetime budget"

    @property
    def scope(self) -> str:
        return f" for {self.workflow}" if self.workflow else ""

    @property
    def shown(self) -> str:
        if self.is_money:
            return f"{show_cost(self.used)} of {show_cost(self.limit)} is spent"
        return f"{self.used:,} of {self.limit:,} tokens are used"

    @property
    def failure(self) -> Failure:
        limit = show_cost(self.limit) if self.is_money else f"{self.limit:,} tokens"
        problem = f"{'this' if self.per else 'the'} {self.name} of {limit}{self.scope} is spent"
        return Failure("exhausted_cost" if self.is_money else "exhausted_tokens", problem)


class Budget:
    """Counts what each workflow spends, and says when a limit forbids a model call.

    It counts with or without limits, so one that is added later starts from the truth.
    """

    def __init__(self, journal: Journal, limits: BudgetSettings, free_models: frozenset[str] = frozenset()) -> None:
        self.limits = limits
        self.free_models = free_models
        """No limit on money holds these back, nor sends their calls to another model."""
        self._journal = journal
        self._accounts: dict[str, _Account] = {}
        journal.follow(_KEY, self._take_in, is_urgent=False)

    @property
    def has_limits(self) -> bool:
        return bool(self.limits.lifetime_tokens or self.limits.windows or self.limits.implied_caps)

    async def load(self) -> None:
        await self._take_in(await self._journal.items(_KEY))

    async def _take_in(self, saved: dict[str, Json]) -> None:
        for key, each in saved.items():
            self._accounts[key.removeprefix("/")] = msgspec.convert(each or {}, _Account)

    def charge(self, workflow: str, usage: Usage | None, now: float) -> None:
        """`None` stands for a call that was cut off or lost. It was billed, so it counts as the dearest."""
        account = self._accounts.setdefault(workflow, _Account())
        if usage is None:
            account.add(0, account.dearest, now)
        else:
            account.add(usage.total_tokens, usage.cost or 0, now)
        self._save(workflow)

    def follow_clock(self, step: ClockStep, now: float) -> None:
        """What was spent counts in the window that the clock now shows, unless downtime has ended that window."""
        for workflow, account in self._accounts.items():
            for per in account.windows:
                window, spent = _window_at(per, now), account.tally(per, now - step.seconds)
                is_over = _window_at(per, now - step.downtime) != window
                account.windows[per] = _Tally(window) if is_over else spent._replace(window=window)
            self._save(workflow)

    def refusal(self, now: float, workflow: str, model: str = "") -> Deferred | Failure | None:
        """Why that workflow may not call that named model now. Of several spent limits, the strictest decides."""
        spent = [each for each in self.allowances(now) if each.is_spent and each.workflow in (None, workflow)]
        if model in self.free_models:
            spent = [each for each in spent if not each.is_money]
        if failing := next((each for each in spent if each.on_exhausted == "fail"), None):
            return failing.failure
        if ends := [each.renews_at for each in spent if each.on_exhausted == "wait" and each.renews_at]:
            return Deferred(max(ends))
        if spent and self.limits.degrade_to not in (None, model):
            return Deferred(max(each.renews_at or now for each in spent), instead=str(self.limits.degrade_to))
        return None

    def allowances(self, now: float) -> Iterator[Allowance]:
        if limit := self.limits.lifetime_tokens:
            used = sum(each.lifetime for each in self._accounts.values())
            yield Allowance(None, None, False, used, limit, None, "fail")
        for window in (*self.limits.windows, *self.limits.implied_caps):
            yield from self._allowances_in(window, now)

    def _allowances_in(self, window: BudgetWindow, now: float) -> Iterator[Allowance]:
        per, workflow = window.per, window.workflow
        tallies = [each.tally(per, now) for name, each in self._accounts.items() if workflow in (None, name)]
        renews_at = _start_of(per, _window_at(per, now) + 1)
        on_exhausted = window.on_exhausted or self.limits.on_exhausted
        if window.tokens:
            used = sum(each.tokens for each in tallies)
            yield Allowance(per, workflow, False, used, window.tokens, renews_at, on_exhausted)
        if window.cost:
            cost = round(sum(each.cost for each in tallies), 9)
            yield Allowance(per, workflow, True, cost, window.cost, renews_at, on_exhausted)

    def _save(self, workflow: str) -> None:
        key = _KEY if workflow == _UNATTRIBUTED else f"{_KEY}/{workflow}"
        self._journal.put(key, msgspec.to_builtins(self._accounts[workflow]))
