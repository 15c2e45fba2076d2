"""The `chunk` step, which cuts text or a list into pieces."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from agentd.base.text import clip
from agentd.base.values import Json, as_text
from agentd.config.fields import required, setting
from agentd.workflow.computing import DataStep
from agentd.workflow.context import StepFailed
from agentd.workflow.fields import AnyTemplate, CountTemplate, Whole, count_from
from agentd.workflow.step import check_output, step_kind
from agentd.workflow.steps.data import MAX_ITEMS
from agentd.workflow.templates import Scope

_UNITS = {"lines": r"[^\n]*+\n|[^\n]++", "words": r"\s*+\S++\s*+|\s++"}
_CHARACTERS_IN_A_TOKEN = 4


@step_kind("chunk")
class Chunk(DataStep):
    """Cuts text or a list into pieces, and outputs the list of them. With no `overlap`, they add up to the whole."""

    value: AnyTemplate = required("The text or the list.")
    size: CountTemplate = required("The most units in a piece. The units of a list are its items.")
    by: Literal["chars", "words", "lines", "tokens"] | None = setting(
        None, "The units of text. By default, `chars`. A token is taken to be four of those."
    )
    overlap: Whole = setting(0, "How many units each piece repeats from the end of the one before.")

    is_erratic = True

    @cached_property
    def effort(self) -> int:
        return 8

    def compute(self, scope: Scope) -> Json:
        value, size = self.value.render(scope), count_from(self.size, scope, "size")
        if self.overlap >= size:
            raise StepFailed(f"overlap is {self.overlap:,}, and must be less than size, which is {size:,}")
        if isinstance(value, list) and self.by is None:
            return _keepable(_windows(value, size, self.overlap))
        if not isinstance(value, str):
            wanted = f"text, to be cut by {self.by}" if self.by else "text or a list"
            raise StepFailed(f"value must be {wanted}, and is {clip(as_text(value), 60)!r}")
        if self.by in _UNITS:
            return _keepable(map("".join, _windows(re.findall(_UNITS[self.by], value), size, self.overlap)))
        scale = _CHARACTERS_IN_A_TOKEN if self.by == "tokens" else 1
        return _keepable(_windows(value, size * scale, self.overlap * scale))

    def problems(self) -> Iterator[tuple[str, str]]:
        if not self.size.holes and self.overlap >= self.size.source:
            yield "overlap", "must be less than size."


def _windows(units: Sequence[Json], size: int, overlap: int) -> Iterator[Json]:
    starts = range(0, max(len(units) - overlap, 1) if units else 0, size - overlap)
    if len(starts) > MAX_ITEMS:
        raise StepFailed(f"it would make {len(starts):,} pieces, and the limit is {MAX_ITEMS:,}")
    return (units[start : start + size] for start in starts)


def _keepable(pieces: Iterator[Json]) -> list[Json]:
    """An overlap multiplies the data, so its size is checked as it grows."""
    kept, size = [], 0
    for piece in pieces:
        size = check_output(piece, size)
        kept.append(piece)
    return kept
