"""Telling whether an address could have been made from what somebody wrote, whole or in disguise."""

import base64
import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from agentd.base.addresses import Address, addresses_in, undisguised

_WORD = re.compile(r"[^\W_]+")
_ENCODED = re.compile(r"[A-Za-z0-9+/_-]{8,}")
_LONGEST_DISGUISE = 2000
"""A longer text is read only as it is written, and without its escapes."""


def words_in(texts: Iterable[str]) -> set[str]:
    """The words of the texts, and those that joining, reversing or decoding them would give."""
    texts = list(texts)
    short = [text for text in texts if len(text) <= _LONGEST_DISGUISE]
    words = set[str]()
    for reading in {*map(undisguised, texts), *texts, *(each for text in short for each in _disguises(text))}:
        words.update(_WORD.findall(reading.lower()))
        words.update(each.key.lower() for each in addresses_in(reading) if each.kind == "number")
    return words


def is_made_of(address: Address, *vocabularies: set[str]) -> bool:
    return all(any(word in words for words in vocabularies) for word in _WORD.findall(address.key.lower()))


def _disguises(text: str) -> Iterator[str]:
    for each in text, text[::-1], codecs.encode(text, "rot13"):
        yield from (each, "".join(each.split()), "".join(_WORD.findall(each)))
    for encoded in _ENCODED.findall(text):
        with suppress(ValueError):
            yield bytes.fromhex(encoded).decode()
        with suppress(ValueError):
            yield base64.urlsafe_b64decode(encoded + "==").decode()
