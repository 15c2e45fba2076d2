"""The executor of work: calls to models, tools, URLs and peers, each within its run's deadline."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import TypeVar, assert_never

from msgspec.structs import asdict, replace

from agentd.base import wire
from agentd.base.authorized import Authorized
from agentd.base.effects import AskModel, CallPeer, CallTool, Compute, ReadResource, SendHttp, ServerRequest, Work
from agentd.base.messages import Assistant
from agentd.base.outcomes import Decision, Failure, Outcome, Overflow, Question, ToolOutput, ToolsChanged
from agentd.base.text import clip
from agentd.base.tracing import span_id
from agentd.base.values import Json
from agentd.runtime.effects.authorize import HeldBack, authorize
from agentd.runtime.effects.billing import Billing
from agentd.runtime.effects.endpoints import Breakers
from agentd.runtime.effects.http import HttpSender
from agentd.runtime.effects.outbound import Outbound, QueueNote
from agentd.runtime.effects.price_list import PriceList
from agentd.runtime.effects.worker_pool import WorkerPool
from agentd.runtime.effects.worker_process import Persistence, Request
from agentd.runtime.effects.workers import WorkerHandle
from agentd.runtime.runs.drafts import DraftNews
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.call_policy import tool_name
from agentd.tools.gate import Gate
from agentd.tools.pausing import Pausable
from agentd.tools.progress import Listener, ProgressLog
from agentd.workflow.node import Node
from agentd.workflow.state import Run

W = TypeVar("W", bound=Work)

Asker = Callable[[Question], Awaitable[Decision]]
PeerCaller = Callable[[Authorized[CallPeer], float], Awaitable[Outcome]]
Overhearer = Callable[[str, str, DraftNews], None]
"""Is told a run's id, a model call's key and the news of its draft."""
_MODELS_CALL = re.compile(r"\d+\.(\d+)(?:\+.*)?")
"""The name of a call in the journal: its turn, and its place in that turn."""


class EffectExecutor:
    """Carries out work once its intent is saved, and holds the worker of each agent that is under way."""

    def __init__(
        self,
        gate: Gate,
        http: HttpSender,
        call_peer: PeerCaller,
        workers: WorkerPool,
        price_list: PriceList,
        log: Log,
    ) -> None:
        self.overhearers: list[Overhearer] = []
        self._gate = gate
        self._http = http
        self._call_peer = call_peer
        self._workers = workers
        self._outbound = Outbound()
        self._log = log
        self._handles: dict[str, dict[str, WorkerHandle]] = {}
        self._numbers = count(1)
        self.breakers = defaultdict[str, Breakers](partial(Breakers, log))
        self._price_list = price_list
        self._billing = Billing(price_list, workers.settings, log)

    async def perform(
        self,
        run: Run,
        key: str,
        effect: Work,
        ask: Asker,
        persistence: Persistence = "patient",
        note: QueueNote | None = None,
    ) -> Outcome:
        step = run.node(key).parent
        assert step is not None
        if isinstance(effect, AskModel) and effect.revision and await self._gate.renew_tools():
            return ToolsChanged()
        seconds = run.time_left(step)
        match effect:
            case AskModel():
                return await self._if_authorized(
                    run, key, effect, lambda it: self._ask_model(run, key, step, seconds, persistence, it)
                )
            case CallPeer():
                return await self._ask_peer(run, key, effect, seconds, note)
            case SendHttp():
                log = self.log_for(run, key)
                try:
                    async with asyncio.timeout(seconds), self._outbound.turn(run.config.priority, None, note):
                        return await self._if_authorized(run, key, effect, lambda it: self._http.send(it, log))
                except TimeoutError:
                    return _too_late("a URL")
            case CallTool() | ReadResource():
                return await self._ask_server(run, key, effect, ask, seconds, note)
            case Compute():
                raise AssertionError("a computation is for the engine's own `Computer`")
            case _:
                assert_never(effect)

    def log_for(self, run: Run, key: str) -> Log:
        """Events about an agent's calls carry its own id and path."""
        handle = self._handles.get(run.id, {}).get(key.rpartition("/")[0])
        return handle.log if handle else self._log.bind(run_id=run.id, comp="agent")

    def rest(self, run: Run) -> None:
        """A waiting run holds no process."""
        for handle in self._handles.get(run.id, {}).values():
            handle.vacate()

    def release(self, run: Run, status: str, step: str | None = None) -> None:
        """Gives up the worker of one step, or of them all."""
        handles = self._handles.get(run.id, {})
        for key in list(handles) if step is None else handles.keys() & {step}:
            handle, usage = handles.pop(key), run.node(key).usage
            handle.vacate()
            handle.log.debug(
                "agent.end",
                step=key,
                status=status,
                duration_ms=_since(handle.since),
                **asdict(usage),
            )
        if not handles:
            self._handles.pop(run.id, None)

    def reconfigure(self, gate: Gate, http: HttpSender, settings: Settings) -> None:
        self._gate, self._http = gate, http
        self.breakers.clear()
        self._billing = Billing(self._price_list, settings, self._log)
        self._workers.reconfigure(settings)

    def release_all(self) -> None:
        self._workers.close()
        for handles in self._handles.values():
            for handle in handles.values():
                handle.vacate()

    async def _ask_model(
        self, run: Run, key: str, step: Node, seconds: float, persistence: Persistence, authorized: Authorized[AskModel]
    ) -> Outcome:
        handles = self._handles.setdefault(run.id, {})
        if step.key not in handles:
            handles[step.key] = WorkerHandle(next(self._numbers), self._workers, self._log.bind(run_id=run.id))
        handle, began = handles[step.key], time.monotonic()
        handle.priority, handle.limits = authorized.effect.priority, step.tightest_limits()
        model, has_cost_limit = authorized.effect.model, bool(handle.limits.cost)
        if refusal := self._billing.refusal(model, has_cost_limit):
            return refusal
        sizes = {"messages": len(step.transcript), "tools": len(step.tools)}
        handle.log.info("model.call", step=step.steps, **sizes, summary=step.is_summary or None)
        listener = partial(self._tell_overhearers, run.id, key) if self.overhearers and not step.is_summary else None
        breakers, windows, unpriced = self.breakers[model], self._windows_of(model), list[wire.Unpriced]()
        request = Request(
            step.transcript, step.tools, authorized, breakers, listener, persistence, windows, unpriced.append
        )
        reply = await handle.ask(request, seconds)
        if isinstance(reply, Failure):
            handle.log.debug("model.error", status=reply.status, duration_ms=_since(began))
            if reply.trouble:  # It is about to park, though the rest of its run may go on.
                handle.vacate()
        elif isinstance(reply, Overflow):
            handle.log.info("model.overflow", tokens=reply.tokens, room=reply.room, refused=reply.refused)
        else:
            if listener:
                listener(reply)
            reply = await self._billing.priced(reply, unpriced)
            handle.log.info(
                "model.result",
                workflow=run.defined.workflow["name"],
                model=reply.model or None,
                provider=reply.provider or None,
                dialect=reply.dialect,
                **asdict(reply.usage),
                calls=len(reply.message.calls),
                ending=reply.ending,
                duration_ms=_since(began),
                **handle.log.content(text=reply.message.text),
            )
            return self._billing.review(model, reply, unpriced, has_cost_limit) or reply
        return reply

    def _tell_overhearers(self, run_id: str, key: str, news: DraftNews) -> None:
        for overhearer in self.overhearers:
            overhearer(run_id, key, news)

    def _windows_of(self, model: str) -> dict[str, int]:
        briefing = self._workers.briefings.get(model)
        return self._price_list.windows(briefing.endpoints) if briefing else {}

    async def _ask_peer(self, run: Run, key: str, call: CallPeer, seconds: float, note: QueueNote | None) -> Outcome:
        """Once it has its turn, the caller of peers keeps the deadline itself."""
        deadline = time.monotonic() + seconds
        try:
            async with asyncio.timeout(seconds) as limit, self._outbound.turn(run.config.priority, None, note):
                limit.reschedule(None)
                left = deadline - time.monotonic()
                return await self._if_authorized(run, key, call, lambda it: self._call_peer(it, left))
        except TimeoutError:
            return _too_late("a peer")

    async def _ask_server(
        self, run: Run, key: str, request: ServerRequest, ask: Asker, seconds: float, note: QueueNote | None
    ) -> Outcome:
        tool = tool_name(request)
        name, log = f"{request.server}.{tool}", self.log_for(run, key).bind(server=request.server, tool=tool)
        if call_id := _call_id(run, key):
            log = log.bind(call_id=call_id)
        try:
            async with (
                asyncio.timeout(seconds) as limit,
                self._outbound.turn(run.config.priority, request.server, note),
            ):
                await self._gate.renew_tools(request.server)
                if isinstance(request, ReadResource):
                    return await self._read_resource(run, key, request, log)
                ask = partial(_ask_off_the_clock, ask, name, Pausable(limit))
                return await self._call_tool(run, key, request, ask, log, note)
        except TimeoutError:
            return _too_late(name)

    async def _call_tool(
        self, run: Run, key: str, call: CallTool, ask: Asker, log: Log, note: QueueNote | None
    ) -> Outcome:
        gate, verdict = self._gate, self._authorize(run, key, call)
        if not isinstance(verdict, Authorized):
            return _log_held_back(log, verdict)

        async def send(span: str, listener: Listener) -> Outcome:
            output = await gate.call(verdict, run.id, ask, span, listener, note.save if note else None)
            if isinstance(output, ToolOutput):
                return replace(output, read_only=gate.is_read_only(call), trusted=gate.is_trusted(call))
            return output

        return await _logged(send, call.arguments, log)

    async def _read_resource(self, run: Run, key: str, read: ReadResource, log: Log) -> Outcome:
        gate, verdict = self._gate, self._authorize(run, key, read)
        if not isinstance(verdict, Authorized):
            return _log_held_back(log, verdict)

        async def send(_: str, listener: Listener) -> Outcome:
            output = await gate.read(verdict, listener)
            return replace(output, trusted=gate.is_trusted(read)) if isinstance(output, ToolOutput) else output

        return await _logged(send, read.uri, log)

    async def _if_authorized(
        self, run: Run, key: str, effect: W, send: Callable[[Authorized[W]], Awaitable[Outcome]]
    ) -> Outcome:
        verdict = self._authorize(run, key, effect)
        return await send(verdict) if isinstance(verdict, Authorized) else verdict

    def _authorize(self, run: Run, key: str, effect: W) -> Authorized[W] | HeldBack:
        """Asks again, since the tools or the settings may have changed since the intent was saved.

        The budget and `max_calls` are asked only that first time, when the call is counted.
        """
        return authorize(
            effect, self._gate.call_policy, budget=None, now=time.time(), caller=run.provenance.caller(key)
        )


def _too_late(callee: str) -> Failure:
    return Failure("deadline", f"the deadline passed during a call to {callee}")


def _log_held_back(log: Log, outcome: HeldBack) -> HeldBack:
    if isinstance(outcome, ToolOutput):
        log.warn("tool.refused", **log.content(error=outcome.text))
    return outcome


def _call_id(run: Run, key: str) -> str | None:
    """The id that a model gave the call at this key, if one made it. Its latest reply holds the calls under way."""
    agent, name = run.node(key).parent, _MODELS_CALL.fullmatch(key.rpartition("/")[2])
    if name and agent and agent.transcript and isinstance(reply := agent.transcript[-1], Assistant):
        return next((call.id for place, call in enumerate(reply.calls, 1) if place == int(name[1])), None)
    return None


async def _logged(send: Callable[[str, Listener], Awaitable[Outcome]], arguments: Json, log: Log) -> Outcome:
    """Logs a request to a server, its progress and its result. `send` takes a span's id and a listener for progress."""
    span, began = span_id(), time.monotonic()
    log.info("tool.call", **log.content(arguments=arguments))
    output: Outcome = ToolOutput("it was cut off", error="unknown")
    progress = ProgressLog(log)
    try:
        output = await send(span, progress.hear)
    finally:
        progress.close()
        _log_result(log.bind(duration_ms=_since(began), span_id=span), output)
    return output


async def _ask_off_the_clock(ask: Asker, asker: str, clock: Pausable, question: Question) -> Decision:
    with clock.paused():
        return await ask(Question(f"{asker} asks: {question.text}", question.schema))


def _log_result(log: Log, output: Outcome) -> None:
    if isinstance(output, Failure):
        output = ToolOutput(output.message, error="refused")
    if not isinstance(output, ToolOutput):
        return
    log.emit(
        "warn" if output.error else "info",
        "tool.result",
        outcome=output.error or "ok",
        bytes=len(output.text.encode()),
        error=output.text if output.error in ("unknown", "refused") else None,
        **log.content(result=output.text),
    )
    if output.left_out:
        log.warn("tool.left_out", files=len(output.left_out), problem=clip(output.left_out[0], 200))


def _since(began: float) -> int:
    return round((time.monotonic() - began) * 1000)
