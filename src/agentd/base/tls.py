"""The TLS context that a process shares between its HTTP clients."""

import ssl
from functools import cache

import httpx2

from agentd.base.urls import is_loopback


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
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else context(extra_ca)
