"""The commands on an instance's memory, and those that lend its state to a dry run."""

from typing import Annotated

from msgspec import Meta, Struct

from agentd.base.effects import MOST_HITS
from agentd.base.messages import Usage
from agentd.base.values import Json
from agentd.runtime.access import (
    OPERATORS,
)
from agentd.runtime.control.ops.command import Change, Query
from agentd.runtime.runs.memory import Hit


class ListMemory(Query[list[str]]):
    """List the keys, or those that start with a prefix."""

    op = "memory.list"
    roles = OPERATORS
    prefix: str = ""


class Remembered(Struct):
    key: str
    value: Json
    source: str
    taint: str


class GetMemory(Query[Remembered]):
    """Print a key's value."""

    op = "memory.get"
    roles = OPERATORS
    key: str


class SearchMemory(Query[list[Hit]]):
    """Find entries by their words, best first."""

    op = "memory.search"
    roles = OPERATORS
    query: str
    prefix: str = ""
    limit: Annotated[int, Meta(ge=1, le=MOST_HITS)] = 10


class LendState(Query[dict[str, Json]]):
    """Give a dry run the memory and the budget to start from."""

    op = "dry_run.state"
    roles = OPERATORS


class ChargeBudget(Change[dict[str, Usage]]):
    """Count what a dry run spent, by workflow."""

    op = "dry_run.charge"
    is_audited = False
    roles = OPERATORS
    spent: dict[str, Usage]


class SetMemory(Change[Remembered]):
    """Set a key's value."""

    op = "memory.set"
    roles = OPERATORS
    key: str
    value: Json
    ttl: float | None = None


class DeleteMemory(Change[Remembered]):
    """Forget a key."""

    op = "memory.delete"
    roles = OPERATORS
    key: str


SocketMemoryCommand = ListMemory | GetMemory | SearchMemory | LendState | ChargeBudget | SetMemory | DeleteMemory
