"""Sending an `http` step's request: secrets go in at the last moment, and each hop's address is checked."""

import asyncio
import hmac
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

from agentd.base.authorized import Authorized
from agentd.base.effects import Sealed, SendHttp
from agentd.base.errors import explain
from agentd.base.outcomes import ToolOutput
from agentd.base.text import well_formed
from agentd.base.urls import is_loopback, is_public
from agentd.base.values import as_text
from agentd.base.version import __version__
from agentd.telemetry.log import Log

if TYPE_CHECKING:
    import httpx2

MAX_BODY = 16 * 2**20
SILENCE = 60.0
_MOST_REDIRECTS = 5
_NOT_CREDENTIALS = "user-agent", "accept", "content-type", "idempotency-key"
"""The only headers that follow a redirect to another origin."""


class _Unsent(Exception):
    """The request cannot be sent."""


@dataclass(frozen=True)
class HttpSender:
    """Sends the requests of `http` steps, and follows their redirects."""

    secrets: Mapping[str, str]
    """Values by reference, for the references that the settings hold."""
    tls_ca: str | None

    async def send(self, authorized: Authorized[SendHttp], log: Log) -> ToolOutput:
        import httpx2

        effect = authorized.effect
        began, sent = time.monotonic(), False
        try:
            if marker := log.redactor.marker_in(as_text(effect)):
                raise _Unsent(f"it holds {marker}, which stands for a secret")
            request = self._request(effect)
            for _ in range(_MOST_REDIRECTS + 1):
                response, body = await self._exchange(request, effect.allow_private)
                sent = True
                if not response.has_redirect_location:
                    break
                request = _redirected(request, response)
            else:
                raise _Unsent(f"it was redirected more than {_MOST_REDIRECTS} times")
            text = well_formed(body.decode(response.encoding or "utf-8", "replace"))
        except (_Unsent, httpx2.InvalidURL, httpx2.ConnectError, httpx2.ConnectTimeout, ValueError) as error:
            return ToolOutput(explain(error), error="unknown" if sent else "refused")
        except (httpx2.HTTPError, LookupError) as error:
            return ToolOutput(explain(error), error="unknown")
        elapsed = round((time.monotonic() - began) * 1000)
        log.info(
            "http.result", method=effect.method, host=request.url.host, status=response.status_code, duration_ms=elapsed
        )
        return ToolOutput(text, {"status": response.status_code, "headers": dict(response.headers)})

    def _request(self, effect: SendHttp) -> "httpx2.Request":
        import httpx2

        headers = {"user-agent": f"agentd/{__version__}", "accept": "*/*"}
        if effect.method not in ("GET", "HEAD", "OPTIONS"):
            headers["idempotency-key"] = effect.idempotency_key.encode("ascii", "backslashreplace").decode()
        for name, value in effect.headers.items():
            headers[name] = text = self._open(value).strip()
            if not (text.isascii() and text.isprintable()):
                raise _Unsent(f"the header {name} must be printable ASCII on one line")
        if signature := effect.signature:
            digest = hmac.digest(self._open(signature.secret).encode(), (effect.body or "").encode(), "sha256")
            headers[signature.header] = signature.prefix + digest.hex()
        headers.pop("content-length", None)  # The body decides it.
        url = httpx2.URL(self._open(effect.url))
        if added := urlencode({name: self._open(value) for name, value in effect.query.items()}, quote_via=quote):
            url = url.copy_with(query=b"&".join(filter(None, [url.query, added.encode()])))  # Its own may be signed.
        return httpx2.Request(effect.method, url, headers=headers, content=effect.body)

    def _open(self, sealed: Sealed) -> str:
        try:
            return "".join(part if isinstance(part, str) else self.secrets[part.reference] for part in sealed)
        except KeyError as error:
            raise _Unsent(f"the settings no longer hold {error.args[0]}") from None

    async def _exchange(self, request: "httpx2.Request", allow_private: bool) -> tuple["httpx2.Response", bytearray]:
        import httpx2

        url = request.url
        if url.scheme not in ("http", "https") or not url.host or not (url.port is None or 0 < url.port < 2**16):
            raise _Unsent("its URL must be an http:// or https:// one")
        addresses = [] if allow_private else await _public_addresses(url.raw_host.decode())
        if (proxied := _is_proxied(str(url))) or allow_private:
            return await self._transfer(request, proxied)
        for address in addresses[:-1]:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._transfer(_pinned(request, address), proxied)
        return await self._transfer(_pinned(request, addresses[-1]), proxied)

    async def _transfer(self, request: "httpx2.Request", proxied: bool) -> tuple["httpx2.Response", bytearray]:
        import httpx2

        request.extensions["timeout"] = httpx2.Timeout(SILENCE, connect=10).as_dict()
        async with new_client(self.tls_ca, str(request.url), trust_env=proxied) as client:
            response, body = await client.send(request, stream=True), bytearray()
            try:
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_BODY:
                        raise httpx2.ReadError("the response is over the limit of 16 MiB")
            finally:
                await response.aclose()
        return response, body


def new_client(tls_ca: str | None, only_url: str = "", **options: Any) -> "httpx2.AsyncClient":
    """Raises `ValueError` if the environment names a proxy or certificates that cannot be used."""
    import httpx2

    from agentd.base import tls

    try:
        return httpx2.AsyncClient(verify=tls.context_for(only_url, tls_ca), **options)
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        raise ValueError(f"check the proxy and certificate settings: {explain(error)}") from None


def _pinned(request: "httpx2.Request", address: str) -> "httpx2.Request":
    """Dials the very address that was checked: a second lookup could give another."""
    import httpx2

    url, name = request.url.copy_with(host=address), {"sni_hostname": request.url.raw_host.decode()}
    return httpx2.Request(request.method, url, headers=request.headers, content=request.content, extensions=name)


def _redirected(request: "httpx2.Request", response: "httpx2.Response") -> "httpx2.Request":
    import httpx2

    url = request.url.join(response.headers["location"])
    if request.url.scheme == "https" and url.scheme != "https":
        raise _Unsent("it was redirected from https:// to something less")
    status, method = response.status_code, request.method
    becomes_get = (status == 303 and method != "HEAD") or (status in (301, 302) and method == "POST")
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    if (url.scheme, url.netloc) != (request.url.scheme, request.url.netloc):
        headers = {name: value for name, value in headers.items() if name in _NOT_CREDENTIALS}
    if becomes_get:
        return httpx2.Request("GET", url, headers=headers)
    return httpx2.Request(method, url, headers=headers, content=request.content)


def _is_proxied(url: str) -> bool:
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    return bool({parts.scheme, "all"} & proxies.keys()) and not (is_loopback(url) or proxy_bypass(parts.netloc))


async def _public_addresses(host: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise _Unsent(f"cannot resolve {host}: {error.strerror}") from None
    addresses = [str(entry[4][0]) for entry in found]
    for address in addresses:
        if not is_public(address):
            raise _Unsent(f"{address} is a private or loopback address. Set allow_private if that is meant")
    return addresses
