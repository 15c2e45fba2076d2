"""Makes a program's `Event` of a journal's record."""

from datetime import UTC, datetime

from agentd.app.library.results import Event
from agentd.base.events import Record
from agentd.runtime.control.timeline import tell
from agentd.runtime.runs.summaries import flattened


def event_of(run: str, record: Record) -> Event:
    data = flattened(run, record)
    return Event(
        run_id=run,
        type=data["type"],
        at=datetime.fromtimestamp(record.at, UTC),
        key=data.get("key", ""),
        text="\n".join(line.in_local_time() for line in tell(run, record)),
        data=data,
    )
