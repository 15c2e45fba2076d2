"""`agentd.connect`: a program's client of a daemon. It sends what `agentd runs` sends, by the same `Operator`."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack, cast, overload

from agentd.app.library.blocking import CallBack, call_here, iterate, wait_for
from agentd.app.library.decisions import Decision, OnRequest, arguments_of
from agentd.app.library.results import Event, Result
from agentd.app.library.typed import FilePath, OutputType, paths_of, plain
from agentd.base.events import Defined
from agentd.base.status import EXIT_CODES, Status
from agentd.base.text import count
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.runs.views import Progress, Request, RunInfo

if TYPE_CHECKING:
    from agentd.app.operating import Operator

T = TypeVar("T")


class Credentials(TypedDict, total=False):
    """How to sign in to a listener, and whom to trust as one. Each is named as its flag of `agentd runs` is."""

    bearer: str
    tls_ca: FilePath
    client_cert: FilePath
    client_key: FilePath


class Filters(TypedDict, total=False):
    """Which runs to list. They are those of `agentd runs list`."""

    workflow: str
    status: str
    since: str
    search: str
    limit: int
    offset: int


def connect(target: FilePath | Sequence[FilePath], **credentials: Unpack[Credentials]) -> "Client":
    """A client of the daemon that runs these config files on this machine, or that listens at this URL.

    It holds no connection between calls, so it needs no closing, and threads can share it. Raises `ConfigError`.
    """
    return Client(aconnect(target, **credentials))


def aconnect(target: FilePath | Sequence[FilePath], **credentials: Unpack[Credentials]) -> "AsyncClient":
    """`connect`, for asyncio. It is the client's methods that are awaited."""
    from agentd.app.operating import Local, Remote
    from agentd.app.sources import Sources

    if unknown := credentials.keys() - Credentials.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if not (isinstance(target, str) and "://" in target):
        if credentials:
            raise TypeError(f"{min(credentials)} is for a listener's URL, and not for a config")
        return AsyncClient(Local(Sources(files=list(map(Path, paths_of(target)))), needs_supervisor=True))
    from agentd.ui.client import Address

    files = credentials.get("tls_ca"), credentials.get("client_cert"), credentials.get("client_key")
    ca, cert, key = (Path(each) if each else None for each in files)
    if key and not cert:
        raise TypeError("client_key needs client_cert")
    return AsyncClient(Remote(Address(target, credentials.get("bearer"), ca, cert, key), Sources()))


class AsyncClient:
    """The runs of one daemon. What it refuses raises `Denied`, and if it is not there, `Unreachable`."""

    def __init__(self, operator: "Operator") -> None:
        self._operator = operator

    async def start(self, workflow: str, inputs: Mapping[str, object] | None = None, *, key: str | None = None) -> str:
        """Starts a run, and returns its id. A repeat with the same `key` returns the same id, and starts nothing."""
        return (await self._operator.command(ops.StartRun(workflow, plain(dict(inputs or {}))), key)).id

    @overload
    async def wait(
        self, run_id: str, *, output_type: type[T], on_request: OnRequest | None = None, timeout: float | None = None
    ) -> Result[T]: ...
    @overload
    async def wait(
        self,
        run_id: str,
        *,
        output_type: object = None,
        on_request: OnRequest | None = None,
        timeout: float | None = None,
    ) -> Result[Any]: ...
    async def wait(
        self,
        run_id: str,
        *,
        output_type: object = None,
        on_request: OnRequest | None = None,
        timeout: float | None = None,
    ) -> Result[Any]:
        """Returns when the run has ended, or is `waiting` on requests that `on_request` has not decided.

        After `timeout` seconds it raises `TimeoutError`. The run goes on, as it does if this is cancelled.
        """
        return await _wait(self._operator, run_id, output_type, on_request, timeout, call_here)

    async def follow(self, run_id: str) -> AsyncGenerator[Event]:
        """Yields all of a run's events, from its start until it ends."""
        from agentd.app.library.events import event_of

        async with aclosing(self._operator.records(ops.GetRun(run_id))) as batches:
            async for batch in batches:
                for record in batch.records:
                    if not isinstance(record.event, Defined):
                        yield event_of(run_id, record)

    async def runs(self, **filters: Unpack[Filters]) -> list[RunInfo]:
        """The unfinished runs, and then the latest to end."""
        return await self._operator.command(ops.ListRuns(**filters))

    async def requests(self) -> list[Request]:
        """The requests that wait for a decision."""
        return await self._operator.command(ops.ListRequests())

    async def decide(self, request: Request | str, decision: Decision) -> None:
        """Decides a request, given whole or by its id. If the decision cannot be used, the request stays open."""
        await _decide(self._operator, request if isinstance(request, str) else request.id, decision)

    async def retry(self, run_id: str, *, from_step: str | None = None, repeat_calls: bool = False) -> None:
        """Has a run that ended badly go on. Without `repeat_calls`, it refuses to make any call a second time."""
        command = ops.RetryRuns(run_id, from_step, repeat_calls=repeat_calls)
        [result] = (await self._operator.command(command)).runs
        if result.outcome == "unconfirmed":
            calls = ", ".join(each.call for each in result.repeats)
            raise Denied(f"a retry of {run_id} would repeat {calls}. To agree, give repeat_calls=True")
        if result.outcome != "retried":
            raise Denied(f"the run {run_id} is not retried: {result.reason}")

    async def cancel(self, run_id: str) -> None:
        await self._operator.command(ops.CancelRun(run_id))

    async def signal(self, name: str, payload: object = None, *, run_id: str | None = None) -> list[str]:
        """Sends a signal to one run, or else to all that wait for it. Returns the ids of those that it reached."""
        return (await self._operator.command(ops.SendSignal(name, run_id, plain(payload)))).runs


class Client:
    """`AsyncClient`, with methods that block."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client

    def start(self, workflow: str, inputs: Mapping[str, object] | None = None, *, key: str | None = None) -> str:
        return wait_for(lambda _: self._client.start(workflow, inputs, key=key))

    @overload
    def wait(
        self, run_id: str, *, output_type: type[T], on_request: OnRequest | None = None, timeout: float | None = None
    ) -> Result[T]: ...
    @overload
    def wait(
        self,
        run_id: str,
        *,
        output_type: object = None,
        on_request: OnRequest | None = None,
        timeout: float | None = None,
    ) -> Result[Any]: ...
    def wait(
        self,
        run_id: str,
        *,
        output_type: object = None,
        on_request: OnRequest | None = None,
        timeout: float | None = None,
    ) -> Result[Any]:
        return wait_for(partial(_wait, self._client._operator, run_id, output_type, on_request, timeout))

    def follow(self, run_id: str) -> Generator[Event]:
        return iterate(lambda: self._client.follow(run_id))

    def runs(self, **filters: Unpack[Filters]) -> list[RunInfo]:
        return wait_for(lambda _: self._client.runs(**filters))

    def requests(self) -> list[Request]:
        return wait_for(lambda _: self._client.requests())

    def decide(self, request: Request | str, decision: Decision) -> None:
        wait_for(lambda _: self._client.decide(request, decision))

    def retry(self, run_id: str, *, from_step: str | None = None, repeat_calls: bool = False) -> None:
        wait_for(lambda _: self._client.retry(run_id, from_step=from_step, repeat_calls=repeat_calls))

    def cancel(self, run_id: str) -> None:
        wait_for(lambda _: self._client.cancel(run_id))

    def signal(self, name: str, payload: object = None, *, run_id: str | None = None) -> list[str]:
        return wait_for(lambda _: self._client.signal(name, payload, run_id=run_id))


async def _decide(operator: "Operator", id: str, decision: Decision) -> None:
    await operator.command(ops.DecideRequest(id, **arguments_of(decision)))


async def _wait(
    operator: "Operator",
    run_id: str,
    output_type: object,
    on_request: OnRequest | None,
    timeout: float | None,
    call_back: CallBack[Any],
) -> Result[Any]:
    wanted = None if output_type is None else OutputType(output_type)
    left_open: set[str] = set()
    async with asyncio.timeout(timeout), operator.polling() as poll:
        while not (progress := await poll(ops.GetProgress(run_id))).ended:
            unasked = [each for each in progress.requests if each.id not in left_open]
            if progress.requests and not (on_request and unasked):
                break
            if on_request and unasked:  # One at a time, since a decision may close the others.
                if (decision := await call_back(on_request, unasked[0])) is None:
                    left_open.add(unasked[0].id)
                else:
                    await _decide_unless_closed(operator, unasked[0], decision)
    result = _result_of(progress)
    return wanted.applied_to(result) if wanted else result


async def _decide_unless_closed(operator: "Operator", request: Request, decision: Decision) -> None:
    """While the callback thought, the request may have expired, or been decided by another."""
    try:
        await _decide(operator, request.id, decision)
    except Denied:
        if any(each.id == request.id for each in await operator.command(ops.ListRequests())):
            raise


def _result_of(run: Progress) -> Result[Any]:
    status = cast(Status, run.status) if run.ended else "waiting"
    return Result(
        status=status,
        output=run.output,
        usage=run.usage,
        error=run.error if run.ended else f"it is waiting for a decision on {count(len(run.requests), 'request')}",
        exit_code=EXIT_CODES[status],
        run_id=run.id,
        requests=run.requests,
    )
