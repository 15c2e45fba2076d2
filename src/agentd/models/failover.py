"""Getting one reply from a list of endpoints: retry each with backoff, then move to the next."""

import random
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from agentd.base.effects import Failure, Reply
from agentd.base.messages import Assistant, Message, ToolSpec, Usage
from agentd.base.units import show_duration
from agentd.base.wire import Setback
from agentd.models.errors import ModelError

BACKOFF = (0.25, 0.5, 1.0, 2.0)
LONGEST_RETRY_AFTER = 120.0
PATIENCE = 10.0
"""No attempt starts after this many seconds without a connection, so a dead endpoint costs under 15."""


class Dialect(Protocol):
    name: str

    def complete(self, transcript: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply: ...


class Failover:
    """Starts each call at the endpoint that last answered."""

    def __init__(
        self,
        endpoints: Sequence[Dialect],
        report: Callable[[Setback], None],
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._endpoints = list(endpoints)
        self._report = report
        self._sleep = sleep
        self._clock = clock

    def complete(self, transcript: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply | Failure:
        errors: list[tuple[str, ModelError]] = []
        for place, endpoint in enumerate(self._endpoints):
            try:
                reply = self._persist(endpoint, transcript, tools)
            except ModelError as error:
                if error.kind == "filtered":
                    return Reply(Assistant(str(error)), Usage(), "refused")
                errors.append((endpoint.name, error))
                if endpoint is not self._endpoints[-1]:
                    self._report(Setback(endpoint.name, str(error), None))
            else:
                self._endpoints.insert(0, self._endpoints.pop(place))
                return reply
        rejected = all(error.kind == "rejected" for _, error in errors)
        causes = "; ".join(f"{name}: {error}" for name, error in errors)
        return Failure("failed" if rejected else "intelligence_unavailable", causes)

    def _persist(self, endpoint: Dialect, transcript: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        give_up_at = self._clock() + PATIENCE
        for backoff in BACKOFF:
            try:
                return endpoint.complete(transcript, tools)
            except ModelError as error:
                delay = max(error.retry_after or 0, backoff * random.uniform(0.75, 1.25))
                if error.kind not in ("transient", "unreachable"):
                    raise
                if delay > LONGEST_RETRY_AFTER:
                    raise ModelError("unusable", f"{error} (asked to wait {show_duration(delay)})") from error
                if error.kind == "transient":
                    give_up_at = self._clock() + delay + PATIENCE
                elif self._clock() + delay > give_up_at:
                    raise
                self._report(Setback(endpoint.name, str(error), delay))
                self._sleep(delay)
        return endpoint.complete(transcript, tools)
