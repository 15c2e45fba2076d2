"""A command in a real terminal: a tmux server of the test's own."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.command import COMMAND, eventually

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
_THEN_WAIT = '"$@"; echo "exit $?"; read _'


class Tmux:
    def __init__(self, site, *arguments, program=COMMAND, size=(100, 40)):
        self._socket = Path(site.enter_context(tempfile.TemporaryDirectory())) / "tmux"
        self._env = site.agentd.env | {"TMPDIR": str(site.agentd.folder)}
        window = "-x", size[0], "-y", size[1], "-c", site.agentd.folder
        self.tmux("new-session", "-d", *window, "sh", "-c", _THEN_WAIT, "sh", program, *arguments)
        site.callback(self.close)

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, check=True).stdout

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    @property
    def process(self):
        return psutil.Process(int(self.tmux("display-message", "-p", "#{pane_pid}"))).children()[0]

    def sees(self, *words):
        return self._until(lambda screen: all(each in screen for each in words))

    def no_longer_sees(self, words):
        return self._until(lambda screen: words not in screen)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def say(self, text):
        self.tmux("send-keys", "-l", "--", f"{text}\r")

    def close(self):
        """As when a terminal's window is closed."""
        if self._socket.exists():
            self.tmux("kill-server")
            self._socket.unlink(missing_ok=True)

    def _until(self, condition):
        try:
            return eventually(lambda: condition(screen := self.screen) and screen)
        except AssertionError:
            raise AssertionError(self.screen) from None
