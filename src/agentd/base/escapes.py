"""Reading text through the escapes of JSON, YAML, URLs and HTML, and tracing a place in the result back to the text.

A text has a fixed number of readings, and each takes one pass over it.
"""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

_HEX = "[0-9a-fA-F]"
_LETTERS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "/": "/", '"': '"', "'": "'"}
_ASCII_CODE = rf"(?:x|u00|U000000)[0-7]{_HEX}"
_ANY_CODE = rf"u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|x{_HEX}{{2}}|u{_HEX}{{4}}|U000{_HEX}{{5}}"
_NEXT_BYTE = f"(?:%[89abAB]{_HEX})"
_PERCENT = rf"%(?:[0-7]{_HEX}|[cdCD]{_HEX}{_NEXT_BYTE}|[eE]{_HEX}{_NEXT_BYTE}{{2}}|[fF][0-4]{_NEXT_BYTE}{{3}})"
_ENTITY = rf"&(?:#[0-9]{{1,7}}|#[xX]{_HEX}{{1,6}}|amp|lt|gt|quot|apos);"

BACKSLASH_LEVELS = 3
"""JSON in a string of JSON in a string of JSON."""
_MIXED_LEVELS = 2


@dataclass(frozen=True)
class Reading:
    """A text with some levels of escapes undone. Those that `escape` matches were undone in `source` to give it."""

    text: str
    source: "Reading | None" = None
    escape: re.Pattern[str] | None = None

    def traced(self, places: list[int]) -> list[int]:
        """Where these places, in rising order, lie in the text as it was first given."""
        if self.source is None or self.escape is None or not places:
            return places
        escapes, shift, traced = self.escape.finditer(self.source.text), 0, []
        escape = next(escapes, None)
        for place in places:
            while escape and escape.start() - shift < place:
                shift += len(escape[0]) - len(_meaning(escape[0]))
                escape = next(escapes, None)
            traced.append(place + shift)
        return self.source.traced(traced)


class Unescaper:
    """Undoes escapes, in search of `wanted` texts. For speed, it may leave those for characters that they lack."""

    def __init__(self, wanted: Iterable[str]) -> None:
        alphabet = set("".join(wanted))
        letters = "".join(letter for letter, meaning in _LETTERS.items() if meaning in alphabet)
        backslash = rf"\\(?:[\\{letters}]|{_ASCII_CODE if all(map(str.isascii, alphabet)) else _ANY_CODE})"
        self._backslash = re.compile(backslash)
        self._mixed = re.compile(f"{backslash}|{_PERCENT}|{_ENTITY}")

    def readings(self, text: str, backslash_levels: int = BACKSLASH_LEVELS) -> Iterator[Reading]:
        """The text itself, and then with one level after another undone.

        Backslashes go first and alone, since in JSON a `%` or an `&` is only itself.
        """
        yield (reading := Reading(text))
        for escape, levels, signs in (self._backslash, backslash_levels, "\\"), (self._mixed, _MIXED_LEVELS, "%&"):
            for _ in range(levels if any(sign in reading.text for sign in signs) else 0):
                undone = escape.sub(lambda match: _meaning(match[0]), reading.text)
                if len(undone) == len(reading.text):
                    break
                yield (reading := Reading(undone, reading, escape))


@lru_cache(maxsize=4096)
def _meaning(escape: str) -> str:
    """The one character that an escape stands for, or else the escape itself."""
    if escape[0] == "%":
        meaning = unquote(escape)
    elif escape[0] == "&":
        meaning = html.unescape(escape)
    elif len(escape) == 2:
        meaning = _LETTERS.get(escape[1], escape[1])
    else:
        halves = escape.encode().decode("unicode_escape")
        meaning = halves.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return meaning if len(meaning) == 1 else escape
