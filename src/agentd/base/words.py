"""Splitting text into the words that a search compares, so that `Deploys` finds `deployed`."""

import unicodedata
from functools import lru_cache

from agentd.base.patterns import lazy_pattern

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese have no spaces, so each of their characters is a word."""
WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
_WORD = lazy_pattern(WORD)
_SUFFIX = lazy_pattern(r"(?<=...)(?:ies|ing|ed|es|e|s|y)$")
_ACCENT = lazy_pattern("[\u0300-\u036f]")
_LONGEST_WORD = 64


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    """In lower case, and without the commonest of English endings."""
    return _SUFFIX.sub("", word.casefold())


def stems_in(text: str) -> list[str]:
    """Each once, in order, without accents. Memory's index is made of these, so a change means rebuilding it."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold()))
    words = dict.fromkeys(_WORD.findall(text))
    return list(dict.fromkeys(_root(word[:_LONGEST_WORD]) for word in words))


def _root(word: str) -> str:
    """One ending can hide another, as in `deploy` and `deployed`."""
    return word if (shorter := stem(word)) == word else _root(shorter)
