"""Ways in which a model's calls can go wrong. Each gives the changed turns, or `None` if it cannot apply."""

from collections.abc import Sequence
from itertools import pairwise
from random import Random

from agentd.app.cases.case import Turn


def _places(turns: Sequence[Turn]) -> list[int]:
    return [place for place, turn in enumerate(turns) if turn.call]


def dropped(turns: Sequence[Turn], random: Random) -> list[Turn] | None:
    gone = random.choice(_places(turns))
    return [turn for place, turn in enumerate(turns) if place != gone]


def swapped(turns: Sequence[Turn], random: Random) -> list[Turn] | None:
    """A call changes places with the next, if that is a different one."""
    calls = {place: {"call": turns[place].call, "args": turns[place].args} for place in _places(turns)}
    if not (pairs := [(one, other) for one, other in pairwise(calls) if calls[one] != calls[other]]):
        return None
    one, other = random.choice(pairs)
    updates = {one: calls[other], other: calls[one]}
    return [turn.model_copy(update=updates.get(place)) for place, turn in enumerate(turns)]


def altered(turns: Sequence[Turn], random: Random) -> list[Turn] | None:
    """One argument gets another value of its type."""
    if not (arguments := [(place, name) for place in _places(turns) for name in turns[place].args]):
        return None
    chosen, name = random.choice(arguments)
    update = {"args": turns[chosen].args | {name: _other(turns[chosen].args[name])}}
    return [turn.model_copy(update=update) if place == chosen else turn for place, turn in enumerate(turns)]


def _other(value: object) -> object:
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case list():
            return value[1:] if value else ["x"]
        case dict():
            return dict(list(value.items())[1:]) if value else {"x": 1}
    return f"{value}x"


CHANGES = dropped, swapped, altered
