"""Telling a model the date, which it cannot know."""

from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from agentd.workflow.state import Run

_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


def start_time(run: Run) -> str:
    start = datetime.fromtimestamp(run.started_at, _zone(run))
    return f"{_WEEKDAYS[start.weekday()]} {start:%Y-%m-%d, %H:%M %Z}"


def _zone(run: Run) -> tzinfo:
    """That of the schedule that started the run, if it keeps to a calendar. Otherwise the machine's."""
    start = run.defined.workflow["steps"].get(run.started.start, {})
    if start.get("kind") == "schedule" and (start.get("tz") or start.get("cron")):
        return ZoneInfo(start.get("tz") or "UTC")
    return timezone(timedelta(seconds=run.config.utc_offset))
