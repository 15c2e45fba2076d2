"""Keeping a server's large answers off the supervisor's loop, and out of the SDK's hands."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from agentd.base.values import Json

Beside = Callable[[Callable[[Json], Json], Json], Awaitable[Json]]
"""Gives what a function of a module returns for some data, perhaps by calling it in another process."""

_TICKET = "agentd/ticket"
_UNCLAIMED_FOR = 60.0
"""An answer that comes after its call was given up is never claimed."""


class Structured(NamedTuple):
    """A call's structured content, and the text that it adds to the rest of the result."""

    value: Json
    rest: str | None


_SET_ASIDE: dict[str, Json] = {}


async def right_here(function: Callable[[Json], Json], argument: Json) -> Json:
    return function(argument)


def set_aside(value: Json) -> Json:
    """Returns a ticket to pass through the SDK in its place, since the SDK copies a result several times over."""
    _SET_ASIDE[number := secrets.token_hex(16)] = value
    asyncio.get_running_loop().call_later(_UNCLAIMED_FOR, _SET_ASIDE.pop, number, None)
    return {_TICKET: number}


def claim(ticket: Json) -> Json:
    """What was set aside, or `None` if it is no ticket."""
    number = ticket.get(_TICKET) if isinstance(ticket, dict) else None
    return _SET_ASIDE.pop(number, None) if isinstance(number, str) else None
