"""What a supervisor sends as it ends: all that waits in the outbox, word of a bad ending, and a job's heartbeat."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from agentd.base.status import EXIT_CODES
from agentd.base.text import count
from agentd.journal.store import StoreUnavailable, StoreUnusable
from agentd.runtime.boot.setup import Configuration
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.instance import Instance
from agentd.runtime.lifecycle import Ending
from agentd.runtime.notices.failed_starts import FailedStarts
from agentd.runtime.notices.notice import Notice, process_failed
from agentd.runtime.notices.sender import Sender
from agentd.runtime.observe.heartbeat import ping
from agentd.runtime.settings.root import Settings
from agentd.telemetry.log import Log

JOB_PATIENCE, DAEMON_PATIENCE = 20.0, 4.0
"""How long a process that is done goes on sending. A daemon's must fit between the drain timeout and the usual KILL."""
_STORE_PATIENCE = 5.0


async def sign_off(
    ending: Ending, configuration: Configuration, sender: Sender, instance: Instance | None, can_save: bool, log: Log
) -> Ending:
    """Sends what the outbox holds, and word of a bad ending. Returns the ending, which a lost message can spoil.

    `instance` is `None` if the process never got that far. Unless it `can_save`, what is sent now is sent again by the
    next process, which also takes this one to have crashed.
    """
    settings = configuration.settings
    last_word = _last_word(ending, settings, instance)
    if settings.is_daemon and sender.has_channels:
        failed_starts = FailedStarts(folder_of(settings, configuration.name))
        if last_word and not instance:
            await _tell_of_failed_start(last_word, failed_starts, sender)
            return ending
        failed_starts.forget()
    unsent = await sender.flush(last_word, DAEMON_PATIENCE if settings.is_daemon else JOB_PATIENCE)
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


async def _tell_of_failed_start(notice: Notice, failed_starts: FailedStarts, sender: Sender) -> None:
    if (times := failed_starts.add(time.time())) and not await sender.flush(notice, DAEMON_PATIENCE, times):
        failed_starts.mark_told(time.time())


def _last_word(ending: Ending, settings: Settings, instance: Instance | None) -> Notice | None:
    """The notice of a process that ends badly, or `None` if there is nothing new to tell.

    A job whose run failed has said so already, and so has one that waits for a person. A daemon that is interrupted
    was only told to stop.
    """
    if not EXIT_CODES[ending.status] or (settings.is_daemon and ending.status == "interrupted"):
        return None
    if instance and not settings.is_daemon:
        has_asked = ending.status == "waiting" and instance.runs.waiters.any("person")
        if has_asked or ending.status in instance.announcer.endings:
            return None
    return process_failed(settings.is_daemon, ending.status, ending.error)
