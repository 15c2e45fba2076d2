"""The outbox: the notices that each channel has yet to take, and when each is due. It has no clock and no IO.

A notice is staged in the journal, so it is saved in the write that caused it. It stays until its channel has taken it.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from agentd.base.notices import NoticeEvent
from agentd.base.values import Json, Value
from agentd.runtime.notices.notice import Notice
from agentd.runtime.settings.notify import ChannelSettings

PREFIX = "outbox/"
MOST_WAITING = 5000
MOST_TRIES = 1000
"""With the sender's backoff, they take over three days."""
_SHORTEST_QUIET, _LONGEST_QUIET = 60, 3600
_ONE_BY_ONE = 5
"""More notices than this in `_SHORTEST_QUIET`, of a kind that cannot be counted, are sent together."""
_GATHERING = 15
_MOST_TOGETHER = 50

Put = Callable[[str, Json], None]
"""Stages a value of the instance's state. `None` deletes it."""


class Entry(Value, frozen=True):
    """A notice that waits for one channel. It is stored: never rename a field."""

    notice: Notice
    at: float
    count: int = 1
    """How many it stands for, as the latest of them. With 0, it only remembers the quiet."""
    quiet_until: float = 0
    quiet: float = 0
    """How long the quiet is that followed the last message of its kind."""


Batch = dict[str, Entry]
"""The entries that go out as one message, by their keys."""


class _Lane:
    """The entries of one channel that a storm would bring together. If they are countable, there is only one."""

    def __init__(self) -> None:
        self.entries: Batch = {}
        self.tries = 0
        self.sent_at = deque[float](maxlen=_ONE_BY_ONE)

    @property
    def first(self) -> Entry:
        return next(iter(self.entries.values()))

    def due_at(self, now: float) -> float:
        """When its next message may go. A wait that is longer than it ever was means that the clock was set back."""
        first = self.first
        if first.notice.is_countable:
            due_at, longest = first.quiet_until, first.quiet
        elif self._is_busy(first.at) and first.at >= self.sent_at[-1]:
            due_at, longest = self.sent_at[-1] + _GATHERING, _GATHERING
        else:
            return now
        return now if due_at > now + longest else max(due_at, now)

    def batch(self, now: float) -> Batch:
        is_storm = len(self.entries) > _ONE_BY_ONE or self._is_busy(now)
        return dict(islice(self.entries.items(), _MOST_TOGETHER if is_storm else 1))

    def _is_busy(self, now: float) -> bool:
        return len(self.sent_at) == _ONE_BY_ONE and now - self.sent_at[0] < _SHORTEST_QUIET


class FailingChannel(Value, frozen=True):
    """A channel that keeps refusing its messages. With no other channel, nobody can be sent word of that."""

    name: str
    cause: str
    since: float

    def in_words(self) -> str:
        return f"{self.name} takes no messages: {self.cause}"


class Queue:
    """One channel's part of the outbox."""

    def __init__(self, channel: str, put: Put) -> None:
        self.channel = channel
        self.rules: list[ChannelSettings] = []
        """The items of `notify` that have this channel's URL."""
        self.failing: FailingChannel | None = None
        """It is known only to the process that sends."""
        self._prefix = f"{PREFIX}{channel}/"
        self._put = put
        self._lanes: dict[tuple[str, str, str], _Lane] = {}
        self._last_key = 0

    @property
    def waiting(self) -> list[Entry]:
        return [entry for lane in self._filled() for entry in lane.entries.values() if entry.count]

    def due_at(self, now: float) -> float | None:
        return min((lane.due_at(now) for lane in self._filled() if lane.first.count), default=None)

    def takes(self, event: NoticeEvent, workflow: str) -> bool:
        return any(rule.takes(event, workflow) for rule in self.rules)

    def restore(self, key: str, entry: Entry | None) -> None:
        """Takes on what the store has under a key."""
        for lane in self._lanes.values():
            if key in lane.entries and not (entry and lane is self._lanes.get(_kind_of(entry.notice))):
                del lane.entries[key]
        if entry:
            self._lane(entry.notice).entries[key] = entry
        self._last_key = max(self._last_key, int(key))

    def add(self, notice: Notice, now: float, count: int = 1) -> None:
        if not notice.is_countable and sum(len(lane.entries) for lane in self._lanes.values()) >= MOST_WAITING:
            notice = _left_out(notice)
        lane = self._lane(notice)
        if notice.is_countable and lane.entries:
            ((key, old),) = lane.entries.items()
            is_same_storm = old.count or now < old.quiet_until
            quiet = old.quiet if is_same_storm else 0
            self._save(key, replace(old, notice=notice, at=now, count=old.count + count, quiet=quiet))
        else:
            self._last_key += 1
            self._save(f"{self._last_key:012}", Entry(notice, now, count))

    def next_batch(self, now: float, hurry: bool = False) -> Batch:
        """What to send now, which may be nothing. In a `hurry`, no quiet is kept."""
        due = (lane for lane in self._filled() if lane.first.count and (hurry or lane.due_at(now) <= now))
        lane = next(due, None)
        return lane.batch(now) if lane else {}

    def sent(self, batch: Batch, now: float) -> None:
        """Notes that the channel has taken a batch.

        A countable entry stays, to count what has come since, and to keep a quiet twice as long as the last.
        """
        for key, sent in batch.items():
            lane = self._lane(sent.notice)
            if not sent.notice.is_countable:
                self._delete(key, lane)
            elif entry := lane.entries.get(key):
                quiet = min(max(2 * entry.quiet, _SHORTEST_QUIET), _LONGEST_QUIET)
                self._save(key, replace(entry, count=entry.count - sent.count, quiet=quiet, quiet_until=now + quiet))
        lane.sent_at.append(now)
        lane.tries = 0
        self._send_last(sent.notice)

    def failed(self, batch: Batch) -> int:
        """Lets the other lanes go first, in case it is this message that is refused. Returns how many are given up."""
        notice = next(iter(batch.values())).notice
        self._send_last(notice)
        lane = self._lane(notice)
        lane.tries = (lane.tries + 1) % MOST_TRIES
        if lane.tries:
            return 0
        return sum(self._delete(key, lane) for key in batch)

    def clear(self) -> None:
        for lane in self._filled():
            for key in list(lane.entries):
                self._delete(key, lane)

    def _filled(self) -> list[_Lane]:
        return [lane for lane in self._lanes.values() if lane.entries]

    def _lane(self, notice: Notice) -> _Lane:
        if (kind := _kind_of(notice)) not in self._lanes:
            self._lanes[kind] = _Lane()
        return self._lanes[kind]

    def _send_last(self, notice: Notice) -> None:
        self._lanes[_kind_of(notice)] = self._lanes.pop(_kind_of(notice))

    def _save(self, key: str, entry: Entry) -> None:
        self._lane(entry.notice).entries[key] = entry
        self._put(self._prefix + key, entry)

    def _delete(self, key: str, lane: _Lane) -> int:
        """Returns how many notices went with it."""
        self._put(self._prefix + key, None)
        return entry.count if (entry := lane.entries.pop(key, None)) else 0


class Outbox:
    """The queues of the channels, by their ids. Each has its own copy of a notice, so none waits for another."""

    def __init__(self, put: Put) -> None:
        self.queues: dict[str, Queue] = {}
        self._put = put
        self._configured: set[str] = set()
        """The channels of the last settings. Any other queue was filled by a replica whose settings differ."""

    def restore(self, channels: Iterable[str], entries: Mapping[str, Entry]) -> None:
        """Takes on what was saved: the ids of the channels of that time, and the entries under `PREFIX`."""
        self.queues = {channel: Queue(channel, self._put) for channel in channels}
        self._configured = set(self.queues)
        self.take_in(entries)

    def take_in(self, entries: Mapping[str, Entry | None]) -> None:
        """Takes on what has changed under `PREFIX`."""
        for path, entry in sorted(entries.items()):
            channel, key = path.split("/")
            self.queues.setdefault(channel, Queue(channel, self._put)).restore(key, entry)

    def configure(self, rules: Sequence[ChannelSettings]) -> int:
        """What waited for a channel that is gone passes to the new ones, so that a mended URL misses nothing.

        What a replica with other settings has left passes to every channel, since any may be its successor.
        Returns how many notices no channel takes.
        """
        old, lost = self.queues, 0
        channels = [channel_id(rule) for rule in rules]
        self.queues = {channel: old.get(channel) or Queue(channel, self._put) for channel in channels}
        for channel, queue in self.queues.items():
            queue.rules = [rule for rule in rules if channel_id(rule) == channel]
        new = [queue for channel, queue in self.queues.items() if channel not in self._configured]
        for gone in (queue for channel, queue in old.items() if channel not in self.queues):
            successors = new if gone.channel in self._configured else list(self.queues.values())
            for entry in gone.waiting:
                heirs = [queue for queue in successors if queue.takes(entry.notice.event, entry.notice.workflow)]
                lost += 0 if heirs else entry.count
                for heir in heirs:
                    heir.add(entry.notice, entry.at, entry.count)
            gone.clear()
        self._configured = set(channels)
        return lost

    def failing(self) -> list[FailingChannel]:
        return [queue.failing for queue in self.queues.values() if queue.failing and queue.waiting]

    def takers(self, event: NoticeEvent, workflow: str, to: str = "") -> list[Queue]:
        """The queues that a notice goes to. If the channel that it is addressed `to` is gone, it goes as any would."""
        named = [queue for queue in self.queues.values() if to and any(rule.name == to for rule in queue.rules)]
        return named or [queue for queue in self.queues.values() if queue.takes(event, workflow)]


def channel_id(rule: ChannelSettings) -> str:
    """It is stored, so it is too short to give the URL away."""
    return hashlib.sha256(rule.to.value.encode(errors="replace")).hexdigest()[:8]


def _kind_of(notice: Notice) -> tuple[str, str, str]:
    return notice.event, notice.workflow, notice.subject


def _left_out(notice: Notice) -> Notice:
    return Notice(
        notice.event,
        f"a {notice.event} event of {notice.workflow} was left out",
        text=f"{MOST_WAITING:,} messages were waiting for this channel, which is the limit.",
        commands={"See the requests": "pending"} if notice.request else {"See the runs": "list"},
        workflow=notice.workflow,
        subject="left out",
    )
