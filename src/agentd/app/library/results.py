"""What a Python program is given: a run's events, and its result."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from agentd.base.messages import Usage
from agentd.runtime.runs.views import Request

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Result(Generic[T_co]):
    """How a run ended, or what it waits for. Only a `status` of `completed` is success: otherwise `error` says why."""

    status: str
    output: T_co | None
    usage: Usage
    error: str | None
    exit_code: int
    run_id: str
    requests: list[Request] = field(default_factory=list)
    """Those that are still open."""

    def unwrap(self) -> T_co:
        """The output of a run that completed. For any other, it raises `Incomplete`."""
        if self.status != "completed":
            raise Incomplete(self)
        return self.output  # type: ignore[return-value]  # It is `None` only if its type allows that.


class Incomplete(Exception):
    """A run that was counted on did not complete."""

    def __init__(self, result: Result[Any]) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the run {self.result.run_id} did not complete ({self.result.status}): {self.result.error}"


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened in a run, as its journal has it."""

    run_id: str
    type: str
    """Such as `step.started` or `effect.resolved`."""
    at: datetime
    key: str
    """The step or the effect that it is about. It is empty if that is the whole run."""
    text: str
    """What `agentd runs show` says of it. It is empty for an event that is only book-keeping."""
    data: dict[str, Any]
    """All its fields, as `agentd runs show --json` has them."""
