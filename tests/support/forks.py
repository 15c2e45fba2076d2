"""Starting `agentd` as a fork of a process that has done its imports, which are most of what a short command costs.

A fork runs the installed script in a process of its own, with real signals, pipes and children. But it shows the fork
server's command line in `/proc`, has its hash seed, and has imported more than it may need.
"""

import os
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.programs import fork_client

_SERVER = Path(fork_client.__file__).with_name("fork_server.py")
_READ_AT_START = "PYTHON", "LD_", "LANG", "LC_", "TZ"
"""How the variables begin that the interpreter reads before a fork could be given them."""
_LOCALE = {"LANG": "C.UTF-8"}
_KINDS = {"serve": "serve", "dev": None, "stack": None}
"""The fork server for each subcommand that is not served by the agent's. Some import too little to need one."""


class Fork:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, address, arguments, folder, env):
        (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.stdin = os.fdopen(to_stdin, "wb")
        self.stdout, self.stderr = os.fdopen(from_stdout, "rb"), os.fdopen(from_stderr, "rb")
        reports = fork_client.request(address, arguments, folder, env, {0: stdin, 1: stdout, 2: stderr})
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
        self.pid, self._code = int(reports.readline()), Future()
        threading.Thread(target=self._read_code, args=[reports], daemon=True).start()

    def wait(self, timeout):
        try:
            return self._code.result(timeout)
        except TimeoutError:
            raise subprocess.TimeoutExpired("agentd", timeout) from None

    def send_signal(self, number):
        if not self._code.done():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _read_code(self, reports):
        with reports:
            self._code.set_result(int(reports.readline()))


class ForkServers(ExitStack):
    """The fork servers of one command. Each starts when it is first needed."""

    def __init__(self, command):
        super().__init__()
        self._command = command
        self._running = {}

    def fork(self, command, arguments, folder, env):
        """Gives `None` if only a new interpreter can run this."""
        kind = _KINDS.get(arguments[0], "agent") if arguments else "agent"
        read_at_start = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
        if command != self._command or not kind or read_at_start != _LOCALE:
            return None
        server, address = self._server(kind)
        try:
            return Fork(address, [command, *arguments], folder, env)
        except ConnectionError:
            raise AssertionError(f"the fork server ended:\n{server.stderr.read().decode()}") from None

    def python(self):
        """A command that stands in for `python`, whose script or module is run by a fork of the agent's server."""
        return [sys.executable, "-I", "-S", fork_client.__file__, self._server("agent")[1]]

    def put_client_in(self, folder):
        """Writes an `agentd` whose commands are forks, if the agent's server has their imports."""
        command, python = shlex.quote(self._command), shlex.join(self.python())
        (script := folder / "agentd").write_text(
            f'#!/bin/sh\ncase "$1" in {"|".join(_KINDS)}) exec {command} "$@";; esac\nexec {python} {command} "$@"\n'
        )
        script.chmod(0o755)

    def _server(self, kind):
        if kind not in self._running or self._running[kind][0].poll() is not None:
            self._running[kind] = self._start(kind)
        return self._running[kind]

    def _start(self, kind):
        address = f"{self.enter_context(tempfile.TemporaryDirectory())}/socket"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)  # Python buffers by their type.
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            argv = [sys.executable, _SERVER, kind, str(listener.fileno())]
            server = subprocess.Popen(argv, env=_LOCALE, pass_fds=[listener.fileno()], **pipes)
        return self.enter_context(server), address
