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
from google.protobuf.json_format import ParseDict

from agentd.a2a.card import RUNS_ONCE
from agentd.a2a.parts import joined, parts_of
from agentd.base import tls
from agentd.base.effects import CallPeer, Done, Failure, Outcome, PeerTask, ToolOutput
from agentd.base.errors import explain, innermost
from agentd.base.text import clip
from agentd.base.values import as_text
from agentd.runtime.network import Peer
from agentd.runtime.ports import ABANDONED
from agentd.runtime.reload import stamps_of
from agentd.runtime.setup import Configuration
from agentd.telemetry.log import Log

LARGEST_ANSWER = 16 * 2**20
_TIMEOUT = httpx2.Timeout(60, connect=10)
_SENDS = 4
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
    pass


class _Dialled(NamedTuple):
    client: Client
    streamer: Client
    card: a2a.AgentCard


class Peers:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._lines: dict[tuple[Peer, str | None], _Line] = {}
        self._farewells: set[asyncio.Task[None]] = set()

    async def call(self, effect: CallPeer, configuration: Configuration, seconds: float) -> Outcome:
        settings = configuration.settings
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

        if effect.op == "follow":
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
        ParseDict(_addressed(effect), request.message)
        request.message.parts.extend(each for part in effect.parts for each in _parts(part))
        self._log.info("peer.send", task=effect.task or None)
        may_have_arrived = False
        for attempt in range(1, _SENDS + 1):
            card = None
            try:
                client, _, card = await self._dial()
                async with aclosing(client.send_message(request)) as answers:  # type: ignore[type-var]
                    answer = await anext(answers)
                return _task(answer.task) if answer.HasField("task") else _answer(answer.message)
            except Exception as error:
                trouble, self._known = error, None
            is_lost = card is not None and not _was_turned_away(trouble)
            may_have_arrived |= is_lost
            is_safe = not is_lost or effect.repeatable or (card is not None and _runs_once(card))
            if attempt == _SENDS or not (is_safe and _is_passing(trouble)):
                break
            await self._pause(attempt, trouble)
        return ToolOutput(_explained(trouble), error="unknown" if may_have_arrived else "refused")

    async def find(self, effect: CallPeer) -> Outcome:
        """The task that a message made. Failing that, whether it is safe to send the message again."""
        address = _addressed(effect)
        for attempt in range(1, _SENDS + 1):
            try:
                client, _, card = await self._dial()
                if effect.task:
                    tasks = [await client.get_task(a2a.GetTaskRequest(id=effect.task))]
                    tasks = [
                        task for task in tasks if any(each.message_id == address["messageId"] for each in task.history)
                    ]
                else:
                    wanted = a2a.ListTasksRequest(context_id=address["contextId"], include_artifacts=True)
                    tasks = [
                        task for task in (await client.list_tasks(wanted)).tasks if task.context_id == wanted.context_id
                    ]
                return _task(tasks[0]) if tasks else Done(_runs_once(card))
            except Exception as error:
                if not _is_passing(error):
                    break
                await self._pause(attempt, error)
        return Done(False)

    async def follow(self, effect: CallPeer) -> Outcome:
        """Until the task asks or ends. An outage is waited out, since the task goes on."""
        misses = polls = 0
        while True:
            try:
                client, streamer, card = await self._dial()
                if (task := await self._get(client, effect)).state != "working":
                    return task
                misses, polls = 0, polls + 1
                if card.capabilities.streaming and await self._sees_news(streamer, effect) and polls < 100:
                    continue
                await asyncio.sleep(min(0.02 * 1.5 ** min(polls, 20), 2))
            except Exception as error:
                if isinstance(error, TaskNotFoundError) or not _is_passing(error):
                    return ToolOutput(_explained(error), error="unknown")
                await self._pause(misses := misses + 1, error)

    async def cancel(self, effect: CallPeer) -> Outcome:
        try:
            return _task(await (await self._dial()).client.cancel_task(a2a.CancelTaskRequest(id=effect.task)))
        except Exception as error:
            self._log.warn("peer.uncancelled", task=effect.task, error=_explained(error))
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
        http.headers["accept-encoding"] = "identity"
        self._clients.push_async_callback(http.aclose)
        return http


async def _bound(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") != "identity":
        raise _TooLarge("it sent a compressed answer, which was not asked for")
    source: Any = response.stream

    class Bounded(httpx2.AsyncByteStream):
        async def __aiter__(self) -> AsyncIterator[bytes]:
            size = 0
            async for chunk in source:
                if (size := size + len(chunk)) > LARGEST_ANSWER:
                    raise _TooLarge("its answer is over the limit of 16 MiB")
                yield chunk

        async def aclose(self) -> None:
            await source.aclose()

    response.stream = Bounded()


def _addressed(effect: CallPeer) -> dict[str, str]:
    """The same ids at every attempt. Each exchange is a conversation of its own, by which its task can be found."""

    def derived(name: str) -> str:
        return str(
            uuid.UUID(bytes=hashlib.sha256(f"{effect.idempotency_key}/{name}".encode()).digest()[:16], version=4)
        )

    place = {"taskId": effect.task} if effect.task else {"contextId": derived("context")}
    return {"messageId": derived(str(effect.replies)), "role": "ROLE_USER", **place}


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
    return isinstance(cause, httpx2.TransportError) and "CERTIFICATE" not in str(cause)


def _explained(error: Exception) -> str:
    if isinstance(cause := _cause(error), httpx2.HTTPStatusError):
        with suppress(ValueError, TypeError, KeyError, httpx2.StreamError):
            return f"HTTP {cause.response.status_code}: {clip(as_text(cause.response.json()['error']['message']), 500)}"
        return f"HTTP {cause.response.status_code}"
    return clip(explain(cause), 500)
