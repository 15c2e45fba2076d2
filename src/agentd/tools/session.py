"""One MCP session, on the official SDK. The SDK's types and errors go no further up than this and `opening`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import NoReturn

import mcp_types as types
from mcp import Client, MCPError, RequestTimeoutError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentd.base.effects import CallTool
from agentd.base.large import is_large
from agentd.base.outages import Trouble
from agentd.base.outcomes import NeedsInput, Tool, ToolOutput
from agentd.base.units import show_duration
from agentd.base.values import Json, as_text, check_depth
from agentd.telemetry.log import Log
from agentd.tools import content
from agentd.tools.busy import Busy
from agentd.tools.elicitation import Asker, OpenCalls, needs_input, responses
from agentd.tools.errors import (
    CutOff,
    Disconnected,
    NeverRan,
    Rejected,
    RequestFailed,
    Unanswered,
    UnknownMethod,
    Unresponsive,
)
from agentd.tools.failures import describe, failure_of, never_connected
from agentd.tools.large_results import Beside
from agentd.tools.listing import Listing
from agentd.tools.pausing import Pausable
from agentd.tools.progress import Listener, Report, Tokens
from agentd.tools.subscriptions import Notify, Subscriptions, can_subscribe
from agentd.tools.unauthorised import Unauthorised

_SETTLE_TIMEOUT = 2.0
PING_TIMEOUT = 20.0
_LISTED = {"uri", "uri_template", "name", "description", "mime_type"}


class Session:
    """`lost` is set once it can carry no more requests: by the transport, or by one that never ran."""

    def __init__(
        self,
        client: Client,
        listing: Listing,
        timeout: float,
        lost: asyncio.Event,
        open_calls: OpenCalls,
        subscriptions: Subscriptions,
        tokens: Tokens,
        log: Log,
        beside: Beside,
    ) -> None:
        self.protocol = client.protocol_version
        self.instructions = client.instructions or ""
        self.has_resources = client.server_capabilities.resources is not None
        self.can_subscribe = can_subscribe(client)
        self._client = client
        self._listing = listing
        self._timeout = timeout
        self._lost = lost
        self._open_calls = open_calls
        self._subscriptions = subscriptions
        self._tokens = tokens
        self._log = log
        self._beside = beside
        self._why_lost = "the connection closed"
        self._in_flight: set[asyncio.Future[None]] = set()
        self._is_doubted = asyncio.Event()
        self._is_unresponsive = False
        self._may_be_cut_off = False
        """A request was cut off, or a gateway could not reach the server, and no ping has got through since."""

    @property
    def is_open(self) -> bool:
        return not self._lost.is_set()

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    @property
    def tools(self) -> list[Tool]:
        return self._listing.tools

    @property
    def have_tools_expired(self) -> bool:
        return self._listing.has_expired

    async def renew_tools(self) -> None:
        await self._listing.renew()

    async def follow_tools(self, on_read: Callable[[], None]) -> None:
        """Keeps `tools` current, until it is cancelled."""
        await self._listing.follow(self._client, self._request, on_read)

    async def hold(self) -> NoReturn:
        """Waits until the session is lost, and raises `Disconnected`."""
        checking = asyncio.create_task(self._check_when_doubted())
        try:
            await self._lost.wait()
        finally:
            self._lost.set()
            checking.cancel()
        if self._in_flight:  # They are about to learn, each for itself, whether they ran.
            await asyncio.wait(self._in_flight, timeout=_SETTLE_TIMEOUT)
        if self._is_unresponsive:
            raise Unresponsive(self._why_lost)
        raise Disconnected(self._why_lost)

    async def closed(self) -> None:
        await self._lost.wait()

    async def check_alive(self) -> None:
        """Pings the server. If it is silent or has forgotten the session, that is lost, and this raises `NeverRan`.

        Some servers do one thing at a time, so the wait for an answer starts when the earlier requests have ended.
        """
        if self._in_flight:
            await asyncio.wait(self._in_flight)
        try:
            async with asyncio.timeout(PING_TIMEOUT), self._request(bounded=False):
                await self._ping()
        except TimeoutError:
            self._is_unresponsive = True
            raise self._lose(f"it did not answer a ping within {show_duration(PING_TIMEOUT)}") from None
        except Rejected:
            pass  # That too is an answer.

    def give_up(self, reason: str) -> None:
        """Ends the session so that a new one is opened, unless that would cut a request off."""
        if not self.is_busy:
            self._lose(reason)

    async def _ping(self) -> None:
        if self.protocol in MODERN_PROTOCOL_VERSIONS:  # They have no ping.
            await discover(self._client, self.protocol)
        else:
            await self._client.session.send_ping()

    async def _check_reachable(self) -> None:
        """A dying server or a gateway's 5xx would leave a call in doubt, so a ping goes first. Raises `Rejected`."""
        try:
            async with self._request():
                await self._ping()
        except RequestFailed as error:
            if error.busy or isinstance(error, Unanswered):
                busy = Busy(Trouble("busy", error.busy.trouble.retry_after if error.busy else 0), may_have_run=False)
                raise Rejected(f"the call was not sent, since a ping failed: {error}", busy) from error
        self._may_be_cut_off = False

    async def _check_when_doubted(self) -> None:
        """A server that lets a request time out may be frozen. Then only a new session, or a restart, helps."""
        while await self._is_doubted.wait():
            with suppress(NeverRan, Unanswered):
                await self.check_alive()
            self._is_doubted.clear()

    async def call(
        self, call: CallTool, meta: Json, ask: Asker, listener: Listener | None = None
    ) -> ToolOutput | NeedsInput:
        if self._may_be_cut_off:
            await self._check_reachable()
        announcements = self._listing.announcements
        async with self._request() as limit:
            with self._open_calls.during(ask, limit), self._progress(limit, listener) as token:
                result = await self._client.session.call_tool(
                    call.tool,
                    call.arguments,
                    meta=meta | token if token else meta,
                    input_responses=responses(call.answers),
                    request_state=call.state,
                    allow_input_required=True,
                )
            if isinstance(result, types.InputRequiredResult):
                return needs_input(result)
            if not (is_heavy := is_large(result.structured_content)):
                check_depth(result.structured_content)
        if self._listing.announcements != announcements:
            await self._listing.caught_up()
        try:
            return await content.of_large_call(result, self._beside) if is_heavy else content.of_call(result)
        except ValueError as error:
            raise Unanswered(describe(error)) from error

    async def read(self, uri: str, listener: Listener | None = None) -> ToolOutput:
        if self._may_be_cut_off:
            await self._check_reachable()
        async with self._request() as limit:
            with self._progress(limit, listener) as token:
                result = await self._client.read_resource(uri, meta=token or None)
        return content.of_resource(result)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> ToolOutput:
        async with self._request():
            result = await self._client.get_prompt(name, arguments)
        messages = [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in result.messages]
        return ToolOutput(as_text({"description": result.description, "messages": messages}))

    async def resources(self) -> list[Json]:
        """Those that have a fixed URI. A server with only templates need not have the method."""
        try:
            async with self._request():
                listed = await self._listing.pages(self._client.list_resources)
        except UnknownMethod:
            return []
        return _entries({each.uri: each for page in listed for each in page.resources})

    async def list_resources(self) -> ToolOutput:
        """The resources, and then the templates."""
        listing = await self.resources()
        try:
            async with self._request():
                listed = await self._listing.pages(self._client.list_resource_templates)
            listing += _entries({each.uri_template: each for page in listed for each in page.resource_templates})
        except UnknownMethod:
            pass
        except (Rejected, Unanswered) as error:
            if not listing:
                raise
            self._log.warn("mcp.templates_unread", error=str(error))
        return ToolOutput(as_text(listing))

    @asynccontextmanager
    async def subscription(self, uri: str, notify: Notify) -> AsyncIterator[Callable[[], Awaitable[object]]]:
        """Calls `notify` at each update. Yields a function that returns once they may have stopped."""
        async with AsyncExitStack() as stack:
            try:
                opening = self._subscriptions.open(self._client, uri, notify, self._request)
                ended = await stack.enter_async_context(opening)
            except Disconnected as error:  # A new session brings a new stream, but would cut these calls off.
                if self._in_flight:
                    raise
                raise self._lose(str(error)) from error
            yield ended

    @contextmanager
    def _progress(self, limit: Pausable, listener: Listener | None) -> Iterator[Json]:
        """Yields the `_meta` that asks for progress, if there is a listener. Each report renews the timeout.

        So whoever listens must have a deadline of its own.
        """
        if listener is None:
            yield {}
            return

        def hear(report: Report) -> None:
            limit.renew(self._timeout)
            listener(report)

        with self._tokens.issue(hear) as token:
            yield {"progress_token": token}

    @asynccontextmanager
    async def _request(self, *, bounded: bool = True) -> AsyncIterator[Pausable]:
        """Bounds a request, and sorts its failures by whether it ran."""
        if not self.is_open:
            raise NeverRan(self._why_lost)
        self._in_flight.add(done := asyncio.Future[None]())
        try:
            async with asyncio.timeout(self._timeout if bounded else None) as limit:
                yield Pausable(limit)
        except TimeoutError as error:
            self._is_doubted.set()
            raise Unanswered(f"it timed out after {show_duration(self._timeout)}") from error
        except NeverRan as error:
            raise self._lose(str(error)) from error
        except Unauthorised as error:
            if error.is_partial:
                raise Rejected(str(error)) from error
            if self._in_flight == {done}:
                raise self._lose(str(error)) from error
            raise NeverRan(str(error)) from error
        except SessionNotFoundError as error:
            raise self._lose("the server forgot the session") from error
        except MCPError as error:
            if never_connected(error):
                raise self._lose(describe(error)) from error
            raise self._noted(failure_of(error)) from error
        except RequestFailed as error:
            self._noted(error)
            raise
        except (ValueError, RuntimeError) as error:
            raise Unanswered(describe(error)) from error
        finally:
            self._in_flight.remove(done)
            done.set_result(None)

    def _noted(self, failure: RequestFailed) -> RequestFailed:
        if isinstance(failure, CutOff) or (failure.busy and failure.busy.may_have_run):
            self._may_be_cut_off = True
        return failure

    def _lose(self, reason: str) -> NeverRan:
        self._why_lost = reason
        self._lost.set()
        return NeverRan(reason)


async def discover(client: Client, protocol: str) -> Json:
    """Waits as long as its caller does. The SDK gives up after 10 s, with an error that would pass for an answer."""
    while True:
        with suppress(RequestTimeoutError):
            return await client.session.send_discover(protocol)


def _entries(by_uri: Mapping[str, types.Resource | types.ResourceTemplate]) -> list[Json]:
    return [each.model_dump(include=_LISTED, by_alias=True, exclude_none=True) for each in by_uri.values()]
