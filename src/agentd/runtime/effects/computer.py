"""Heavy work, done beside the loop: a run's computations, and the vetting of a large result before it enters its run.

Values cross to a child and back in small pieces. A large result is also saved in pieces, ahead of the record that
refers to it, so that no other run's commit waits for all of it.
"""

import asyncio
import gc
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec

from agentd.base import large
from agentd.base.effects import Done, Failure, Outcome, ToolOutput
from agentd.base.large import Vetted, is_large
from agentd.base.pacing import Pace
from agentd.base.pieces import Joiner, split
from agentd.base.values import Json
from agentd.process.child import Child, SpawnError
from agentd.runtime.effects.compute_pool import ComputePool
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.manager import Runs
from agentd.workflow.compute_process import LENGTH, Order, Report, unchanged
from agentd.workflow.state import Run

_MOST_VETTED = 16
"""For each run. A long loop would otherwise keep every result that it has had."""
_RARELY = 1000
_QUICK_SAVE = 0.1
"""While a save takes longer than this, it is the disk that is slow, so each next one holds twice as many blobs."""


class _Lost(Exception):
    """The child did not answer."""


class Computer:
    """Has children do a run's heavy work, and keeps what they vetted for as long as the run executes."""

    def __init__(self, pool: ComputePool, runs: Runs, inbox: Inbox) -> None:
        self._pool = pool
        self._runs = runs
        self._inbox = inbox
        self._vetted: dict[str, list[Vetted]] = {}
        self._joining = 0
        self._thresholds = gc.get_threshold()

    async def compute(self, run: Run, key: str) -> Done | Failure:
        """The outcome of the `Compute` at this key."""
        if (node := run.find(key)) is None or node.computation is None:
            return Failure("cancelled", "its step no longer waits for it")
        try:
            async with asyncio.timeout(run.time_left(node, time.time())):
                return await self._work_out(run, *node.computation, node.tightest_limits().memory)
        except TimeoutError:
            return Failure("deadline", "the deadline passed during a computation")
        except _Lost as error:
            return Failure("failed", str(error))

    async def vet(self, run: Run, outcome: Outcome) -> Outcome:
        """The outcome, with its large parts redacted and saved. If no child can do that, the loop will."""
        if not isinstance(outcome, ToolOutput):
            return outcome
        for name in "text", "structured":
            if is_large(part := getattr(outcome, name)):
                with suppress(_Lost):
                    if isinstance(done := await self._work_out(run, unchanged, part, None), Done):
                        outcome = msgspec.structs.replace(outcome, **{name: done.value})
        return outcome

    def rest(self, run_id: str) -> None:
        for vetted in self._vetted.pop(run_id, ()):
            large.forget(vetted)

    async def close(self) -> None:
        for run_id in list(self._vetted):
            self.rest(run_id)
        await self._pool.close()

    async def _work_out(
        self, run: Run, function: Callable[[Json], Json], argument: Json, memory: int | None
    ) -> Done | Failure:
        order, pace = Order(function, self._runs.redactor, run.markers, memory), Pace()
        try:
            async with self._pool.child() as child:
                await _send(child, order, argument, pace)
                report, joiner = msgspec.json.decode(await _receive(child), type=Report), Joiner()
                with self._fewer_collections():
                    while piece := await _receive(child):
                        joiner.add(piece)
                        await pace.step()
                await self._save_blobs(run, report.digests, child)
        except SpawnError as error:
            raise _Lost(f"cannot start a process to compute it: {error}") from None
        if report.failure:
            return report.failure
        value = argument if report.is_argument else joiner.items[0]
        return Done(self._keep(run, value, report) if report.digests else value)

    @contextmanager
    def _fewer_collections(self) -> Iterator[None]:
        """Each time that a value grew by a quarter, the garbage collector would stop the loop and walk all of it."""
        if not self._joining:
            self._thresholds = young, middle, _ = gc.get_threshold()
            gc.set_threshold(young, middle, _RARELY)
        self._joining += 1
        try:
            yield
        finally:
            self._joining -= 1
            if not self._joining:
                gc.set_threshold(*self._thresholds)

    async def _save_blobs(self, run: Run, digests: tuple[str, ...], child: Child) -> None:
        saved = {digest for vetted in self._vetted.get(run.id, ()) for digest in vetted.digests}
        batch, at_once = dict[str, str](), 1
        for left, digest in zip(range(len(digests) - 1, -1, -1), digests, strict=True):
            blob = await _receive(child)
            if digest not in saved:
                batch[digest] = blob.decode()
            if batch and (len(batch) >= at_once or not left):
                began = time.monotonic()
                await self._inbox.submit(partial(self._stage, run, batch))
                batch, at_once = {}, 2 * at_once if time.monotonic() - began > _QUICK_SAVE else 1

    async def _stage(self, run: Run, blobs: dict[str, str]) -> None:
        if run.id in self._runs.live:
            self._runs.journal.add_blobs(run.id, blobs)

    def _keep(self, run: Run, value: Json, report: Report) -> Json:
        """Returns the one copy of it that the run is to hold."""
        held = self._vetted.setdefault(run.id, [])
        same = next((each.value for each in held if each.digests == report.digests), None)
        if same is None:
            held.append(vetted := Vetted(value, report.digests, report.size, report.beginning, report.marker))
            large.remember(vetted)
        if len(held) > _MOST_VETTED:
            large.forget(held.pop(0))
        return value if same is None else same


async def _send(child: Child, order: Order, argument: Json, pace: Pace) -> None:
    _write(child, pickle.dumps(order))
    for piece in split([argument]):
        _write(child, piece)
        await pace.step()
    _write(child, b"")


def _write(child: Child, message: bytes) -> None:
    child.write(LENGTH.pack(len(message)) + message)


async def _receive(child: Child) -> bytes:
    try:
        return await child.stdout.readexactly(*LENGTH.unpack(await child.stdout.readexactly(LENGTH.size)))
    except asyncio.IncompleteReadError:
        await child.exited.wait()
        last_words = (await child.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
        raise _Lost(f"the process that computed it {child.fate}" + (last_words and f": {last_words}")) from None
