"""The interface between what is served (a module or a config) and the protocol that serves it (MCP or HTTP)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from agentd.base.outcomes import Decision
from agentd.base.values import Json
from agentd.serve.declare import Marks, Resource


class BadRequest(Exception):
    """The caller's request is invalid. Nothing ran."""


class CallFailed(Exception):
    """The served code raised, or an interrupt of its was rejected."""


class BadResult(CallFailed):
    """The code ran to its end, but what it returned cannot be sent."""


@dataclass(frozen=True)
class Offer:
    """A function or node as callers see it: its name, description, schemas and hints."""

    name: str
    description: str
    input_schema: dict[str, Json]
    output_schema: dict[str, Json] | None
    marks: Marks

    @property
    def parameters(self) -> list[str]:
        return list(self.input_schema.get("properties", ()))


@dataclass(frozen=True)
class Interrupt:
    """A paused call's request for a person's decision."""

    id: str
    effect: str
    message: str
    data: Json
    schema: Json = None
    """What the approver's value must fit."""


@dataclass(frozen=True)
class Returned:
    """The outcome of a call that ran to its end."""

    value: Json


@dataclass(frozen=True)
class Paused:
    """The outcome of a call that waits for decisions."""

    interrupts: list[Interrupt]


Outcome = Returned | Paused


class Service(Protocol):
    """A set of functions and resources that a server can offer.

    Its methods raise `BadRequest` and `CallFailed`. A call with a `key` that has returned does not run again.
    """

    offers: Mapping[str, Offer]
    resources: Mapping[str, Resource[Any]]

    async def call(self, name: str, arguments: dict[str, Json], key: str | None = None) -> Outcome: ...

    async def resume(self, decisions: Mapping[str, Decision]) -> Outcome:
        """Takes a decision for each interrupt's id."""
