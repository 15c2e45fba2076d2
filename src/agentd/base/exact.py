"""Laying out what a person is asked to approve, so that nothing in it can hide or pass for something else.

Every way of deciding draws these blocks. Text keeps its lines, an edit is a diff, and nothing is cut.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal, NamedTuple

from agentd.base.fields import Field, Path, fields_of
from agentd.base.outcomes import Correction
from agentd.base.patterns import lazy_pattern
from agentd.base.text import shared_start
from agentd.base.values import Json

MOST_LINES_MATCHED = 500
"""Matching lines up takes more than linear time. A longer change shows as all of the old, then all of the new."""
_CONTEXT = 2
_SUSPECT = lazy_pattern(r"[^\t\n -~]")
_BLANK = lazy_pattern(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Characters that draw nothing, though Python calls them printable."""
_EDIT_WORDS = {"old": "new", "Old": "New", "search": "replace", "find": "replace"}
"""How tools name the two sides of an edit, as in `old_string` and `new_string`."""


class Line(NamedTuple):
    """A line of text. In a diff, its sign says that it goes, comes or stays, or stands for lines that are left out."""

    sign: Literal["-", "+", " ", "…"]
    text: str


class Block(NamedTuple):
    """A field's lines, or the diff of two texts, under a label. Pass each text through `visible` or `pieces`."""

    label: str
    lines: list[Line]
    is_diff: bool = False


class Contrast(NamedTuple):
    """A line of a diff, in three parts. The middle one is what differs from its counterpart, if it has one."""

    sign: str
    before: str
    changed: str = ""
    after: str = ""


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text in runs, each with whether it is the escape of a character that is invisible, or steers the display."""
    done = 0
    for match in _SUSPECT.finditer(text):
        if not match[0].isprintable() or _BLANK.match(match[0]):
            yield text[done : match.start()], False
            yield ascii(match[0])[1:-1], True
            done = match.end()
    yield text[done:], False


def visible(text: str) -> str:
    """The text with each such character spelt out. Tabs and newlines stay."""
    return "".join(piece for piece, _ in pieces(text))


def blocks_of(value: Json) -> list[Block]:
    """A block for each field. Two that are the old and the new text of an edit share one, with all of their lines."""
    fields = {each.path: each for each in fields_of(value)}
    edits: dict[Path, Field] = {}
    for field in fields.values():
        if new := _new_side(field, fields):
            edits.setdefault(new.path, field)
    new_sides = {old.path: fields[path] for path, old in edits.items()}
    blocks = []
    for field in fields.values():
        if new := new_sides.get(field.path):
            blocks.append(Block(f"{field.name} → {new.name}", diff(field.value, new.value), is_diff=True))
        elif field.path not in edits:
            blocks.append(Block(field.name, [Line(" ", line) for line in field.text.split("\n")]))
    return blocks


def blocks_of_corrections(corrections: Sequence[Correction]) -> list[Block]:
    """A diff for each. The person has seen the whole text, so lines far from a change are left out."""
    return [Block(each.field, _abridged(diff(each.old or "", each.new or "")), is_diff=True) for each in corrections]


def diff(old: str, new: str) -> list[Line]:
    before, after = (text.split("\n") if text else [] for text in (old, new))
    head = shared_start(before, after)
    tail = shared_start(before[head:][::-1], after[head:][::-1])
    gone, come = before[head : len(before) - tail], after[head : len(after) - tail]
    can_match = max(len(gone), len(come)) <= MOST_LINES_MATCHED
    changes = (
        SequenceMatcher(None, gone, come).get_opcodes() if can_match else [("replace", 0, len(gone), 0, len(come))]
    )
    lines = [Line(" ", line) for line in before[:head]]
    for change, gone_from, gone_to, come_from, come_to in changes:
        if change == "equal":
            lines += (Line(" ", line) for line in gone[gone_from:gone_to])
        else:
            lines += (Line("-", line) for line in gone[gone_from:gone_to])
            lines += (Line("+", line) for line in come[come_from:come_to])
    return lines + [Line(" ", line) for line in before[len(before) - tail :]]


def contrasted(lines: list[Line]) -> Iterator[Contrast]:
    """Where as many lines come as go, each is compared with its counterpart."""
    for _, group in groupby(lines, lambda line: line.sign in "-+"):
        run = list(group)
        gone, come = ([line.text for line in run if line.sign == sign] for sign in "-+")
        others = iter(come + gone if len(gone) == len(come) else ())
        for sign, text in run:
            if (other := next(others, None)) is None:
                yield Contrast(sign, text)
                continue
            start = shared_start(text, other)
            end = len(text) - shared_start(text[start:][::-1], other[start:][::-1])
            yield Contrast(sign, text[:start], text[start:end], text[end:])


def _new_side(field: Field, fields: dict[Path, Field]) -> Field | None:
    if not (field.path and isinstance(key := field.path[-1], str) and isinstance(field.value, str)):
        return None
    for old, new in _EDIT_WORDS.items():
        other = fields.get((*field.path[:-1], new + key.removeprefix(old))) if key.startswith(old) else None
        if other and isinstance(other.value, str):
            return other
    return None


def _abridged(lines: list[Line]) -> list[Line]:
    changed = (at for at, line in enumerate(lines) if line.sign != " ")
    near = {at + distance for at in changed for distance in range(-_CONTEXT, _CONTEXT + 1)}
    kept: list[Line] = []
    for is_near, places in groupby(range(len(lines)), near.__contains__):
        kept += [lines[at] for at in places] if is_near else [Line("…", "")]
    return kept
