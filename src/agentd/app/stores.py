"""Dialling a `postgres` or `mcp` store from a command, with no supervisor."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial
from importlib.util import find_spec
from typing import Protocol

from agentd.app.loading import load_store
from agentd.app.settings import Settings
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.base.redaction import Redactor
from agentd.journal.state_server import TOOLS
from agentd.journal.store import Store, StoreUnavailable, StoreUnusable
from agentd.process.kernel import Kernel
from agentd.process.privacy import keep_private
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import call_state_tool
from agentd.telemetry.log import Log
from agentd.tools.connect import ConnectionDeps
from agentd.tools.connection import Connection
from agentd.tools.errors import ServerDown


class DialledStore(Store, Protocol):
    """A store on a server. One of these two methods must come before any other."""

    async def open(self) -> None:
        """Makes this process its only writer."""

    async def peek(self) -> None:
        """Lets it be read, and disturbs no supervisor that holds it."""


@asynccontextmanager
async def dial(sources: Sources, name: str) -> AsyncIterator[DialledStore]:
    """The store of the instance with that name. Its failures are raised as `Denied`, with its secrets masked."""
    settings, redactor = load_store(sources)
    dial_kind = _dial_postgres if settings.store.chosen_kind == "postgres" else _dial_mcp
    try:
        async with dial_kind(settings, name, redactor) as store:
            yield store
    except (ServerDown, StoreUnavailable, StoreUnusable) as error:
        raise Denied(redactor.with_stars(str(error))) from None


@asynccontextmanager
async def _dial_postgres(settings: Settings, name: str, redactor: Redactor) -> AsyncIterator[DialledStore]:
    if not (url := settings.store.postgres.url):
        raise ConfigError("store.kind: postgres needs store.postgres.url.")
    if not find_spec("psycopg"):
        raise ConfigError("postgres needs the postgres extra. In agentd's clone, run: pip install '.[postgres]'")
    from agentd.journal.postgres import PostgresStore

    with closing(PostgresStore(url.value, name)) as store:
        yield store


@asynccontextmanager
async def _dial_mcp(settings: Settings, name: str, redactor: Redactor) -> AsyncIterator[DialledStore]:
    from agentd.journal.remote import McpStore

    if not settings.mcp.servers:
        raise ConfigError("store.mcp.server must name one of mcp.servers.")
    server, silent_log = settings.mcp.servers[0], Log(lambda _: None, redactor)
    keep_private()
    async with Kernel() as kernel:
        deps = ConnectionDeps(settings.mcp, kernel, silent_log, settings.limits.kill_grace, settings.tls_ca)
        connection = Connection(server, deps)
        keeping = asyncio.create_task(connection.keep())
        try:
            await connection.session()
            if missing := [tool for tool in TOOLS if tool not in connection.tools]:
                raise ConfigError(f"store.mcp.server: {server.name} has no tool named {' or '.join(missing)}.")
            with closing(McpStore(partial(call_state_tool, connection), name)) as store:
                yield store
        finally:
            connection.close()
            await asyncio.wait([keeping])
