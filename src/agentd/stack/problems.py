"""What goes wrong, with a code that a program can branch on, and the report that every command returns."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from agentd.base.values import Json
from agentd.dev.protocol import presentable

Code = Literal[
    "USAGE",
    "UNKNOWN_SERVICE",
    "TILT_NOT_RUNNING",
    "TILT_ALREADY_RUNNING",
    "HOST_UNSUPPORTED",
    "INVALID_MANIFEST",
    "DEPENDENCY_CYCLE",
    "MISSING_SECRET",
    "PORT_IN_USE",
    "UP_RESOURCE_FAILED",
    "UP_TIMEOUT",
    "COMMAND_FAILED",
]


class Problem(msgspec.Struct, frozen=True):
    """One thing that is wrong, and what to do about it."""

    code: Code
    message: str
    suggestions: tuple[str, ...]


class StackError(Exception):
    """The problems that keep a command from going on."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    @classmethod
    def of(cls, code: Code, message: str, *suggestions: str) -> "StackError":
        return cls(Problem(code, message, suggestions))


class Report(NamedTuple):
    """What a command gives back: its data, and any problems."""

    data: Json
    problems: Sequence[Problem] = ()

    @property
    def exit_code(self) -> int:
        if not self.problems:
            return 0
        return 2 if self.problems[0].code in ("USAGE", "UNKNOWN_SERVICE") else 1

    def as_json(self) -> dict[str, Json]:
        errors = list(map(msgspec.structs.asdict, self.problems))
        return dict(presentable({"schemaVersion": 1, "data": self.data, "errors": errors}))
