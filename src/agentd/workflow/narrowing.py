"""Cutting a scope down to what some paths read of it."""

from collections import ChainMap
from collections.abc import Iterable
from itertools import islice

from agentd.base.values import Json

Path = tuple[str | int, ...]
Selection = dict[str, "Selection | None"]
"""Paths as a tree. `None` stands for all of a value."""

_MAPS = dict, ChainMap
_MOST_SUGGESTED = 100


def selection_of(paths: Iterable[Path]) -> Selection:
    below: dict[str, list[Path]] = {}
    for first, *rest in paths:
        below.setdefault(str(first), []).append(tuple(rest))
    return {key: selection_of(rests) if all(rests) else None for key, rests in below.items()}


def narrowed(value: Json, selection: Selection | None, with_names: bool = False) -> Json:
    """A value in which each selected path finds what it would in the whole. Only maps are cut.

    `with_names`, a map that lacks a key keeps the names of its others, so that an error can suggest one.
    """
    if not isinstance(value, _MAPS):
        return value
    if selection is None:
        return value if isinstance(value, dict) else dict(value)
    kept = {key: narrowed(value[key], below, with_names) for key, below in selection.items() if key in value}
    return dict.fromkeys(islice(value, _MOST_SUGGESTED)) | kept if with_names and len(kept) < len(selection) else kept
