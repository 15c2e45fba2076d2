"""A daemon that lives as long as the client which launched it. Their token is only ever in memory."""

import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agentd.app.detached import NotStarted, leave_terminal, writable_log
from agentd.app.loading import Loaded, load
from agentd.app.sources import Sources
from agentd.config.origin import Origin, sourced
from agentd.process.privacy import keep_private
from agentd.telemetry.log import Line
from agentd.telemetry.log_file import LogFile
from agentd.ui.client import Address

_DEFAULTS = {"a2a": {"listen": "http://127.0.0.1:8420"}, "agent": {"approve": "destructive"}}


@dataclass
class ForkedProcess:
    """A child that this process forked, and must reap."""

    pid: int
    code: int | None = None

    def wait(self) -> int:
        """Until it has ended. Returns its exit code, as a shell would give it."""
        self._reap(0)
        assert self.code is not None
        return self.code

    def has_ended(self) -> bool:
        self._reap(os.WNOHANG)
        return self.code is not None

    def _reap(self, options: int) -> None:
        if self.code is None and (reaped := os.waitpid(self.pid, options))[0]:
            code = os.waitstatus_to_exitcode(reaped[1])
            self.code = code if code >= 0 else 128 - code


@dataclass(frozen=True)
class OwnedDaemon:
    """A daemon that is ready: its process, its log file, and the address that it listens on."""

    process: ForkedProcess
    log: Path
    address: Address


@contextmanager
def owned_daemon(sources: Sources) -> Iterator[OwnedDaemon]:
    """Starts a daemon, which is ready within the block and drains at its end. Raises `ConfigError` or `NotStarted`.

    It forks, so call it before there is any thread.
    """
    keep_private()  # The client has the same environment, and the token.
    sources.defaults = sourced(_DEFAULTS, Origin())
    sources.overrides.put_path(("interface", "enabled"), True, Origin())
    loaded, token = load(sources), secrets.token_urlsafe(32)
    log = writable_log(loaded)
    (news, tell), (lifeline, held) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(held)
            os._exit(_be_daemon(loaded, token, log, lifeline, tell))
        finally:
            os._exit(1)
    for descriptor in (tell, lifeline):
        os.close(descriptor)
    ca = loaded.settings.tls_ca or loaded.settings.a2a.tls.cert
    child = ForkedProcess(pid)
    try:
        with os.fdopen(news, "rb") as lines:
            event = msgspec.json.decode(lines.readline() or b"{}")
        if "url" not in event:
            reason = event.get("error", "the daemon ended as it started")
            raise NotStarted(f"{reason} Its log is {log.path}", child.wait())
        url = event["url"].replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:")
        yield OwnedDaemon(child, log.path, Address(url, token, Path(ca) if ca else None))
    finally:
        try:
            if child.code is None:
                os.kill(pid, signal.SIGTERM)
                child.wait()
        finally:
            os.close(held)  # If the wait was interrupted, this kills it.


def _be_daemon(loaded: Loaded, token: str, log: LogFile, lifeline: int, tell: int) -> int:
    from agentd.app.launch import launch

    leave_terminal(log)

    def report(line: Line) -> None:
        if line["event"] in ("a2a.listen", "proc.exit"):
            with suppress(OSError):
                os.write(tell, msgspec.json.encode(line) + b"\n")

    return launch(loaded, lambda *_: None, lifeline=lifeline, token=token, observer=report, log_file=log)
