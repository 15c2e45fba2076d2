"""The interfaces of what is plugged into a supervisor: its engine, its listeners, its peers and its host."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from agentd.base.authorized import Authorized
from agentd.base.effects import Approvable, CallPeer
from agentd.base.events import Record
from agentd.base.outcomes import Outcome
from agentd.journal.summary import RunSummary
from agentd.runtime.boot.setup import Configuration, Setup
from agentd.runtime.control.commands import Commands, Controls
from agentd.runtime.effects.executor import Overhearer
from agentd.runtime.lifecycle import Ending, Lifecycle
from agentd.runtime.observe.dependencies import Dependency
from agentd.runtime.observe.vitals import Monitored, MonitoredReplica
from agentd.runtime.runs.inbox import Inbox
from agentd.workflow.state import Run

if TYPE_CHECKING:
    from agentd.journal.shared_store import SharedStore

ABANDONED = "abandoned"
"""The message with which work is cancelled when its run no longer wants it, and not because agentd is stopping."""

Observer = Callable[[list[RunSummary], list[tuple[RunSummary, Record]]], None]
"""Is told of each save, from the loop: the summaries that changed, and each new record with its run's summary."""


class Peers(Protocol):
    """The A2A agents that a run may call."""

    async def call(self, effect: Authorized[CallPeer], configuration: Configuration, seconds: float) -> Outcome: ...

    async def aclose(self) -> None: ...


class Presence(Protocol):
    """Which replicas are alive, and the notifications that they send each other. One can be lost."""

    name: str

    def is_present(self, replica: str) -> bool: ...

    def listen(self, topic: str, hear: Callable[[str], None]) -> None: ...

    async def send(self, topic: str, text: str) -> None: ...


class Fleet(MonitoredReplica, Protocol):
    """What a replica has beside the parts of one machine."""

    @property
    def store(self) -> "SharedStore": ...

    @property
    def presence(self) -> Presence: ...


class Engine(Monitored, Protocol):
    """What executes an instance's runs: `LocalEngine` in this process, or a `Replica` with the rest of its fleet."""

    inbox: Inbox
    """Every change to the instance is submitted here."""
    lifecycle: Lifecycle

    @property
    def fleet(self) -> Fleet | None: ...

    def started(self) -> AbstractAsyncContextManager[None]:
        """Entering makes it ready for work, or raises `ConfigError`. Leaving drops the work still in flight."""

    async def run(self) -> Ending:
        """Works until the job is done or the daemon has drained. Call it within `started`."""

    def drain(self, deadline: float) -> None:
        """Takes no new work, so that `run` returns once the work in hand is done."""

    async def adopt(self, setup: Setup) -> None:
        """Takes on reloaded settings. Raises `ConfigError`, with nothing changed."""

    def configuration(self) -> Configuration:
        """The configuration as it was last loaded."""

    def objection(self, run: Run, call: Approvable) -> str | None:
        """Why the gate would refuse this call of the run's, if it would."""

    def dependencies(self) -> list[Dependency]:
        """How each model endpoint, server and subscription is doing, as this process knows it."""

    def commands(self, controls: Controls) -> Commands: ...

    def observe(self, observer: Observer) -> None: ...

    def overhear(self, overhearer: Overhearer) -> None: ...


class Host(Protocol):
    """The Python program that started the job."""

    decides: bool
    """Whether it decides requests, as a person at the terminal would."""

    def local_server(self) -> AbstractAsyncContextManager[object]:
        """The MCP server that offers its functions."""

    def attending(self, engine: Engine, commands: Commands) -> AbstractAsyncContextManager[None]:
        """It is told of events and asked about requests for as long as this is entered."""


Serve = Callable[[Engine, Controls], AbstractAsyncContextManager[None]]
"""Answers requests on an address that is already bound, for as long as it is entered."""
Listener = Callable[[], AbstractContextManager[Serve]]
"""Binds its address before anything is started, and serves once the engine is ready. Raises `ConfigError`."""
