"""Driving the core: wait for an event, decide, save, and only then act."""

import asyncio
import time
from contextlib import suppress

from agentd.base.effects import Effect, Sleep
from agentd.base.events import (
    Abandoned,
    Defined,
    Record,
    Refused,
    Requested,
    Resolved,
    RunEnded,
    RunStarted,
    StepEnded,
)
from agentd.journal.memory import MemoryJournal
from agentd.runtime.performer import Performer
from agentd.telemetry.log import Log
from agentd.workflow.definition import Workflow
from agentd.workflow.execution import Execution, Input
from agentd.workflow.state import Run


class Driver:
    def __init__(self, run_id: str, defined: Defined, performer: Performer, log: Log) -> None:
        self.run = Run(run_id, defined, time.time())
        self.inbox: asyncio.Queue[Input] = asyncio.Queue()
        self._execution = Execution(self.run, Workflow.model_validate(defined.workflow))
        self._journal = MemoryJournal()
        self._performer = performer
        self._log = log
        self._effects: dict[str, asyncio.Task[None]] = {}
        self._began = time.time()

    async def drive(self) -> RunEnded:
        await self._journal.append(self.run.id, [Record(self._began, self.run.defined)])
        self.inbox.put_nowait(RunStarted("start"))
        async with asyncio.TaskGroup() as group:
            while self.run.ended is None:
                records, effects = self._execution.advance(await self._next_event(), time.time())
                await self._journal.append(self.run.id, records)
                for record in records:
                    self._follow(record)
                for key, effect in effects.items():
                    self._effects[key] = group.create_task(self._perform(key, effect))
                if self.run.root.is_waiting:
                    self._performer.rest(self.run)
        return self.run.ended

    async def _next_event(self) -> Input | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self.run.wake_at and self.run.wake_at - time.time()):
                return await self.inbox.get()
        return None

    async def _perform(self, key: str, effect: Effect) -> None:
        self.inbox.put_nowait(Resolved(key, await self._performer.perform(self.run, key, effect)))
        del self._effects[key]

    def _follow(self, record: Record) -> None:
        workflow = self.run.defined.workflow["name"]
        match event := record.event:
            case RunStarted():
                self._log.info("run.start", workflow=workflow)
            case Requested(_, Sleep(until)):
                self._log.info("run.sleep", duration_ms=round((until - record.at) * 1000))
            case Abandoned(key) if key in self._effects:
                self._effects.pop(key).cancel()
            case Refused(key, tool, reason):
                log = self._performer.log_for(self.run, key.rpartition("/")[0])
                log.warn("tool.refused", tool=tool, **log.content(error=reason))
            case StepEnded(key):
                self._performer.release(self.run, key)
            case RunEnded():
                self._log.info(
                    "run.end",
                    workflow=workflow,
                    status=event.status,
                    steps=event.steps,
                    input_tokens=event.usage.input_tokens,
                    output_tokens=event.usage.output_tokens,
                    duration_ms=round((record.at - self._began) * 1000),
                )
