"""Reloading the settings, all or nothing, on SIGHUP or when a file changes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from agentd.base.errors import ConfigError
from agentd.config.files import tracking
from agentd.config.warnings import gathering_warnings
from agentd.runtime.access import Denied
from agentd.runtime.boot.setup import Configuration, Servers, Setup
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log
from agentd.tools.errors import ServerDown

WATCH_INTERVAL = 1.0
_FIXED = (
    *("store", "engine", "security", "init", "agent.name", "lifecycle.run_id", "lifecycle.run_until"),
    *("observability.metrics_addr", "observability.health_file", "observability.log_format"),
    *("observability.heartbeat_url", "observability.traceparent", "agent.ask_human_fallback"),
    *("a2a.listen", "a2a.tls", "webhooks", "interface.enabled", "interface.origins", "interface.public_url"),
)

Stamps = dict[Path, tuple[int, int, int] | None]
"""The inode, time and size of each file, or `None` if it is missing."""


class Reloader:
    """Reads the settings again when asked to or when a file changes, and hands the new setup to the engine."""

    def __init__(
        self,
        setup: Setup,
        stamps: Stamps,
        read: Callable[[], Configuration],
        servers: Servers,
        adopt: Callable[[Setup], Awaitable[None]],
        log: Log,
    ) -> None:
        self._read = read
        self._servers = servers
        self._adopt = adopt
        self._log = log
        self._one_at_a_time = asyncio.Lock()
        self._stamps = stamps
        """The stamp of each file when it was last read."""
        self._watching = asyncio.Event()
        self._take(setup)

    async def attend(self, wanted: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as owner:
            owner.create_task(self._watch())
            while True:
                await wanted.wait()
                wanted.clear()
                with suppress(Denied):
                    await self.reload()

    async def reload(self) -> None:
        """Reloads now. If the new settings are wrong, raises `Denied` with nothing changed."""
        async with self._one_at_a_time:
            try:
                await self._reload()
            except (ConfigError, ServerDown) as error:
                self._log.error("config.reload.invalid", error=str(error))
                raise Denied(f"the old settings stay: {self._log.redactor.with_stars(str(error))}") from None

    async def _watch(self) -> None:
        """A file counts as changed once it has stopped changing, so that half of one is not read."""
        seen = self._stamps
        while True:
            await self._watching.wait()
            before, seen = seen, stamps_of(self._stamps)
            if seen == before and seen != self._stamps:
                with suppress(Denied):
                    await self.reload()
            await asyncio.sleep(WATCH_INTERVAL)

    def _take(self, setup: Setup) -> None:
        self.setup = setup
        if setup.settings.lifecycle.watch_config:
            self._watching.set()
        else:
            self._watching.clear()

    async def _reload(self) -> None:
        known = stamps_of(self._stamps)  # Before reading them, so that a change meanwhile is not missed.
        with tracking() as files, gathering_warnings() as warnings:
            try:
                configuration = self._read()
            finally:  # If it fails, the mistake may be in a file that is new to us.
                self._stamps = {path: known.get(path, stamp) for path, stamp in stamps_of(files).items()}
        self._log.redactor.learn(configuration.redactor)
        for problem in warnings:
            self._log.warn("config.warning", problem=problem)
        if fixed := list(_needing_a_restart(self.setup.settings, configuration.settings)):
            raise ConfigError(f"a change to {', '.join(fixed)} needs a restart.")
        setup = await self._servers.set_up(configuration, self.setup)
        try:
            await self._adopt(setup)
        except ConfigError:
            self._servers.close(setup.connections - self.setup.connections)
            raise
        for connection in self.setup.connections - setup.connections:
            self._servers.retire(connection)
        self._take(setup)
        self._log.info("config.reloaded", workflows=len(setup.settings.workflows), mcp_servers=len(setup.connections))


def _needing_a_restart(old: Settings, new: Settings) -> Iterator[str]:
    yield from (
        path
        for path in _FIXED
        if hasattr(old, path.partition(".")[0]) and attrgetter(path)(old) != attrgetter(path)(new)
    )
    if old.is_daemon != new.is_daemon:
        yield "whether it is a daemon"
    timeouts_differ = old.mcp.default_timeout != new.mcp.default_timeout
    for server in old.mcp.servers:
        # The store holds its server's connection, and a second copy of a program could not have the first one's port.
        is_held = server.name == old.store.mcp.server
        is_still_declared = any(each.name == server.name for each in new.mcp.servers)
        holds_a_port = server.command and server.endpoint and is_still_declared
        has_changed = server not in new.mcp.servers or (timeouts_differ and not server.timeout)
        if (is_held or holds_a_port) and has_changed:
            yield f"the server {server.name}"


def stamps_of(files: Iterable[Path]) -> Stamps:
    stamps: Stamps = dict.fromkeys(files)
    for path in stamps:
        with suppress(OSError):
            found = path.stat()  # Through any link, as Kubernetes swaps a link to change a mounted file.
            stamps[path] = found.st_ino, found.st_mtime_ns, found.st_size
    return stamps
