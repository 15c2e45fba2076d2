"""What `agentd test --live` says: each config's pass rates, turns and cost, and whether two of them differ."""

from collections import Counter
from collections.abc import Callable, Iterator
from statistics import fmean
from textwrap import indent

from agentd.app.cases import noise
from agentd.app.cases.case import Case
from agentd.app.cases.live import Side
from agentd.app.cases.report import explanation
from agentd.app.cases.result import Result
from agentd.base.text import count, printable
from agentd.base.units import show_cost

Measure = Callable[[Result], float]
_AMOUNTS: dict[str, Measure] = {
    "Turns": lambda result: result.turns,
    "Tokens": lambda result: result.usage.total_tokens,
    "Cost": lambda result: result.usage.cost or 0,
}
_MOST_REASONS = 3


def lines_of_case(name: str, case: Case, sides: list[Side]) -> Iterator[str]:
    yield printable(name) + (f" ({count(len(case.rubrics), 'rubric')}, model-judged)" if case.rubrics else "")
    for side in sides:
        yield f"  {_row(side, side.results[name], sides)}"
        reasons = Counter(explanation(each) for each in side.results[name] if not each.passed)
        for reason, times in reasons.most_common(_MOST_REASONS):
            yield indent(f"{count(times, 'time')}: {reason}", " " * 6)


def lines_of_summary(sides: list[Side]) -> Iterator[str]:
    yield "In all"
    yield from (f"  {_row(side, _trials(side), sides)}" for side in sides)
    if len(sides) == 2:
        yield _verdict("Pass rate", sides, _passes, noise.p_of_passes)
        for label, measure in _AMOUNTS.items():
            if label != "Cost" or all(_is_priced(_trials(side)) for side in sides):
                yield _verdict(label, sides, measure, noise.p_of_amounts)


def has_failed(sides: list[Side]) -> bool:
    """Alone, a config fails if a trial does. Against another, it fails if it passes less often, beyond noise."""
    if len(sides) == 1:
        return not all(each.passed for each in _trials(sides[0]))
    ours, theirs = (_mean(side, _passes) for side in sides)
    return ours < theirs and noise.p_of_passes(_pairs(sides, _passes)) < noise.SIGNIFICANT


def _row(side: Side, results: list[Result], sides: list[Side]) -> str:
    passed, width = sum(each.passed for each in results), max(len(each.name) for each in sides)
    turns, tokens, cost = (fmean(map(measure, results)) for measure in _AMOUNTS.values())
    return (
        f"{printable(side.name):{width}}  {passed}/{len(results)} passed ({passed / len(results):.0%}). A trial: "
        f"{turns:.1f} turns, {tokens:,.0f} tokens, cost {show_cost(cost) if _is_priced(results) else 'unknown'}"
    )


def _verdict(label: str, sides: list[Side], measure: Measure, test: Callable[[list[noise.Pair]], float]) -> str:
    low, high = sorted(sides, key=lambda side: _mean(side, measure))
    if _mean(low, measure) == _mean(high, measure):
        return f"{label}: the same."
    p = test(_pairs(sides, measure))
    weight = "beyond noise" if p < noise.SIGNIFICANT else "but that is within noise"
    return f"{label}: higher with {printable(high.name)}, {weight} ({'p < 0.001' if p < 0.001 else f'p = {p:.3f}'})."


def _passes(result: Result) -> float:
    return result.passed


def _trials(side: Side) -> list[Result]:
    return [each for results in side.results.values() for each in results]


def _mean(side: Side, measure: Measure) -> float:
    return fmean(map(measure, _trials(side)))


def _pairs(sides: list[Side], measure: Measure) -> list[noise.Pair]:
    ours, theirs = (side.results for side in sides)
    return [([*map(measure, ours[name])], [*map(measure, theirs[name])]) for name in ours]


def _is_priced(results: list[Result]) -> bool:
    return not any(each.usage.unpriced for each in results)
