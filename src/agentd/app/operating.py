"""The client of an instance, for `agentd runs` and for `agentd.connect`.

It reaches one over its listener, through its supervisor's socket, or by opening its store.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
)
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from agentd.app.instances import placed_elsewhere
from agentd.app.loading import load_without_secrets
from agentd.app.settings import Settings
from agentd.app.sources import Sources
from agentd.app.stores import DialledStore, dial
from agentd.base.redaction import Redactor
from agentd.base.threads import on_a_thread
from agentd.base.values import Json
from agentd.journal.folder import Folder, Locked
from agentd.journal.journal import Journal
from agentd.journal.queries import LatestGeneration
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Store, StoreUnavailable, StoreUnusable
from agentd.runtime.access import Denied, Principal, Unreachable
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.control import ops
from agentd.runtime.control import socket as control_socket
from agentd.runtime.control.commands import Commands, operator
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.instance import Instance
from agentd.runtime.runs.job_starts import job_starts
from agentd.telemetry.log import Log

if TYPE_CHECKING:
    from agentd.ui.client import Address

_PATIENCE = 90.0
"""A supervisor takes the lock before its servers are up, and answers only once they are."""
_SHORTEST_POLL = 0.01
_LONGEST_POLL = 0.25
_START = ops.StartRun | ops.StartRunOnce


class Send(Protocol):
    """Sends a command to an instance. A change is made only once for each `once`. Raises `Denied`."""

    async def __call__(self, command: ops.Command[ops.R], once: str | None = None) -> ops.R: ...


class Poll(Protocol):
    """Sends a query as one of a series, each a little later than the last."""

    async def __call__(self, query: ops.Query[ops.R]) -> ops.R: ...


class Operator(ABC):
    """The client of one instance. What cannot be done raises `Denied`."""

    sources: Sources
    changed_alone = False
    """Whether it has changed the store with no supervisor up to act on that."""

    @abstractmethod
    def settings(self) -> Settings:
        """For what is worked out here, and not by the instance."""

    @abstractmethod
    def _connected(self) -> AbstractAsyncContextManager[Send]:
        """What it opens is kept for all the commands that are sent within."""

    async def command(self, command: ops.Command[ops.R], once: str | None = None) -> ops.R:
        async with self._connected() as send:
            return await send(command, once)

    def execute(self, command: ops.Command[ops.R]) -> ops.R:
        """`command`, for the command line."""
        return asyncio.run(self.command(command))

    @asynccontextmanager
    async def polling(self) -> AsyncIterator[Poll]:
        """Gives a way to send queries in a series. Once the instance has answered one, the rest wait out a restart."""
        pause = 0.0

        async def poll(query: ops.Query[ops.R]) -> ops.R:
            nonlocal pause
            give_up_at = time.monotonic() + (_PATIENCE if pause else 0)
            while True:
                await asyncio.sleep(pause)
                pause = min(max(pause * 1.5, _SHORTEST_POLL), _LONGEST_POLL)
                try:
                    return await send(query)
                except Unreachable:
                    if time.monotonic() >= give_up_at:
                        raise

        async with self._connected() as send:
            yield poll

    async def records(self, query: ops.GetRun) -> AsyncGenerator[ops.RunRecords]:
        """A run's records, in batches as they come, until it has ended."""
        seen = 0
        async with self.polling() as poll:
            while True:
                found = await poll(msgspec.structs.replace(query, after=seen))
                if not seen and not found.records:
                    raise Denied(f"the run {query.run} was pruned. It ended as {found.run.status}")
                seen += len(found.records)
                if found.records or found.run.ended:
                    yield found
                if found.run.ended:
                    return

    def follow(self, query: ops.GetRun) -> Generator[ops.RunRecords]:
        """`records`, for the command line. The loop is this thread's, since a store's server may be our child."""
        with asyncio.Runner() as runner:
            batches = self.records(query)

            async def next_batch() -> ops.RunRecords | None:
                return await anext(batches, None)

            try:
                while batch := runner.run(next_batch()):
                    yield batch
            finally:
                runner.run(batches.aclose())


class Remote(Operator):
    """An instance behind its listener, reached by the connection that the terminal uses."""

    def __init__(self, address: "Address", sources: Sources) -> None:
        self._address = address
        self.sources = sources

    def settings(self) -> Settings:
        if not self.sources.files:
            raise Denied("this needs the definitions, so give -c FILE too")
        return load_without_secrets(self.sources, whole=True)[0]

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Send]:
        from agentd.ui.client import Client

        async with aclosing(Client(self._address)) as client:
            yield client.command


class Local(Operator):
    """An instance on this machine, reached through its control socket or, if no supervisor is up, its store."""

    def __init__(self, sources: Sources, *, needs_supervisor: bool = False) -> None:
        """With `needs_supervisor`, it never opens the store, and raises `Unreachable` instead."""
        self._needs_supervisor = needs_supervisor
        self.sources = sources
        self._located, self._own_name = load_without_secrets(sources, whole=False)
        self._folder, self._name = self._place()

    def _place(self) -> tuple[Folder, str]:
        """The instance's folder and name, which a flag of the running one may have changed."""
        usual = folder_of(self._located, self._own_name)
        found = placed_elsewhere(self.sources, usual)
        return (found.folder, found.record.name) if found else (usual, self._own_name)

    def settings(self) -> Settings:
        return load_without_secrets(self.sources, whole=True)[0]

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Send]:
        dialled: list[DialledStore] = []

        async def dial_once() -> DialledStore:
            if not dialled:
                dialled.append(await stack.enter_async_context(dial(self.sources, self._name)))
            return dialled[0]

        async def send(command: ops.Command[ops.R], once: str | None = None) -> ops.R:
            try:
                msgspec.json.encode((command, once))
            except UnicodeEncodeError:
                raise Denied("an argument is not UTF-8 text") from None
            answer = await self._answer_to(command, once or "", dial_once)
            try:
                return command.read_result(answer)
            except msgspec.ValidationError as error:
                raise Denied(f"the running supervisor is of another version ({error}). Restart it") from None

        async with AsyncExitStack() as stack:
            yield send

    async def _answer_to(
        self, command: ops.Command[Any], once: str, dialled: Callable[[], Awaitable[DialledStore]]
    ) -> Json:
        give_up_at = time.monotonic() + _PATIENCE
        while True:
            with self._failures(command, give_up_at):
                if connection := await on_a_thread(self._folder.connect):
                    asked = command.op, command.arguments(), operator(), once
                    return await on_a_thread(partial(control_socket.request, connection, *asked))
                if self._needs_supervisor:
                    if self._has_moved():
                        continue
                    raise Unreachable(f"no supervisor of {self._name} is running here")
                if self._located.store.is_on_a_server and isinstance(command, ops.Query):
                    break
                self._check_store(command)
                with self._folder.lock("agentd runs"), closing(SqliteStore(self._folder.database)) as store:
                    return await self._execute_alone(command, store, once)
            await asyncio.sleep(0.05)
        return await self._ask_dialled_store(command, await dialled())

    def _has_moved(self) -> bool:
        """A program keeps its client for long, and the daemon may since have started with its store elsewhere."""
        before = self._folder
        self._folder, self._name = self._place()
        return self._folder.path != before.path

    @contextmanager
    def _failures(self, command: ops.Command[Any], give_up_at: float) -> Iterator[None]:
        """Passes over a failure that is worth another try, and raises any other as `Denied`."""
        try:
            yield
        except control_socket.NoAnswer:  # A job may end at any moment, and a read can be made again.
            if isinstance(command, ops.Change) or time.monotonic() > give_up_at:
                raise
        except Locked as holder:
            if time.monotonic() > give_up_at:
                raise Denied(f"the store {self._folder.path} is held by {holder}, which does not answer") from None
        except (StoreUnavailable, StoreUnusable) as error:
            raise Denied(str(error)) from None
        except OSError as error:
            raise Denied(f"{self._folder.path}: {error.strerror}") from None

    def _check_store(self, command: ops.Command[Any]) -> None:
        if (kind := self._located.store.chosen_kind) not in (None, "file"):
            verb = "reach" if kind == "memory" else "change"
            advice = "" if kind == "memory" else ". For one on another machine, give its listener as --endpoint"
            raise Denied(
                f"no supervisor of {self._name} is running here, and only it can {verb} its {kind} store{advice}"
            )
        if isinstance(command, _START) and (settings := self.settings()).store_kind == "file":
            if job_starts(settings, WorkflowRegistry(settings, "")):
                raise Denied("no supervisor is running, and a job takes on no runs but its own")
            self._folder.create()
        elif isinstance(command, ops.SetMemory) and self.settings().store_kind == "file":
            self._folder.create()
        elif not self._folder.database.exists():
            is_named = self.sources.files or self._located.agent.name or self._located.store.file.path
            advice = (
                "It has not run yet, or is a job without store.kind: file"
                if is_named
                else "Give the instance's -c FILE"
            )
            raise Denied(f"there is no store at {self._folder.path}. {advice}")

    async def _ask_dialled_store(self, query: ops.Query[Any], store: DialledStore) -> Json:
        """It only peeks, since a job or a supervisor on another machine may hold the store. `dial` words a failure."""
        await store.peek()
        if not await store.read(LatestGeneration()):
            raise Denied(f"the store of {self._name} is empty. It has not run yet")
        return await self._execute_alone(query, store, "")

    async def _execute_alone(self, command: ops.Command[Any], store: Store, once: str) -> Json:
        settings = self._located if isinstance(command, ops.Query | ops.ChargeBudget) else self.settings()
        journal = await Journal.open(store)

        async def write(change: Callable[[], Awaitable[Json]]) -> Json:
            result = await change()
            await journal.commit()
            self.changed_alone = True
            return result

        instruction = settings.agent.instruction
        if isinstance(command, _START | ops.RetryRuns) and instruction and instruction.uri:
            raise Denied("only a running supervisor can fetch agent.instruction, so start it first")
        registry = WorkflowRegistry(settings, instruction.text if instruction else "")
        instance = Instance(journal, registry, settings, Redactor(), Log(lambda _: None), fires_once=False)
        await instance.load()
        if settings.store.chosen_kind == "postgres":
            await _note_what_replicas_execute(instance)
        commands = Commands(instance, write, None)
        return await commands.execute(command.op, command.arguments(), Principal(operator()), once)


async def _note_what_replicas_execute(instance: Instance) -> None:
    """With no supervisor here, a run that was running counts as queued, unless a replica of a fleet holds it."""
    from agentd.journal.shared import RUN_HOLDS

    live = instance.runs.live
    for run_id in (await instance.journal.items(RUN_HOLDS)).keys() & live.keys():
        instance.runs.admission.give_slot(run_id, live[run_id].workflow)
