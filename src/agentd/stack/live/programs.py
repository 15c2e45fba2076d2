"""What is run for a service, as a process or through the Docker or Podman command, and the tidying after it."""

import asyncio
import os
import socket
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress

from agentd.dev.procs.running import kill_strays, new_mark, running
from agentd.process.child import Child, SpawnError
from agentd.process.kernel import Kernel, Program
from agentd.stack.host import search_path
from agentd.stack.live.logs import Log
from agentd.stack.live.wiring import Job
from agentd.stack.plan import container_label, slug

_INSPECTION_INTERVAL = 0.5
_REMOVAL_TIMEOUT = 30.0
_JANITOR = 'read -r _; { "$0" kill "$1"; "$0" rm --force --volumes "$1"; } </dev/null >/dev/null 2>&1'


class Programs:
    """Builds, runs and cleans up after one service, for as long as its settings stay the same."""

    def __init__(self, job: Job, env: Mapping[str, str], kernel: Kernel, log: Log) -> None:
        self._job = job
        self._env = env
        self._kernel = kernel
        self._log = log
        self._mark = new_mark()
        self._may_have_strays = False
        self._container = ""
        self._janitor: socket.socket | None = None
        self._label = container_label(job.root)
        self._stem = f"{job.project}-{slug(job.service.name)}"
        self._image = job.service.image or f"agentd-{self._stem}-{container_label(job.service.folder)[-8:]}"

    @property
    def needs_building(self) -> bool:
        return bool(self._job.runtime and self._job.service.dockerfile)

    async def build(self) -> Child:
        service = self._job.service
        argv = [self._job.runtime, "build", "--file", service.dockerfile, "--tag", self._image, service.context]
        async with self._running(list(map(str, argv)), self._env) as builder:
            await builder.exited.wait()
        return builder

    def running(self) -> AbstractAsyncContextManager[Child]:
        job = self._job
        if job.runtime is None:
            self._may_have_strays = True
            inherited = {name: value for name, value in self._env.items() if name != "PORT"}
            path = {"PATH": search_path(job.service, self._env)}
            return self._running(list(job.argv), inherited | job.params | path | job.secrets)
        name = self._container = f"{self._stem}-{new_mark()[:8]}"
        self._janitor = _hire_janitor(job.runtime, name, self._env)
        # A secret is named alone, so that it is read from the environment and cannot be seen in `ps`.
        variables = [
            *(f"--env={name}={value}" for name, value in job.params.items()),
            *map("--env={}".format, job.secrets),
        ]
        flags = ["--rm", f"--name={name}", f"--label={self._label}", "--network=host", *variables]
        return self._running([job.runtime, "run", *flags, self._image], {**self._env, **job.secrets})

    async def begun(self) -> None:
        """Waits until the service itself is running. A container's command may first spend minutes on a pull."""
        argv = [str(self._job.runtime), "container", "inspect", "--format={{.State.Running}}", self._container]
        while self._job.runtime:
            await asyncio.sleep(_INSPECTION_INTERVAL)
            with suppress(SpawnError):
                async with self._kernel.spawn(Program(argv, self._env, "/"), patience=0, grace=0) as inspector:
                    if (await inspector.stdout.read()).strip() == b"true":
                        return

    async def clean_up(self) -> None:
        """It may be cut short, and called again."""
        if self._may_have_strays:
            await kill_strays(self._mark, self._job.port)
            self._may_have_strays = False
        if self._janitor is not None:
            with suppress(OSError):
                self._janitor.shutdown(socket.SHUT_WR)
                async with asyncio.timeout(_REMOVAL_TIMEOUT):
                    await asyncio.get_running_loop().sock_recv(self._janitor, 1)
            self._janitor.close()
            self._janitor = None

    def _running(self, argv: list[str], env: Mapping[str, str]) -> AbstractAsyncContextManager[Child]:
        self._log.begin()
        return running(self._kernel, Program(argv, env, self._job.service.folder), self._log.output, self._mark)


def _hire_janitor(runtime: str, container: str, env: Mapping[str, str]) -> socket.socket:
    """A shell that removes the container once this socket is shut, and then hangs up.

    A container belongs to its engine, so killing our descendants does not end it. The janitor is therefore kept from
    the keeper: it outlives a daemon that is killed, for just long enough.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        stdin = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, theirs.fileno(), 2)]
        os.posix_spawn("/bin/sh", ["sh", "-c", _JANITOR, runtime, container], env, file_actions=stdin, setpgroup=0)
    ours.setblocking(False)
    return ours
