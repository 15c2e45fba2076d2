"""YAML 1.2 and JSON, read into tables that know their lines.

Values are built from the parser's events, so that the limits stop a bomb before it is expanded.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from agentd.base.errors import ConfigError
from agentd.base.text import well_formed
from agentd.base.values import Json
from agentd.config.files import CURLY, MAX_FILE
from agentd.config.origin import Origin, Table, Text

MAX_VALUES = 200_000
MAX_DEPTH = 50
MAX_KEY = 1024
"""The parser looks no further than this for a key's colon."""

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,30}|(?=\.))(\.[0-9]+|(?<=[0-9]))([eE][-+]?[0-9]{1,2})?")


def parse_document(text: str, origin: Origin, *, is_json: bool = False) -> Json:
    # The round-trip parser, which is the default, would put a \a at each fold of a `>` block.
    builder = _Builder(YAML(typ="safe", pure=True).parse(text), origin, is_json)
    try:
        return builder.document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, (error.context, error.problem)))
        line, column = (mark.line, mark.column) if mark else (0, 0)
        builder.fail(line, f"is not valid YAML or JSON: {problem}.{_hint(problem, text, line, column)}")
    except ReaderError as error:
        builder.fail(text.count("\n", 0, error.position), f"holds the control character {error.character:#x}.")
    except (ValueError, OverflowError, AssertionError) as error:  # A wild escape, or another YAML version.
        builder.fail(0, f"is not valid YAML 1.2: {error}.")


def _hint(problem: str, text: str, line: int, column: int) -> str:
    """The likely cause, where the parser's own words do not name it."""
    if "\xa0" in "".join(text.split("\n")[max(line - 1, 0) : line + 1]):
        return " Replace the no-break space here, or on the line above, with a plain one."
    if column > MAX_KEY and ("':'" in problem or "mapping values" in problem):
        return f" A key can be at most {MAX_KEY:,} characters, as it is written."
    if "'\\t'" in problem:
        return " Indent with spaces, not tabs."
    return ""


class _Builder:
    """Builds a document from a YAML parser's events, and counts its size and depth as it goes."""

    def __init__(self, stream: Iterator[Any], origin: Origin, is_json: bool) -> None:
        self._stream = stream
        self._is_json = is_json
        self._origin = origin
        self._anchors: dict[str, tuple[Json, int, int, int]] = {}
        self._values = 0
        self._characters = 0
        self._deepest = 0

    def document(self) -> Json:
        found = None
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                value = self._value(next(self._stream), 0)
                if found is not None and value is not None:
                    self.fail(event.start_mark.line, "starts a second document. Give each a file of its own.")
                found = found if value is None else value
        return found

    def fail(self, line: int, message: str) -> NoReturn:
        raise ConfigError(self._at(line).problem(message)) from None

    def _at(self, line: int) -> Origin:
        return self._origin if self._origin.line is None else self._origin._replace(line=line + 1)

    def _value(self, event: Any, depth: int) -> Json:
        line = event.start_mark.line
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                self.fail(line, f"*{event.anchor} names no earlier anchor. If it is text, put it in quotes.")
            value, values, characters, height = self._anchors[event.anchor]
            self._count(line, values, characters, depth + height)
            return value
        if isinstance(event, events.ScalarEvent) and event.style is None and event.value.startswith(CURLY):
            self.fail(line, 'has curly quotes. Use straight ones, or put "straight ones" around them.')
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            self.fail(line, f"the tag {event.tag} is not supported. If it is text, put it in quotes.")
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, depth
        self._count(line, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, events.MappingStartEvent):
            value = self._table(self._at(line), depth + 1)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._members()]
        else:
            value = _scalar(event, self._at(line))
            if self._is_json and isinstance(value, Text) and event.style != '"':
                self.fail(line, 'is not valid JSON: text needs "double quotes", or a comma is missing.')
        if event.anchor:
            extent = self._values - values, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = value, *extent
        self._deepest = max(deepest, self._deepest)
        return value

    def _count(self, line: int, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if self._values > MAX_VALUES or self._characters > MAX_FILE:
            self.fail(line, f"is too large: over {MAX_VALUES:,} values or 10 MiB, with its aliases expanded.")
        if depth > MAX_DEPTH:
            self.fail(line, f"is nested more than {MAX_DEPTH} deep.")

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _table(self, origin: Origin, depth: int) -> Table:
        table = Table(origin)
        bases: list[Json] = []
        for event in self._members():
            line = event.start_mark.line
            if not isinstance(event, events.ScalarEvent):
                self.fail(line, 'a key must be plain text. Put a value that starts with {{ in "quotes".')
            key, value = well_formed(event.value), self._value(next(self._stream), depth)
            if key == "<<" and event.style is None:
                bases += value if isinstance(value, list) else [value]
                if not all(isinstance(base, Table) for base in bases):
                    self.fail(line, "<< can merge only mappings.")
            elif key in table:
                self.fail(line, f"the key {key!r} is given twice (first at {table.origins[key]}).")
            else:
                table.put(key, value, self._at(line))
        for base in bases:
            for key in [key for key in base if key not in table]:
                table.put(key, base[key], base.origins[key])
        return table


def _scalar(event: Any, origin: Origin) -> Json:
    """Only JSON's numbers and `.5` are numbers, so `007` and `2026-01-01` stay as they were typed."""
    text: str = event.value
    if event.style is None and event.tag is None:
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _INTEGER.fullmatch(text):
            return int(text)
        if _FLOAT.fullmatch(text):
            return float(text)
    return Text(well_formed(text), origin)
