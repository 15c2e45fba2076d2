"""Calling a node from a test, with its interrupts answered."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agentd.serve.declare import Rejected, recording


class _Answers:
    """Stands in for a node's recorder: it runs each step, and answers each interrupt from a list."""

    def __init__(self, answers: tuple[Any, ...]) -> None:
        self.asked: list[tuple[str, str, Any]] = []
        self._answers = deque(answers)

    def step(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with recording(None):  # As in a server, a step cannot pause.
            result = function(*args, **kwargs)
        return _unrecorded(result) if inspect.isawaitable(result) else result

    def interrupt(self, effect: str, message: str, data: object) -> Any:
        self.asked.append((effect, message, data))
        if not self._answers:
            raise AssertionError(f"no answer is left for the interrupt {effect!r}")
        if (answer := self._answers.popleft()) is Rejected or isinstance(answer, Rejected):
            raise answer
        return answer


async def _unrecorded(pending: Awaitable[Any]) -> Any:
    with recording(None):
        return await pending


@contextmanager
def answering(*answers: Any) -> Iterator[list[tuple[str, str, Any]]]:
    """Each interrupt in the block returns the next answer, or raises it if that is a `Rejected`.

    Yields a list that gathers each `(effect, message, data)`.
    """
    with recording(recorder := _Answers(answers)):
        yield recorder.asked
