"""One agent's placement in a worker: its copy of the transcript, and the call that it has in flight."""

import traceback
from functools import lru_cache, partial

import msgspec

from agentd.base import wire
from agentd.base.errors import explain
from agentd.base.messages import Message, ToolSpec
from agentd.base.outcomes import Failure
from agentd.models.client import Client
from agentd.models.connections import Connections
from agentd.models.encoder import Unpaired
from agentd.models.failover import Failover
from agentd.worker.hub import Hub
from agentd.worker.uplink import Uplink


class Placement:
    """Makes an agent's calls, one at a time."""

    def __init__(
        self, number: int, briefing: wire.Briefing, connections: Connections, uplink: Uplink, hub: Hub
    ) -> None:
        self._number = number
        self._uplink = uplink
        self._wants_text = False
        self._transcript: list[Message] = []
        self._tools: tuple[ToolSpec, ...] = ()
        report = partial(uplink.send, number)
        self._clients = [
            Client(each, briefing.tls_ca, self._hear, report, connections, briefing.is_traced)
            for each in briefing.endpoints
        ]
        self._model = Failover(self._clients, report, hub.sleep)

    def answer(self, ask: wire.Ask) -> wire.Answer:
        """Raises `MemoryError`. Any other fault fails this call alone."""
        if ask.anew:
            self._transcript = []
            for client in self._clients:
                client.forget()
        self._transcript += ask.messages
        self._tools = self._tools if ask.tools is None else ask.tools
        self._wants_text = ask.wants_text
        for client in self._clients:
            client.listed_windows = ask.windows
        try:
            return self._model.complete(
                self._transcript, self._tools, ask.routes, ask.on_overflow, ask.shape, ask.can_park
            )
        except MemoryError:
            raise
        except Unpaired as error:
            return Failure("failed", f"internal error: {error}")
        except Exception as error:
            traceback.print_exc()
            return Failure("failed", f"internal error: {explain(error)}")

    def _hear(self, text: str) -> None:
        if self._wants_text:
            self._uplink.say(self._number, text)


def with_shared_tools(ask: wire.Ask) -> wire.Ask:
    """Agents that are alike hold one copy of their tools between them."""
    return msgspec.structs.replace(ask, tools=_tools(msgspec.json.encode(ask.tools))) if ask.tools else ask


@lru_cache(maxsize=16)
def _tools(encoded: bytes) -> tuple[ToolSpec, ...]:
    return msgspec.json.decode(encoded, type=tuple[ToolSpec, ...])
