"""The dev daemon's client, which starts a daemon if none is running.

It blocks, and imports little, so that commands start fast.
"""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from agentd.base.values import Json
from agentd.base.version import __version__
from agentd.dev.daemon.address import Address, peer, sweep_private
from agentd.dev.protocol import MAX_REQUEST, PROTOCOL, Caller, Greeting, Refusal, Request, encode
from agentd.process.family import outermost_keeper

if TYPE_CHECKING:
    from subprocess import Popen

T = TypeVar("T")

GREETING_TIMEOUT = 10.0
_START_TIMEOUT = 30.0
_STOP_TIMEOUT = 60.0
_RETRY_INTERVAL = 0.01


class NotRunning(Refusal):
    """No daemon is running, and the request was not one to start it for."""

    def __init__(self, address: Address) -> None:
        super().__init__(f"No daemon is running at {address.path}.")


class Stuck(Refusal):
    """A daemon accepted the connection, but did not answer in time."""

    def __init__(self, pid: int) -> None:
        super().__init__(f"The daemon (pid {pid}) does not answer. Restart it, or run `agentd dev stop`.")
        self.pid = pid


class Client:
    """Sends requests to the dev daemon, each on a connection of its own.

    Its methods raise `Refusal`. `notices` collects warnings for the user, each of which is also printed once on stderr.
    """

    def __init__(self, caller: Caller, path: Path | None = None) -> None:
        self.caller = caller
        self.notices: list[str] = []
        self.address = self._shared = Address(path)
        keeper = outermost_keeper()
        self._private = self._shared.private_to(keeper) if keeper else None

    def ask(self, op: str, arguments: Mapping[str, object], *, start: bool = True) -> Json:
        *_, result = self.watch(op, arguments, start=start)
        return result

    def watch(self, op: str, arguments: Mapping[str, object], *, start: bool = False) -> Iterator[Json]:
        """Sends a request. Yields each event, and then the result if there is one."""
        request = encode(Request(PROTOCOL, op, dict(arguments), self.caller))
        if len(request) > MAX_REQUEST:
            raise Refusal("The request is over the limit of 10 MiB. Send less.")
        with self._connect(start) as connection:
            if connection.greeting.protocol != PROTOCOL:
                raise Refusal(_version_mismatch(connection.greeting, "The two cannot work together."))
            yield from connection.exchange(request)

    @contextmanager
    def starting_during(self, prepare: Callable[[], T]) -> Iterator[T]:
        """Runs `prepare` while the daemon starts, and yields its result.

        The daemon stays up for the block, and afterwards only if it has work.
        """
        with ExitStack() as ending:
            address = self._private or self._shared
            with suppress(OSError):  # Connecting will say what is wrong.
                if not self.is_running() and (lock := address.try_lock()) is not None:
                    try:
                        ending.enter_context(_start(address, lock))
                    finally:
                        os.close(lock)
            ending.callback(self._release)
            prepared = prepare()
            with self._connect(start=True):
                yield prepared

    def is_running(self) -> bool:
        with suppress(NotRunning), self._connect(start=False):
            return True
        return False

    def stop(self) -> bool:
        """Stops the daemon, killing it if it does not answer. Returns whether there was one."""
        try:
            with self._connect(start=False) as connection:
                list(connection.exchange(encode({"op": "stop"}), _STOP_TIMEOUT))
        except NotRunning:
            return False
        except Stuck as stuck:
            if stuck.pid <= 0:  # It is in another pid namespace.
                raise
            with suppress(ProcessLookupError):
                os.kill(stuck.pid, signal.SIGKILL)
        return True

    def _release(self) -> None:
        """Lets an idle daemon exit. It checks whether it has work each time that it answers, so any request will do."""
        with suppress(Refusal):
            self.ask("info", {}, start=False)

    @contextmanager
    def _connect(self, start: bool) -> Iterator["_Connection"]:
        try:
            connection = self._find(start)
        except OSError as error:
            raise Refusal(f"Cannot use {error.filename or self.address.path}: {error.strerror}.") from None
        with closing(connection):
            if connection.greeting.version != __version__:
                self._notify(_version_mismatch(connection.greeting, "Its work goes on."))
            if self.address is self._private:
                self._notify(
                    "No daemon was running, and nothing may outlive an agentd supervisor. So this is a private "
                    "daemon, and it ends with the supervisor. To keep its work, run `agentd dev daemon` first."
                )
            yield connection

    def _find(self, start: bool) -> "_Connection":
        """Connects to a daemon. Under a supervisor, an existing private one comes first: it holds the work so far."""
        for address in filter(None, (self._private, self._shared)):
            if connection := _reach(address, start=False):
                self.address = address
                return connection
        if start:
            self.address = self._private or self._shared
            if connection := _reach(self.address, start=True):
                return connection
        raise NotRunning(self.address)

    def _notify(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)
            print(f"agentd: {notice}", file=sys.stderr, flush=True)


class _Connection:
    """A connection on which the daemon has sent its greeting. Making one raises `EOFError` if it hung up instead."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._pid = peer(connected)[0]
        self._file = connected.makefile("rb")
        try:
            self.greeting = msgspec.convert(self._read(), Greeting)
        except BaseException:
            self.close()
            raise

    def exchange(self, request: bytes, timeout: float | None = None) -> Iterator[Json]:
        self._socket.settimeout(timeout)
        try:
            self._socket.sendall(request)
            while "event" in (message := self._read()):
                yield message["event"]
        except (EOFError, ConnectionError):
            raise Refusal("The daemon ended before it answered, and so did all that it ran. Try again.") from None
        with suppress(EOFError):
            self._read()  # A daemon that is ending holds the connection until it has.
        if "error" in message:
            raise Refusal(message["error"])
        if message["result"] is not None:
            yield message["result"]

    def close(self) -> None:
        self._file.close()
        self._socket.close()

    def _read(self) -> Json:
        try:
            line = self._file.readline()
        except TimeoutError:
            raise Stuck(self._pid) from None
        except ConnectionError:
            raise EOFError from None
        if not line.endswith(b"\n"):
            raise EOFError
        return json.loads(line)


def _reach(address: Address, *, start: bool) -> _Connection | None:
    """Connects to the daemon at an address. If there is none, starts one or returns `None`, as `start` says.

    The client that gets the lock starts the daemon, and hands the lock to it. So if the lock is held and there is no
    socket, a daemon is starting, and this waits for it.
    """
    deadline, has_started = time.monotonic() + _START_TIMEOUT, False
    while time.monotonic() < deadline:
        if connected := address.connect(GREETING_TIMEOUT):
            with suppress(EOFError):
                return _greeted(connected, address)
        elif not start and not address.lock.exists():
            return None
        elif (lock := address.try_lock()) is not None:
            try:
                if not start:
                    return None
                if has_started:  # Its lock is free again, so it has exited.
                    _raise_complaint(address)
                _start(address, lock).wait()
                has_started = True
            finally:
                os.close(lock)
        time.sleep(_RETRY_INTERVAL)
    raise Refusal(f"No daemon came up at {address.path}. See {address.log}.")


def _raise_complaint(address: Address) -> None:
    """Raises `Refusal` with the last line of the daemon's log, if it wrote any."""
    complaint = address.log.read_text(errors="replace").strip()
    if complaint:
        raise Refusal(f"The daemon did not start: {complaint.splitlines()[-1].removeprefix('agentd: ')}")


def _greeted(connected: socket.socket, address: Address) -> _Connection:
    try:
        return _Connection(connected)
    except (ValueError, Stuck) as error:
        if isinstance(error, Stuck) and address.lock.exists():
            raise
        raise Refusal(f"What listens on {address.path} is not agentd. Choose another path with --socket.") from None


def _start(address: Address, lock: int) -> "Popen[bytes]":
    """Starts a daemon. The process forks and exits, so that a host which kills the client's descendants misses it."""
    import subprocess

    sweep_private()
    command = [sys.executable, "-P", "-m", "agentd", "dev", "daemon", f"--socket={address.path}", f"--lock={lock}"]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with os.fdopen(address.open(address.log, os.O_WRONLY | os.O_APPEND), "ab") as log:
        log.truncate(0)
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=env,
            pass_fds=[lock],
            start_new_session=True,
        )


def _version_mismatch(greeting: Greeting, consequence: str) -> str:
    return (
        f"The daemon is agentd {greeting.version}, and this is {__version__}. {consequence} "
        "Once that work can be lost, `agentd dev stop` makes way for a new one."
    )
