"""The service for a Python module: it calls its tools, and runs, pauses and resumes its nodes."""

import asyncio
import inspect
import secrets
import sys
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
from cachetools import LRUCache

from agentd.base.errors import innermost
from agentd.base.events import Record, RunEnded, RunStarted
from agentd.base.outcomes import Decision
from agentd.base.tasks import is_cancelling
from agentd.base.text import printable, well_formed
from agentd.base.values import Json, as_text, digest_of
from agentd.journal.summary import RunSummary
from agentd.serve.declare import Rejected, Resource, recording
from agentd.serve.loading import Function, Module
from agentd.serve.replay.recorder import Halt, Recorder
from agentd.serve.replay.store import Busy, CheckpointStore, StoreFailed
from agentd.serve.service import BadRequest, BadResult, CallFailed, Offer, Outcome, Paused, Returned

THREADS = 100
_REMEMBERED_BYTES = 32 * 2**20
_BUSY_POLL = 0.05


def call_id(name: str, arguments: Json, key: str) -> str:
    """The id of a call that has an idempotency key. The same key with other arguments is another call."""
    return digest_of([key, name, arguments], 32)


class ModuleService:
    """The `Service` that offers a module's functions and resources."""

    def __init__(self, module: Module, checkpoints: CheckpointStore) -> None:
        self.offers: Mapping[str, Offer] = {name: function.offer for name, function in module.functions.items()}
        self.resources: Mapping[str, Resource[Any]] = module.resources
        self._functions = module.functions
        self._checkpoints = checkpoints
        self._call_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._cached_results: LRUCache[str, Returned] = LRUCache(
            _REMEMBERED_BYTES, lambda each: len(as_text(each.value)) + 500
        )

    async def call(self, name: str, arguments: dict[str, Json], key: str | None = None) -> Outcome:
        function = self._functions[name]
        marks = function.offer.marks
        args, kwargs = function.signature.bind(arguments)
        run = partial(_run, function, args, kwargs)
        with _store_errors():
            if key is None and not marks.is_node:
                return Returned(await run())
            if key is None:
                recorder = Recorder(self._checkpoints, secrets.token_hex(16), [], durable=False)
                return await self._run_node(recorder, name, arguments)
            call = call_id(name, arguments, key)
            async with self._call_locks.setdefault(call, asyncio.Lock()):
                if marks.read_only or marks.idempotent:  # Repeating it after a restart does no harm.
                    return self._cached_results.get(call) or self._remember(call, Returned(await run()))
                async with self._holding(call):
                    recorder = Recorder(self._checkpoints, call, self._checkpoints.read(call), durable=True)
                    if recorder.ended:
                        return _outcome(recorder.ended)
                    if marks.is_node:
                        return await self._run_node(recorder, name, arguments)
                    return await self._run_once(call, name, run)

    async def resume(self, decisions: Mapping[str, Decision]) -> Outcome:
        if len(decisions) != 1:
            raise BadRequest("a node pauses at one interrupt at a time, so resume with exactly one")
        [(interrupt_id, decision)] = decisions.items()
        call, _, key = interrupt_id.partition(".")
        with _store_errors(), ExitStack() as stack:
            try:
                if not (interrupt_id.isascii() and call.isalnum() and self._checkpoints.exists):
                    raise ValueError("it is not one that this server gave out")
                stack.enter_context(self._checkpoints.holding(call))
                recorder = Recorder(self._checkpoints, call, self._checkpoints.read(call), durable=True)
                recorder.decide(key, decision)
            except Busy:
                raise BadRequest("the interrupt cannot be resumed: another request is resuming it") from None
            except ValueError as error:
                raise BadRequest(f"the interrupt cannot be resumed: {error}") from None
            assert recorder.started is not None
            return await self._run_node(recorder, recorder.started.start, recorder.started.inputs)

    async def _run_node(self, recorder: Recorder, name: str, arguments: dict[str, Json]) -> Outcome:
        if (function := self._functions.get(name)) is None or not function.offer.marks.is_node:
            raise CallFailed(f"the node {name} is no longer served")
        try:
            args, kwargs = function.signature.bind(arguments)
        except BadRequest as error:
            raise CallFailed(f"the node no longer takes what it was called with: {error}") from None
        if recorder.started is None:
            recorder.begin(name, arguments)
        try:
            with recording(recorder):
                ended = RunEnded("completed", await _run(function, args, kwargs))
        except CallFailed as error:
            ended = RunEnded("failed", error=str(error))
        except Halt:
            ended = RunEnded("failed")
        pause = recorder.close(ended)
        return Paused([pause]) if pause else _outcome(ended)

    @asynccontextmanager
    async def _holding(self, call: str) -> AsyncIterator[None]:
        """Holds a call's lock for the block, waiting while another request or server has it."""
        with ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(self._checkpoints.holding(call))
                    break
                except Busy:
                    await asyncio.sleep(_BUSY_POLL)
            yield

    def _remember(self, call: str, returned: Returned) -> Returned:
        if self._cached_results.getsizeof(returned) <= _REMEMBERED_BYTES:
            self._cached_results[call] = returned
        return returned

    async def _run_once(self, call: str, name: str, run: Callable[[], Awaitable[Json]]) -> Returned:
        """Runs a tool and records its result. One that raises is not recorded, so that a retry runs it again."""
        try:
            ended = RunEnded("completed", await run())
        except BadResult as error:
            ended = RunEnded("failed", error=str(error))
        now = time.time()
        records = [Record(now, RunStarted(name, "a caller")), Record(now, ended)]
        try:
            self._checkpoints.append(RunSummary(call, name, ended.status, now, now), 0, records)
        except StoreFailed as error:  # It has run, and calling that a failure would invite a second run.
            print(f"agentd: {name} returned, but a repeat of the call would run it again: {error}", file=sys.stderr)
        return _outcome(ended)


def _outcome(ended: RunEnded) -> Returned:
    if ended.status != "completed":
        raise CallFailed(ended.error)
    return Returned(ended.output)


async def _run(function: Function, args: list[Any], kwargs: dict[str, Any]) -> Json:
    return function.signature.dump(await run_code(function.code, *args, **kwargs))


async def run_code(code: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs a user's function, on a thread unless it is async. The traceback goes to stderr, and not to the caller."""
    try:
        if inspect.iscoroutinefunction(code):
            return await code(*args, **kwargs)
        anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        result = await anyio.to_thread.run_sync(partial(code, *args, **kwargs))
        return await result if inspect.isawaitable(result) else result
    except GeneratorExit:
        raise
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) and is_cancelling():
            raise
        raise _for_the_caller(error) from None


def _for_the_caller(raised: BaseException) -> Halt | CallFailed:
    error = innermost(raised)
    if isinstance(error, Halt):
        return error
    if isinstance(error, Rejected):
        return CallFailed(well_formed(str(error)))
    print(printable(well_formed("".join(traceback.format_exception(raised)))), end="", file=sys.stderr)
    return CallFailed(well_formed(f"{type(error).__name__}: {error}".removesuffix(": ")))


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except StoreFailed as error:
        raise CallFailed(str(error)) from None
