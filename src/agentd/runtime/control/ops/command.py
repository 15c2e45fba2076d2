"""The base classes of every command, and the types of argument that many share."""

from functools import cache
from typing import Annotated, Any, ClassVar, Generic, TypeVar, get_args

import msgspec
from msgspec import Struct

from agentd.base.text import clip
from agentd.base.values import Json
from agentd.runtime.access import (
    Denied,
    Principal,
    Roles,
)

R = TypeVar("R")
Whole = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class Command(Struct, Generic[R], forbid_unknown_fields=True, omit_defaults=True):
    """A thing to ask of an instance. Its fields are its arguments, its docstring is its help, and `R` is its result."""

    op: ClassVar[str]
    roles: ClassVar[Roles]

    @classmethod
    def check(cls, who: Principal) -> None:
        """Raises `Forbidden` unless the principal's role may use it."""
        who.check(cls.op, cls.roles)

    @classmethod
    def from_arguments(cls, arguments: dict[str, Json]) -> "Command[R]":
        """Raises `Denied`, since a `TypeError` inside the supervisor's loop would end every run."""
        try:
            return msgspec.convert(arguments, cls)
        except msgspec.ValidationError as error:
            raise Denied(f"the command's arguments are wrong: {clip(str(error), 300)}") from None

    @property
    def only_reads(self) -> bool:
        return isinstance(self, Query)

    def arguments(self) -> dict[str, Json]:
        """Its arguments as they are sent, without those that have their defaults."""
        arguments: dict[str, Json] = msgspec.to_builtins(self)
        return arguments

    def essence(self) -> Json:
        """What must be the same in a repeat of it under one idempotency key."""
        return self.arguments()

    def returns(self, result: R) -> R:
        """Gives the result back. Passing it through here has `mypy` check it against the declaration."""
        return result

    def read_result(self, answer: Json) -> R:
        """The result in an answer that came as JSON. Raises `msgspec.ValidationError`."""
        result: R = msgspec.convert(answer, _result_type(type(self)))
        return result


class Query(Command[R]):
    """A command that only reads, so it is safe to repeat."""


class Change(Command[R]):
    """A command that changes something. It runs in the supervisor's loop, and is answered once it is saved."""

    is_audited: ClassVar[bool] = True


@cache
def _result_type(declared: type) -> Any:
    [base] = vars(declared)["__orig_bases__"]
    return get_args(base)[0]
