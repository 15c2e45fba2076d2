"""Reaching an instance for `agentd runs`: over its listener, through its supervisor, or by opening its store."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing
from typing import TYPE_CHECKING, Any

import msgspec

from agentd.app.loading import Sources, load_without_secrets
from agentd.app.settings import Settings
from agentd.app.stores import dial
from agentd.base.redaction import Redactor
from agentd.base.values import Json
from agentd.journal.folder import Locked
from agentd.journal.journal import Journal
from agentd.journal.queries import LatestGeneration
from agentd.journal.sqlite import SqliteStore
from agentd.journal.store import Store, StoreUnavailable, StoreUnusable
from agentd.runtime.access import Denied, Principal
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.control import ops
from agentd.runtime.control import socket as control_socket
from agentd.runtime.control.commands import Commands, operator
from agentd.runtime.definitions.registry import WorkflowRegistry
from agentd.runtime.instance import Instance
from agentd.runtime.lifecycle import job_starts
from agentd.telemetry.log import Log

if TYPE_CHECKING:
    from agentd.ui.client import Address

_PATIENCE = 90.0
"""A supervisor takes the lock before its servers are up, and answers only once they are."""


class Remote:
    """An instance behind its listener. Settings are needed only for what is worked out here."""

    changed_alone = False

    def __init__(self, address: "Address", sources: Sources) -> None:
        self._address = address
        self._sources = sources

    def settings(self) -> Settings:
        if not self._sources.files:
            raise Denied("this needs the definitions, so give -c FILE too")
        return load_without_secrets(self._sources, whole=True)[0]

    def execute(self, command: ops.Command[ops.R]) -> ops.R:
        """Raises `Denied`."""
        from agentd.ui.client import Client, ErrorResponse, Unreachable

        async def ask() -> ops.R:
            async with aclosing(Client(self._address)) as client:
                return await client.command(command)

        try:
            return asyncio.run(ask())
        except (ErrorResponse, Unreachable) as error:
            raise Denied(str(error)) from None


class Local:
    """An instance on this machine, reached through its control socket or, if no supervisor is up, its store."""

    def __init__(self, sources: Sources) -> None:
        self.changed_alone = False
        """Whether it has changed the store with no supervisor up to act on that."""
        self._sources = sources
        self._located, self._name = load_without_secrets(sources, whole=False)
        self._folder = folder_of(self._located, self._name)

    def settings(self) -> Settings:
        return load_without_secrets(self._sources, whole=True)[0]

    def execute(self, command: ops.Command[ops.R]) -> ops.R:
        """Raises `Denied`."""
        try:
            msgspec.json.encode(command)
        except UnicodeEncodeError:
            raise Denied("an argument is not UTF-8 text") from None
        answer = self._answer_to(command)
        try:
            return command.read_result(answer)
        except msgspec.ValidationError as error:
            raise Denied(f"the running supervisor is of another version ({error}). Restart it") from None

    def _answer_to(self, command: ops.Command[Any]) -> Json:
        give_up_at = time.monotonic() + _PATIENCE
        while True:
            try:
                if connection := self._folder.connect():
                    return control_socket.request(connection, command.op, command.arguments(), operator())
                if self._located.store.chosen_kind in ("postgres", "mcp") and isinstance(command, ops.Query):
                    return asyncio.run(self._ask_dialled_store(command))
                self._check_store(command)
                with self._folder.lock("agentd runs"), closing(SqliteStore(self._folder.database)) as store:
                    return asyncio.run(self._execute_alone(command, store))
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
            time.sleep(0.05)

    def _check_store(self, command: ops.Command[Any]) -> None:
        if (kind := self._located.store.chosen_kind) not in (None, "file"):
            verb = "reach" if kind == "memory" else "change"
            raise Denied(f"no supervisor of {self._name} is running here, and only it can {verb} its {kind} store")
        if isinstance(command, ops.StartRun) and (settings := self.settings()).store_kind == "file":
            if job_starts(settings, WorkflowRegistry(settings, "")):
                raise Denied("no supervisor is running, and a job takes on no runs but its own")
            self._folder.create()
        elif not self._folder.database.exists():
            is_named = self._sources.files or self._located.agent.name or self._located.store.file.path
            advice = (
                "It has not run yet, or is a job without store.kind: file"
                if is_named
                else "Give the instance's -c FILE"
            )
            raise Denied(f"there is no store at {self._folder.path}. {advice}")

    async def _ask_dialled_store(self, query: ops.Query[Any]) -> Json:
        """It only peeks, since a job or a supervisor on another machine may hold the store."""
        async with dial(self._sources, self._name) as store:
            await store.peek()
            if not await store.read(LatestGeneration()):
                raise Denied(f"the store of {self._name} is empty. It has not run yet")
            return await self._execute_alone(query, store)

    async def _execute_alone(self, command: ops.Command[Any], store: Store) -> Json:
        settings = self._located if isinstance(command, ops.Query) else self.settings()
        journal = await Journal.open(store)

        async def write(change: Callable[[], Awaitable[Json]]) -> Json:
            result = await change()
            await journal.commit()
            self.changed_alone = True
            return result

        instruction = settings.agent.instruction
        if isinstance(command, ops.StartRun | ops.RetryRuns) and instruction and instruction.uri:
            raise Denied("only a running supervisor can fetch agent.instruction, so start it first")
        registry = WorkflowRegistry(settings, instruction.text if instruction else "")
        instance = Instance(journal, registry, settings, Redactor(), Log(lambda _: None))
        await instance.load(fire_once=False)
        return await Commands(instance, write, None).execute(command.op, command.arguments(), Principal(operator()))


Operator = Local | Remote
