"""Opens an MCP session: the handshake, and what stands between the SDK and a server from then on."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import mcp_types as types
from mcp import Client, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentd.base.values import Json
from agentd.base.version import __version__
from agentd.telemetry.log import Log
from agentd.tools.elicitation import OpenCalls
from agentd.tools.large_results import Beside, claim
from agentd.tools.listing import Listing
from agentd.tools.mending import mended_result
from agentd.tools.progress import Report, Tokens
from agentd.tools.push import Push
from agentd.tools.sdk_private import number_requests_after
from agentd.tools.session import Session, discover
from agentd.tools.subscriptions import Subscriptions
from agentd.tools.unauthorised import Unauthorised

_LONGEST_PROBE = 10.0


class Timeouts(NamedTuple):
    connect: float
    request: float


@asynccontextmanager
async def open_session(
    server: str,
    transport: Any,
    mode: str,
    timeouts: Timeouts,
    lost: asyncio.Event,
    push: Push,
    log: Log,
    beside: Beside,
) -> AsyncIterator[Session]:
    """Raises `TimeoutError` if the tools are not listed in time."""
    turned_away: Unauthorised | None = None
    is_probing = mode == "auto"

    async def tolerate(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """Keeps a probe that is ignored or turned away, or one flaw in an answer, from costing all the rest."""
        nonlocal turned_away
        if message.method == "server/discover" and is_probing:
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
        result = claim(result) or result
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return listing.take_page(result)
        return mended_result(result) if message.method == "tools/call" else result

    async def hear(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            listing.announce()
        elif isinstance(message, types.ProgressNotification):
            said = message.params
            tokens.hear(said.progress_token, Report(said.progress, said.total, said.message))
        subscriptions.hear(message)

    open_calls, subscriptions, listing, tokens = OpenCalls(), Subscriptions(push), Listing(server, push, log), Tokens()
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
        is_probing = False
        if mode not in ("auto", "legacy"):  # Pinning skips the probe, which is what lists the capabilities.
            client.session.adopt(types.DiscoverResult.model_validate(await discover(client, mode)))
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            _number_afresh(client)
        await listing.read(client)
        limit.reschedule(None)
        try:
            yield Session(client, listing, timeouts.request, lost, open_calls, subscriptions, tokens, log, beside)
        finally:
            subscriptions.close()


def _number_afresh(client: Client) -> None:
    """Starts the ids of a session's requests at a random number, where the SDK would start each session at 1.

    A call that goes on with answers must have a new id, and may go on in a later session or process.
    """
    number_requests_after(client, random.randrange(2**10, 2**30))
