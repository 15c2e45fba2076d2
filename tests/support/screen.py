"""The command on a terminal of its own, which a test can read and type on."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
from contextlib import suppress

from tests.support.command import COMMAND, PATIENCE

_TAKE_THE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    """Any program on a terminal. `owner` is an `ExitStack`, which ends it."""

    def __init__(self, program, env, owner, columns=200, folder=None):
        self._screen, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        argv = [sys.executable, "-I", "-S", "-c", _TAKE_THE_TERMINAL, *program]
        self.process = subprocess.Popen(argv, env=env | {"TERM": "xterm"}, stdin=device, cwd=folder)
        os.close(device)
        self._shown, self._read_to = b"", 0
        owner.callback(os.close, self._screen)
        owner.callback(self.process.wait)
        owner.callback(self.process.kill)

    def until(self, words):
        """Waits for these words, after those last waited for, and returns all that was shown."""
        while (at := self._shown.find(words.encode(), self._read_to)) < 0:
            assert self._read(), self._shown.decode(errors="replace")
        self._read_to = at + len(words.encode())
        return self._shown.decode(errors="replace")

    def type(self, text):
        os.write(self._screen, text.encode())

    def finish(self):
        while self._read():
            pass
        self.process.wait(PATIENCE)
        return self._shown.decode()

    def _read(self):
        data = b""
        with suppress(OSError):
            if select.select([self._screen], [], [], PATIENCE)[0]:
                data = os.read(self._screen, 4096)
        self._shown += data
        return data


class Screen(Terminal):
    """The command, with a site's config."""

    def __init__(self, site, *arguments, columns=200):
        super().__init__([COMMAND, *arguments, "-c", site.config], site.agentd.env, site, columns)
