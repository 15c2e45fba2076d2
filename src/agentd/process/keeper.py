"""The keeper: the process that forks, signals and reaps every child of an owner.

Its stdin is the lifeline. When that closes, for whatever reason, it kills all of its descendants. It has one
thread, so it can also be the warm parent of children that run Python: see `Kernel`.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from agentd.process import family
from agentd.process.launch import become_child
from agentd.process.privacy import keep_private
from agentd.process.protocol import EXITED, GONE, REPORT, REQUEST, SPAWN, WARM_UP

_LEFTOVER_GRACE = 2.0
"""How long the rest of a group has between TERM and KILL, when its leader ends unasked."""


class Group:
    """A child and its process group. `ladder` holds the signals still to send, and when."""

    def __init__(self, child: int, pid: int) -> None:
        self.child = child
        self.pid = pid
        self.exited = False
        self.ladder: list[tuple[float, int]] = []
        self.kill_at = float("inf")

    def stop(self, term_at: float, kill_at: float) -> None:
        if kill_at < self.kill_at:  # A second request can only hurry it.
            self.kill_at = kill_at
            self.ladder = [(term_at, signal.SIGTERM), (kill_at, signal.SIGKILL)]

    def climb(self, now: float) -> None:
        while self.ladder and self.ladder[0][0] <= now:
            _, number = self.ladder.pop(0)
            if not family.signal_group(self.pid, number) and not self.exited:
                with suppress(PermissionError):
                    os.kill(self.pid, number)  # It has yet to make its group.

    def is_gone(self, now: float) -> bool:
        return self.exited and (now >= self.kill_at or not family.signal_group(self.pid, 0))


class Keeper:
    """The keeper's loop, which carries out its owner's orders and reports on each child."""

    def __init__(self, lifeline: socket.socket, warm_module: str | None) -> None:
        self._lifeline = lifeline
        self._warm_module = warm_module
        self._warm_main: Callable[[], None] | None = None
        self._groups: dict[int, Group] = {}
        self._reports = bytearray()  # Queued: the owner may be too busy writing to us to read.
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        try:
            while True:
                unsent = [self._lifeline] if self._reports else []
                ready, room, _ = select.select([self._lifeline, self._woken], unsent, [], self._patience())
                if room:
                    del self._reports[: self._lifeline.send(self._reports[: REPORT.size * 64])]
                if self._woken in ready:
                    self._woken.recv(4096)
                if self._lifeline in ready:
                    self._obey()
                self._reap()
                self._tend()
        except (EOFError, ConnectionError):
            pass
        finally:
            for group in self._groups.values():
                family.signal_group(group.pid, signal.SIGKILL)
            family.kill_descendants()

    def _patience(self) -> float | None:
        due = [group.ladder[0][0] for group in self._groups.values() if group.ladder]
        return max(0, min(due) - time.monotonic()) if due else None

    def _obey(self) -> None:
        message, descriptors, _, _ = socket.recv_fds(self._lifeline, REQUEST.size, 4)
        if not message:
            raise EOFError
        operation, child, term_after, kill_after = REQUEST.unpack(message)
        if operation == SPAWN:
            self._spawn(child, descriptors)
        elif operation == WARM_UP:
            self._warm_up()
        elif group := next((each for each in self._groups.values() if each.child == child), None):
            term_at = time.monotonic() + term_after
            group.stop(term_at, term_at + kill_after)

    def _warm_up(self) -> None:
        if self._warm_module and not self._warm_main:
            gc.disable()
            self._warm_main = import_module(self._warm_module).warm()
            gc.freeze()  # The collector would otherwise write to the pages that children share.
            gc.enable()

    def _spawn(self, child: int, descriptors: list[int]) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            with suppress(OSError):
                os.write(descriptors[0], f"0\ncannot fork: {error.strerror}".encode())
            self._report(EXITED, child, 1)
            self._report(GONE, child)
        else:
            if pid == 0:
                self._lifeline.detach()  # The child's stdin takes its place.
                signal.set_wakeup_fd(-1)
                self._woken.close()
                self._waker.close()
                become_child(descriptors, self._warm_main)
            self._groups[pid] = Group(child, pid)
        for descriptor in descriptors:
            os.close(descriptor)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if group := self._groups.get(reaped[0]):  # Anything else is an adopted orphan.
                    group.exited = True
                    if not group.ladder:
                        now = time.monotonic()
                        group.stop(now, now + _LEFTOVER_GRACE)
                    self._report(EXITED, group.child, os.waitstatus_to_exitcode(reaped[1]))

    def _tend(self) -> None:
        now = time.monotonic()
        for group in list(self._groups.values()):
            group.climb(now)
            if group.is_gone(now):
                del self._groups[group.pid]
                self._report(GONE, group.child)

    def _report(self, what: bytes, child: int, code: int = 0) -> None:
        self._reports += REPORT.pack(what, child, code)


def main(warm_module: str | None = None) -> None:
    with suppress(FileNotFoundError):  # What the owner inherited is not for its children.
        os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)  # noqa: PTH208
    os.setsid()  # Some builds of Python cannot do this in `posix_spawn`.
    for number in family.STOPS:
        signal.signal(number, lambda *_: None)  # Only the lifeline ends the keeper.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, family.STOPS)
    family.adopt_orphans()
    if warm_module:
        keep_private()  # Before there is a fork, which will be given a credential.
    lifeline = socket.socket(fileno=0)  # Held open until the exit, so that the owner learns the true code.
    Keeper(lifeline, warm_module).serve()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
