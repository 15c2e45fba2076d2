"""The client of one peer, on the SDK's. It connects only to the endpoint that the operator gave."""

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
from a2a.utils.errors import TaskNotFoundError

from agentd.base import tls
from agentd.base.effects import CallPeer
from agentd.base.outcomes import Done, Outcome, PeerTask, ToolOutput
from agentd.base.text import clip
from agentd.config.secrets import reveal
from agentd.listener.a2a.card import RUNS_ONCE
from agentd.listener.a2a.parts import joined, parts_of
from agentd.listener.a2a.peer_errors import TooLarge, cause_of, explained, is_passing, was_turned_away
from agentd.runtime.boot.reload import stamps_of
from agentd.runtime.settings.network import Peer
from agentd.telemetry.log import Log
from agentd.tools.surrogates import well_formed_body

LARGEST_ANSWER = 16 * 2**20
_TIMEOUT = httpx2.Timeout(60, connect=10)
_TRIES = 4
_PAGE, _MOST_PAGES = 50, 20
"""How much of a peer's list of tasks, which has the newest first, is searched for a message."""
_LONGEST_PAUSE = 10.0
_STATES: dict[int, Any] = {
    a2a.TaskState.TASK_STATE_COMPLETED: "completed",
    a2a.TaskState.TASK_STATE_FAILED: "failed",
    a2a.TaskState.TASK_STATE_CANCELED: "cancelled",
    a2a.TaskState.TASK_STATE_REJECTED: "refused",
    a2a.TaskState.TASK_STATE_INPUT_REQUIRED: "asking",
    a2a.TaskState.TASK_STATE_AUTH_REQUIRED: "asking",
}


class _Connection(NamedTuple):
    """A peer's card, and the SDK's clients for it."""

    client: Client
    streamer: Client
    card: a2a.AgentCard


class PeerClient:
    """Sends to one peer, and follows its tasks. Whatever it sends may be wrong, so each error becomes an outcome."""

    def __init__(self, peer: Peer, extra_ca: str | None, log: Log) -> None:
        self._peer = peer
        self._extra_ca = extra_ca
        self._log = log
        self._http: httpx2.AsyncClient | None = None
        self._clients = AsyncExitStack()
        self._stamps = stamps_of(filter(None, (peer.client_cert, peer.client_key)))
        self._connection: _Connection | None = None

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
                client, _, card = await self._connect()
                request.message.context_id = _context_for(effect, card)
                async with aclosing(client.send_message(request)) as answers:  # type: ignore[type-var]
                    answer = await anext(answers)
                return _task(answer.task) if answer.HasField("task") else _answer(answer.message)
            except Exception as error:
                trouble, self._connection = error, None
            is_lost = card is not None and not was_turned_away(trouble)
            may_have_arrived |= is_lost
            is_safe = not is_lost or effect.repeatable or (card is not None and _runs_once(card))
            if attempt == _TRIES or not (is_safe and is_passing(trouble)):
                break
            await self._pause(attempt, trouble)
        return ToolOutput(explained(trouble), error="unknown" if may_have_arrived else "refused")

    async def find(self, effect: CallPeer) -> Outcome:
        """The task that a message made. Failing that, whether it is safe to send the message again."""
        for attempt in range(1, _TRIES + 1):
            try:
                client, _, card = await self._connect()
                found = await _task_of_message(client, card, effect)
                return _task(found) if found else Done(_runs_once(card))
            except Exception as error:
                if not is_passing(error):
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
                client, streamer, card = await self._connect()
                if (task := await self._get(client, effect)).state != "working":
                    return task
                misses, refusals, polls = 0, 0, polls + 1
                if card.capabilities.streaming and await self._sees_news(streamer, effect) and polls < 100:
                    continue
                await asyncio.sleep(min(0.02 * 1.5 ** min(polls, 20), 2))
            except Exception as error:
                if isinstance(error, TaskNotFoundError):
                    return ToolOutput(explained(error), error="unknown")
                if not is_passing(error):
                    refusals += 1
                if refusals == _TRIES or isinstance(cause_of(error), TooLarge):
                    await self.cancel(effect)
                    return ToolOutput(explained(error), error="unknown")
                await self._pause(misses := misses + 1, error)

    async def cancel(self, effect: CallPeer) -> Outcome:
        for attempt in range(1, _TRIES + 1):
            try:
                return _task(await (await self._connect()).client.cancel_task(a2a.CancelTaskRequest(id=effect.task)))
            except Exception as error:
                trouble = error
            if attempt == _TRIES or not is_passing(trouble):
                break
            await self._pause(attempt, trouble)
        self._log.warn("peer.uncancelled", task=effect.task, error=explained(trouble))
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
        self._log.warn("peer.retry", error=explained(error), delay_ms=round(delay * 1000))
        await asyncio.sleep(delay)

    async def _connect(self) -> _Connection:
        self._renew_certificate()
        if self._connection is None:
            self._http = self._http or self._new_client()
            base = urlsplit(str(self._http.base_url))
            card = await A2ACardResolver(self._http, base.geturl()).get_agent_card()
            for interface in card.supported_interfaces:  # A card may name any host, and the token would go there.
                named = urlsplit(interface.url)
                interface.url = base._replace(path=named.path if named.path.strip("/") else base.path).geturl()
            bindings = ["JSONRPC", "HTTP+JSON"]
            config = ClientConfig(httpx_client=self._http, supported_protocol_bindings=bindings)
            client, streamer = (ClientFactory(replace(config, streaming=each)).create(card) for each in (False, True))
            self._connection = _Connection(client, streamer, card)
        return self._connection

    def _renew_certificate(self) -> None:
        """Calls in flight keep the old certificate, and so do new ones while the files are half replaced."""
        if (stamps := stamps_of(self._stamps)) != self._stamps:
            self._stamps = stamps
            with suppress(OSError):
                self._http, self._connection = self._new_client(), None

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
        raise TooLarge("it sent a compressed answer, which was not asked for")
    source: Any = response.stream

    async def bounded() -> AsyncIterator[bytes]:
        size = 0
        async for chunk in source:
            if (size := size + len(chunk)) > LARGEST_ANSWER:
                raise TooLarge("its answer is over the limit of 16 MiB")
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
