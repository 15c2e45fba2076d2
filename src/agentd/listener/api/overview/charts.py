"""The Overview's charts: the runs of each day, and what each day cost."""

import math
from collections.abc import Callable
from datetime import datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from agentd.base.text import count
from agentd.base.times import timestamp
from agentd.base.units import show_cost
from agentd.journal.activity import Span
from agentd.listener.api.overview.endings import Endings, runs_link
from agentd.runtime.control import ops
from agentd.runtime.runs.budget import Allowance

_ROUND_FIGURES = 1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10
_LARGEST_LIMIT_IN_SCALE = 5
"""A budget of more than this many times the dearest day would flatten the bars, so it is only named."""


def zone_of(query: ops.ViewOverview) -> tzinfo:
    try:
        return ZoneInfo(query.zone)
    except (KeyError, ValueError, OSError):
        return timezone(timedelta(seconds=query.utc_offset))


def midnights(days: int, zone: tzinfo, now: float) -> list[float]:
    """The start of each of the last days, today's included, and the end of today."""
    today = datetime.fromtimestamp(now, zone).date()
    return [datetime.combine(today + timedelta(days=at), time.min, zone).timestamp() for at in range(1 - days, 2)]


def runs_chart(days: list[Span], zone: tzinfo) -> ops.Chart:
    """Failures lie at the foot of each bar, where a few can be seen and compared."""
    endings = [Endings.of(day.endings) for day in days]
    bars = [
        _bar(day, zone, [_amount(number, _whole) for number in (each.failed, each.cancelled, each.completed)])
        for day, each in zip(days, endings, strict=True)
    ]
    in_all = Endings(*map(sum, zip(*endings, strict=True)))
    return ops.Chart(
        title="Runs by day",
        summary=f"{in_all.in_words() or 'No run ended'} in {count(len(days), 'day')}",
        series=[ops.Series("failed", "bad"), ops.Series("cancelled", "calm"), ops.Series("completed", "good")],
        bars=bars,
        top=_amount(math.ceil(_rounded_up(max(each.total for each in endings))), _whole),
    )


def spending_chart(days: list[Span], zone: tzinfo, allowances: list[Allowance]) -> ops.Chart:
    """In money, unless no price is known. Then tokens are all that can be said of the cost."""
    is_money = is_priced(days, allowances)
    name, show = ("cost", show_cost) if is_money else ("tokens", _whole)
    spent = [(day.cost or 0) if is_money else day.tokens for day in days]
    limits = (it.limit for it in allowances if it.per == "day" and it.workflow is None and it.is_money == is_money)
    limit, highest = min(limits, default=None), max(spent)
    if limit and (not highest or limit <= highest * _LARGEST_LIMIT_IN_SCALE):
        highest = max(highest, limit)
    summary = f"{show(sum(spent))} in {count(len(days), 'day')}"
    if is_money and (unpriced := sum(day.unpriced_calls for day in days)):
        summary += f", and {count(unpriced, 'call')} with no price"
    return ops.Chart(
        title=f"{name.capitalize()} by day",
        summary=summary,
        series=[ops.Series(name, "busy")],
        bars=[_bar(day, zone, [_amount(each, show)]) for day, each in zip(days, spent, strict=True)],
        top=_amount(_rounded_up(highest), show),
        limit=_amount(limit, show) if limit else None,
    )


def is_priced(days: list[Span], allowances: list[Allowance]) -> bool:
    return any(day.cost is not None for day in days) or any(each.is_money for each in allowances)


def day_link(day: Span) -> ops.Address:
    return runs_link(since=timestamp(day.start), until=timestamp(day.end))


def _bar(day: Span, zone: tzinfo, amounts: list[ops.Amount]) -> ops.Bar:
    return ops.Bar(datetime.fromtimestamp(day.start, zone).date().isoformat(), amounts, day_link(day))


def _amount(value: float, show: Callable[[float], str]) -> ops.Amount:
    return ops.Amount(value, show(value))


def _whole(number: float) -> str:
    return f"{number:,.0f}"


def _rounded_up(number: float) -> float:
    """A round figure for the top of a scale."""
    if number <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(number))
    return next(top for figure in _ROUND_FIGURES if (top := round(figure * power, 12)) >= number or figure == 10)
