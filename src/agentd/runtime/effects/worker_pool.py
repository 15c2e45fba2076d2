"""Which worker makes each model call.

The first few agents get a process each. The rest share those, since a call only waits, and more are started as they
fill. Whatever finds no room, within our own limits or the machine's, queues here.
"""

import asyncio
import os
from collections import OrderedDict

from agentd.base import wire
from agentd.base.effects import RANKS, Priority
from agentd.process import descriptors
from agentd.process.child import SpawnError
from agentd.process.kernel import Kernel
from agentd.runtime.effects.endpoints import resolved
from agentd.runtime.effects.identities import Identities
from agentd.runtime.effects.worker_process import Call, Lost, Placement, Result, Terms, Worker
from agentd.runtime.settings.intelligence import DEFAULT
from agentd.runtime.settings.root import Settings
from agentd.telemetry import otel
from agentd.telemetry.log import Log

FIRST_FEW = 4
MOST_WORKERS = 256
CALLS_IN_A_WORKER = 512
_DESCRIPTORS_FOR_A_WORKER = 24
"""Each takes 4, and together they may take a sixth of ours."""
_LINGER = 1.0
"""An empty shared worker stays this long, since under load the next agents are a moment away."""
_SHORTAGE = 2.0
"""After the machine has refused a process, it is asked for no more for this long."""


class WorkerPool:
    """Starts workers as calls need them, and dismisses each when its agents have left."""

    def __init__(self, kernel: Kernel, owner: asyncio.TaskGroup, settings: Settings, log: Log) -> None:
        self.settings = settings
        self.briefings = briefings(settings)
        self.identities = Identities(kernel, owner, log)
        self.identities.configure(settings)
        self._kernel = kernel
        self._owner = owner
        self._log = log
        self._workers: list[Worker] = []
        """Oldest first, and with those that are on their way out."""
        self._queues: dict[tuple[Priority, int], OrderedDict[Call, None]] = {}
        self._lingering: dict[Worker, asyncio.TimerHandle] = {}
        self._shortage: asyncio.TimerHandle | None = None
        self._has_warned = False
        self._is_dispatch_due = False
        self._is_closed = False
        limit = descriptors.limit()
        self._most_workers = max(2, min(MOST_WORKERS, limit // _DESCRIPTORS_FOR_A_WORKER))
        self._most_for_now = self._most_workers
        self.shared_size = min(CALLS_IN_A_WORKER, limit // 2)

    def reconfigure(self, settings: Settings) -> None:
        """If the endpoints have changed, each agent's next call is made by a new worker."""
        self.settings, self.briefings = settings, briefings(settings)
        self.identities.configure(settings)

    async def make(self, call: Call) -> Result:
        """Makes a call, in its last worker if that will do. If this is cancelled, `leave` the call's placement."""
        if (placement := call.placement) and self._may_stay(placement.worker, call.terms):
            placement.worker.begin(call)
            return await call.result
        self.leave(placement)
        call.placement = None
        queue = self._queues.setdefault((call.terms.priority, call.terms.size), OrderedDict())
        queue[call] = None
        try:
            self._dispatch()
            return await call.result
        finally:
            queue.pop(call, None)

    def leave(self, placement: Placement | None) -> None:
        if placement:
            placement.worker.leave(placement)

    def note_shortage(self, reason: str) -> None:
        """The machine has refused a process, so calls make do with as many workers as there are."""
        self._most_for_now = min(self._most_for_now, sum(each.is_open for each in self._workers))
        self._warn(reason)
        self._shortage = self._shortage or asyncio.get_running_loop().call_later(_SHORTAGE, self._end_shortage)

    def close(self) -> None:
        """From now on, no empty worker lingers."""
        self._is_closed = True
        self.identities.close()
        for worker in self._workers:
            if not worker.placements:
                worker.dismiss()

    def _may_stay(self, worker: Worker, terms: Terms) -> bool:
        """An agent does not go ahead of those that queue for its like."""
        theirs = worker.terms
        is_alike = (theirs.briefing, theirs.priority) == (terms.briefing, terms.priority)
        is_wanted = self._queues.get((terms.priority, terms.size))
        return is_alike and theirs.size in (1, terms.size) and worker.has_room and not is_wanted

    def _dispatch(self) -> None:
        """Higher priorities go first, and then calls that share, since one process serves many of them."""
        self._is_dispatch_due = False
        for key in sorted(self._queues, key=lambda key: (RANKS[key[0]], -key[1])):
            queue = self._queues[key]
            while queue and self._place(call := next(iter(queue))):
                del queue[call]
        if not any(self._queues.values()) and not self._shortage:
            self._has_warned = False

    def _place(self, call: Call) -> bool:
        """Returns false if the call must wait."""
        if call.result.done():  # It was cancelled, and has yet to notice.
            return True
        terms = call.terms
        alike = [each for each in self._workers if each.has_room and each.terms == terms] if terms.size > 1 else []
        worker = min(alike, key=lambda each: len(each.placements), default=None)
        is_among_first_few = terms.size == self.shared_size and self._count(terms) < FIRST_FEW and not self._shortage
        try:
            if worker is None or (worker.placements and is_among_first_few and len(self._workers) < self._most_workers):
                worker = self._start(call) or worker
        except SpawnError as error:
            if not error.is_shortage:
                call.result.set_result(Lost(f"could not start: {error}"))
                return True
            self.note_shortage(str(error))
        if worker is None:
            self._dismiss_an_idle_one()
            return False
        if timer := self._lingering.pop(worker, None):
            timer.cancel()
        worker.begin(call)
        return True

    def _start(self, call: Call) -> Worker | None:
        """A quarter of the workers are kept for calls that share or are `high`, so the rest cannot hold them up."""
        terms, most = call.terms, self._most_workers
        if self._shortage and len(self._workers) >= self._most_for_now:
            return None
        if len(self._workers) >= (most if terms.size > 1 or terms.priority == "high" else most * 3 // 4):
            if all(each.is_open for each in self._workers):
                self._warn(f"there are already {len(self._workers)} workers")
            return None
        child = self._kernel.spawn(None, patience=0.5, grace=self.settings.limits.kill_grace)
        worker = Worker(child, terms, call.log, self._on_change)
        self._workers.append(worker)
        self._owner.create_task(self._keep(worker))
        return worker

    def _count(self, terms: Terms) -> int:
        return sum(each.is_open and each.terms == terms for each in self._workers)

    def _dismiss_an_idle_one(self) -> None:
        """Its agents may be waiting for the very call that needs its place. They are simply placed again."""
        idle = next((each for each in self._workers if not each.calls), None)
        if idle and all(each.is_open for each in self._workers):
            idle.dismiss()

    async def _keep(self, worker: Worker) -> None:
        try:
            await worker.live()
        finally:
            self._workers.remove(worker)
            if timer := self._lingering.pop(worker, None):
                timer.cancel()
            self._dispatch_soon()

    def _on_change(self, worker: Worker) -> None:
        if not (worker.placements or (worker.has_been_shared and not self._is_closed)):
            worker.dismiss()
        elif not worker.placements and worker not in self._lingering:
            self._lingering[worker] = asyncio.get_running_loop().call_later(_LINGER, worker.dismiss)
        self._dispatch_soon()

    def _dispatch_soon(self) -> None:
        if not self._is_dispatch_due and any(self._queues.values()):
            self._is_dispatch_due = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _end_shortage(self) -> None:
        self._shortage, self._most_for_now = None, self._most_workers
        self._dispatch()

    def _warn(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._log.warn("worker.queued", reason=reason)


def briefings(settings: Settings) -> dict[str, wire.Briefing]:
    """One for each model that has endpoints, by its name. So a worker holds the credentials of one model only."""
    return {name: briefing(settings, name) for name, model in settings.intelligence.named().items() if model.endpoints}


def briefing(settings: Settings, name: str = DEFAULT) -> wire.Briefing:
    model = settings.intelligence.named()[name]
    endpoints = tuple(resolved(each, model) for each in model.endpoints)
    return wire.Briefing(endpoints, settings.tls_ca, is_traced=otel.is_wanted(os.environ))
