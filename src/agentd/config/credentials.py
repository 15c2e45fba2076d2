"""Telling which values are credentials, and which parts of a longer value are.

`is_credential` is for what is certain enough to refuse. `secrets_in` chooses what to redact, and so goes further.
"""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import unquote

from agentd.base.patterns import lazy_pattern
from agentd.base.redaction import SHORTEST
from agentd.base.values import Json, parse_json

_CREDENTIAL_NAME = lazy_pattern(
    r"(token|secret|password|passwd|key|auth|authorization|cookie|[-_]pwd|(^|[-_])(pat|pass|dsn))$", re.IGNORECASE
)
_WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = lazy_pattern(
    r"\b(keys?|pass|pwd?|pat|dsn|creds?|o?auth|authorization|bearer|cookies?|jwt|sig|signature|salt|mnemonic|psk"
    r"|conn(ection)? ?str(ing)?|seed phrase|session ?(id|string))\b"
    r"|secret|passw|passphrase|credential|(token|apikey)s?\b"
)
_DESCRIBING_WORDS = {
    *("account", "address", "algorithm", "audience", "bucket", "command", "commit", "database", "digest", "dir"),
    *("directory", "domain", "email", "enabled", "endpoint", "env", "expiry", "field", "file", "folder", "format"),
    *("header", "host", "id", "ids", "issuer", "length", "limit", "location", "method", "mode", "model", "name", "org"),
    *("organization", "page", "path", "port", "prefix", "project", "provider", "region", "scheme", "scope", "scopes"),
    *("server", "sha", "sid", "size", "source", "store", "strategy", "tenant", "timeout", "ttl", "type", "uri", "url"),
    *("user", "username", "var", "version", "workspace"),
}
"""A name that ends in one of these says something about a credential, or names something that is public."""

_KNOWN_TOKEN = lazy_pattern(
    r"(?<![\w-])(?:(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|whsec_|hf_|ntn_|AIza)(?=[\w-]{0,60}\d)[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+)"
)
_PRIVATE_KEY = "PRIVATE KEY-----"
_AUTHORIZATION = lazy_pattern(r"(bearer|basic|token) +(\S+)", re.IGNORECASE)
_URL_USER = lazy_pattern(r"://([^\s/:@]++)[:@]")
_URL_LOGIN = lazy_pattern(r"://([^\s/:\[]*+):(?!\d+[/?#])((?:(?!://)\S)+)@")
_LOGIN = lazy_pattern(r"[\w.@+-]++:(?!//)(\S+)")
_GO_ADDRESS = lazy_pattern(r"@(?:\w+\(|/)")
_ASSIGNMENT = lazy_pattern(r"(?<![\w.-])([\w.-]++)(?:[ \t]*+=|:[ \t])[ \t]*+")
_ASSIGNED = lazy_pattern(r"""'([^'\n]*)'|"([^"\n]*)"|\{([^{}\n]*)\}|((?i:bearer +|basic +|token +)?[^\s;&]+)""")
_URL = lazy_pattern(r"[a-z][a-z0-9+.:-]{0,30}://", re.IGNORECASE)
_PATH = lazy_pattern(r"(~|\.\.?)?(/[\w.@ -]+)+/?|[\w./-]+\.(json|pem|key|p12|txt|ya?ml)")
_FLAG = lazy_pattern(r"--?(?!no-)(\w[\w-]*)")
_PAIR = lazy_pattern(r"-*(\w[\w.-]*)(?:=|:(?!//) ?)(.*)", re.DOTALL)
_DEEPEST = 3
_LONGEST_SCHEME = 31


def is_credential(name: str) -> bool:
    """Whether the name of a header, variable or parameter leaves no doubt that its value is a credential."""
    return bool(_CREDENTIAL_NAME.search(name))


def secrets_in(name: str, value: str, depth: int = 0) -> Iterator[str]:
    """What to redact of a literal value: all of it if its name or its shape suggests a secret, and its secret parts."""
    if looks_secret(name, value):
        yield value
        yield from parts_of(value, depth)
    else:
        yield from _embedded(value, depth)


def secrets_in_text(text: str) -> Iterator[str]:
    """The credentials that free text seems to hold. A plain word, as after `password:` in prose, is not one."""
    if _PRIVATE_KEY in text:
        yield text
    yield from (each for each in _embedded(text, 0) if re.search(r"\d", each))


def secrets_in_arguments(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The secrets on a command line, each with a name: `--api-key KEY`, `-e TOKEN=KEY`, or a URL with a password."""
    for before, word in pairwise(["", *arguments]):
        if (flag := _FLAG.fullmatch(before)) and _suggests_secret(flag[1]) and not word.startswith("-"):
            yield from ((flag[1], each) for each in secrets_in(flag[1], word))
        elif pair := _PAIR.fullmatch(word):
            yield from ((pair[1], each) for each in secrets_in(pair[1], pair[2]))
        else:
            yield from (("argument", each) for each in _embedded(word, 0))


def looks_secret(name: str, value: str) -> bool:
    """Whether a value as a whole is likely to be a secret."""
    if _PRIVATE_KEY in value or _KNOWN_TOKEN.fullmatch(value):
        return True
    if _URL.match(value):
        is_web = value.lower().startswith("http")
        return is_credential(name) or "webhook" in name.lower() or (_suggests_secret(name) and not is_web)
    if _PATH.fullmatch(value) and not _is_random(value.replace("/", "")):
        return False
    return _suggests_secret(name) or (not _describes(name) and _is_random(value))


def parts_of(secret: str, depth: int = 0) -> Iterator[str]:
    """The parts of a secret that give it away if they are echoed alone, such as the password in a URL."""
    if match := _AUTHORIZATION.fullmatch(secret):
        yield (secret := match[2])
        if match[1].lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(secret, validate=True).decode().partition(":")
                yield from (f"{user}:{password}", password or user)
    if not _URL.match(secret) and (match := _LOGIN.fullmatch(secret)):  # `user:password`, perhaps `@tcp(host)/db`.
        user, password = secret.partition(":")[0], _GO_ADDRESS.split(match[1])[0]
        yield f"{user}:{password}" if password == user else password
    yield from _embedded(secret, depth)


def is_given_away(password: str, scheme: str, user: str) -> bool:
    """Whether the rest of a URL spells its password, as with `postgres`. Then only the login as a whole is secret."""
    return password == user or password in scheme


def scheme_before(text: str, end: int) -> str:
    """The scheme of the URL whose `://` is at `end`."""
    return re.split(r"[^\w+.-]", text[max(0, end - _LONGEST_SCHEME) : end])[-1]


def _embedded(text: str, depth: int) -> Iterator[str]:
    """The credentials in a URL, a connection string, a list of cookies or headers, or a file of JSON, INI or YAML."""
    if depth > _DEEPEST:
        return
    if (document := _json_in(text)) is not None:
        for name, value in _fields(document, ""):
            yield from secrets_in(name, value, depth + 1)
        return
    yield from _KNOWN_TOKEN.findall(text)
    yield from _in_urls(text)
    for name, value in _secret_assignments(text):
        yield from secrets_in(name, value, depth + 1)


def _secret_assignments(text: str) -> Iterator[tuple[str, str]]:
    """Each `name=value` or `name: value` whose name suggests a secret."""
    done = 0
    for name in _ASSIGNMENT.finditer(text):
        if name.start() >= done and _suggests_secret(name[1]) and (value := _ASSIGNED.match(text, name.end())):
            done = value.end()
            yield name[1], "".join(value.groups(""))


def _in_urls(text: str) -> Iterator[str]:
    if "@" in text:  # A token often stands where the user would.
        yield from filter(_is_random, _URL_USER.findall(text))
    for login in _URL_LOGIN.finditer(text):
        scheme, (user, longest) = scheme_before(text, login.start()), login.groups()
        for password in {longest, longest.partition("@")[0]}:  # An `@` may be its own, or come later in the URL.
            is_telling = len(password) >= SHORTEST and not is_given_away(password, scheme, user)
            yield password if is_telling else f"://{user}:{password}@"
            yield base64.b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()  # As HTTP sends it.
    if _URL.match(text):  # In a path, hex is more often an id than a key.
        path = text.partition("://")[2].partition("/")[2].partition("?")[0]
        yield from (each for each in path.split("/") if _is_random(each) and each not in (each.lower(), each.upper()))


def _json_in(text: str) -> Json:
    with suppress(ValueError):
        return parse_json(text) if text.lstrip().startswith(("{", "[")) else None


def _fields(value: Json, name: str) -> Iterator[tuple[str, str]]:
    match value:
        case dict():
            yield from (field for key, each in value.items() for field in _fields(each, key))
        case list():
            yield from (field for each in value for field in _fields(each, name))
        case _:
            yield name, value if isinstance(value, str) else json.dumps(value)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _suggests_secret(name: str) -> bool:
    """Any word of a name may say so: `STRIPE_SECRET_KEY_LIVE` does, but `TOKEN_FILE` and `MAX_TOKENS` do not."""
    words = _words(name)
    if {"public", "publishable", "max"}.intersection(words):
        return False
    is_session = "".join(words).endswith("sessionid")
    return is_session or is_credential(name) or (not _describes(name) and bool(_SECRET_WORD.search(" ".join(words))))


def _describes(name: str) -> bool:
    return not _DESCRIBING_WORDS.isdisjoint(_words(name)[-1:])


def _is_random(text: str) -> bool:
    """Whether it is one token, with a long stretch in which letters and digits keep changing places."""
    stretches = re.findall(r"[A-Za-z0-9+]{20,}", text) if re.fullmatch(r"[\w.+/=~-]+", text) else []
    return any(len(re.findall(r"[0-9](?=[A-Za-z])|[a-z](?=[A-Z][a-z]?[A-Z0-9])", each)) >= 3 for each in stretches)
