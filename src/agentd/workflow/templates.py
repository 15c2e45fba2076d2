"""Templates: `{{path}}`, `{{path | fallback}}` and `CEL:`.

A template is parsed once, from the definition. What it substitutes is never looked at again.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from agentd.base.effects import Sealed, SecretRef
from agentd.base.errors import suggest
from agentd.base.text import clip, count
from agentd.base.values import Json, as_text, parse_json
from agentd.config.origin import origin_of, plain
from agentd.config.secrets import REFERENCE
from agentd.workflow.cel import DataError, Expression

MAX_TEXT = 64 * 2**20

_QUOTED = r""""(?:[^"\\]|\\.)*+\""""
_HOLE = re.compile(rf"\{{\{{(?!\{{)((?:{_QUOTED}|\{{\}}|[^{{}}])*+)\}}\}}")
_SEGMENT = rf"\.([\w$@:-]+)|\[(-?\d{{1,9}}|{_QUOTED})\]"
_PATH = re.compile(rf"(\w+)((?:{_SEGMENT})*)")
_LITERAL_HINT = 'For a literal {{, write {{"{{"}}.'

Scope = Mapping[str, Json]


class _Absence(Enum):
    """Unlike a bare object, its member is still itself in another process."""

    MISSING = "missing"


MISSING = _Absence.MISSING


class Lookup(NamedTuple):
    """A path into the scope, as a template writes it between `{{` and `}}`."""

    text: str
    path: tuple[str | int, ...]
    fallback: Json = MISSING

    @classmethod
    def parse(cls, text: str) -> "Lookup":
        match = _PATH.match(text)
        rest = text[match.end() :].strip() if match else text
        if not match or (rest and not rest.startswith("|")):
            raise ValueError(f"{{{{{clip(text, 60)}}}}} is not a path such as steps.ID.output. {_LITERAL_HINT}")
        segments = (name or parse_json(index) for name, index in re.findall(_SEGMENT, match[2]))
        return cls(match[0], (match[1], *segments), _literal(rest[1:].strip()) if rest else MISSING)

    @property
    def paths(self) -> set[tuple[str | int, ...]]:
        return {self.path}

    def evaluate(self, scope: Scope) -> Json:
        value: Json = scope
        for segment in self.path:
            if (value := _step_into(holder := value, segment)) is MISSING:
                break
        if self.fallback is not MISSING and (value is MISSING or value is None):
            return self.fallback
        if value is MISSING:
            lack = _lack(holder, segment)
            raise DataError(f"{{{{{self.text}}}}} is missing: {lack} If it may be missing, add `| fallback`")
        return dict(value) if self.path == ("vars",) else value  # The run goes on changing its own.


Part = str | Lookup | SecretRef
Hole = Lookup | SecretRef | Expression


class Phrase(NamedTuple):
    """A string with holes in it."""

    parts: tuple[Part, ...]

    def evaluate(self, scope: Scope) -> Json:
        if len(self.parts) == 1 and isinstance(self.parts[0], Lookup):
            return self.parts[0].evaluate(scope)
        return "".join(map(str, self.sealed(scope, in_url=False)))

    def sealed(self, scope: Scope, in_url: bool) -> Sealed:
        filled: list[str | SecretRef] = []
        size = 0
        for place, part in enumerate(self.parts):
            if isinstance(part, Lookup):
                # The operator's own base may begin a URL, and a single value may be all of one.
                is_base = place == 0 and (part.path[0] == "config" or len(self.parts) == 1)
                text = as_text(part.evaluate(scope))
                part = _percent_encoded(text) if in_url and not is_base else text
                if (size := size + len(part)) > MAX_TEXT:
                    raise DataError("a template's text is over the limit of 64 MiB")
            filled.append(part)
        return tuple(filled)


class Template:
    """A JSON value whose strings are templates. `extra` names what it sees beyond its step's own scope."""

    def __init__(self, source: Json, extra: Iterable[str] = (), secrets: bool = False) -> None:
        self.source = plain(source)
        self.origin = origin_of(source)
        self.extra = frozenset(extra)
        self.holes: list[Hole] = []
        self._secrets = secrets
        self._tree = self._parse(self.source)

    @property
    def parts(self) -> tuple[object, ...]:
        """The pieces of text and the holes of a template that is one string, in order."""
        return self._tree.parts if isinstance(self._tree, Phrase) else (self._tree,)

    @property
    def only_moves(self) -> bool:
        """Whether it is a single path, so that it gives a value as it is."""
        return len(self.parts) == 1 and isinstance(self.parts[0], Lookup)

    def render(self, scope: Scope) -> Json:
        return _render(self._tree, scope) if self.holes else self._tree

    def text(self, scope: Scope) -> str:
        return as_text(self.render(scope))

    def sealed(self, scope: Scope, in_url: bool = False) -> Sealed:
        """The text, in parts, with each secret still a reference."""
        return self._tree.sealed(scope, in_url) if isinstance(self._tree, Phrase) else (self.text(scope),)

    def _parse(self, value: Json) -> Json:
        match value:
            case dict():
                return {key: self._parse(item) for key, item in value.items()}
            case list():
                return [self._parse(item) for item in value]
            case str() if value.startswith("CEL:"):
                self.holes.append(expression := Expression(value.removeprefix("CEL:"), self.extra))
                return expression
            case str() if "{{" in value:
                parts = tuple(part for part in self._parts(value) if part != "")
                holes = [part for part in parts if not isinstance(part, str)]
                self.holes += holes
                return Phrase(parts) if holes else "".join(map(str, parts))
        return value

    def _parts(self, text: str) -> Iterator[Part]:
        for place, piece in enumerate(_HOLE.split(text)):
            if place % 2 == 0:
                if re.search(r"\{\{\s*[\w.]", piece):
                    raise ValueError(f"has a {{{{ that is never closed. {_LITERAL_HINT}")
                yield piece
            elif REFERENCE.fullmatch(reference := f"{{{{{piece}}}}}"):
                if not self._secrets:
                    raise ValueError(
                        "cannot hold a secret. Only an http step's url, headers and query can, and a webhook's auth."
                    )
                yield SecretRef(reference)
            elif re.fullmatch(_QUOTED, piece.strip()):
                yield parse_json(piece)
            else:
                yield Lookup.parse(piece.strip())


def verbatim(text: str) -> str:
    """The template that renders as exactly this text."""
    return f"{{{{{msgspec.json.encode(text).decode()}}}}}"


def _render(tree: Json, scope: Scope) -> Json:
    match tree:
        case Phrase() | Expression():
            return tree.evaluate(scope)
        case dict():
            return {key: _render(item, scope) for key, item in tree.items()}
        case list():
            return [_render(item, scope) for item in tree]
    return tree


def _step_into(value: Json, segment: str | int) -> Json:
    if isinstance(value, Mapping):
        return value.get(str(segment), MISSING)
    if isinstance(value, list):
        with suppress(ValueError, IndexError):
            return value[int(segment)]
    return MISSING


def _lack(holder: Json, segment: str | int) -> str:
    """What was found in place of the segment."""
    if isinstance(holder, Mapping) and holder:
        return f"there is no {segment!r}. {suggest(str(segment), (clip(key, 40) for key in islice(holder, 100)))}"
    if isinstance(holder, list):
        return f"there is no {segment!r} in a list of {count(len(holder), 'item')}."
    return f"there is no {segment!r} in {'text' if isinstance(holder, str) else as_text(holder)}."


def _literal(text: str) -> Json:
    """A fallback is JSON, or else text, with or without single quotes."""
    try:
        return parse_json(text)
    except ValueError:
        return text[1:-1] if re.fullmatch("'.*'", text) else text


def _percent_encoded(text: str) -> str:
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")
