"""Pinging `observability.heartbeat_url` while all is well. A dead agentd can tell nobody, so its silence must."""

import asyncio
from collections.abc import Callable
from importlib import import_module

from agentd.runtime.observe.vitals import Vitals
from agentd.telemetry.log import Log

INTERVAL = 60.0
_WHILE_UNWELL = 5.0
_WHILE_STARTING = 0.2
_PATIENCE = 10.0


async def keep_pinging(url: str, tls_ca: str | None, is_troubled: Callable[[], bool], log: Log, vitals: Vitals) -> None:
    """A daemon pings while its loop comes round, it is ready, and nothing else `is_troubled`."""
    while vitals.runs is None:
        await asyncio.sleep(_WHILE_STARTING)
    while True:
        if await vitals.is_live(_PATIENCE) and vitals.unreadiness() is None and not is_troubled():
            await ping(url, tls_ca, log)
            await asyncio.sleep(INTERVAL)
        else:
            await asyncio.sleep(_WHILE_UNWELL)


async def ping(url: str, tls_ca: str | None, log: Log) -> None:
    await asyncio.to_thread(import_module, "agentd.runtime.boot.fetch")  # It loads the HTTP client, which is slow.
    from agentd.runtime.boot.fetch import fetcher

    try:
        async with asyncio.timeout(_PATIENCE), fetcher(url, tls_ca) as http:
            (await http.get(url)).checked()
    except (ValueError, TimeoutError) as error:
        log.warn("heartbeat.error", error=str(error) or "no answer in time")
