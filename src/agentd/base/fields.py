"""A JSON value as a person reads and corrects it: a flat list of named fields."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from agentd.base.outcomes import Correction
from agentd.base.values import Json, as_text, canonical, parse_json

Path = tuple[str | int, ...]
"""The keys and indexes that lead to a part of a value."""

WHOLE = "value"
"""The name of the only field of a value that has no parts."""
_PLAIN_KEY = re.compile(r"[A-Za-z_$@][\w$@-]*", re.ASCII)


class Field(NamedTuple):
    """A part of a value."""

    path: Path
    value: Json

    @property
    def name(self) -> str:
        """Such as `edits.0.newText`. An odd key is quoted, so that no two fields have one name."""
        parts = (
            str(each) if isinstance(each, int) or _PLAIN_KEY.fullmatch(each) else _json(each) for each in self.path
        )
        return ".".join(parts) or WHOLE

    @property
    def text(self) -> str:
        """Text as it is, unless it could be taken for another value or for nothing. All else as JSON."""
        is_plain = isinstance(self.value, str) and self.value.strip() and not _is_json(self.value)
        return self.value if is_plain else _json(self.value)


def fields_of(value: Json) -> list[Field]:
    """The smallest parts of a value, in order. A list of short things, such as addresses, stays whole."""
    return [] if value == {} else [each for each in parts_of(value) if _is_leaf(each.value)]


def parts_of(value: Json, path: Path = ()) -> Iterator[Field]:
    """The value, and all that lies within it down to its fields."""
    yield Field(path, value)
    if not _is_leaf(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, (*path, key))


def corrections(old: Json, new: Json) -> tuple[Correction, ...]:
    """The fields in which two values differ."""
    before, after = ({each.name: each for each in fields_of(value)} for value in (old, new))
    pairs = ((name, before.get(name), after.get(name)) for name in before | after)
    return tuple(
        Correction(name, was.text if was else None, now.text if now else None)
        for name, was, now in pairs
        if not (was and now and canonical(was.value) == canonical(now.value))
    )


def _is_leaf(value: Json) -> bool:
    if isinstance(value, list):
        return not any(isinstance(item, dict | list) or "\n" in as_text(item) for item in value)
    return not (value and isinstance(value, dict))


def _json(value: Json) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _is_json(text: str) -> bool:
    """Text with several lines is never mistaken for JSON, which is shown on one."""
    try:
        parse_json(text)
    except ValueError:
        return False
    return "\n" not in text
