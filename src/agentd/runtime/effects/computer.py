"""Heavy work, done beside the loop: a run's computations, and the vetting of a large result before it enters its run.

Values cross to a child and back in small pieces. A large result is also saved in pieces, ahead of the record that
refers to it, so that no other run's commit waits for all of it.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import msgspec

from agentd.base import large
from agentd.base.large import Vetted, is_large
from agentd.base.outcomes import Done, Failure, Outcome, ToolOutput
from agentd.base.values import Json
from agentd.runtime.effects.compute_pool import ComputePool, NoAnswer, Shortage
from agentd.runtime.effects.compute_process import Order, Report, unchanged
from agentd.runtime.runs.inbox import Inbox
from agentd.runtime.runs.manager import Runs
from agentd.workflow.state import Run

_MOST_VETTED = 16
"""For each run. A long loop would otherwise keep every result that it has had."""
_SHORTAGE_PAUSE = 0.5
_QUICK_SAVE = 0.1
"""While a save takes longer than this, it is the disk that is slow, so each next one holds twice as many blobs."""


class Computer:
    """Has children do a run's heavy work, and keeps what they vetted for as long as the run executes."""

    def __init__(self, pool: ComputePool, runs: Runs, inbox: Inbox) -> None:
        self._pool = pool
        self._runs = runs
        self._inbox = inbox
        self._vetted: dict[str, list[Vetted]] = {}

    async def compute(self, run: Run, key: str) -> Done | Failure:
        """The outcome of the `Compute` at this key. While the machine refuses a process, it waits."""
        if (node := run.find(key)) is None or (computation := node.computation) is None:
            return Failure("cancelled", "its step no longer waits for it")
        try:
            async with asyncio.timeout(run.time_left(node)):
                while True:
                    with suppress(Shortage):
                        return await self._work_out(run, *computation, node.tightest_limits().memory)
                    await asyncio.sleep(_SHORTAGE_PAUSE)
        except TimeoutError:
            return Failure("deadline", "the deadline passed during a computation")
        except NoAnswer as error:
            return Failure("failed", str(error))

    async def vet(self, run: Run, outcome: Outcome) -> Outcome:
        """The outcome, with its large parts redacted and saved. If no child can do that, the loop will."""
        if not isinstance(outcome, ToolOutput):
            return outcome
        for name in "text", "structured":
            if is_large(part := getattr(outcome, name)):
                with suppress(NoAnswer):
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
        order = Order(function, self._runs.redactor, run.markers, memory)
        async with self._pool.answer(order, argument) as (report, value, next_blob):
            await self._save_blobs(run, report.digests, next_blob)
        if report.failure:
            return report.failure
        return Done(self._keep(run, value, report) if report.digests else value)

    async def _save_blobs(self, run: Run, digests: tuple[str, ...], next_blob: Callable[[], Awaitable[bytes]]) -> None:
        saved = {digest for vetted in self._vetted.get(run.id, ()) for digest in vetted.digests}
        batch, at_once = dict[str, str](), 1
        for left, digest in zip(range(len(digests) - 1, -1, -1), digests, strict=True):
            blob = await next_blob()
            if digest not in saved:
                batch[digest] = blob.decode()
            if batch and (len(batch) >= at_once or not left):
                began = time.monotonic()
                await self._inbox.submit(partial(self._stage, run, batch), is_private=True)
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
