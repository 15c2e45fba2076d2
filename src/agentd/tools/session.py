"""One MCP session, on the official SDK. The SDK's types and errors go no further up than this module."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple, NoReturn

import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from agentd import __version__
from agentd.base.effects import CallTool, NeedsInput, Tool, ToolOutput
from agentd.base.errors import explain, innermost
from agentd.base.units import show_duration
from agentd.base.values import Json, as_text, check_depth
from agentd.telemetry.log import Log
from agentd.tools import content
from agentd.tools.credentials import Unauthorised
from agentd.tools.elicitation import Asker, OpenCalls, needs_input, responses
from agentd.tools.errors import Disconnected, NeverRan, Rejected, Unanswered
from agentd.tools.listing import Listing, pages
from agentd.tools.push import Push
from agentd.tools.subscriptions import Notify, Subscriptions, can_subscribe

_LONGEST_PROBE = 10.0
_SETTLE_TIMEOUT = 2.0


class Timeouts(NamedTuple):
    connect: float
    request: float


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
    ) -> None:
        self.protocol = client.protocol_version
        self.has_resources = client.server_capabilities.resources is not None
        self.can_subscribe = can_subscribe(client)
        self._client = client
        self._listing = listing
        self._timeout = timeout
        self._lost = lost
        self._open_calls = open_calls
        self._subscriptions = subscriptions
        self._why_lost = "the connection closed"
        self._in_flight: set[asyncio.Future[None]] = set()

    @property
    def is_open(self) -> bool:
        return not self._lost.is_set()

    @property
    def tools(self) -> list[Tool]:
        return self._listing.tools

    async def follow_tools(self, on_read: Callable[[], None]) -> None:
        """Keeps `tools` current, until it is cancelled."""
        await self._listing.follow(self._client, self._request, on_read)

    async def hold(self) -> NoReturn:
        """Waits until the session is lost, and raises `Disconnected`."""
        try:
            await self._lost.wait()
        finally:
            self._lost.set()
        if self._in_flight:  # They are about to learn, each for itself, whether they ran.
            await asyncio.wait(self._in_flight, timeout=_SETTLE_TIMEOUT)
        raise Disconnected(self._why_lost)

    async def closed(self) -> None:
        await self._lost.wait()

    async def call(self, call: CallTool, meta: Json, ask: Asker) -> ToolOutput | NeedsInput:
        announcements = self._listing.announcements
        async with self._request() as limit:
            with self._open_calls.during(ask, limit):
                result = await self._client.session.call_tool(
                    call.tool,
                    call.arguments,
                    meta=meta,
                    input_responses=responses(call.answers),
                    request_state=call.state,
                    allow_input_required=True,
                )
            if isinstance(result, types.InputRequiredResult):
                return needs_input(result)
            check_depth(result.structured_content)
        if self._listing.announcements != announcements:
            await self._listing.caught_up()
        return content.of_call(result)

    async def read(self, uri: str) -> ToolOutput:
        async with self._request():
            result = await self._client.read_resource(uri)
        return content.of_resource(result)

    async def list_resources(self) -> ToolOutput:
        async with self._request():
            listed = await pages(self._client.list_resources)
        fields = {"uri", "name", "description", "mime_type"}
        found = [resource for page in listed for resource in page.resources]
        listing = [each.model_dump(include=fields, by_alias=True, exclude_none=True) for each in found]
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

    @asynccontextmanager
    async def _request(self) -> AsyncIterator[asyncio.Timeout]:
        """Bounds a request, and sorts its failures by whether it ran."""
        if not self.is_open:
            raise NeverRan(self._why_lost)
        self._in_flight.add(done := asyncio.Future[None]())
        try:
            async with asyncio.timeout(self._timeout) as limit:
                yield limit
        except TimeoutError as error:
            raise Unanswered(f"it timed out after {show_duration(self._timeout)}") from error
        except NeverRan as error:
            raise self._lose(str(error)) from error
        except Unauthorised as error:
            if error.is_partial:
                raise Rejected(str(error)) from error
            raise (self._lose if self._in_flight == {done} else NeverRan)(str(error)) from error
        except SessionNotFoundError as error:
            raise self._lose("the server forgot the session") from error
        except MCPError as error:
            if _never_connected(error):
                raise self._lose(describe(error)) from error
            lost = error.code in (types.CONNECTION_CLOSED, types.PARSE_ERROR)
            raise (Unanswered if lost else Rejected)(describe(error)) from error
        except (ValueError, RuntimeError) as error:
            raise Unanswered(describe(error)) from error
        finally:
            self._in_flight.remove(done)
            done.set_result(None)

    def _lose(self, reason: str) -> NeverRan:
        self._why_lost = reason
        self._lost.set()
        return NeverRan(reason)


@asynccontextmanager
async def open_session(
    server: str, transport: Any, mode: str, timeouts: Timeouts, lost: asyncio.Event, push: Push, log: Log
) -> AsyncIterator[Session]:
    """Raises `TimeoutError` if the tools are not listed in time."""
    turned_away: Unauthorised | None = None

    async def tolerate(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """Keeps a probe that is ignored or turned away, or one bad tool, from costing the whole server."""
        nonlocal turned_away
        if message.method == "server/discover" and mode == "auto":
            try:
                return await asyncio.wait_for(call_next(message), min(timeouts.connect / 2, _LONGEST_PROBE))
            except (TimeoutError, Unauthorised) as error:
                turned_away = error if isinstance(error, Unauthorised) else None
                raise MCPError(types.REQUEST_TIMEOUT, "no answer to server/discover") from None
        try:
            result = await call_next(message)
        except MCPError:
            if turned_away and message.method == "initialize":  # It is a newer server, and wanted a login.
                raise turned_away from None
            raise
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            result["tools"] = [tool for tool in result["tools"] if listing.is_usable(tool)]
        return result

    async def hear(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            listing.announce()
        subscriptions.hear(message)

    open_calls, subscriptions, listing = OpenCalls(), Subscriptions(push), Listing(server, push, log)
    client = Client(
        transport,
        mode=mode,
        client_info=types.Implementation(name="agentd", version=__version__),
        validate_tool_results=False,  # The call has run by then: the model should see what it returned.
        middleware=[tolerate],
        cache=None,
        elicitation_callback=open_calls.elicit,
        elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
        message_handler=hear,
    )
    async with asyncio.timeout(timeouts.connect) as limit, client:
        if mode not in ("auto", "legacy"):  # Pinning skips the probe, which is what lists the capabilities.
            client.session.adopt(types.DiscoverResult.model_validate(await client.session.send_discover(mode)))
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            _number_afresh(client)
        await listing.read(client)
        limit.reschedule(None)
        try:
            yield Session(client, listing, timeouts.request, lost, open_calls, subscriptions)
        finally:
            subscriptions.close()


def _number_afresh(client: Client) -> None:
    """A call that goes on with answers must have a new id, and may go on in a later session or process.

    The SDK counts from 1 in each, and has no setting for that.
    """
    client.session._dispatcher._next_id = random.randrange(2**10, 2**30)  # type: ignore[attr-defined]


def describe(error: BaseException) -> str:
    error = innermost(error)
    unparsed = isinstance(error, MCPError) and error.code == types.PARSE_ERROR and "input_value" in error.message
    if unparsed or isinstance(error, ValidationError):  # Their text could quote half of a secret.
        return "the server's answer does not follow the protocol"
    if isinstance(error, MCPError) and isinstance(error.__cause__, httpx2.HTTPError):
        what = "cannot connect" if _never_connected(error) else "connection lost"
        return f"{what}: {explain(error.__cause__)}"
    return explain(error)


def is_hang_up(error: BaseException) -> bool:
    """Whether the server was reached, and closed the connection."""
    error = innermost(error)
    return isinstance(error, ConnectionClosedError) and not _never_connected(error)


def _never_connected(error: MCPError) -> bool:
    """Resuming a broken stream can fail to connect too, but only a POST carries a request."""
    cause = error.__cause__
    return (
        isinstance(error, ConnectionClosedError)
        and isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        and cause.request.method == "POST"
    )
