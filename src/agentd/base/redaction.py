"""Finding secrets in text, and replacing them."""

import json
import re
from collections.abc import Callable, Iterable
from typing import TypeVar, cast
from urllib.parse import quote

import msgspec

from agentd.base.messages import Image

T = TypeVar("T")

SHORTEST = 8
"""A shorter value would match ordinary words, so it is not searched for."""
_MOST_ROTATED = 16


class Redactor:
    """Knows the secrets, as (name, value) pairs."""

    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        self._markers = {
            form: f"[redacted:{name}]" for name, value in secrets for form in _forms(value) if len(form) >= SHORTEST
        }
        self._rotating: dict[str, list[str]] = {}
        self._compile()

    def rotate(self, name: str, value: str) -> None:
        """Adds a secret that keeps being replaced, such as an OAuth token. Only the latest of each name stay."""
        if len(value) < SHORTEST or value in self._markers:
            return
        values = self._rotating.setdefault(name, [])
        values.append(value)
        for form in _forms(values.pop(0)) if len(values) > _MOST_ROTATED else ():
            self._markers.pop(form, None)
        self.learn(Redactor([(name, value)]))

    def learn(self, other: "Redactor") -> None:
        """Adds another's secrets. Old ones stay, since a replaced key may still be valid, and be echoed."""
        self._markers |= other._markers
        self._compile()

    def _compile(self) -> None:
        # Longest first, so that a secret which holds another goes whole.
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._markers, key=len, reverse=True))))

    def mark(self, value: T) -> T:
        """The value with a named marker for each secret: what a model and the journal see."""
        return self._replace(value, lambda match: self._markers[match[0]])

    def mask(self, value: T) -> T:
        """The value with `***` for each secret: what a log shows."""
        return self._replace(value, lambda _: "***")

    def unfinished(self, text: str) -> int:
        """How many characters at the end of a text that is still arriving could be the start of a secret."""
        held = 0
        for form in self._markers:
            at = max(0, len(text) - len(form) + 1) - 1
            while (at := text.find(form[0], at + 1)) >= 0 and not form.startswith(text[at:]):
                pass
            held = max(held, len(text) - at if at >= 0 else 0)
        return held

    def marker_in(self, text: str) -> str | None:
        return next((marker for marker in self._markers.values() if marker in text), None)

    def _replace(self, value: T, replacement: Callable[[re.Match[str]], str]) -> T:
        def walk(item: object) -> object:
            match item:
                case str():
                    return self._pattern.sub(replacement, item)
                case bool() | Image():  # A match in base64 is chance, and replacing it would break the image.
                    return item
                case int() if self._pattern.search(str(item)):
                    return walk(str(item))
                case dict():
                    return {walk(key): walk(each) for key, each in item.items()}
                case list() | tuple():
                    return type(item)(map(walk, item))
                case msgspec.Struct():
                    return type(item)(*map(walk, msgspec.structs.astuple(item)))
            return item

        return cast(T, walk(value)) if self._markers else value


def _forms(value: str) -> set[str]:
    """The ways in which a secret gets echoed: as it is, inside JSON or a URL, or a line at a time."""
    escaped = {json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return {value, *escaped, quote(value), quote(value, safe=""), *map(str.strip, value.splitlines())}
