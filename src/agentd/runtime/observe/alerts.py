"""What a supervisor tells the world of itself: its notices for as long as it lives, and its last word as it ends."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from agentd.base.status import EXIT_CODES
from agentd.base.text import count
from agentd.journal.store import StoreUnavailable, StoreUnusable
from agentd.runtime.instance import Instance
from agentd.runtime.lifecycle import Ending
from agentd.runtime.notices.notice import Notice, process_failed
from agentd.runtime.notices.sender import Sender
from agentd.runtime.observe.heartbeat import ping
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

JOB_PATIENCE, DAEMON_PATIENCE = 20.0, 4.0
"""How long a process that is done goes on sending. A daemon's must fit between the drain timeout and the usual KILL."""
_STORE_PATIENCE = 5.0


async def sign_off(
    ending: Ending, settings: Settings, sender: Sender, instance: Instance | None, can_save: bool, log: Log
) -> Ending:
    """Sends what the outbox holds, and word of a bad ending. Returns the ending, which a lost message can spoil.

    `instance` is `None` if the process never got that far. Unless it `can_save`, what is sent now is sent again by the
    next process, which also takes this one to have crashed.
    """
    patience = DAEMON_PATIENCE if settings.is_daemon else JOB_PATIENCE
    unsent = await sender.flush(_last_word(ending, settings, instance), patience)
    if instance and can_save:
        instance.announcer.mark_stopped()
        with suppress(TimeoutError, StoreUnavailable, StoreUnusable):  # The store has logged its trouble.
            async with asyncio.timeout(_STORE_PATIENCE):
                await instance.journal.commit()
    if ending.status != "completed" or settings.is_daemon:
        return ending
    if results := sum(entry.count for entry in unsent if entry.notice.event in ("message", "run.completed")):
        return replace(ending, status="partial", error=f"{count(results, 'message')} could not be sent")
    if url := settings.observability.heartbeat_url:
        await ping(url.value, settings.tls_ca, log)
    return ending


def _last_word(ending: Ending, settings: Settings, instance: Instance | None) -> Notice | None:
    """A job whose run failed has said so already, and so has one that waits for a person."""
    if not EXIT_CODES[ending.status]:
        return None
    if instance and not settings.is_daemon:
        has_asked = ending.status == "waiting" and instance.runs.waiters.any("person")
        if has_asked or ending.status in instance.announcer.endings:
            return None
    return process_failed(settings.is_daemon, ending.status, ending.error)
