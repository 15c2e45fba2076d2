"""HTTP to one endpoint. Whatever goes wrong is a `ModelError`."""

import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

import httpx2

from agentd.base import tls
from agentd.base.errors import explain
from agentd.base.identity import Credential
from agentd.base.units import show_duration, show_size
from agentd.base.urls import is_loopback, show_url
from agentd.base.values import Json
from agentd.base.wire import Endpoint
from agentd.models import event_stream
from agentd.models.connections import Connections
from agentd.models.dialect import Answer, Dialect, OnText
from agentd.models.errors import ModelError, from_body
from agentd.models.lenient import loads
from agentd.models.signing import with_credential

CONNECT_TIMEOUT = 4.0
MAX_REPLY = 48 * 2**20
_KEEP_ALIVES = "ping", "keepalive"


class Transport:
    def __init__(self, endpoint: Endpoint, tls_ca: str | None, connections: Connections) -> None:
        self.credential: Credential | None = None
        self._endpoint = endpoint
        self._tls_ca = tls_ca
        self._connections = connections
        self._key = endpoint.url, endpoint.timeout, *endpoint.headers.items()
        """All that a client is made from."""

    def get(self, route: str, timeout: float) -> Json:
        with _failures(timeout), self._connections.client(self._key, self._new_client) as http:
            url, patience = _url(self._endpoint.url, route), httpx2.Timeout(timeout, connect=CONNECT_TIMEOUT)
            response = http.get(url, timeout=patience, auth=self._auth)
            if not response.is_success:
                raise _error(response)
            return _decode(response)

    def post(
        self,
        dialect: Dialect,
        body: bytes,
        on_text: OnText,
        watch: Callable[[Json], None] | None = None,
        route: str = "",
    ) -> Answer:
        """`watch` is shown each event of the reply. `route` takes the place of the dialect's own."""
        with (
            _failures(self._endpoint.timeout),
            self._connections.client(self._key, self._new_client) as http,
            http.stream("POST", _url(self._endpoint.url, route or dialect.ROUTE), content=body, auth=self._auth) as got,
        ):
            assert isinstance(got.stream, httpx2.SyncByteStream)
            got.stream = watched = _Watched(got.stream, self._endpoint.timeout)
            return read(got, dialect, on_text, watched.note_progress, watch)

    @property
    def _auth(self) -> Any:
        return partial(with_credential, self.credential) if self.credential else httpx2.USE_CLIENT_DEFAULT

    def _new_client(self) -> httpx2.Client:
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


@lru_cache
def _url(base: str, route: str) -> httpx2.URL:
    parts = urlsplit(base)
    return httpx2.URL(parts._replace(path=parts.path + route).geturl())


def read(
    response: httpx2.Response,
    dialect: Dialect,
    on_text: OnText,
    on_event: Callable[[], None],
    watch: Callable[[Json], None] | None = None,
) -> Answer:
    if not response.is_success:
        raise _error(response)
    events: Iterator[Any]
    if (media_type := response.headers.get("content-type", "").lower()).startswith("text/event-stream"):
        events = iter(httpx2.EventSource(response, max_event_size=MAX_REPLY))
        payloads = _payloads(events, on_event)
    elif media_type.startswith(event_stream.MEDIA_TYPE):
        payloads = event_stream.events_in(events := response.iter_bytes(), on_event)
    else:
        return assemble(dialect, [_decode(response)], on_text, watch)
    answer = assemble(dialect, payloads, on_text, watch)
    if _is_reusable(response.headers):  # Only reading on to the end keeps the connection for the next call.
        with suppress(httpx2.HTTPError, ModelError):
            deque(events, maxlen=0)
    return answer


def assemble(
    dialect: Dialect, events: Iterable[Json], on_text: OnText, watch: Callable[[Json], None] | None = None
) -> Answer:
    assembly = dialect.assembly(on_text)
    try:
        for event in events:
            if watch:
                watch(event)
            assembly.add(event)
            if assembly.is_over:
                break
        return assembly.finish()
    except (AttributeError, TypeError, KeyError) as error:
        raise ModelError("garbled", f"the reply is not in the {dialect.NAME} format") from error


def _is_reusable(headers: httpx2.Headers) -> bool:
    """Only a framed body is sure to end. llama.cpp offers to keep the connection, but hangs up after a stream."""
    return ("transfer-encoding" in headers or "content-length" in headers) and headers.get("server") != "llama.cpp"


def _payloads(events: Iterator[httpx2.ServerSentEvent], on_event: Callable[[], None]) -> Iterator[Json]:
    for event in events:
        if event.event == "error":
            raise from_body(loads(event.data))
        if event.data.strip() == "[DONE]":
            return
        if not event.data or event.event in _KEEP_ALIVES:
            continue
        payload = loads(event.data)
        if not (isinstance(payload, dict) and payload.get("type") in _KEEP_ALIVES):
            on_event()
            yield payload


@contextmanager
def _failures(timeout: float) -> Iterator[None]:
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise _connect_error(error) from error
    except httpx2.InvalidURL as error:
        raise ModelError("unusable", explain(error)) from error
    except httpx2.ReadTimeout as error:
        raise ModelError("transient", f"silent for {show_duration(timeout)}") from error
    except httpx2.HTTPError as error:
        raise ModelError("transient", explain(error)) from error


def _connect_error(error: Exception) -> ModelError:
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            advice = "If it comes from a private authority, pass --tls-ca."
            return ModelError("unusable", f"its certificate is not trusted ({cause.verify_message}). {advice}")
    return ModelError("unreachable", f"cannot connect: {explain(error)}")


def _error(response: httpx2.Response) -> ModelError:
    body = f"redirected to {show_url(response.headers['location'])}" if response.has_redirect_location else None
    error = from_body(body or _decode(response), response.status_code, response.headers)
    error.status = response.status_code
    return error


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


class _Watched(httpx2.SyncByteStream):
    """A body that must make progress. Gateways keep a connection alive with comments, pings and blank lines."""

    def __init__(self, stream: httpx2.SyncByteStream, timeout: float) -> None:
        self._stream = stream
        self._timeout = timeout
        self.note_progress()

    def note_progress(self) -> None:
        self._give_up_at = time.monotonic() + self._timeout

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            yield chunk
            if time.monotonic() > self._give_up_at:
                raise ModelError("transient", f"sent nothing of its reply for {show_duration(self._timeout)}")

    def close(self) -> None:
        self._stream.close()


def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Bounded(response.stream)
