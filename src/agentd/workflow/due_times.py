"""The times at which a schedule is due, in seconds since the epoch."""

import math
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from agentd.workflow.steps.starts import Schedule


def due_times_after(schedule: Schedule, origin: float, after: float) -> Iterator[float]:
    """Every due time later than `after`, in order. A period is counted from `origin`."""
    zone = ZoneInfo(schedule.tz)
    if schedule.every:
        first = max(1, math.floor((after - origin) / schedule.every))
        times: Iterator[float] = (origin + number * schedule.every for number in count(first))
    elif schedule.at:
        times = iter([schedule.at.replace(tzinfo=schedule.at.tzinfo or zone).timestamp()])
    else:
        from cronsim import CronSim

        assert schedule.cron is not None
        times = (moment.timestamp() for moment in CronSim(schedule.cron, datetime.fromtimestamp(after, zone)))
    for at in times:
        if at > after:  # In the hour that autumn repeats, a fixed time may already have passed.
            yield (after := at)


def latest_due_times(schedule: Schedule, origin: float, after: float, until: float, most: int) -> list[float]:
    """The last `most` due times in (`after`, `until`]. It looks back no further than it must."""
    span = 60.0
    while True:
        since = max(after, until - span)
        found = deque(takewhile(lambda at: at <= until, due_times_after(schedule, origin, since)), most)
        if len(found) == most or since == after:
            return list(found)
        span *= 4
