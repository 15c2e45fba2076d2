"""Comparing what a case expects with what a run gave, and showing where they part."""

from difflib import unified_diff
from itertools import islice

import msgspec

from agentd.base.text import clip, shared_start
from agentd.base.values import Json

_MOST_LINES = 400
"""Of each side that are compared, from near the first that differs. A diff can cost their square."""
_WIDTH = 200


def is_same(one: Json, other: Json) -> bool:
    """As `==`, but `true` is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def shown(value: Json, length: int = _WIDTH) -> str:
    """On one line, which a case can hold as it is."""
    return clip(msgspec.json.format(msgspec.json.encode(value), indent=0).decode(), length)


def diff(expected: Json, got: Json) -> str:
    """Lines that were expected begin with `-`, and those that came in their place with `+`."""
    are_texts = isinstance(expected, str) and isinstance(got, str) and expected.splitlines() != got.splitlines()
    old, new = (each.splitlines() if are_texts else _laid_out(each) for each in (expected, got))
    first = max(0, shared_start(old, new) - 2)
    old, new = old[first : first + _MOST_LINES], new[first : first + _MOST_LINES]
    lines = islice(unified_diff(old, new, n=2, lineterm=""), 3, None)  # Its three headings say nothing here.
    changed = next((pair for pair in zip(old, new, strict=False) if pair[0] != pair[1]), ("", ""))
    column = max(0, shared_start(*changed) - _WIDTH // 2)
    return "\n".join("  …" if line.startswith("@@") else f"{line[0]} {_window(line[1:], column)}" for line in lines)


def _laid_out(value: Json) -> list[str]:
    return msgspec.json.format(msgspec.json.encode(value, order="deterministic")).decode().split("\n")


def _window(line: str, column: int) -> str:
    """A long line is shown from near the column of the first change. What cannot be seen is shown as an escape."""
    part = clip(f"…{line[column:]}" if column and len(line) > max(column, _WIDTH) else line, _WIDTH)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in part)
