"""Starting and stopping a supervisor that outlives the command which started it."""

import os
import select
import signal
import time
from contextlib import suppress

import msgspec

from agentd.app.instances import Found, found_at, pid_space
from agentd.app.loading import Loaded
from agentd.base.errors import ConfigError
from agentd.base.units import show_duration
from agentd.journal.folder import Folder
from agentd.process.privacy import keep_private
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.control import ops
from agentd.runtime.control import socket as control_socket
from agentd.runtime.control.commands import operator
from agentd.runtime.lifecycle import Ending
from agentd.telemetry.log_file import LogFile

_POLL_INTERVAL = 0.02
_AFTER_A_KILL = 10.0


class NotStarted(Exception):
    """The supervisor ended before it was ready, with this exit code."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


def writable_log(loaded: Loaded) -> LogFile:
    """Raises `ConfigError`."""
    folder = Folder(folder_of(loaded.settings, loaded.name).path.absolute())
    log = LogFile(folder.path)
    try:
        folder.create()
        os.close(log.open())
    except OSError as error:
        raise ConfigError(f"cannot write the log {log.path}: {error.strerror}.") from None
    return log


def leave_terminal(log: LogFile) -> None:
    """Takes a forked child away from its parent's Ctrl-C, hang-up and streams."""
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log.capture_output()


def start(loaded: Loaded, patience: float) -> Found:
    """Returns once it is ready. Raises `NotStarted`, or `Denied` if it is still starting after `patience` seconds.

    It forks, so call it before there is any thread.
    """
    keep_private()
    log, (news, tell) = writable_log(loaded), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(news)
            os._exit(_supervise(loaded, log, tell))
        finally:
            os._exit(1)
    os.close(tell)
    with os.fdopen(news, "rb") as pipe:
        if not select.select([pipe], [], [], patience)[0]:
            raise Denied(
                f"{loaded.name} is not ready after {show_duration(patience)}, and goes on trying. "
                "agentd logs says why, and agentd stop ends it"
            )
        said = pipe.readline()
    if said != b"\n":
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        reason = msgspec.json.decode(said) if said else f"it died. Its log is {log.path}"
        raise NotStarted(f"{loaded.name} did not start: {reason}", code if code > 0 else 1)
    if (found := found_at(log.path.parent)) is None:
        raise Denied(f"{loaded.name} is running as pid {pid}, but could leave no record in {log.path.parent}")
    return found


def _supervise(loaded: Loaded, log: LogFile, tell: int) -> int:
    """It tells the parent an empty line once it is ready, or else why it ended."""
    from agentd.app.launch import launch

    def say(line: bytes) -> None:
        with suppress(OSError):  # The parent has gone.
            os.write(tell, line + b"\n")

    def deliver(ending: Ending, run_id: str, _: int) -> None:
        say(msgspec.json.encode(ending.error or ending.status))
        for output in ending.outputs:  # A job's result has nowhere else to go.
            os.write(1, msgspec.json.encode({"run_id": run_id, "output": output}) + b"\n")

    leave_terminal(log)
    return launch(loaded, deliver, log_file=log, on_ready=lambda: say(b""))


def stop(found: Found, patience: float) -> bool:
    """Has it drain, and returns once it has ended. Says whether it was killed, after `patience`. Raises `Denied`."""
    if not (found.is_alive and found.record.pid_space == pid_space()):  # Its pid would name some other process.
        _drain(found)
        if not _has_ended_within(found, patience):
            raise Denied(f"{found.record.name} still has a supervisor after {show_duration(patience)}")
        return False
    _send(found, signal.SIGTERM)
    if _has_ended_within(found, patience):
        return False
    _send(found, signal.SIGKILL)
    if not _has_ended_within(found, _AFTER_A_KILL):
        raise Denied(f"{found.record.name} has been killed, but has not ended. Its disk may be stuck")
    return True


def _send(found: Found, number: int) -> None:
    try:
        with suppress(ProcessLookupError):
            os.kill(found.record.pid, number)
    except PermissionError:
        raise Denied(f"{found.record.name} is another user's process") from None


def _drain(found: Found) -> None:
    if connection := found.folder.connect():
        with suppress(control_socket.NoAnswer):
            control_socket.request(connection, ops.Drain.op, {}, operator())


def _has_ended_within(found: Found, seconds: float) -> bool:
    give_up_at = time.monotonic() + seconds
    while found.is_running:
        if found.refreshed().record.pid != found.record.pid:  # A service manager has already started the next.
            break
        if time.monotonic() > give_up_at:
            return False
        time.sleep(_POLL_INTERVAL)
    return True
