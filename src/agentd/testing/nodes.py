"""Calling a node from a test, with its interrupts answered."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agentd.serve.declare import RECORDER, Rejected


class _Answers:
    def __init__(self, answers: tuple[Any, ...]) -> None:
        self.asked: list[tuple[str, str, Any]] = []
        self._answers = deque(answers)

    def step(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)

    def interrupt(self, effect: str, message: str, data: object) -> Any:
        self.asked.append((effect, message, data))
        if not self._answers:
            raise AssertionError(f"no answer is left for the interrupt {effect!r}")
        if isinstance(answer := self._answers.popleft(), Rejected):
            raise answer
        return answer


@contextmanager
def answering(*answers: Any) -> Iterator[list[tuple[str, str, Any]]]:
    """Each interrupt in the block returns the next answer, or raises it if that is a `Rejected`.

    Yields a list that gathers each `(effect, message, data)`.
    """
    token = RECORDER.set(recorder := _Answers(answers))
    try:
        yield recorder.asked
    finally:
        RECORDER.reset(token)
