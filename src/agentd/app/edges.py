"""Plugging the listeners and the peers into the supervisor. Their libraries are loaded only if they are needed."""

from agentd.base.effects import CallPeer, Outcome
from agentd.runtime.ports import Listener
from agentd.runtime.settings import Settings
from agentd.runtime.setup import Configuration
from agentd.telemetry.log import Log


def listeners(settings: Settings, token: str | None, log: Log) -> list[Listener]:
    return []


class LazyPeers:
    def __init__(self, settings: Settings, log: Log) -> None:
        self._log = log

    async def call(self, effect: CallPeer, configuration: Configuration, seconds: float) -> Outcome:
        raise NotImplementedError

    async def aclose(self) -> None:
        pass
