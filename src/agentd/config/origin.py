"""Raw settings that remember where they were written, so that errors can say so and paths can resolve."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from agentd.base.values import Json


class Origin(NamedTuple):
    """A file and line, or a flag or variable. `folder` is set for files: their paths are relative to it."""

    source: str = ""
    line: int | None = None
    folder: Path | None = None
    literal_secrets: bool = True
    secret_defaults: tuple[tuple[str, str], ...] = ()
    """The secrets whose values the file itself gives, each after its name."""
    written: str = ""
    """The whole path of the key that the user wrote, if this one is its translation."""

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"

    def problem(self, message: str) -> str:
        return f"{self}: {message}" if self.source else message


class Text(str):
    """A string that remembers where it was written, so that an error can point there."""

    origin: Origin

    def __new__(cls, text: str, origin: Origin = Origin()) -> "Text":  # noqa: B008
        self = super().__new__(cls, text)
        self.origin = origin
        return self


class Table(dict[str, Json]):
    """A mapping, with the origin of each key. Validation leaves the keys that it would take in `known`."""

    def __init__(self, origin: Origin = Origin()) -> None:  # noqa: B008
        self.origin = origin
        self.origins: dict[str, Origin] = {}
        self.known: Iterable[str] = ()

    def put(self, key: str, value: Json, origin: Origin) -> None:
        self[key] = value
        self.origins[key] = origin

    def put_path(self, path: Sequence[str], value: Json, origin: Origin) -> None:
        for key in reversed(path):
            value, inner = Table(origin), value
            value.put(key, inner, origin)
        self.merge(value)

    def get_path(self, path: Sequence[str]) -> Json:
        value: Json = self
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def merge(self, later: "Table") -> None:
        """Lays `later` over this, key by key. Lists are replaced, and an empty section changes nothing."""
        for key, value in later.items():
            earlier = self.get(key)
            if isinstance(earlier, Table) and isinstance(value, Table):
                merged = Table(value.origin)  # A new one, since a YAML alias may share the old.
                merged.merge(earlier)
                merged.merge(value)
                value = merged
            if value is not None or not isinstance(earlier, Table):
                self.put(key, value, later.origins[key])


def origin_of(value: object) -> Origin:
    return value.origin if isinstance(value, Text | Table) else Origin()


def sourced(value: Json, origin: Origin) -> Json:
    """Plain data, all marked with one origin."""
    match value:
        case str():
            return Text(value, origin)
        case dict():
            table = Table(origin)
            for key, item in value.items():
                table.put(str(key), sourced(item, origin), origin)
            return table
        case list():
            return [sourced(item, origin) for item in value]
    return value


def plain(value: Json) -> Json:
    match value:
        case Text():
            return str(value)
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
    return value
