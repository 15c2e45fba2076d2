"""Plain data: JSON values, and the frozen records that cross a pipe or enter the journal."""

import hashlib
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any

MAX_DEPTH = 100


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    """An immutable record that `msgspec` can encode, and check when it decodes."""


def parse_json(text: str | bytes) -> Json:
    """Strict JSON from outside, shallow enough for any recursive code to walk. Raises `ValueError`."""
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    check_depth(value)
    return value


def json_or_text(text: str) -> Json:
    try:
        return parse_json(text)
    except ValueError:
        return text


def check_depth(value: Json) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def as_text(value: Json) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def canonical(value: Json) -> bytes:
    """JSON that is the same for equal values, whatever the order of their keys."""
    return msgspec.json.encode(value, order="deterministic")


def digest_of(value: Json, digits: int = 64) -> str:
    """The first hex digits of its SHA-256. Digests are stored, so neither this nor a caller's length may change."""
    return hashlib.sha256(canonical(value)).hexdigest()[:digits]
