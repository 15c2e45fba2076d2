"""A real PostgreSQL server on loopback, in a folder of its own: the programs on PATH, or Debian's."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.command import eventually, free_port

_SHARED = pytest.StashKey()


class PostgresServer(ExitStack):
    """Unless it `syncs`, a commit does not wait for the disk."""

    def __init__(self, syncs=False):
        super().__init__()
        self._flags = [] if syncs else ["-F"]
        path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
        if not (initdb := shutil.which("initdb", path=path)):
            pytest.skip("it needs PostgreSQL's server programs")
        self._program = Path(initdb).with_name("postgres")
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._options = {"cwd": self._folder, "env": {"LC_ALL": "C"}}
        if os.getuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "postgres")
            self._options["user"] = "postgres"
        self.port, self.password = free_port(), secrets.token_hex(8)
        self.url = f"postgresql://agentd:{self.password}@127.0.0.1:{self.port}/postgres"
        (self._folder / "password").write_text(self.password)
        flags = ["--username=agentd", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run([initdb, *flags, "data"], check=True, capture_output=True, **self._options)
        self.callback(self.crash)
        self.start()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        argv = [self._program, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self._flags]
        with (output := self._folder / "output").open("w") as file:
            self._process = subprocess.Popen(argv, stdout=file, stderr=file, **self._options)
        eventually(lambda: "ready to accept connections" in output.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, output.read_text()

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        """Returns its URL."""
        self.sql(f"CREATE DATABASE {(name := f'test{secrets.token_hex(4)}')}")
        return self.url.removesuffix("postgres") + name

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def cut_connections(self):
        self.sql("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = 'agentd'")


def shared_postgres(request):
    """One for the whole session. Instances with different names do not meet on it."""
    config = request.config
    if _SHARED not in config.stash:
        config.stash[_SHARED] = server = PostgresServer()
        config.add_cleanup(server.close)
    return config.stash[_SHARED]
