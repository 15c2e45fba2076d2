"""What the supervisor needs of the edges that face the network, and what it lets them reach."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from agentd.base.effects import CallPeer, Outcome
from agentd.base.events import Record
from agentd.journal.head import Head
from agentd.runtime.commands import Controls, Write
from agentd.runtime.instance import Instance
from agentd.runtime.setup import Configuration

ABANDONED = "abandoned"
"""The message with which work is cancelled when its run no longer wants it, and not because agentd is stopping."""


class Peers(Protocol):
    async def call(self, effect: CallPeer, configuration: Configuration, seconds: float) -> Outcome: ...

    async def aclose(self) -> None: ...


class Observer(Protocol):
    """It is called from the supervisor's loop, and so must never wait."""

    def saved(self, heads: list[Head], records: list[tuple[str, Record]]) -> None:
        """The heads that have changed, and each new record with its run's id."""

    def drafted(self, run: str, key: str, text: str | None) -> None:
        """More of a model's reply. `None` takes back what came before."""


@dataclass(frozen=True)
class Inside:
    instance: Instance
    write: Write
    controls: Controls
    configuration: Callable[[], Configuration]
    """As it was last loaded."""
    is_draining: Callable[[], bool]
    observe: Callable[[Observer], None]


Serve = Callable[[Inside], AbstractAsyncContextManager[None]]
Listener = Callable[[], AbstractContextManager[Serve]]
"""Takes its address before anything is started, and serves once the supervisor is ready. Raises `ConfigError`."""
