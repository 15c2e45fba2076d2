"""How an instance stands: what its record, its supervisor and its store say of it."""

from datetime import date, datetime, time
from typing import Literal

import msgspec

from agentd.app.instances import Exit, Found, is_answering
from agentd.app.operating import Local
from agentd.app.sources import Sources
from agentd.base.errors import ConfigError
from agentd.base.times import timestamp
from agentd.config.origin import Origin, sourced
from agentd.runtime.access import Denied
from agentd.runtime.control import ops
from agentd.runtime.control import socket as control_socket
from agentd.runtime.control.commands import operator
from agentd.runtime.runs.views import OutageInfo

State = Literal["starting", "running", "paused", "unwell", "stopping", "stopped", "failed", "died"]
_PATIENCE = 5.0


class Standing(msgspec.Struct, kw_only=True):
    """One row of `agentd ps`. `reason` explains the state, and `overview` is `None` if the store is out of reach."""

    name: str
    state: State
    reason: str | None = None
    pid: int | None = None
    since: str | None = None
    files: list[str]
    folder: str
    outages: list[OutageInfo] = []
    overview: ops.Overview | None = None

    @property
    def is_up(self) -> bool:
        return self.state not in ("stopped", "failed", "died")


def standing_of(found: Found) -> Standing:
    """How an instance stands now. It waits only a few seconds for a supervisor that is stuck."""
    record = found.record
    standing = Standing(name=record.name, state="starting", files=record.files, folder=str(found.folder.path))
    if is_alive := found.is_alive:
        standing.pid, standing.since = record.pid, timestamp(record.started)
    if is_alive and not record.is_ready:
        return standing
    if found.is_running:
        _ask_supervisor(found, standing)
    if not found.is_running:  # A job may have ended meanwhile.
        _read_what_is_left(found.refreshed(), standing)
    return standing


def _ask_supervisor(found: Found, standing: Standing) -> None:
    def ask(query: ops.Query[ops.R]) -> ops.R:
        if not (connection := found.folder.connect()):
            raise control_socket.NoAnswer("it has closed its socket")
        return query.read_result(
            control_socket.request(connection, query.op, query.arguments(), operator(), timeout=_PATIENCE)
        )

    standing.state = "running"
    if not (found.record.is_daemon or found.record.store == "file"):  # Such a job has no socket.
        return
    try:
        status, standing.overview = ask(ops.GetStatus()), ask(_overview_of_today())
    except control_socket.NoAnswer:
        is_stuck = is_answering(found.folder)
        standing.state, standing.reason = ("unwell", "it does not answer") if is_stuck else ("stopping", None)
    except (Denied, OSError, msgspec.ValidationError) as error:
        standing.state, standing.reason = "unwell", str(error)
    else:
        standing.outages = status.outages
        if status.paused:
            standing.state = "paused"
        elif status.reason or status.outages:
            standing.state, standing.reason = "unwell", status.reason or status.outages[0].in_words()
        elif status.failing_channels:
            standing.state, standing.reason = "unwell", status.failing_channels[0]


def _read_what_is_left(found: Found, standing: Standing) -> None:
    ended = found.record.exit
    standing.pid, standing.since = None, timestamp(ended.at) if ended else None
    standing.state, standing.reason = _ending_in_words(ended)
    if found.record.store == "file" and found.folder.database.exists():
        place = sourced({"store": {"file": {"path": str(found.folder.path)}}}, Origin())
        try:  # The settings may have changed, or be gone, so it is opened by its folder alone.
            standing.overview = Local(Sources(overrides=place)).execute(_overview_of_today())
        except (Denied, ConfigError) as error:
            standing.reason = standing.reason or str(error)


def _ending_in_words(ended: Exit | None) -> tuple[State, str | None]:
    if ended is None:
        return "died", "it was killed, or its machine went down"
    if ended.status in ("completed", "drained"):
        return "stopped", None
    is_resumable = ended.status in ("waiting", "interrupted")
    return "stopped" if is_resumable else "failed", ended.error or ended.status


def _overview_of_today() -> ops.GetOverview:
    return ops.GetOverview(since=datetime.combine(date.today(), time.min).timestamp())
