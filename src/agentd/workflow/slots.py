"""When a schedule is due. A slot is a time at which it should fire, in seconds since the epoch."""

import math
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from agentd.workflow.steps.starts import Schedule


def slots_after(schedule: Schedule, origin: float, after: float) -> Iterator[float]:
    """Every slot later than `after`, in order. A period is counted from `origin`."""
    zone = ZoneInfo(schedule.tz)
    if schedule.every:
        first = max(1, math.floor((after - origin) / schedule.every))
        slots: Iterator[float] = (origin + number * schedule.every for number in count(first))
    elif schedule.at:
        slots = iter([schedule.at.replace(tzinfo=schedule.at.tzinfo or zone).timestamp()])
    else:
        from cronsim import CronSim

        assert schedule.cron is not None
        slots = (moment.timestamp() for moment in CronSim(schedule.cron, datetime.fromtimestamp(after, zone)))
    for slot in slots:
        if slot > after:  # In the hour that autumn repeats, a fixed time may already have passed.
            yield (after := slot)


def latest_slots(schedule: Schedule, origin: float, after: float, until: float, most: int) -> list[float]:
    """The last `most` slots in (`after`, `until`]. It looks back no further than it must."""
    span = 60.0
    while True:
        since = max(after, until - span)
        found = deque(takewhile(lambda slot: slot <= until, slots_after(schedule, origin, since)), most)
        if len(found) == most or since == after:
            return list(found)
        span *= 4
