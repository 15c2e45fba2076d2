"""Finding secrets in text, however it escapes them, and replacing them with markers."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

import msgspec

from agentd.base.escapes import BACKSLASH_LEVELS, Unescaper
from agentd.base.events import Defined, RunConfig
from agentd.base.large import without_vetted
from agentd.base.messages import Attachment
from agentd.base.outcomes import Catalogue
from agentd.base.values import Json, as_text

T = TypeVar("T")

SHORTEST = 8
"""A shorter value would match ordinary words, so it is not searched for."""
MARKER = re.compile(r'\[redacted:[^][\n"]++\]')
_MOST_ROTATED = 16
_WORD_BREAK = re.compile("[^!-~]")
"""White space, or a character beyond ASCII. No escape holds one, so no spelling of a secret has more than it does."""
_EVERY_ESCAPE = Unescaper("\b\f\n\r\t/\"'é")
_NAMING_FIELDS = {
    *("key", "idempotency_key", "start", "kind", "run", "workflow", "name", "tool", "peer"),
    *("server", "servers", "resource_servers", "grant", "control_tools", "reopened"),
}
"""A record is routed by these, so they stay whole when a secret happens to be a word in one, such as `postgres`."""
_NAMING_KEYS = {"kind", "name", "workflow", "depends_on", "server", "servers", "tool", "tools", "peer"}
"""The same, in the definition of a workflow or a step."""


class _Find(NamedTuple):
    """Where a secret lies in a text, and the marker that will replace it."""

    start: int
    end: int
    marker: str


class Redactor:
    """Replaces the secrets that it knows, which are given as (name, value) pairs. Its time is linear in the text."""

    def __init__(self, secrets: Iterable[tuple[str, str]] = ()) -> None:
        self._markers: dict[str, str] = {}
        """For each form of a secret, what stands for it."""
        for name, value in sorted(secrets):  # So that a value with two names has the same marker in every process.
            self._markers |= dict.fromkeys(_forms(value), "[redacted:" + re.sub(r'[][\n"]', "_", name) + "]")
        self.markers = frozenset(self._markers.values())
        """Those that it writes. Any other is somebody else's, as in a log that came scrubbed."""
        self._rotating: dict[str, list[str]] = {}
        self._unescaper = Unescaper(self._markers)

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
        self._markers = self._markers | other._markers
        self.markers |= other.markers
        self._unescaper = Unescaper(self._markers)

    def with_markers(self, value: T) -> T:
        """The value with a named marker for each secret: what a model and the journal see.

        A value that holds no secret may come back as the very same object.
        """
        return self._replace(value, lambda marker: marker)

    def definition_with_markers(self, source: Json) -> Json:
        """Like `with_markers`, for the source of one or more workflows or steps. What names something stays whole."""
        return _rewritten_definition(source, self.with_markers) if self._may_be_in(source) else source

    def with_stars(self, value: T) -> T:
        """The value with `***` for each secret: what a log shows."""
        return self._replace(value, lambda _: "***")

    def settled(self, text: str) -> int:
        """How much of a text that is still arriving can be redacted now, because no secret can reach past it.

        The rest is its last words: as many as a secret has. Whether they match the start of a secret must play no
        part, or a reader who chooses the text could guess the secret one character at a time.
        """
        most_words = 1 + max((len(_WORD_BREAK.findall(form)) for form in self._markers), default=0)
        word_starts = [found.end() for found in _WORD_BREAK.finditer(text)]
        cut = word_starts[-most_words] if len(word_starts) >= most_words else 0
        for start, end, _ in reversed(self._finds(text)):
            if start < cut < end:
                cut = start
        return cut

    def marker_in(self, text: str) -> str | None:
        """One of its markers that the text holds, perhaps escaped, as in a URL."""
        if "redacted" not in text:
            return None
        found = (each for reading in self._unescaper.readings(text) for each in MARKER.findall(reading.text))
        return next((marker for marker in found if marker in self.markers), None)

    def _replace(self, value: T, replacement: Callable[[str], str]) -> T:
        def in_text(text: str) -> str:
            pieces, done = list[str](), 0
            for start, end, marker in self._finds(text):
                if start >= done:
                    pieces += text[done:start], replacement(marker)
                done = max(done, end)  # Secrets that overlap go as one.
            return "".join([*pieces, text[done:]]) if pieces else text

        if not self._markers or not self._may_be_in(without_vetted(value)):
            return value
        return cast(T, _rewritten(value, in_text))

    def _may_be_in(self, value: object) -> bool:
        """Searching all of a value at once, as JSON, is many times quicker than walking it."""
        if self._markers and not isinstance(value, str):
            with suppress(TypeError, ValueError, OverflowError):  # Then it is no JSON, and must be walked.
                readings = self._unescaper.readings(msgspec.json.encode(value).decode(), BACKSLASH_LEVELS + 1)
                return any(form in reading.text for reading in readings for form in self._markers)
        return bool(self._markers)

    def _finds(self, text: str) -> list[_Find]:
        """From left to right, and the longest first, so that a secret which holds another gives its own name."""
        finds: list[_Find] = []
        for reading in self._unescaper.readings(text) if len(text) >= SHORTEST else ():
            forms = (form for form in self._markers if form in reading.text)
            if found := [find for form in forms for find in self._finds_of(form, reading.text)]:
                places = sorted({place for each in found for place in (each.start, each.end)})
                traced = dict(zip(places, reading.traced(places), strict=True))
                finds += (_Find(traced[start], traced[end], marker) for start, end, marker in found)
        return sorted(finds, key=lambda find: (find.start, -find.end))

    def _finds_of(self, form: str, text: str) -> Iterator[_Find]:
        """A secret may be a word in its own marker, which must not be marked again."""
        for marker in {marker for marker in self._markers.values() if form in marker}:
            text = text.replace(marker, "\0" * len(marker))
        end = 0
        while (start := text.find(form, end)) >= 0:
            yield _Find(start, end := start + len(form), self._markers[form])


class StreamRedactor:
    """Redacts one text that arrives in pieces, to the same result as if it had come whole."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held_back: list[str] = []

    def add(self, piece: str) -> str:
        """Returns what can now be shown."""
        self._held_back.append(piece)
        if not self._redactor.markers:
            return self.flush()
        if not _WORD_BREAK.search(piece):  # So that a long word is not searched again at each piece.
            return ""
        text = "".join(self._held_back)
        cut = self._redactor.settled(text)
        self._held_back = [text[cut:]]
        return self._redactor.with_markers(text[:cut])

    def flush(self) -> str:
        """Returns the rest, once the text has ended."""
        text, self._held_back = "".join(self._held_back), []
        return self._redactor.with_markers(text)


def first_marker(value: object, ours: Collection[str]) -> str | None:
    """One of our markers that the value holds, which shows that redaction has altered it."""
    found = MARKER.findall(as_text(without_vetted(value, lambda vetted: vetted.marker))) if ours else []
    return next((marker for marker in found if marker in ours), None)


def _forms(value: str) -> set[str]:
    """The ways in which a secret gets echoed, before any escaping.

    Those are whole or a line at a time, with `+` for a space as in a form, and with quotes doubled as in CSV or YAML.
    A secret may also hold what reads as an escape, which is then undone with those around it.
    """
    forms = {value, *map(str.strip, value.splitlines())}
    forms |= {value.replace(" ", "+"), value.replace('"', '""'), value.replace("'", "''")}
    forms |= {reading.text for reading in _EVERY_ESCAPE.readings(value)}
    return {form for form in forms if len(form) >= SHORTEST}


def _rewritten(value: object, rewrite: Callable[[str], str]) -> object:
    def walk(item: object) -> object:
        match item:
            case str():
                return rewrite(item)
            case bool():
                return item
            case Attachment(is_text=False):  # A match in base64 is chance, and replacing it would break the file.
                return item
            case int() | float():
                return item if (text := rewrite(str(item))) == str(item) else text
            case dict():
                return {walk(key): walk(each) for key, each in item.items()}
            case list() | tuple():
                return type(item)(map(walk, item))
            case Defined(workflow, config):
                return Defined(_rewritten_definition(workflow, walk), cast(RunConfig, walk(config)))
            case msgspec.Struct():
                return msgspec.structs.replace(item, **{name: field(item, name) for name in _data_fields(type(item))})
        return item

    def field(record: msgspec.Struct, name: str) -> object:
        value = getattr(record, name)
        if isinstance(record, RunConfig) and name == "verify":
            return _rewritten_definition(value, walk)
        if isinstance(record, Catalogue) and isinstance(value, dict):  # It is keyed by names.
            return {name: walk(each) for name, each in value.items()}
        return walk(value)

    return walk(value)


def _rewritten_definition(source: Json, rewrite: Callable[[Json], Json]) -> Json:
    def field(key: str, value: Json) -> Json:
        if key in ("steps", "branches") and isinstance(value, dict):
            return {name: _rewritten_definition(each, rewrite) for name, each in value.items()}
        if key == "body":  # That of an `http` step is data.
            is_graph = source.get("kind") != "http"
            return _rewritten_definition(value, rewrite) if is_graph else rewrite(value)
        return value if key in _NAMING_KEYS else rewrite(value)

    if isinstance(source, list):
        return [_rewritten_definition(each, rewrite) for each in source]
    return {key: field(key, value) for key, value in source.items()} if isinstance(source, dict) else rewrite(source)


@cache
def _data_fields(record: type[msgspec.Struct]) -> list[str]:
    """All but the fields that name something, and those whose type could not hold a marker."""
    fields = msgspec.structs.fields(record)
    return [field.name for field in fields if field.name not in _NAMING_FIELDS and not _is_fixed(field.type)]


def _is_fixed(annotation: object) -> bool:
    """Whether it is a number, or one of a few words such as a status."""
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return all(each in (int, float, bool, NoneType) or get_origin(each) is Literal for each in options)
