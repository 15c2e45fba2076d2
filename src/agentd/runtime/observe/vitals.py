"""How the supervisor is doing, for whatever runs beside its loop: health checks, metrics, a watchdog."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import NamedTuple, Protocol

from agentd.base.outages import Outage
from agentd.base.status import Status
from agentd.journal.summary import RunSummary
from agentd.runtime.instance import Instance
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.manager import Runs
from agentd.workflow.state import Run

Companion = Callable[["Vitals"], Coroutine[None, None, None]]
"""Runs from before the servers connect until it is cancelled. If it raises `ConfigError`, the process exits 2."""

MOST_REMEMBERED = 100
_LOOKS = 25


class ReplicaLoad(NamedTuple):
    """What one replica carries of its fleet's work."""

    executing_runs: int
    turn_seconds: float
    """How long it has had the turn, in all."""
    replicas: int
    """How many share the work, as of its last beat."""


class MonitoredReplica(Protocol):
    """What `Vitals` reads from an engine that is a replica."""

    def current_load(self) -> ReplicaLoad: ...


class Monitored(Protocol):
    """What `Vitals` reads from an engine."""

    @property
    def instance(self) -> Instance: ...

    @property
    def runs(self) -> Runs: ...

    @property
    def fleet(self) -> MonitoredReplica | None: ...

    def unreadiness(self) -> str | None:
        """Why it should not be given work, if it should not."""


class Vitals:
    """The liveness and readiness of a supervisor. They can be asked for before it has an engine."""

    def __init__(self, inbox: Inbox, awaits_store: Callable[[], bool] = lambda: False) -> None:
        self._inbox = inbox
        self._awaits_store = awaits_store
        self._engine: Monitored | None = None
        self._probe: asyncio.Future[None] | None = None
        self._ends: dict[str, deque[Status]] = {}

    def watch(self, engine: Monitored) -> None:
        """Called once the engine is ready."""
        self._engine = engine
        engine.runs.on_end.append(self._on_end)

    @property
    def runs(self) -> Runs | None:
        """`None` during start-up."""
        return self._engine.runs if self._engine else None

    @property
    def outages(self) -> list[Outage]:
        return list(self._engine.instance.outages.values()) if self._engine else []

    @property
    def replica_load(self) -> ReplicaLoad | None:
        """`None` on one machine."""
        return self._engine.fleet.current_load() if self._engine and self._engine.fleet else None

    def unreadiness(self) -> str | None:
        return self._engine.unreadiness() if self._engine else "starting"

    async def is_live(self, timeout: float) -> bool:
        """Whether the loop comes round within this long. Start-up has its own timeouts, and counts as live."""
        if self.runs is None:
            return True
        if self._probe is None or self._probe.done():  # One at a time, or a stuck loop would pile them up.
            self._probe = self._inbox.submit(_nothing, is_private=True)
        answered, _ = await asyncio.wait([self._probe], timeout=timeout)
        return bool(answered)

    async def is_stuck(self, timeout: float) -> bool:
        """Whether a restart would help. During a wait for the store it would not, and would lose unsaved results."""
        for _ in range(_LOOKS):
            if self._awaits_store() or await self.is_live(timeout / _LOOKS) or self._is_saving(timeout):
                return False
        return not self._awaits_store()  # The store may have gone down during the probe.

    def _is_saving(self, patience: float) -> bool:
        """A loop that came round to a write so lately is live, however slow the disk."""
        since = self.runs.journal.saving_since if self.runs else None
        return since is not None and time.monotonic() - since < patience

    def latest(self, workflow: str, count: int) -> list[Status]:
        """How the workflow's last runs ended, of those that ended in this process. Cancelled ones do not count."""
        return list(self._ends.get(workflow, ()))[-count:]

    async def _on_end(self, summary: RunSummary, run: Run) -> None:
        if run.ended and run.ended.status != "cancelled":
            self._ends.setdefault(summary.workflow, deque(maxlen=MOST_REMEMBERED)).append(run.ended.status)


async def _nothing() -> None:
    pass
