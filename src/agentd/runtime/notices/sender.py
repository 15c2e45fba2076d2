"""Sending what the outbox holds. Each channel has one message in flight, on a thread, and its own backoff."""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agentd.runtime.notices.announcer import Announcer, made_safe
from agentd.runtime.notices.channels import Channel, open_channels
from agentd.runtime.notices.notice import Notice, channel_failing
from agentd.runtime.notices.outbox import MOST_TRIES, Batch, Entry, FailingChannel, Outbox, Queue
from agentd.runtime.notices.rendering import Identity, Renderer
from agentd.runtime.runs.duties import Duties
from agentd.runtime.settings.notify import ChannelSettings
from agentd.telemetry.log import Log

_LONGEST_BACKOFF = 300
_FAILING = 6
"""After this many failures in a row, which take half a minute, a channel is failing."""
_LAST_TRIES = 3


@dataclass
class Line:
    """How sending on one channel is going."""

    channel: Channel
    flight: tuple[Batch, asyncio.Future[str | None]] | None = None
    failures: int = 0
    failing_since: float = 0
    retry_at: float = 0


class Sender:
    """Carries notices from the outbox to the channels, for the whole life of a supervisor.

    A message leaves the outbox only after its channel has taken it, so a crash can repeat one, and cannot lose one.
    """

    def __init__(self, identity: Identity, wake_loop: Callable[[], None], log: Log) -> None:
        """Until `attach`, its outbox is in memory."""
        self._outbox = Outbox(lambda key, value: None)
        self._announcer: Announcer | None = None
        self._renderer = Renderer(identity, find_request=lambda request: None)
        self._wake_loop = wake_loop
        self._log = log
        self._lines: dict[str, Line] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._news = asyncio.Event()
        self._is_abandoned = False

    @property
    def has_channels(self) -> bool:
        return bool(self._lines)

    @property
    def is_failing(self) -> bool:
        return any(line.failures >= _FAILING for line in self._lines.values())

    async def open(self, rules: Sequence[ChannelSettings]) -> None:
        """Raises `ConfigError`."""
        self.use(await load_channels(rules))
        self._outbox.configure(rules)

    def use(self, channels: dict[str, Channel]) -> None:
        """A channel that stays keeps its message in flight and its failures, but is tried again at once."""
        self._lines = {
            key: replace(self._lines.get(key) or Line(channel), channel=channel, retry_at=0)
            for key, channel in channels.items()
        }
        self._wake_loop()

    def attach(self, announcer: Announcer, duties: Duties) -> None:
        """From now on, sends from the instance's outbox. Only a fleet's sender needs the `duties`."""
        self._outbox, self._announcer = announcer.outbox, announcer
        self._renderer = replace(self._renderer, find_request=announcer.find_request)

    def dispatch(self) -> None:
        """Takes in the answers that have come, and sends what is due. The loop calls it after each save."""
        if not self._lines:
            return
        if self._alarm:
            self._alarm.cancel()
        now = time.time()
        if alarms := self._tend(now, hurry=False):
            self._alarm = asyncio.get_running_loop().call_later(min(alarms) - now, self._wake_loop)

    async def flush(self, last: Notice | None, seconds: float, times: int = 1) -> list[Entry]:
        """Sends all that waits, and `last`, which happened so many `times`. Returns what is still unsent."""
        if last:
            for queue in self._outbox.takers(last.event, last.workflow):
                queue.add(made_safe(last, self._log), time.time(), times)
        for line in self._lines.values():
            line.failures = line.retry_at = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._send_all()
        unsent = []
        for line, queue in self._served():
            if waiting := queue.waiting:
                self._log.error("notify.unsent", channel=line.channel.name, messages=sum(e.count for e in waiting))
                unsent += waiting
        return unsent

    def abandon(self) -> None:
        """Ends a flush at once."""
        self._is_abandoned = True
        self._news.set()

    def _served(self) -> list[tuple[Line, Queue]]:
        """Each channel with its queue. In a reload, the outbox has the new channels a moment before the sender."""
        return [(line, queue) for key, line in self._lines.items() if (queue := self._outbox.queues.get(key))]

    async def _send_all(self) -> None:
        while not self._is_abandoned:
            self._news.clear()
            alarms = self._tend(now := time.time(), hurry=True)
            if not alarms and not any(line.flight for line in self._lines.values()):
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(alarms) - now if alarms else None):
                    await self._news.wait()

    def _tend(self, now: float, hurry: bool) -> list[float]:
        """Takes in the answers, and starts what is due. Returns when each idle channel next has something to send."""
        for line, queue in self._served():
            if line.flight and line.flight[1].done():
                (batch, answer), line.flight = line.flight, None
                self._record(line, queue, batch, answer.result(), now, hurry)
                self._wake_loop()  # To save that.
        alarms = []
        for line, queue in self._served():
            if line.flight or (due_at := queue.due_at(now)) is None or (hurry and line.failures >= _LAST_TRIES):
                continue
            line.retry_at = min(line.retry_at, now + _LONGEST_BACKOFF)  # The clock may have been set back.
            if (at := max(line.retry_at, 0 if hurry else due_at)) > now:
                alarms.append(at)
            else:
                self._start(line, queue.next_batch(now, hurry), now)
        return alarms

    def _start(self, line: Line, batch: Batch, now: float) -> None:
        """Sends a batch on a daemon thread, so that a service which never answers cannot hold up the exit."""
        message, batch = self._renderer.render(batch, line.channel.room, now)
        loop, channel = asyncio.get_running_loop(), line.channel
        line.flight = batch, (answer := loop.create_future())

        def take(error: str | None) -> None:
            answer.set_result(error)
            self._news.set()
            self._wake_loop()

        def send() -> None:
            error = channel.send(message)
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(take, error)

        threading.Thread(target=send, name="notify", daemon=True).start()

    def _record(self, line: Line, queue: Queue, batch: Batch, error: str | None, now: float, hurry: bool) -> None:
        log = self._log.bind(channel=line.channel.name)
        if error is None:
            event = next(iter(batch.values())).notice.event
            log.info("notify.sent", on=event, messages=sum(entry.count for entry in batch.values()))
            queue.sent(batch, now)
            queue.failing = None
            line.failures = line.retry_at = 0
            return
        if not line.failures:
            line.failing_since = now
        delay = min(2 ** min(line.failures, 20), _LONGEST_BACKOFF)
        line.failures, line.retry_at = line.failures + 1, now + delay
        if line.failures < _FAILING:
            is_last = hurry and line.failures >= _LAST_TRIES
            log.warn("notify.retry", error=error, delay_ms=None if is_last else delay * 1000)
        else:
            log.error("notify.failing", error=error, messages=sum(entry.count for entry in queue.waiting))
            queue.failing = FailingChannel(line.channel.name, self._log.redactor.with_stars(error), line.failing_since)
        if line.failures == _FAILING and self._announcer:
            self._announcer.post(channel_failing(line.channel.name, now - line.failing_since, error), but_for=queue)
        if given_up := queue.failed(batch):
            log.error("notify.dropped", messages=given_up, error=f"it refused them {MOST_TRIES:,} times")
        if not queue.waiting:
            line.failures, queue.failing = 0, None


async def load_channels(rules: Sequence[ChannelSettings]) -> dict[str, Channel]:
    """Raises `ConfigError`."""
    return await asyncio.to_thread(open_channels, rules) if rules else {}
