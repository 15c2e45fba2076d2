"""Calls to other agents. A call that is given up on has its task cancelled at the peer."""

import asyncio
from typing import assert_never

from agentd.base.authorized import Authorized
from agentd.base.effects import CallPeer
from agentd.base.outcomes import Failure, Outcome, ToolOutput
from agentd.listener.a2a.peer_client import PeerClient
from agentd.runtime.boot.setup import Configuration
from agentd.runtime.control.ports import ABANDONED
from agentd.runtime.settings.network import Peer
from agentd.telemetry.log import Log

_CANCELLING_PATIENCE = 3.0
"""Seconds for which an exit waits for peers to be told of cancelled tasks."""


class Peers:
    """The other agents that runs may call."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._clients: dict[tuple[Peer, str | None], PeerClient] = {}
        self._cancelling: set[asyncio.Task[Outcome]] = set()

    async def call(self, authorized: Authorized[CallPeer], configuration: Configuration, seconds: float) -> Outcome:
        effect, settings = authorized.effect, configuration.settings
        if (peer := next((each for each in settings.a2a.peers if each.name == effect.peer), None)) is None:
            return ToolOutput(f"the settings no longer have a peer named {effect.peer}", error="refused")
        client = self._client_of(peer, settings.tls_ca)
        try:
            async with asyncio.timeout(seconds):
                return await _perform(client, effect)
        except TimeoutError:
            self._give_up(client, effect)
            return Failure("deadline", f"the deadline passed during a call to the peer {peer.name}")
        except asyncio.CancelledError as cancellation:
            if cancellation.args == (ABANDONED,):
                self._give_up(client, effect)
            raise

    async def aclose(self) -> None:
        if self._cancelling:
            _, unfinished = await asyncio.wait(self._cancelling, timeout=_CANCELLING_PATIENCE)
            for task in unfinished:
                task.cancel()
        for client in self._clients.values():
            await client.aclose()

    def _client_of(self, peer: Peer, extra_ca: str | None) -> PeerClient:
        if (peer, extra_ca) not in self._clients:
            self._clients[peer, extra_ca] = PeerClient(peer, extra_ca, self._log.bind(peer=peer.name))
        return self._clients[peer, extra_ca]

    def _give_up(self, client: PeerClient, effect: CallPeer) -> None:
        if effect.task and effect.op != "cancel":
            self._cancelling.add(task := asyncio.create_task(client.cancel(effect)))
            task.add_done_callback(self._cancelling.discard)


async def _perform(client: PeerClient, effect: CallPeer) -> Outcome:
    match effect.op:
        case "send":
            return await client.send(effect)
        case "find":
            return await client.find(effect)
        case "follow":
            return await client.follow(effect)
        case "cancel":
            return await client.cancel(effect)
        case _:
            assert_never(effect.op)
