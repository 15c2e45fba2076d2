"""Large values: telling one without walking all of it, and remembering those that need no further look.

The supervisor's loop must not walk, encode or search a large value. A child does that once, and the value is then
`vetted`: whatever would go through it on the loop takes what the child found instead.
"""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple, TypeVar, cast

import msgspec

from agentd.base.values import Json

T = TypeVar("T")

LARGE = 2**19
"""The weight that takes about 10 ms to check, redact and store."""
_PART = 16
"""What each part of a value weighs, besides its text."""
_SIZED = str, dict, list, tuple
_WIDEST, _DEEPEST = 32, 6
"""How far into a value vetted parts are looked for. One that lies further in is just treated like any other."""


class Vetted(NamedTuple):
    """A large value that is redacted, within the limits of an output, and already in the store."""

    value: Json
    digests: tuple[str, ...]
    """Of the blobs whose texts, end to end, are its JSON."""
    size: int = 0
    """Of its JSON, in bytes."""
    beginning: str = ""
    """The start of it, as text."""
    marker: str = ""
    """One of our redaction markers that it holds, or nothing."""


_VETTED: dict[int, Vetted] = {}
"""By the value's `id`. Values are never changed in place, and each entry keeps its own alive."""
_MESSAGES: dict[int, Vetted] = {}
"""Rows of messages, by the `id` of the first. Each stands for several items of a transcript, from its second on."""


def weight(value: object, most: int) -> int:
    """Roughly its size in bytes. It stops once that is over `most`, so it is quick however large the value is."""
    total, level = _PART, [value]
    while level:
        below: list[Iterable[object]] = []
        for item in level:
            if isinstance(item, str):
                total += len(item)
            elif isinstance(item, dict):
                total += 2 * _PART * len(item)
                below += item, item.values()
            elif isinstance(item, list | tuple):
                total += _PART * len(item)
                below.append(item)
            if total > most:
                return total
        level = list(chain.from_iterable(below))
    return total


def is_large(value: object, effort: int = 1) -> bool:
    """`effort` says how many times as long as storing it the work on it takes."""
    return isinstance(value, _SIZED) and weight(value, LARGE // effort) > LARGE // effort


def remember(vetted: Vetted) -> None:
    _VETTED[id(vetted.value)] = vetted


def forget(vetted: Vetted) -> None:
    if _VETTED.get(id(vetted.value)) is vetted:
        del _VETTED[id(vetted.value)]


def remember_messages(vetted: Vetted) -> None:
    _MESSAGES[id(vetted.value[0])] = vetted


def forget_messages(vetted: Vetted) -> None:
    _MESSAGES.pop(id(vetted.value[0]), None)


def without_vetted(value: T, stand_in: Callable[[Vetted], object] = lambda _: None) -> T:
    """The value, with a stand-in for each vetted part. With none, it is the very same object."""
    if _MESSAGES:
        value = cast(T, _without_messages(value, stand_in))
    return cast(T, _replaced(value, stand_in, _DEEPEST)) if _VETTED else value


def _without_messages(value: object, stand_in: Callable[[Vetted], object]) -> object:
    """They are looked for only on the way from a record to a transcript."""
    for name in "event", "effect", "outcome":
        if (inner := getattr(value, name, None)) is not None and isinstance(value, msgspec.Struct):
            lighter = _without_messages(inner, stand_in)
            return value if lighter is inner else msgspec.structs.replace(value, **{name: lighter})
    messages: tuple[object, ...] = getattr(value, "messages", ())
    if len(messages) > 1 and (vetted := _MESSAGES.get(id(messages[1]))) and isinstance(value, msgspec.Struct):
        end = 1 + len(vetted.value)
        if messages[1:end] == vetted.value:
            return msgspec.structs.replace(value, messages=(messages[0], stand_in(vetted), *messages[end:]))
    return value


def _replaced(value: object, stand_in: Callable[[Vetted], object], depth: int) -> object:
    if vetted := _VETTED.get(id(value)):
        return stand_in(vetted)
    if not depth or not isinstance(value, msgspec.Struct | dict | list):
        return value
    if isinstance(value, msgspec.Struct):
        parts: Iterable[tuple[Json, object]] = zip(value.__struct_fields__, msgspec.structs.astuple(value), strict=True)
    elif len(value) > _WIDEST:
        return value
    else:
        parts = value.items() if isinstance(value, dict) else enumerate(value)
    changed = {key: new for key, old in parts if (new := _replaced(old, stand_in, depth - 1)) is not old}
    if not changed:
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **changed)
    return value | changed if isinstance(value, dict) else [changed.get(at, old) for at, old in enumerate(value)]
