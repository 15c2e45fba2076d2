"""What any PID 1 owes: reaping every orphan, and passing signals on to its one child.

The kernel discards a signal that PID 1 neither handles nor blocks. So all of them stay blocked, and are waited for.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from agentd.process.privacy import keep_private

_STOPS = {signal.SIGTERM, signal.SIGINT}
_TYPED = {signal.SIGINT, signal.SIGQUIT}
_FORWARDED = {*_STOPS, *_TYPED, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
_AWAITED = {*_FORWARDED, signal.SIGCHLD, signal.SIGIO}
_SI_KERNEL = 0x80


class Reaper:
    """Runs one child at a time, passes signals on to it, and reaps every orphan meanwhile."""

    def __init__(self) -> None:
        keep_private()  # The supervisor is given this environment.
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Left ignored, it would lose our child's exit code.
        self.is_stopping = False
        self.button_was_pressed: Callable[[], bool] = lambda: False
        """Asked at each SIGIO."""
        self._shares_terminal = _has_terminal()
        self._child: int | None = None
        self._code = 0

    def run(self, work: Callable[[], int]) -> int:
        """Runs `work` in a fork, and returns its exit code: negative if a signal killed it."""
        self._child = os.fork()
        if self._child == 0:
            self._become(work)
        while self._child is not None:
            self._take(signal.sigwaitinfo(_AWAITED))
        return self._code

    def pause(self, seconds: float) -> None:
        """A request to stop cuts it short."""
        self._wait(seconds, until=lambda: self.is_stopping)

    def stop_everything(self, grace: float) -> None:
        assert os.getpid() == 1
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(-1, number)
            self._wait(grace, until=lambda: not self._reap())

    def _become(self, work: Callable[[], int]) -> None:
        try:
            if not self._shares_terminal:
                os.setpgid(0, 0)  # Or a signal to our group would reach it twice.
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED - {signal.SIGHUP})  # `work` says when it can take it.
            os._exit(work())
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(1)

    def _wait(self, seconds: float, until: Callable[[], bool]) -> None:
        deadline = time.monotonic() + seconds
        while not until() and (info := signal.sigtimedwait(_AWAITED, max(deadline - time.monotonic(), 0))):
            self._take(info)

    def _take(self, info: signal.struct_siginfo) -> None:
        number = info.si_signo
        if number == signal.SIGCHLD:
            self._reap()
        elif number == signal.SIGIO:
            if self.button_was_pressed():
                self._forward(signal.SIGTERM)
        elif self._shares_terminal and number in _TYPED and info.si_code == _SI_KERNEL:
            self.is_stopping = True  # The terminal has told the child too.
        else:
            self._forward(number)

    def _forward(self, number: int) -> None:
        self.is_stopping |= number in _STOPS
        if self._child is not None:
            os.kill(self._child, number)

    def _reap(self) -> bool:
        """Collects all that have ended, and says whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._child, self._code = None, os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True


def as_shell_code(code: int) -> int:
    return code if code >= 0 else 128 - code


def _has_terminal() -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            os.tcgetpgrp(descriptor)
            return True
    return False
