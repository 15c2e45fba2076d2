"""Addresses in text: e-mail addresses, URLs, account numbers and phone numbers.

Every pattern here takes time in proportion to the text, which a stranger may have written.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote

from agentd.base.patterns import lazy_pattern
from agentd.base.values import Json

Kind = Literal["email", "url", "number"]

_COMMON_DOMAINS = "com|org|net|edu|gov|info|biz|io|ai|app|dev|co|me|xyz|uk|us|eu|de|fr|ch|nl|ru|cn|jp|ca|au|example"
_URL_TAIL = r"""(?:[^\s<>"`{}|\\^()\[\]]++|\([^\s()]*+\))"""
_EMAIL = r"[\w.%+'-]++@(?!\dx\.)(?:[\w-]++\.){1,10}[^\W\d_][\w-]*+"  # Not logo@2x.png.
_URL = (
    rf"(?:[a-z][a-z0-9+]{{1,15}}://(?:\[[0-9a-f:.]++\]|(?=[^\s/]))|www\.(?=\w)|git@[\w.-]++:){_URL_TAIL}*+"
    # With nothing before it, a name such as report.md is more likely a file than a host.
    rf"|(?:[\w-]++\.){{1,10}}(?:(?:{_COMMON_DOMAINS})(?!\.?[\w@-])|[a-z]{{2,24}}(?=/))(?:[:/?#]{_URL_TAIL}*+)?"
)
_IN_WORD = lazy_pattern(rf"(?<![\w.%+'@-])(?:'?(?P<url>{_URL})|(?P<email>{_EMAIL}))", re.IGNORECASE)
_ACCOUNT = (
    r"[A-Z]{2}[0-9]{2}(?:[A-Z0-9]{11,30}|(?: [A-Z0-9]{4}){3,7}(?: [A-Z0-9]{1,3})?)"  # An IBAN.
    r"|0x[0-9a-fA-F]{40}|bc1[a-z0-9]{25,60}"
)
_PHONE = r"\+[1-9](?:[ ().-]{0,2}[0-9]){7,14}"
_DIGITS = r"[0-9](?:[ ().-]{0,2}[0-9]){6,33}"
_NUMBER = lazy_pattern(rf"(?<!\w)(?:{_ACCOUNT}|{_PHONE})(?!\w)")
_PLAIN_NUMBER = lazy_pattern(rf"(?<![\w+])(?:{_DIGITS})(?!\w)")
_DATE = lazy_pattern(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9])")
_THREE_DIGITS = lazy_pattern("[0-9]{3}")
_JSON_ESCAPE = lazy_pattern(r'\\[nrt"\\]')
_URL_PARTS = lazy_pattern(r"(?:https?://)?(?P<host>(?:[a-z0-9+]++://)?[^/?#]*+)(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_ESCAPED_CHARACTER = lazy_pattern(r"\\u([0-9a-fA-F]{4})")


class Address(NamedTuple):
    """An address as it was written, with a `key` that is the same for each of its spellings."""

    kind: Kind
    key: str
    text: str


def email(text: str) -> Address:
    return Address("email", text.lower(), text)


def url(text: str) -> Address:
    """`http`, `https` and no scheme count as the same. All that follows the host must match to the letter."""
    parts = _URL_PARTS.fullmatch(text)
    assert parts is not None
    return Address("url", parts["host"].lower() + parts["rest"].replace("&amp;", "&").removesuffix("/"), text)


def number(text: str) -> Address:
    return Address("number", "".join(filter(str.isalnum, text)).upper(), text)


def addresses_in(text: str) -> Iterator[Address]:
    """Those that are plainly addresses. A run of digits with no `+` is not: see `plain_numbers_in`."""
    if "\\" in text:  # The text may be JSON.
        text = _JSON_ESCAPE.sub(" ", text).replace("\\/", "/")
    for word in dict.fromkeys(word for word in text.split() if "." in word[:-1] or "://" in word):
        for found in _IN_WORD.finditer(word):
            if found["url"]:
                yield url(found["url"].rstrip(".,;:!?'*"))
            else:
                yield email(found["email"].lstrip(".'"))
    if _THREE_DIGITS.search(text) or "+" in text:
        yield from map(number, _NUMBER.findall(text))


def plain_numbers_in(text: str) -> Iterator[Address]:
    """Runs of digits that could be an account or a phone number, though most are neither."""
    return (number(digits) for digits in _PLAIN_NUMBER.findall(text) if not _DATE.match(digits))


def whole_address(text: str, *, or_plain_number: bool = False) -> Address | None:
    """The address that the text is, with nothing beside it but a name, as in `Ada <ada@example.com>`."""
    if len(text := text.strip()) <= 5:
        return None
    if text.endswith(">"):
        text = text[:-1].rpartition("<")[2]
    if found := _IN_WORD.fullmatch(text := text.removeprefix("mailto:")):
        return url(text) if found["url"] else email(text)
    is_plain = or_plain_number and _PLAIN_NUMBER.fullmatch(text.removeprefix("(")) and not _DATE.match(text)
    return number(text) if is_plain or _NUMBER.fullmatch(text) else None


def undisguised(text: str) -> str:
    """The text as a lenient tool might read it: with no escapes, look-alike forms or invisible characters."""
    text = html.unescape(unquote(_ESCAPED_CHARACTER.sub(lambda found: chr(int(found[1], 16)), text)))
    if text.isascii():
        return text
    plain = unicodedata.normalize("NFKC", text).replace("。", ".")
    return plain.translate({ord(each): None for each in set(plain) if unicodedata.category(each) in ("Cf", "Cs")})


def texts_in(value: Json) -> Iterator[str]:
    """Each string, key and whole number in a JSON value, in order."""
    match value:
        case str():
            yield value
        case dict():
            for key, item in value.items():
                yield str(key)
                yield from texts_in(item)
        case list() | tuple():
            for item in value:
                yield from texts_in(item)
        case int() if not isinstance(value, bool):
            yield str(value)
