"""A request as lines for a terminal: for `agentd runs`, and for a job's prompt.

Every line of a text has a sign in its margin, and a long one is folded here and not by the terminal. So nothing in an
argument can pass for another argument, or for the prompt.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentd.base.exact import Block, blocks_of, blocks_of_corrections, visible
from agentd.base.outcomes import Correction
from agentd.runtime.runs.views import Request

_INDENT = "  "
_GOES_ON = f"{_INDENT * 2}↪ "
_COLOURS = {"-": "red", "+": "green"}
_NARROWEST = 20


class Row(NamedTuple):
    """A line that is safe to print, with its colour."""

    text: str
    colour: str | None = None


def request_rows(request: Request, width: int | None) -> Iterator[Row]:
    """What is asked, and all that a yes would allow. With no `width`, nothing is folded."""
    total = len(request.later) + 1
    yield from _prose(f"Call 1 of {total}: {request.question}" if request.later else request.question, width)
    yield from _reason(request.reason, width)
    if request.tool:
        yield from _blocks(blocks_of(request.arguments), width)
    elif has_draft(request):
        yield from _blocks(blocks_of(request.draft), width)
    for number, call in enumerate(request.later, 2):
        yield from _prose(f"Call {number} of {total}: {call.question}", width)
        yield from _reason(call.reason, width)
        yield from _blocks(blocks_of(call.arguments), width)


def has_draft(request: Request) -> bool:
    return request.kind == "confirmation" and request.draft is not None


def correction_rows(corrections: Sequence[Correction], width: int | None) -> Iterator[Row]:
    return _blocks(blocks_of_corrections(corrections), width)


def _reason(reason: str, width: int | None) -> Iterator[Row]:
    for line in reason.split("\n") if reason else ():
        yield from _folded(f"{_INDENT}! ", line, width, "yellow")


def _prose(text: str, width: int | None) -> Iterator[Row]:
    first, *rest = text.replace("\r\n", "\n").split("\n")
    yield from _folded("", first, width)
    for line in rest:
        yield from _folded("│ ", line, width)


def _blocks(blocks: list[Block], width: int | None) -> Iterator[Row]:
    for label, lines, is_diff in blocks:
        if len(lines) == 1 and not is_diff:
            yield from _folded(_INDENT, f"{label}: {lines[0].text}", width)
            continue
        yield from _folded(_INDENT, f"{label}:", width)
        for sign, text in lines:
            yield from _folded(f"{_INDENT * 2}{'│' if sign == ' ' else sign} ", text, width, _COLOURS.get(sign))


def _folded(margin: str, text: str, width: int | None, colour: str | None = None) -> Iterator[Row]:
    from rich.cells import chop_cells  # Every start of agentd imports this module, and few ask anything.

    text = visible(text).expandtabs(4)
    parts = chop_cells(text, max(width - len(_GOES_ON), _NARROWEST)) if width and text else [text]
    for place, part in enumerate(parts):
        yield Row((_GOES_ON if place else margin) + part, colour)
