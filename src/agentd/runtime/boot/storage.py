"""Opens the store that the settings name."""

import asyncio
import errno
import math
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from agentd.base.effects import CallTool
from agentd.base.errors import ConfigError
from agentd.base.outcomes import ToolOutput
from agentd.base.values import Json
from agentd.journal.folder import Folder, Locked, default_folder
from agentd.journal.sqlite import SqliteStore
from agentd.journal.state_server import TOOLS
from agentd.journal.store import RetryingStore, Store, StoreUnavailable, StoreUnusable
from agentd.runtime.boot.layers import Layers
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.connection import Connection
from agentd.tools.errors import Rejected, ServerDown, Unanswered
from agentd.tools.gate import nobody
from agentd.workflow.calling import value_of

SUPERVISOR = "a supervisor"
_JOB = f"{SUPERVISOR} of a job"
"""The holder of a store that only `--run-id` asked for, or that `agentd run` borrows. Such jobs take turns at it."""
_LOCK_PATIENCE = 30.0


def folder_of(settings: Settings, name: str) -> Folder:
    return Folder(settings.store.file.path or default_folder(name))


class Storage(ExitStack):
    """The instance's store and control socket, held until the supervisor ends.

    `claim` comes before anything is started, and `open` once the servers are connected.
    """

    def __init__(self, settings: Settings, name: str, log: Log) -> None:
        super().__init__()
        self.control_socket: socket.socket | None = None
        self.place = "memory"
        self.disk: Path | None = None
        self._settings = settings
        self._retrying: RetryingStore | None = None
        self._name = name
        self._log = log
        self._folder = folder_of(settings, name)
        self._store: Store | None = None

    async def claim(self, layers: Layers = Layers()) -> None:  # noqa: B008
        if self._settings.store_kind == "file":
            await self._claim_folder(layers)
        elif self._settings.store_kind == "postgres":
            await self._claim_postgres()

    async def open(self, connections: Mapping[str, Connection]) -> RetryingStore:
        settings = self._settings
        if settings.store_kind == "mcp":
            assert settings.store.mcp.server is not None
            self._store = await self._open_remote(connections[settings.store.mcp.server])
        if settings.is_daemon and self.control_socket is None:
            self._listen_anyway()
        patience = math.inf if settings.is_daemon else settings.limits.run.deadline
        self._retrying = RetryingStore(self._store or self.enter_context(closing(SqliteStore())), patience, self._log)
        return self._retrying

    def is_down(self) -> bool:
        return self._retrying is not None and self._retrying.is_waiting

    async def _claim_postgres(self) -> None:
        from agentd.journal.postgres import PostgresStore
        from agentd.journal.shared_store import SharedStore

        kind = SharedStore if self._settings.engine.is_fleet else PostgresStore
        url = self._settings.store.postgres.url
        assert url is not None
        try:
            self._store = store = self.enter_context(closing(kind(url.value, self._name)))
            self.place = store.place
            await store.open()
        except StoreUnusable as error:
            raise ConfigError(str(error)) from None

    async def _claim_folder(self, layers: Layers) -> None:
        self.place, self.disk = str(self._folder.path), self._folder.path
        try:
            self._folder.create()
            await self._lock()
            layers.mark(self._folder, self._name, self._log)
            self._store = self.enter_context(closing(SqliteStore(self._folder.database)))
            self.control_socket = self.enter_context(self._folder.listen())
        except OSError as error:
            advice = "Set store.file.path" + (", or store.kind: memory" if self._is_for_run_id else "")
            raise ConfigError(f"the store {self.place} cannot be used: {error.strerror}. {advice}.") from None
        except StoreUnusable as error:
            raise ConfigError(str(error)) from None

    @property
    def _is_for_run_id(self) -> bool:
        return not (self._settings.store.chosen_kind or self._settings.is_daemon)

    async def _lock(self) -> None:
        """Waits for the store's lock, which `agentd runs` holds only for a moment, and jobs take in turns.

        It gives up on a supervisor only after reading its name twice, since the first reading may be the last holder's.
        """
        give_up_at, seen = time.monotonic() + _LOCK_PATIENCE, ""
        takes_turns = self._is_for_run_id or self._settings.invocation.workflow is not None
        while True:
            try:
                return self.enter_context(self._folder.lock(_JOB if takes_turns else SUPERVISOR))
            except Locked as holder:
                if takes_turns and str(holder).startswith(_JOB):
                    give_up_at = time.monotonic() + _LOCK_PATIENCE
                    if not seen:
                        self._log.warn("store.wait", place=self.place, holder=str(holder))
                elif (seen == str(holder) and seen.startswith(SUPERVISOR)) or time.monotonic() > give_up_at:
                    raise ConfigError(f"the store {self.place} is in use by {holder}.") from None
                seen = str(holder)
            await asyncio.sleep(0.05)

    async def _open_remote(self, connection: Connection) -> Store:
        from agentd.journal.remote import McpStore

        await connection.session()
        server = connection.server.name
        self.place = f"agentd/{self._name}/ on {server}"
        if missing := [tool for tool in TOOLS if tool not in connection.tools]:
            raise ConfigError(f"store.mcp.server: {server} has no tool named {' or '.join(missing)}.")
        store = self.enter_context(closing(McpStore(partial(call_state_tool, connection), self._name)))
        try:
            await store.open()
        except StoreUnusable as error:
            raise ConfigError(str(error)) from None
        return store

    def _listen_anyway(self) -> None:
        """A daemon with no file store can still be reached by `agentd runs` from the same machine."""
        try:
            self._folder.create()
            if self._settings.store_kind == "memory" and (other := self._folder.connect()):
                other.close()  # Only on an mcp store does the newer replace the older.
                raise OSError(errno.EADDRINUSE, "another supervisor listens there. Set agent.name")
            self.control_socket = self.enter_context(self._folder.listen(alone=not self._settings.engine.is_fleet))
        except OSError as error:
            problem = f"`agentd runs` cannot reach this daemon: {self._folder.path}: {error.strerror}"
            self._log.warn("config.warning", problem=problem)


async def call_state_tool(connection: Connection, tool: str, arguments: dict[str, Json]) -> Json:
    server = connection.server.name
    try:
        output = await connection.request(
            lambda session: session.call(CallTool(server, tool, arguments, ""), None, nobody)
        )
    except (ServerDown, Rejected, Unanswered) as error:
        raise StoreUnavailable(f"{server}.{tool} failed: {error}") from error
    if not isinstance(output, ToolOutput) or output.error:
        raise StoreUnavailable(f"{server}.{tool} failed: {getattr(output, 'text', 'it asked for input')}")
    return value_of(output)
