"""Carrying out the core's effects. Whatever comes back is redacted here, once, before it is recorded."""

import asyncio
import time
from collections.abc import Callable
from itertools import count

from agentd.base.effects import (
    AskModel,
    CallTool,
    Effect,
    Failure,
    ListTools,
    Outcome,
    ReadResource,
    Reply,
    ToolOutput,
)
from agentd.base.text import clip
from agentd.runtime.workers import Seat
from agentd.telemetry.log import Log
from agentd.tools.gate import Gate
from agentd.tools.policy import RESOURCES
from agentd.workflow.state import Node, Run


class Performer:
    def __init__(self, gate: Gate, new_seat: Callable[[int, Log], Seat], log: Log) -> None:
        self._gate = gate
        self._new_seat = new_seat
        self._log = log
        self._seats: dict[str, dict[str, Seat]] = {}
        self._numbers = count(1)

    async def perform(self, run: Run, key: str, effect: Effect) -> Outcome:
        node = run.node(key)
        assert node.parent is not None
        outcome = self._log.redactor.mark(await self._perform(run, node.parent, effect))
        if isinstance(outcome, Failure):
            return Failure(outcome.status, clip(outcome.message, 2000))
        return outcome

    def log_for(self, run: Run, step: str) -> Log:
        """Events about an agent's calls carry its own id and path."""
        seat = self._seats.get(run.id, {}).get(step)
        return seat.log if seat else self._log.bind(run_id=run.id)

    def release(self, run: Run, step: str) -> None:
        if seat := self._seats.get(run.id, {}).pop(step, None):
            seat.vacate()
            if not self._seats[run.id]:
                del self._seats[run.id]

    def rest(self, run: Run) -> None:
        """A waiting run holds no process."""
        for seat in self._seats.get(run.id, {}).values():
            seat.vacate()

    async def _perform(self, run: Run, step: Node, effect: Effect) -> Outcome:
        seconds = run.time_left(step, time.time())
        match effect:
            case ListTools():
                return self._gate.catalogue(effect.grant)
            case AskModel():
                return await self._ask(run, step, seconds)
            case CallTool() | ReadResource():
                try:
                    async with asyncio.timeout(seconds):
                        return await self._call(run, step, effect)
                except TimeoutError:
                    return Failure("deadline", f"the deadline passed during a call to {effect.server}")
        raise AssertionError(f"{effect} is the core's own business")

    async def _ask(self, run: Run, step: Node, seconds: float) -> Reply | Failure:
        seats = self._seats.setdefault(run.id, {})
        if step.key not in seats:
            seats[step.key] = self._new_seat(next(self._numbers), self._log.bind(run_id=run.id))
        seat, began = seats[step.key], time.monotonic()
        seat.log.info("model.call", step=step.steps, messages=len(step.transcript), tools=len(step.tools))
        reply = await seat.ask(step.transcript, step.tools, seconds)
        if isinstance(reply, Reply):
            seat.log.info(
                "model.result",
                model=reply.model or None,
                input_tokens=reply.usage.input_tokens,
                output_tokens=reply.usage.output_tokens,
                calls=len(reply.message.calls),
                duration_ms=_since(began),
                **seat.log.content(text=reply.message.text),
            )
        return reply

    async def _call(self, run: Run, step: Node, effect: CallTool | ReadResource) -> ToolOutput | Failure:
        tool, arguments = (
            (effect.tool, effect.arguments) if isinstance(effect, CallTool) else (RESOURCES, effect.uri)
        )
        log, began = self.log_for(run, step.key).bind(server=effect.server, tool=tool), time.monotonic()
        if refusal := self._gate.refusal(effect):
            log.warn("tool.refused", **log.content(error=refusal.text))
            return refusal
        log.info("tool.call", **log.content(arguments=arguments))
        if isinstance(effect, CallTool):
            output = await self._gate.call(effect, run.id)
        else:
            output = await self._gate.read(effect.server, effect.uri)
        if isinstance(output, ToolOutput):
            log.emit(
                "warn" if output.error else "info",
                "tool.result",
                outcome=output.error or "ok",
                bytes=len(output.text.encode()),
                duration_ms=_since(began),
                error=output.text if output.error in ("unknown", "refused") else None,
                **log.content(result=output.text),
            )
        return output


def _since(began: float) -> int:
    return round((time.monotonic() - began) * 1000)
