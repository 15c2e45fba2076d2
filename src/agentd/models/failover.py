"""Getting one reply from a list of endpoints: retry each with backoff, then move to the next."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial

from agentd.base import wire
from agentd.base.effects import OnOverflow, Shape
from agentd.base.identity import NO_CREDENTIAL, Credential, NoCredential
from agentd.base.messages import Assistant, Message, ToolSpec, Usage
from agentd.base.outages import Trouble, TroubleKind
from agentd.base.outcomes import Failure, Overflow, Reply
from agentd.base.units import show_duration
from agentd.models.client import Client
from agentd.models.errors import Kind, ModelError

BACKOFF = (0.25, 0.5, 1.0, 2.0)
LONGEST_RETRY_AFTER = 120.0
LONGEST_BEFORE_PARKING = 5.0
"""A run that can park does not hold its worker and its slot through a longer wait."""
PATIENCE = 10.0
"""No attempt starts after this many seconds without a connection, so a dead endpoint costs under 15."""

_TOO_LONG = "overflow", "oversize"
_OUR_FAULT = "rejected", *_TOO_LONG
_RETRIED = "busy", "transient", "garbled", "unreachable"
_TROUBLES: dict[Kind, TroubleKind] = {
    "transient": "erratic",
    "busy": "busy",
    "unreachable": "unreachable",
    "account": "account",
}
"""The errors that a wait may mend. Of several, the first here speaks for all."""


class Failover:
    def __init__(
        self,
        clients: Sequence[Client],
        report: Callable[[wire.Up], None],
        sleep: Callable[[float], None] = time.sleep,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clients = clients
        self._report = report
        self._sleep = sleep
        self._clock = clock

    def complete(
        self,
        transcript: Sequence[Message],
        tools: Sequence[ToolSpec],
        routes: Sequence[wire.Route],
        on_overflow: OnOverflow,
        shape: Shape | None = None,
        can_park: bool = False,
    ) -> Reply | Overflow | Failure:
        errors: list[tuple[str, ModelError]] = []
        longest_wait = LONGEST_BEFORE_PARKING if can_park else LONGEST_RETRY_AFTER
        for route in routes:
            client, began = self._clients[route.place], self._clock()
            client.facts = route.facts
            attempt = partial(client.complete, transcript, tools, on_overflow == "foresee", shape)
            try:
                client.lend(_credential_of(route))
                outcome = attempt() if route.breaker == "probing" else self._persist(client.name, attempt, longest_wait)
            except ModelError as error:
                if (ending := self._settle(route, error, began, on_overflow)) is not None:
                    return ending
                errors.append((client.name, error))
                if route is not routes[-1]:
                    self._report(wire.Setback(client.name, str(error), None))
            else:
                self._tell(route, has_answered=isinstance(outcome, Reply))
                return outcome
        causes = "; ".join(f"{name}: {error}" for name, error in errors)
        if all(error.kind in _OUR_FAULT for _, error in errors):
            return Failure("failed", causes)
        trouble = _trouble([error for _, error in errors]) if can_park else None
        return Failure("intelligence_unavailable", causes, trouble)

    def _settle(
        self, route: wire.Route, error: ModelError, began: float, on_overflow: OnOverflow
    ) -> Reply | Overflow | None:
        """Tells what the error shows of its endpoint, and returns the outcome if no other should be tried."""
        if error.kind not in (*_OUR_FAULT, "filtered"):
            self._report(wire.Outage(route.place, self._clock() - began, error.retry_after or 0))
            return None
        overflow = self._clients[route.place].overflow(error) if error.kind in _TOO_LONG else None
        self._tell(route, has_answered=True)
        if error.kind == "filtered":
            return Reply(Assistant(str(error)), Usage(), "refused")
        return None if on_overflow == "fail" else overflow

    def _tell(self, route: wire.Route, has_answered: bool) -> None:
        facts = self._clients[route.place].facts
        if facts != route.facts or route.breaker != "closed":
            self._report(wire.Finding(route.place, facts, has_answered))

    def _persist(self, name: str, attempt: Callable[[], Reply | Overflow], longest_wait: float) -> Reply | Overflow:
        give_up_at = self._clock() + PATIENCE
        for backoff in BACKOFF:
            try:
                return attempt()
            except ModelError as error:
                delay = max(error.retry_after or 0, backoff * random.uniform(0.75, 1.25))
                if error.kind not in _RETRIED:
                    raise
                if delay > longest_wait:
                    raise ModelError(error.kind, f"{error} (asked to wait {show_duration(delay)})", delay) from error
                if error.kind != "unreachable":
                    give_up_at = self._clock() + delay + PATIENCE
                elif self._clock() + delay > give_up_at:
                    raise
                self._report(wire.Setback(name, str(error), delay))
                self._sleep(delay)
        return attempt()


def _credential_of(route: wire.Route) -> Credential | None:
    """Raises `ModelError`, so that an endpoint with none is passed over or waited for as if it were down."""
    if isinstance(lent := route.credential, NoCredential):
        raise ModelError(lent.trouble, f"{NO_CREDENTIAL}: {lent.problem}")
    return lent


def _trouble(errors: list[ModelError]) -> Trouble | None:
    """What the endpoints' errors come to together, if a wait may mend any of them."""
    if not (mendable := [error for error in errors if error.kind in _TROUBLES]):
        return None
    kinds = {error.kind for error in errors}
    kind = next(trouble for each, trouble in _TROUBLES.items() if each in kinds)
    if not kinds.isdisjoint((*_OUR_FAULT, "garbled")):  # That endpoint is up, and may serve other requests.
        kind = "erratic"
    return Trouble(kind, min(error.retry_after or 0 for error in mendable))
