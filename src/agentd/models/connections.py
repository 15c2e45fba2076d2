"""A worker's connections to its endpoints, which its agents take turns on."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import httpcore2
import httpx2


class Connections:
    """Lends clients, each for one request at a time. One client for all would walk its whole pool at each request.

    Without a `backend`, they block on the network.
    """

    def __init__(self, backend: httpcore2.NetworkBackend | None = None, most_idle: int = 8) -> None:
        self._backend = backend
        self._most_idle = most_idle
        self._idle: dict[Hashable, list[httpx2.Client]] = {}

    @contextmanager
    def client(self, key: Hashable, new_client: Callable[[], httpx2.Client]) -> Iterator[httpx2.Client]:
        """Clients with one `key` are alike."""
        idle = self._idle.setdefault(key, [])
        client = idle.pop() if idle else self._on_backend(new_client())
        try:
            yield client
        finally:
            idle.append(client)
            if sum(map(len, self._idle.values())) > self._most_idle:
                max(self._idle.values(), key=len).pop(0).close()

    def _on_backend(self, client: httpx2.Client) -> httpx2.Client:
        """`httpcore` takes a backend, but `httpx` has no public way to pass one to its own pools and its proxies'."""
        if self._backend:
            for transport in (client._transport, *client._mounts.values()):
                if isinstance(transport, httpx2.HTTPTransport):
                    transport._pool._network_backend = self._backend
        return client
