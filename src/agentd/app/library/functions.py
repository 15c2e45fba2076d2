"""Local tools: the functions that a host gives to `agentd.run`, which run in the host's own process."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import msgspec

from agentd.app.library.channel import CallTool, Reply
from agentd.base.errors import ConfigError, innermost
from agentd.base.tasks import is_cancelling
from agentd.base.text import well_formed
from agentd.base.threads import on_a_thread
from agentd.serve.declare import MARK, Marks
from agentd.serve.loading import Function, add_function
from agentd.serve.service import BadRequest, BadResult
from agentd.serve.signature import Unservable
from agentd.tools.errors import MAX_MESSAGE

_logger = logging.getLogger("agentd")


class LocalTools:
    """A host's functions, by the names that they are offered under."""

    def __init__(self, tools: Iterable[Callable[..., Any]]) -> None:
        """Raises `ConfigError`, with a problem for each function that cannot be a tool."""
        self._functions: dict[str, Function] = {}
        problems = []
        for code in tools:
            try:
                add_function(self._functions, code, _marks_of(code))
            except Unservable as error:
                problems.append(f"tools: {getattr(code, '__name__', code)}: {error}")
        if problems:
            raise ConfigError(*problems)
        self.offers = [each.offer for each in self._functions.values()]

    async def call(self, call: CallTool) -> Reply:
        """What a function raises is for the model to read, and its traceback for the host's log."""
        function = self._functions[call.name]
        try:
            args, kwargs = function.signature.bind(call.arguments)
            value = function.signature.dump(await _run(partial(function.code, *args, **kwargs)))
        except (BadRequest, BadResult) as error:
            return Reply(call.id, error=well_formed(str(error)))
        except (Exception, SystemExit, asyncio.CancelledError) as raised:
            if is_cancelling():
                raise asyncio.CancelledError from raised
            _logger.warning("the tool %s raised an exception, and its caller is told", call.name, exc_info=True)
            cause = innermost(raised)
            return Reply(call.id, error=well_formed(f"{type(cause).__name__}: {cause}".removesuffix(": ")))
        if len(msgspec.json.encode(value)) > MAX_MESSAGE:
            return Reply(call.id, error="it ran, but its result is over the limit of 64 MiB")
        return Reply(call.id, value)


def _marks_of(code: object) -> Marks:
    if not callable(code):
        raise Unservable("it is not a function. Give the function itself, and do not call it.")
    marks = getattr(code, MARK, None)
    if not isinstance(marks, Marks):
        return Marks(is_node=False)
    if marks.is_node:
        raise Unservable("a @node can pause only in a server. Give its file to `agentd serve mcp`, or use @tool.")
    return marks


async def _run(code: Callable[[], object]) -> object:
    result = code() if inspect.iscoroutinefunction(code) else await on_a_thread(code)
    return await result if inspect.isawaitable(result) else result
