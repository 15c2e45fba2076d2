"""A call's destinations: those of its arguments that are addresses.

An argument's name says how closely it is read. One such as `to` is searched for anything that a lenient tool might take
for an address. One such as `content` is prose, which goes nowhere by itself. One such as `path` is a name, which
may look like a host, as `Dockerfile.dev` does. Any other counts if it is an address.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from agentd.base.addresses import Address, addresses_in, email, number, undisguised, url, whole_address
from agentd.base.patterns import lazy_pattern
from agentd.base.values import Json, parse_json

Role = Literal["place", "recipient", "prose", "name", "other"]

# By the last word of a name, in the singular.
_PLACES = {"url", "uri", "link", "href", "endpoint", "webhook", "host", "hostname", "domain", "site", "website"}
_RECIPIENTS = {
    *("to", "cc", "bcc", "recipient", "receiver", "destination", "attendee", "participant", "invitee"),
    *("email", "mail", "address", "phone", "mobile", "tel", "account", "iban", "payee", "beneficiary", "wallet"),
}
_PROSE = {
    *("content", "text", "body", "data", "message", "subject", "title", "description", "summary", "note", "comment"),
    *("string", "str", "line", "patch", "diff", "markdown", "html"),
}
_NAMES = {
    *("path", "file", "filename", "filepath", "dir", "directory", "folder", "cwd"),
    *("branch", "module", "package", "table", "column", "pattern"),
}
_MAY_HOLD_A_REQUEST = {"body", "data", "message"}
"""Prose, unless it is JSON, which the tool may take apart."""

_WORD = lazy_pattern(r"[A-Z]?[a-z]+|[A-Z]+")
_STARTS_AS_URL = lazy_pattern(r"(?:https?:[/\\]*+(?=\S)|[a-z][a-z0-9+]{1,15}://[^\s/]*?[.\[]|www\.\w)", re.IGNORECASE)
_HAS_SCHEME = lazy_pattern(r"[\w+]++://|git@")
_STARTS_AS_HOST = lazy_pattern(r"[/\\]{2}\S|\[[0-9a-fA-F:]|(?:[\w-]++\.)++[\w-]++\.?(?:[:/?#\\]|$)")
_FILE_PATH = lazy_pattern(r"(?:[\w~-]*+|\.\.?)(?>(?:/[\w.-]++)+)/?")
"""Its first part is no host, so no later one is."""
_BEFORE_NEXT_URL = lazy_pattern(r"[\s,;](?=https?://|www\.)")
_BETWEEN_RECIPIENTS = lazy_pattern(r"[\s,;<>]+")
_BETWEEN_ITEMS = lazy_pattern(r"[,;\n]")
_SPACED_AT = lazy_pattern(r" ?@ (?=[\w-]++\.\w)")
_LOOSE_ACCOUNT = lazy_pattern(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")


def destinations_of(arguments: Json) -> list[Address]:
    """Each once, in order."""
    return list({address.key: address for address in _within(arguments, "")}.values())


def _within(value: Json, noun: str) -> Iterator[Address]:
    match value:
        case dict():
            for name, item in value.items():
                yield from filter(None, [whole_address(name)] if _role(noun) != "prose" else ())
                yield from _within(item, _noun(name))
        case list():
            for item in value:
                yield from _within(item, noun)
        case str():
            yield from _in_text(value.strip(), noun)
        case int() if _role(noun) == "recipient" and noun != "to":  # There, it is the end of a range.
            yield from _recipients(str(value))


def _noun(name: str) -> str:
    """What an argument holds: `email` for `userEmails`, and `phone` for `phone_number`."""
    words = [word.lower() for word in _WORD.findall(name)]
    last = next((word for word in reversed(words) if word not in ("number", "numbers", "list")), "")
    forms = last, last.removesuffix("s"), last.removesuffix("es")
    return next((form for form in forms if _role(form) != "other"), last)


def _role(noun: str) -> Role:
    if noun in _PLACES:
        return "place"
    if noun in _RECIPIENTS:
        return "recipient"
    if noun in _NAMES:
        return "name"
    return "prose" if noun in _PROSE else "other"


def _in_text(text: str, noun: str) -> list[Address]:
    role = _role(noun)
    if text.startswith(("{", "[")) and (role != "prose" or noun in _MAY_HOLD_A_REQUEST):
        with suppress(ValueError):
            return list(_within(parse_json(text), noun))
    if role == "prose":
        return []
    plain = undisguised(text)
    if _STARTS_AS_URL.match(plain) or (role == "place" and _STARTS_AS_HOST.match(plain)):
        # As it is written, and to its end: whatever is added to a link is carried to its host.
        return [url(each) for part in _BEFORE_NEXT_URL.split(text) if (each := part.strip().rstrip(",;"))]
    found = list(_listed(plain) if role in ("name", "other") else _recipients(plain))
    if role == "name" or (role == "recipient" and _FILE_PATH.fullmatch(plain)):
        found = [each for each in found if each.kind != "url" or _HAS_SCHEME.match(each.text)]
    return [url(text) if address.kind == "url" and plain != text else address for address in found]


def _recipients(text: str) -> Iterator[Address]:
    """A word with an `@` counts whole, so that an odd one never passes for a known address that it holds."""
    line = _SPACED_AT.sub("@", " ".join(text.split()))
    for word in _BETWEEN_RECIPIENTS.split(line):
        if "@" in (bare := word.strip("()[]\"'").removeprefix("mailto:"))[1:] or word.startswith('"@'):
            yield whole_address(bare) or email(bare)
    yield from (address for address in addresses_in(line) if address.kind != "email")
    for item in _BETWEEN_ITEMS.split(text):
        squeezed = number(item.rpartition(":")[2].strip())  # Without a prefix such as tel:.
        if _LOOSE_ACCOUNT.fullmatch(squeezed.key) and "@" not in item:
            yield squeezed
        elif (whole := whole_address(squeezed.text, or_plain_number=True)) and whole.kind == "number":
            yield whole


def _listed(text: str) -> Iterator[Address]:
    """The items of a list that are addresses. Text of several lines counts only if it holds nothing else."""
    found: list[Address] = []
    for item in filter(str.strip, _BETWEEN_ITEMS.split(text)):
        if whole := whole_address(item):
            found.append(whole)
        elif all(map(whole_address, words := item.split())):
            found += filter(None, map(whole_address, words))
        elif "\n" in text:
            return
    yield from found
