"""Reading a server's large answers beside the supervisor's loop."""

from collections.abc import Awaitable, Callable

from agentd.base.values import Json, parse_json
from agentd.tools.surrogates import well_formed_json

Beside = Callable[[Callable[[Json], Json], Json], Awaitable[Json]]
"""Gives what a function of a module returns for some data, perhaps by calling it in another process."""

LARGE_MESSAGE = 2**20


async def right_here(function: Callable[[Json], Json], argument: Json) -> Json:
    return function(argument)


def message_in(line: str) -> Json:
    """`None` unless it is strict JSON, once broken characters are mended."""
    try:
        return parse_json(well_formed_json(line.encode()))
    except ValueError:
        return None
