"""Calls to other agents, through the SDK's client. Only the endpoint that the operator gave is ever dialled."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
from a2a import types as a2a
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.client.errors import A2AClientError
from a2a.utils.errors import A2AError, InternalError, TaskNotFoundError

from agentd.base import tls
from agentd.base.authorized import Authorized
from agentd.base.effects import CallPeer
from agentd.base.errors import explain, innermost
from agentd.base.outcomes import Done, Failure, Outcome, PeerTask, ToolOutput
from agentd.base.text import clip
from agentd.base.values import as_text
from agentd.config.secrets import reveal
from agentd.listener.a2a.card import RUNS_ONCE
from agentd.listener.a2a.parts import joined, parts_of
from agentd.runtime.boot.reload import stamps_of
from agentd.runtime.boot.setup import Configuration
from agentd.runtime.control.ports import ABANDONED
from agentd.runtime.settings.network import Peer
from agentd.telemetry.log import Log
from agentd.tools.surrogates import well_formed_body

LARGEST_ANSWER = 16 * 2**20
_TIMEOUT = httpx2.Timeout(60, connect=10)
_TRIES = 4
_PAGE, _MOST_PAGES = 50, 20
"""How much of a peer's list of tasks, which has the newest first, is searched for a message."""
_LONGEST_PAUSE = 10.0
_FAREWELL = 3.0
_STATES: dict[int, Any] = {
    a2a.TaskState.TASK_STATE_COMPLETED: "completed",
    a2a.TaskState.TASK_STATE_FAILED: "failed",
    a2a.TaskState.TASK_STATE_CANCELED: "cancelled",
    a2a.TaskState.TASK_STATE_REJECTED: "refused",
    a2a.TaskState.TASK_STATE_INPUT_REQUIRED: "asking",
    a2a.TaskState.TASK_STATE_AUTH_REQUIRED: "asking",
}


class _TooLarge(Exception):
    """A peer's answer is over the limit."""


class _Dialled(NamedTuple):
    """A peer's card, and the SDK's clients for it."""

    client: Client
    streamer: Client
    card: a2a.AgentCard


class Peers:
    """The other agents that runs may call."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lines: dict[tuple[Peer, str | None], _Line] = {}
        self._farewells: set[asyncio.Task[None]] = set()

    async def call(self, authorized: Authorized[CallPeer], configuration: Configuration, seconds: float) -> Outcome:
        effect, settings = authorized.effect, configuration.settings
        if (peer := next((each for each in settings.a2a.peers if each.name == effect.peer), None)) is None:
            return ToolOutput(f"the settings no longer have a peer named {effect.peer}", error="refused")
        if (line := self._lines.get((peer, settings.tls_ca))) is None:
            line = self._lines[peer, settings.tls_ca] = _Line(peer, settings.tls_ca, self._log.bind(peer=peer.name))
        try:
            async with asyncio.timeout(seconds):
                return await {"send": line.send, "find": line.find, "follow": line.follow, "cancel": line.cancel}[
                    effect.op
                ](effect)
        except TimeoutError:
            self._give_up(line, effect)
            return Failure("deadline", f"the deadline passed during a call to the peer {peer.name}")
        except asyncio.CancelledError as cancellation:
            if cancellation.args == (ABANDONED,):
                self._give_up(line, effect)
            raise

    async def aclose(self) -> None:
        if self._farewells:
            for task in (await asyncio.wait(self._farewells, timeout=_FAREWELL))[1]:
                task.cancel()
        for line in self._lines.values():
            await line.aclose()

    def _give_up(self, line: "_Line", effect: CallPeer) -> None:
        async def farewell() -> None:
            await line.cancel(effect)

        if effect.task and effect.op != "cancel":
            self._farewells.add(task := asyncio.create_task(farewell()))
            task.add_done_callback(self._farewells.discard)


class _Line:
    """The way to one peer. Whatever a peer sends may be wrong, so no error from there may reach the supervisor."""

    def __init__(self, peer: Peer, extra_ca: str | None, log: Log) -> None:
        self._peer = peer
        self._extra_ca = extra_ca
        self._log = log
        self._http: httpx2.AsyncClient | None = None
        self._clients = AsyncExitStack()
        self._stamps = stamps_of(filter(None, (peer.client_cert, peer.client_key)))
        self._known: _Dialled | None = None

    async def send(self, effect: CallPeer) -> Outcome:
        """It is sent again only if it is sure not to have arrived, or if the peer would not run it twice."""
        request = a2a.SendMessageRequest(configuration=a2a.SendMessageConfiguration(return_immediately=True))
        request.message.message_id, request.message.task_id = _message_id(effect), effect.task
        request.message.role = a2a.Role.ROLE_USER
        request.message.parts.extend(each for part in effect.parts for each in _parts(part))
        self._log.info("peer.send", task=effect.task or None)
        may_have_arrived = False
        for attempt in range(1, _TRIES + 1):
            card = None
            try:
                client, _, card = await self._dial()
                request.message.context_id = _context_for(effect, card)
                async with aclosing(client.send_message(request)) as answers:  # type: ignore[type-var]
                    answer = await anext(answers)
                return _task(answer.task) if answer.HasField("task") else _answer(answer.message)
            except Exception as error:
                trouble, self._known = error, None
            is_lost = card is not None and not _was_turned_away(trouble)
            may_have_arrived |= is_lost
            is_safe = not is_lost or effect.repeatable or (card is not None and _runs_once(card))
            if attempt == _TRIES or not (is_safe and _is_passing(trouble)):
                break
            await self._pause(attempt, trouble)
        return ToolOutput(_explained(trouble), error="unknown" if may_have_arrived else "refused")

    async def find(self, effect: CallPeer) -> Outcome:
        """The task that a message made. Failing that, whether it is safe to send the message again."""
        for attempt in range(1, _TRIES + 1):
            try:
                client, _, card = await self._dial()
                found = await _task_of_message(client, card, effect)
                return _task(found) if found else Done(_runs_once(card))
            except Exception as error:
                if not _is_passing(error):
                    break
                await self._pause(attempt, error)
        return Done(False)

    async def follow(self, effect: CallPeer) -> Outcome:
        """Until the task asks or ends. An outage is waited out, since the task goes on.

        Any other error gets a few tries. A task that cannot be followed is then cancelled, or it would run on unseen.
        """
        misses = refusals = polls = 0
        while True:
            try:
                client, streamer, card = await self._dial()
                if (task := await self._get(client, effect)).state != "working":
                    return task
                misses, refusals, polls = 0, 0, polls + 1
                if card.capabilities.streaming and await self._sees_news(streamer, effect) and polls < 100:
                    continue
                await asyncio.sleep(min(0.02 * 1.5 ** min(polls, 20), 2))
            except Exception as error:
                if isinstance(error, TaskNotFoundError):
                    return ToolOutput(_explained(error), error="unknown")
                if not _is_passing(error):
                    refusals += 1
                if refusals == _TRIES or isinstance(_cause(error), _TooLarge):
                    await self.cancel(effect)
                    return ToolOutput(_explained(error), error="unknown")
                await self._pause(misses := misses + 1, error)

    async def cancel(self, effect: CallPeer) -> Outcome:
        for attempt in range(1, _TRIES + 1):
            try:
                return _task(await (await self._dial()).client.cancel_task(a2a.CancelTaskRequest(id=effect.task)))
            except Exception as error:
                trouble = error
            if attempt == _TRIES or not _is_passing(trouble):
                break
            await self._pause(attempt, trouble)
        self._log.warn("peer.uncancelled", task=effect.task, error=_explained(trouble))
        return Done(False)

    async def aclose(self) -> None:
        await self._clients.aclose()

    async def _get(self, client: Client, effect: CallPeer) -> PeerTask:
        return _task(await client.get_task(a2a.GetTaskRequest(id=effect.task, history_length=0)))

    async def _sees_news(self, client: Client, effect: CallPeer) -> bool:
        """The stream only says when to look again, so one that is cut or refused costs nothing."""
        with suppress(Exception):
            async with aclosing(client.subscribe(a2a.SubscribeToTaskRequest(id=effect.task))) as events:  # type: ignore[type-var]
                async for event in events:
                    if _state(event.task.status if event.HasField("task") else event.status_update.status) != "working":
                        return True
        return False

    async def _pause(self, attempt: int, error: Exception) -> None:
        delay = min(0.25 * 2 ** min(attempt - 1, 10), _LONGEST_PAUSE)
        self._log.warn("peer.retry", error=_explained(error), delay_ms=round(delay * 1000))
        await asyncio.sleep(delay)

    async def _dial(self) -> _Dialled:
        self._renew()
        if self._known is None:
            self._http = self._http or self._new_client()
            base = urlsplit(str(self._http.base_url))
            card = await A2ACardResolver(self._http, base.geturl()).get_agent_card()
            for interface in card.supported_interfaces:  # A card may name any host, and the token would go there.
                named = urlsplit(interface.url)
                interface.url = base._replace(path=named.path if named.path.strip("/") else base.path).geturl()
            bindings = ["JSONRPC", "HTTP+JSON"]
            config = ClientConfig(httpx_client=self._http, supported_protocol_bindings=bindings)
            client, streamer = (ClientFactory(replace(config, streaming=each)).create(card) for each in (False, True))
            self._known = _Dialled(client, streamer, card)
        return self._known

    def _renew(self) -> None:
        """Calls in flight keep the old certificate, and so do new ones while the files are half replaced."""
        if (stamps := stamps_of(self._stamps)) != self._stamps:
            self._stamps = stamps
            with suppress(OSError):
                self._http, self._known = self._new_client(), None

    def _new_client(self) -> httpx2.AsyncClient:
        peer = self._peer
        token = peer.bearer.value if peer.bearer else None
        http = tls.async_client(peer.endpoint.value, token, self._extra_ca, peer.client_cert, peer.client_key)
        http.timeout, http.event_hooks = _TIMEOUT, {"response": [_bound]}
        http.headers.update(reveal(peer.headers))
        http.headers["accept-encoding"] = "identity"
        self._clients.push_async_callback(http.aclose)
        return http


async def _bound(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise _TooLarge("it sent a compressed answer, which was not asked for")
    source: Any = response.stream

    async def bounded() -> AsyncIterator[bytes]:
        size = 0
        async for chunk in source:
            if (size := size + len(chunk)) > LARGEST_ANSWER:
                raise _TooLarge("its answer is over the limit of 16 MiB")
            yield chunk

    class Body(httpx2.AsyncByteStream):
        def __aiter__(self) -> AsyncIterator[bytes]:
            return well_formed_body(bounded(), LARGEST_ANSWER)

        async def aclose(self) -> None:
            await source.aclose()

    response.stream = Body()


def _derived_id(effect: CallPeer, name: str) -> str:
    """The same at every attempt."""
    return str(uuid.UUID(bytes=hashlib.sha256(f"{effect.idempotency_key}/{name}".encode()).digest()[:16], version=4))


def _message_id(effect: CallPeer) -> str:
    return _derived_id(effect, str(effect.replies))


def _context_for(effect: CallPeer, card: a2a.AgentCard) -> str:
    """A peer may refuse a `contextId` that it did not make. Only agentd is known to take one."""
    if effect.context:
        return effect.context
    return _derived_id(effect, "context") if _runs_once(card) and not effect.task else ""


async def _task_of_message(client: Client, card: a2a.AgentCard, effect: CallPeer) -> a2a.Task | None:
    """The task that has the message in its history, or that is in the context which we named for it."""
    message, context = _message_id(effect), _derived_id(effect, "context")

    def has_message(task: a2a.Task) -> bool:
        return any(each.message_id == message for each in task.history)

    if effect.task:
        task = await client.get_task(a2a.GetTaskRequest(id=effect.task))
        return task if has_message(task) else None
    wanted = a2a.ListTasksRequest(context_id=_context_for(effect, card), page_size=_PAGE)
    for _ in range(_MOST_PAGES):
        page = await client.list_tasks(wanted)
        for task in page.tasks:
            if has_message(task) or task.context_id == context:
                return await client.get_task(a2a.GetTaskRequest(id=task.id, history_length=0))
        if page.next_page_token in ("", wanted.page_token):
            break
        wanted.page_token = page.next_page_token
    return None


def _parts(part: Any) -> list[a2a.Part]:
    return parts_of(part["text"] if "text" in part else part["data"])


def _runs_once(card: a2a.AgentCard) -> bool:
    return any(each.uri == RUNS_ONCE for each in card.capabilities.extensions)


def _state(status: a2a.TaskStatus) -> Any:
    """An approval is for the peer's own operator to decide, so we go on waiting."""
    for part in status.message.parts:
        match joined([part]):
            case {"agentd": {"request": {"tool": str()}}}:
                return "working"
    return _STATES.get(status.state, "working")


def _task(task: a2a.Task) -> PeerTask:
    said = "\n".join(part.text for part in task.status.message.parts if part.text)
    outputs = [joined(artifact.parts) for artifact in task.artifacts]
    if len(outputs) > 1 and all(isinstance(each, str) for each in outputs):
        outputs = ["\n\n".join(outputs)]
    if not outputs and _state(task.status) == "completed":
        return PeerTask(task.id, "completed", joined(task.status.message.parts))
    return PeerTask(
        task.id, _state(task.status), outputs[0] if len(outputs) == 1 else outputs or None, clip(said, 10_000)
    )


def _answer(message: a2a.Message) -> PeerTask:
    return PeerTask("", "completed", joined(message.parts))


def _cause(error: BaseException) -> BaseException:
    while (error := innermost(error)).__cause__ and isinstance(error, A2AError):
        error = error.__cause__
    return error


def _was_turned_away(error: Exception) -> bool:
    """Whether the peer is sure not to have acted."""
    match cause := _cause(error):
        case httpx2.HTTPStatusError():
            return cause.response.status_code < 500 or cause.response.status_code == 503
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return True
    return isinstance(cause, A2AError) and not isinstance(cause, InternalError | A2AClientError)


def _is_passing(error: Exception) -> bool:
    if isinstance(cause := _cause(error), httpx2.HTTPStatusError):
        return cause.response.status_code in (408, 429, 500, 502, 503, 504)
    if isinstance(cause, InternalError):  # JSON-RPC's -32603, which is HTTP's 500.
        return True
    return isinstance(cause, httpx2.TransportError) and "CERTIFICATE" not in str(cause)


def _explained(error: Exception) -> str:
    if isinstance(cause := _cause(error), httpx2.HTTPStatusError):
        with suppress(ValueError, TypeError, KeyError, httpx2.StreamError):
            return f"HTTP {cause.response.status_code}: {clip(as_text(cause.response.json()['error']['message']), 500)}"
        return f"HTTP {cause.response.status_code}"
    return clip(explain(cause), 500)
