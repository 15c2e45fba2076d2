"""Plugging the listeners and the peers into the supervisor. Their libraries are loaded only if they are needed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import agentd.ui
from agentd.base.effects import CallPeer, Outcome
from agentd.runtime.ports import Listener, Peers
from agentd.runtime.settings import Settings
from agentd.runtime.setup import Configuration
from agentd.telemetry.log import Log


def listeners(settings: Settings, token: str | None, log: Log) -> Iterator[Listener]:
    if settings.a2a.listen:
        from agentd.a2a.listener import listener

        yield partial(listener, settings, token, Path(agentd.ui.__file__).with_name("web"), log)
    if settings.webhooks.listen:
        from agentd.a2a import webhooks

        yield partial(webhooks.listener, settings, log)


class LazyPeers:
    """Loaded at the start if there are any, since that stalls the loop. Otherwise, once a reload has added one."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self._log = log
        self._peers = self._load() if settings.a2a.peers else None

    async def call(self, effect: CallPeer, configuration: Configuration, seconds: float) -> Outcome:
        self._peers = self._peers or self._load()
        return await self._peers.call(effect, configuration, seconds)

    async def aclose(self) -> None:
        if self._peers:
            await self._peers.aclose()

    def _load(self) -> Peers:
        from agentd.a2a import peers

        return peers.Peers(self._log)
