"""Cutting a scope down to what some paths read of it."""

from collections.abc import Iterable, Mapping
from itertools import islice

from agentd.base.values import Json

Path = tuple[str | int, ...]

_MOST_SUGGESTED = 100


def narrowed(value: Json, paths: Iterable[Path], with_names: bool = False) -> Json:
    """A value in which each path finds what it would in the whole. Only maps are cut.

    `with_names`, a map that lacks a key keeps the names of its others, so that an error can suggest one.
    """
    if not isinstance(value, Mapping):
        return value
    below: dict[str, list[Path]] = {}
    for path in paths:
        if not path:
            return value if isinstance(value, dict) else dict(value)
        below.setdefault(str(path[0]), []).append(path[1:])
    kept = {key: narrowed(value[key], rest, with_names) for key, rest in below.items() if key in value}
    return dict.fromkeys(islice(value, _MOST_SUGGESTED)) | kept if with_names and len(kept) < len(below) else kept
