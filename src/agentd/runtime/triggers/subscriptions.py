"""The trigger of a `subscribe` start: one run for each burst of updates, which sees the resource as it then is."""

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from agentd.base.events import Refreshed
from agentd.base.values import Json, json_or_text
from agentd.runtime.runs.clock import ClockStep
from agentd.runtime.triggers.kinds import Missed, State, StatefulTrigger
from agentd.workflow.steps import starts
from agentd.workflow.steps.waits import digest

_LONGEST_BURST = 10
MOST_HELD_BACK = 100


class Burst(msgspec.Struct, frozen=True):
    """Updates that are waiting out the debounce: the newest one's payload, and when the first and the latest came."""

    payload: Json
    first: float
    latest: float


class SubscribeState(State, frozen=True):
    """What a `subscribe` start has read of its resource, and what it has yet to fire for."""

    seen: str | UnsetType | None = UNSET
    """A digest of the last content. Unset before the first reading, and `None` while none has been read."""
    window: tuple[Json, ...] = ()
    pending: Burst | None = None
    run: str | None = None
    """The latest run."""
    backlog: tuple[Json, ...] = ()
    """Without `coalesce`, the payloads that have yet to fire, as during a pause."""


class SubscribeTrigger(StatefulTrigger[starts.Subscribe, SubscribeState]):
    """A `subscribe` start, which fires once the updates to its resource pause."""

    continues_chain = False

    def first_state(self) -> SubscribeState:
        return SubscribeState()

    @property
    def identity(self) -> list[str | float | None]:
        return [self.step.kind, self.step.server, self.step.uri]

    @property
    def due_at(self) -> float | None:
        if self.state.backlog:
            return 0
        if (pending := self.state.pending) is None or self._is_taken_by_queued_run(pending):
            return None
        debounce = self.step.debounce_ms / 1000
        return min(pending.latest + debounce, pending.first + debounce * _LONGEST_BURST)

    async def arm(self, depth: int) -> None:
        await super().arm(depth)
        run_id = self.state.run
        if run_id and run_id in self._runs.live and not (await self._runs.loaded(run_id)).has_begun:
            self._runs.hold(run_id, is_stale=True)

    def on_clock_step(self, step: ClockStep) -> None:
        if pending := self.state.pending:
            moved = Burst(pending.payload, pending.first + step.seconds, pending.latest + step.seconds)
            self.save(replace(self.state, pending=moved))

    def rewind(self, now: float) -> None:
        if (pending := self.state.pending) and pending.latest > now:
            self.save(replace(self.state, pending=Burst(pending.payload, now, now)))

    def on_content(self, text: str | None, announced: bool) -> None:
        """Takes a reading. The first is only what later ones are compared with, unless the server announced it."""
        is_first = self.state.seen is UNSET
        if is_first:
            self.save(SubscribeState(seen=None))
        if text is None or (not announced and digest(text) == self.state.seen):
            return
        content, now = json_or_text(text), self._runs.now
        window = [*self.state.window, content][-self.step.window.samples :]
        self.save(replace(self.state, seen=digest(text), window=tuple(window)))
        payload = self._latest_payload()
        if not ((announced or not is_first) and self.wants(payload, **payload)):
            return
        if self.step.coalesce:
            first = self.state.pending.first if self.state.pending else now
            self.save(replace(self.state, pending=Burst(payload, first, latest=now)))
            return
        if len(self.state.backlog) == MOST_HELD_BACK:
            self._log.warn("trigger.dropped", error=(why := f"{MOST_HELD_BACK} later updates are waiting to fire"))
            self._reports.missed(Missed(self.entry.workflow.name, self._name, 1, why))
        self.save(replace(self.state, backlog=(*self.state.backlog, payload)[-MOST_HELD_BACK:]))

    async def on_due(self, now: float) -> None:
        if backlog := self.state.backlog:
            for payload in backlog:
                await self.fire(payload)
            self.save(replace(self.state, backlog=()))
            return
        assert self.state.pending is not None
        if self.state.run and self.state.run in self._runs.held:  # It has another key, and keeps its content.
            await self._runs.release(self.state.run, None)
        if run_id := await self.fire(self.state.pending.payload):
            self._runs.hold(run_id, is_stale=False)
        self.save(replace(self.state, pending=None, run=run_id))

    def refreshed(self, run_id: str) -> Refreshed | None:
        """The latest content, for a run that has queued. That run then stands for every update so far."""
        if run_id != self.state.run or not self.state.window or not self._has_key_of(run_id, self._latest_payload()):
            return None
        if (pending := self.state.pending) and self._has_key_of(run_id, pending.payload):
            self.save(replace(self.state, pending=None))
        return Refreshed(self._started(self._latest_payload()))

    def _latest_payload(self) -> dict[str, Json]:
        window = self.state.window
        return {"uri": self.step.uri, "content": window[-1], "window": list(window)}

    def _is_taken_by_queued_run(self, pending: Burst) -> bool:
        run_id = self.state.run
        return run_id is not None and run_id in self._runs.held and self._has_key_of(run_id, pending.payload)

    def _has_key_of(self, run_id: str, payload: Json) -> bool:
        if self.entry.workflow.concurrency.key is None:
            return True
        return self._runs.keyed(self.entry, self._started(payload))[1] == self._runs.live[run_id].key
