"""Taking typed values out of a JSON file, and saying at which line one is wrong or unknown."""

from pathlib import Path
from typing import Any

import msgspec

from agentd.base.errors import ConfigError, suggest
from agentd.base.text import clip
from agentd.config.document import read_document
from agentd.config.origin import Table, plain
from agentd.stack.problems import Problem, StackError


class Fields:
    """One object of a file. It raises `StackError`, and adds to `warnings`."""

    def __init__(self, table: Table, file: str, warnings: list[str], prefix: str = "") -> None:
        self.table = table
        self._file = file
        self._warnings = warnings
        self._prefix = prefix
        self._known = {"$schema", "description", "version"}

    @classmethod
    def read(cls, path: Path, root: Path, warnings: list[str]) -> "Fields":
        try:
            table = read_document(path)
        except ConfigError as error:
            raise unreadable(error, root) from None
        return cls(table, shown(path, root), warnings)

    def find(self, *spellings: str) -> str | None:
        """The first of these keys that has a value."""
        self._known.update(spellings)
        given = [key for key in spellings if self.table.get(key) is not None]
        for other in given[1:]:
            if self.table[other] != self.table[given[0]]:
                self.warn(other, f"is passed over, since {given[0]} is given too.")
        return given[0] if given else None

    def take(self, spellings: str, shape: Any, expected: str, default: Any = None) -> Any:
        if (key := self.find(*spellings.split())) is None:
            return default
        try:
            return msgspec.convert(plain(self.table[key]), shape)
        except msgspec.ValidationError:
            raise self.error(key, f"must be {expected}.", f"Write it as {expected}.") from None

    def within(self, spellings: str) -> "Fields":
        key = self.find(*spellings.split())
        table = self.table[key] if key else Table(self.table.origin)
        if not isinstance(table, Table):
            raise self.error(key or "", "must be an object.", "Write it as {...}, with keys and values.")
        return Fields(table, self._file, self._warnings, f"{self._prefix}{key}.")

    def finish(self) -> None:
        """Warns of the keys that nothing asked for."""
        for key in [key for key in self.table if key not in self._known][:20]:
            hint = suggest(key, self._known)
            self.warn(key, "is not a key that agentd knows." + (f" {hint}" if hint.startswith("Did") else ""))

    def warn(self, key: str, message: str) -> None:
        self._warnings.append(self._at(key, message))

    def error(self, key: str, message: str, fix: str) -> StackError:
        return StackError.of("INVALID_MANIFEST", self._at(key, message), fix)

    def _at(self, key: str, message: str) -> str:
        line = self.table.origins.get(key, self.table.origin).line
        return f"{self._file}:{line}: {self._prefix}{clip(key, 100)} {message}"


def shown(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def unreadable(error: ConfigError, root: Path) -> StackError:
    messages = (problem.replace(f"{root}/", "").replace("YAML or ", "") for problem in error.problems[:20])
    return StackError(*(Problem("INVALID_MANIFEST", each, ("Correct the file, and try again.",)) for each in messages))
