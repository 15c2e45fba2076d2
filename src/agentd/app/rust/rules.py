"""The kinds of row in the table of the Rust agentd's spellings.

A row's `at` is a dotted path, in which `[]` stands for each item of a list. Its `apply` edits the raw settings in
place, or raises `ValueError` with words for the user. Its `meaning` is its line in docs/compatibility.md.
"""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from agentd.base.values import Json
from agentd.config.origin import Origin, Table, Text, origin_of

NO_VARIABLES: Mapping[str, str] = MappingProxyType({})


class Found(NamedTuple):
    """A key that a user wrote. `scope` is the list item, the step or the document that it is in."""

    scope: Table
    holder: Table
    key: str
    value: Json
    origin: Origin
    """It has the key's whole path, so that an error about what is made of the value names what the user wrote."""
    environ: Mapping[str, str]

    def drop(self) -> None:
        self.holder.pop(self.key, None)

    def replace(self, value: Json) -> None:
        self.holder[self.key] = self.placed(value)

    def move(self, path: str, value: Json) -> None:
        """Drops the key, and puts this value at a path of its scope."""
        self.drop()
        if self.scope.get_path(path.split(".")) is not None:
            raise ValueError(f"sets {path}, which is set already. Keep one of them.")
        table, key = self._holder_of(path)
        table.put(key, self.placed(value), self.origin)

    def overwrite(self, path: str, value: Json) -> None:
        """For a key of ours that the user may have written too. If so, it keeps its own name in errors."""
        table, key = self._holder_of(path)
        table.put(key, self.placed(value), table.origins.get(key, self.origin))

    def _holder_of(self, path: str) -> tuple[Table, str]:
        *sections, key = path.split(".")
        table, unnamed = self.scope, self.origin._replace(written="")
        for name in sections:
            if table.get(name) is None:
                table.put(name, Table(unnamed), unnamed)
            if not isinstance(table := table[name], Table):
                raise ValueError(f"needs {name} to be a mapping of keys to values.")
        return table, key

    def placed(self, value: Json) -> Json:
        """A new value, as if it had been written here. Its parts that were written somewhere keep that place."""
        origin = self.origin._replace(written="")
        match value:
            case Text() | Table():
                return value
            case str():
                return Text(value, origin)
            case list():
                return list(map(self.placed, value))
            case dict():
                table = Table(origin)
                for key, item in value.items():
                    table.put(key, self.placed(item), origin_of(item) if origin_of(item).source else origin)
                return table
        return value


class Renamed(NamedTuple):
    """A key that we have under another name, which is a path from the same scope."""

    at: str
    to: str

    def apply(self, found: Found) -> None:
        found.move(self.to, found.value)

    @property
    def meaning(self) -> str:
        return f"Read as `{self.to}`."


class Reworded(NamedTuple):
    """A key of ours, some of whose values have other names there. `None` stands for leaving the key out."""

    at: str
    words: Mapping[str, str | None]

    def apply(self, found: Found) -> None:
        if (word := word_for(found.value)) not in self.words:
            return
        if self.words[word] is None:
            found.drop()
        else:
            found.replace(self.words[word])

    @property
    def meaning(self) -> str:
        return " ".join(
            f"`{theirs}` is read as `{ours}`." if ours else f"`{theirs}` is the same as leaving it out."
            for theirs, ours in self.words.items()
        )


class Fixed(NamedTuple):
    """A choice that we do not offer. The values that ask for what we do are taken, and any other is refused."""

    at: str
    values: tuple[str, ...]
    why: str

    def apply(self, found: Found) -> None:
        chosen = listed(found.value)
        if not chosen or any(word_for(each) not in self.values for each in chosen):
            raise ValueError(f"can only be {' or '.join(self.values)}. {self.why}")
        found.drop()

    @property
    def meaning(self) -> str:
        return f"Only {' or '.join(f'`{each}`' for each in self.values)}. {self.why}"


class Refused(NamedTuple):
    """A key that we do not honour."""

    at: str
    instead: str

    def apply(self, found: Found) -> None:
        raise ValueError(f"is not supported. {self.instead}")

    @property
    def meaning(self) -> str:
        return f"Refused. {self.instead}"


class Rewritten(NamedTuple):
    """A key whose translation takes a function."""

    at: str
    apply: Callable[[Found], None]
    meaning: str


Rule = Renamed | Reworded | Fixed | Refused | Rewritten


def word_for(value: Json) -> str:
    """A scalar as a flag would spell it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def listed(value: Json) -> list[Json]:
    """A list, for which a single value, or none, may stand."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def names_in(value: Json) -> list[Json]:
    """A list of names, which a flag or a variable may give with commas between them."""
    if isinstance(value, str):
        return [Text(name.strip(), origin_of(value)) for name in value.split(",")]
    return listed(value)


def find(scope: Table, at: str, prefix: str = "", environ: Mapping[str, str] = NO_VARIABLES) -> Iterator[Found]:
    """Each place at which the path is written. `prefix` is the path of the scope itself."""
    path, _, within_items = at.partition("[].")
    *sections, key = path.split(".")
    holder = scope.get_path(sections)
    if not isinstance(holder, Table) or key not in holder:
        return
    if not within_items:
        origin = holder.origins[key]
        yield Found(scope, holder, key, holder[key], origin._replace(written=origin.written or prefix + path), environ)
        return
    for place, item in items_of(holder[key]):
        yield from find(item, within_items, f"{prefix}{path}{place}.", environ)


def items_of(value: Json) -> Iterator[tuple[str, Table]]:
    """The mappings in a list, each after its index as a path has it. A single one may stand for the list."""
    if isinstance(value, Table):
        yield "", value
    elif isinstance(value, list):
        yield from ((f"[{number}]", item) for number, item in enumerate(value) if isinstance(item, Table))


def steps_of(graph: Json, prefix: str = "") -> Iterator[tuple[str, Table]]:
    """Every step of a raw definition, those in bodies too, each after its path."""
    steps = graph.get("steps") if isinstance(graph, Table) else None
    for name, step in steps.items() if isinstance(steps, Table) else ():
        if isinstance(step, Table):
            yield (path := f"{prefix}steps.{name}"), step
            yield from steps_of(step.get("body"), f"{path}.body.")
            branches = step.get("branches")
            for branch, body in branches.items() if isinstance(branches, Table) else ():
                yield from steps_of(body, f"{path}.branches.{branch}.")
