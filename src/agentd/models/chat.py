"""The `openai` dialect: one attempt at a streamed Chat Completions call."""

import secrets
import ssl
import string
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

import httpx2
import msgspec

from agentd.base import tls
from agentd.base.effects import Reply
from agentd.base.errors import explain
from agentd.base.messages import Assistant, Message, System, ToolCall, ToolResult, ToolSpec, Usage, User
from agentd.base.units import show_duration, show_size
from agentd.base.urls import is_loopback, show_url
from agentd.base.values import Json, parse_json
from agentd.base.wire import Endpoint
from agentd.models.assembly import Assembly
from agentd.models.errors import ModelError, from_body
from agentd.models.lenient import encodable, loads

CONNECT_TIMEOUT = 4.0
MAX_REPLY = 48 * 2**20
_BYTES_PER_TOKEN = 4


class ChatEndpoint:
    """Serves one transcript, which may only grow: each message is encoded once."""

    def __init__(self, endpoint: Endpoint, tls_ca: str | None, on_text: Callable[[str], None] | None = None) -> None:
        self._on_text = on_text
        self.name = show_url(endpoint.url)
        self._endpoint = endpoint
        self._model = endpoint.model
        self._encoded: list[msgspec.Raw] = []
        self._call_ids: set[str] = set()
        self._tls_ca = tls_ca

    def complete(self, transcript: Sequence[Message], tools: Sequence[ToolSpec]) -> Reply:
        try:
            if self._model is None:
                self._model = self._only_model()
            body = self._request(transcript, tools)
            with self._http.stream("POST", self._url("/chat/completions"), content=body) as response:
                assembly = _read(response, self._on_text)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise _connect_error(error) from error
        except httpx2.InvalidURL as error:
            raise ModelError("unusable", explain(error)) from error
        except httpx2.ReadTimeout as error:
            raise ModelError("transient", f"silent for {show_duration(self._endpoint.timeout)}") from error
        except httpx2.HTTPError as error:
            raise ModelError("transient", explain(error)) from error
        message, ending = assembly.finish(self._origin)
        message = msgspec.structs.replace(message, calls=tuple(map(self._with_unique_id, message.calls)))
        sizes = len(body), len(msgspec.json.encode(message))
        usage = assembly.usage or Usage(*(size // _BYTES_PER_TOKEN for size in sizes))
        return Reply(message, usage, ending, self._model)

    @cached_property
    def _http(self) -> httpx2.Client:
        endpoint = self._endpoint
        try:
            return httpx2.Client(
                headers={"content-type": "application/json", "accept-encoding": "identity", **endpoint.headers},
                timeout=httpx2.Timeout(endpoint.timeout, connect=CONNECT_TIMEOUT),
                verify=tls.context_for(endpoint.url, self._tls_ca),
                trust_env=not is_loopback(endpoint.url),
                event_hooks={"response": [_bound]},
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ModelError("unusable", f"check the proxy and certificate settings: {explain(error)}") from error

    @property
    def _origin(self) -> str:
        return f"{self.name} {self._model}"

    def _url(self, route: str) -> str:
        parts = urlsplit(self._endpoint.url)
        return parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions") + route).geturl()

    def _only_model(self) -> str:
        response = self._http.get(self._url("/models"))
        match _decode(response):
            case {"data": [{"id": str(model)}]} if response.is_success:
                return str(encodable(model))
        if response.status_code in (429, 502, 503, 504):  # It may list its model once it is ready.
            raise _error(response)
        return ""

    def _request(self, transcript: Sequence[Message], tools: Sequence[ToolSpec]) -> bytes:
        for message in transcript[len(self._encoded) :]:
            self._encoded.append(msgspec.Raw(msgspec.json.encode(self._encode(message))))
        params = self._endpoint.params
        request = {
            "model": self._model or None,
            "messages": self._encoded,
            "tools": [_encode_tool(tool) for tool in tools] or None,
            "stream": True,
            "stream_options": {"include_usage": True} if params.get("stream", True) else None,
            **params,
        }
        return msgspec.json.encode({key: value for key, value in request.items() if value is not None})

    def _encode(self, message: Message) -> Json:
        match message:
            case System(text):
                return {"role": "system", "content": text}
            case User(text):
                return {"role": "user", "content": text}
            case ToolResult(call_id, text, is_error):
                return {"role": "tool", "tool_call_id": call_id, "content": "Error: " * is_error + text}
            case Assistant(text, calls, extra, origin):
                ours = origin == self._origin
                self._call_ids.update(call.id for call in calls)
                encoded = {"role": "assistant", "content": text, **(extra if ours else {})}
                if calls:
                    encoded |= {"content": text or None, "tool_calls": [_encode_call(c, ours) for c in calls]}
                return encoded

    def _with_unique_id(self, call: ToolCall) -> ToolCall:
        if not call.id or call.id in self._call_ids:
            # Nine letters and digits: the one form that every provider takes.
            minted = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
            call = msgspec.structs.replace(call, id=minted)
        self._call_ids.add(call.id)
        return call


def _encode_tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _encode_call(call: ToolCall, with_extra: bool) -> Json:
    arguments = "{}"  # Some servers parse past calls, and one broken call would fail every later request.
    with suppress(ValueError):
        if isinstance(parse_json(call.arguments), dict):
            arguments = call.arguments
    function = {"name": call.name or "unnamed", "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **(call.extra if with_extra else {})}


def _read(response: httpx2.Response, on_text: Callable[[str], None] | None = None) -> Assembly:
    if not response.is_success:
        raise _error(response)
    assembly = Assembly(on_text)
    if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
        assembly.add(_decode(response))
        return assembly
    events = iter(httpx2.EventSource(response, max_event_size=MAX_REPLY))
    for event in events:
        if event.event == "error":
            raise from_body(loads(event.data))
        if event.data.strip() == "[DONE]":
            break
        if event.data:
            assembly.add(loads(event.data))
    # Reading on to the end keeps the connection for the next call, but only a framed body is sure to end.
    if "transfer-encoding" in response.headers or "content-length" in response.headers:
        with suppress(httpx2.HTTPError):
            deque(events, maxlen=0)
    return assembly


def _connect_error(error: Exception) -> ModelError:
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "If it comes from a private authority, pass --tls-ca."
            return ModelError("unusable", f"its certificate is not trusted ({cause.verify_message}). {advice}")
    return ModelError("unreachable", f"cannot connect: {explain(error)}")


def _error(response: httpx2.Response) -> ModelError:
    body = f"redirected to {show_url(response.headers['location'])}" if response.has_redirect_location else None
    return from_body(body or _decode(response), response.status_code, response.headers.get("retry-after"))


def _decode(response: httpx2.Response) -> Json:
    return loads(response.read().decode(errors="replace"))


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            size += len(chunk)
            if size > MAX_REPLY:
                raise ModelError("unusable", f"the reply is over the limit of {show_size(MAX_REPLY)}")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Bounded(response.stream)
