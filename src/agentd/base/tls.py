"""The TLS context that a process shares between its HTTP clients, and a client for another agent."""

import ssl
from functools import cache
from pathlib import Path

import httpx2

from agentd.base.urls import UNIX, is_loopback


@cache
def context(extra_ca: str | None) -> ssl.SSLContext:
    """Trusts the system's roots and the PEM file `extra_ca`. Loading them is slow, so it is done once."""
    trust = httpx2.create_ssl_context()
    if extra_ca is not None:
        trust.load_verify_locations(extra_ca)
    return trust


def context_for(url: str, extra_ca: str | None) -> ssl.SSLContext:
    """Plain HTTP on loopback needs no roots, and gets a context that trusts nobody."""
    plain = url.lower().startswith("http:") and is_loopback(url)
    return _trusting_nobody() if plain else context(extra_ca)


@cache
def _trusting_nobody() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def async_client(
    endpoint: str, token: str | None, extra_ca: str | None, cert: Path | None = None, key: Path | None = None
) -> httpx2.AsyncClient:
    """For an `https://`, `http://` or `unix://` endpoint, which is its base URL. Raises `OSError` for a bad file."""
    path = endpoint.removeprefix(UNIX) if endpoint.startswith(UNIX) else None
    url = "http://localhost" if path else endpoint
    trust = context.__wrapped__(extra_ca) if cert else context_for(url, extra_ca)
    if cert:
        trust.load_cert_chain(cert, key, password="")
    options = {"verify": trust, "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=20)}
    headers = {"authorization": f"Bearer {token}"} if token else {}
    direct = httpx2.AsyncHTTPTransport(uds=path, **options) if is_loopback(url) else None  # type: ignore[arg-type]
    return httpx2.AsyncClient(base_url=url, headers=headers, transport=direct, **options)  # type: ignore[arg-type]
