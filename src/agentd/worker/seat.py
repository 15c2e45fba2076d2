"""One agent's place in a worker: its copy of the transcript, and its line to the model."""

import traceback
from functools import partial

from agentd.base import wire
from agentd.base.effects import Failure
from agentd.base.errors import explain
from agentd.base.messages import Message, ToolSpec
from agentd.models.client import Client
from agentd.models.connections import Connections, Line
from agentd.models.encoder import Unpaired
from agentd.models.failover import Failover
from agentd.worker.uplink import Uplink


class Seat:
    """Makes one call at a time, on whichever thread is free."""

    def __init__(self, number: int, briefing: wire.Briefing, connections: Connections, uplink: Uplink) -> None:
        self.line = Line(connections)
        self._say = partial(uplink.say, number)
        self._wants_text = False
        self._transcript: list[Message] = []
        self._tools: tuple[ToolSpec, ...] = ()
        report = partial(uplink.send, number)
        self._clients = [Client(each, briefing.tls_ca, self._hear, report, self.line) for each in briefing.endpoints]
        self._model = Failover(self._clients, report, self.line.sleep)

    def answer(self, ask: wire.Ask) -> wire.Answer:
        """Raises `HungUp` or `MemoryError`. Any other fault fails this call alone."""
        if ask.anew:
            self._transcript = []
            for client in self._clients:
                client.forget()
        self._transcript += ask.messages
        self._tools = self._tools if ask.tools is None else ask.tools
        self._wants_text = ask.wants_text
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
            self._say(text)
