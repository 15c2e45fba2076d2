"""Running the installed `agentd` command as a user would, and reading what it says."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("agentd"))
PATIENCE = 60
DIRECT = {"trust_env": False, "timeout": PATIENCE}
"""For an HTTP client: no proxy, and time for a busy machine."""


def eventually(condition, timeout=PATIENCE):
    """Waits for something outside this process to become true, and returns it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def free_port():
    """It is below the range from which the kernel picks ports, so no other socket is given it before it is used."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 20_000 + secrets.randbelow(12_000))) as probe:
            return probe.getsockname()[1]


class Process:
    """One `agentd`. `code`, `stdout` and `stderr` are whole once `finish` has returned."""

    fork_servers = None
    """Set for the length of a test whose commands may be forks. See `forks.py`."""

    def __init__(self, arguments, folder, env, stdin):
        arguments, pipe = list(map(str, arguments)), subprocess.PIPE
        fork = self.fork_servers and self.fork_servers.fork(COMMAND, arguments, folder, env)
        self._popen = fork or subprocess.Popen(
            [COMMAND, *arguments], cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe
        )
        self.pid = self._popen.pid
        self.code = None
        self.stdout = ""
        self.lines = []
        self._news = threading.Condition()
        self._silent = False
        pumps = self._read_stdout, self._read_stderr, lambda: self._feed(stdin)
        self._pumps = [threading.Thread(target=pump, daemon=True) for pump in pumps]
        for pump in self._pumps:
            pump.start()

    @property
    def stderr(self):
        return "".join(self.lines)

    @property
    def status(self):
        last = json.loads(self.lines[-1])
        assert last["event"] == "proc.exit", self.stderr
        return last["status"]

    def events(self, name=None, **fields):
        """The events so far with this name and these fields."""
        wanted = {"event": name, **fields} if name else fields
        return [event for event in map(json.loads, self.lines) if wanted.items() <= event.items()]

    def wait_for(self, name, count=1, **fields):
        """Waits for the `count`th such event, and returns it."""
        with self._news:
            self._news.wait_for(lambda: self._silent or len(self.events(name, **fields)) >= count, PATIENCE)
            found = self.events(name, **fields)
        assert len(found) >= count, f"no {name} {fields} in:\n{self.stderr}"
        return found[count - 1]

    def signal(self, number):
        self._popen.send_signal(number)
        return self

    def finish(self):
        try:
            self.code = self._popen.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"agentd did not end:\n{self.stderr}") from None
        for pump in self._pumps:
            pump.join(PATIENCE)
        return self

    def stop(self):
        self._popen.terminate()
        return self.finish()

    def kill(self):
        self._popen.kill()
        return self.finish()

    def __repr__(self):
        return f"<agentd {self.pid} exit {self.code}>\n{self.stdout}\n{self.stderr[-4000:]}"

    def _feed(self, data):
        with suppress(BrokenPipeError), self._popen.stdin as stdin:
            stdin.write(data.encode() if isinstance(data, str) else data)

    def _read_stdout(self):
        with self._popen.stdout as stdout:
            self.stdout = stdout.read().decode()

    def _read_stderr(self):
        with self._popen.stderr as stderr:
            for line in stderr:
                with self._news:
                    self.lines.append(line.decode())
                    self._news.notify_all()
        with self._news:
            self._silent = True
            self._news.notify_all()


class Agentd:
    """Starts commands in a folder that is also their home, and kills any that a test leaves running."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()

    def start(self, *arguments, env=None, stdin=""):
        self._started.append(Process(arguments, self.folder, self.env | (env or {}), stdin))
        return self._started[-1]

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def config(self, settings, name="agentd.yaml"):
        """Writes a config file, from text or from data, and returns its path."""
        path = self.folder / name
        path.write_text(settings if isinstance(settings, str) else json.dumps(settings, indent=1))
        return path


def job(model, *flags):
    """The flags for a job against a scripted model."""
    return ["--instruction", "Do the task.", "--intelligence", model.url, *flags]


def text_of(message):
    """A message that a scripted model got, without the time that follows a task."""
    return re.sub(r"\n\n\(It is [^()]*\.\)", "", message["content"])
