"""The owner's side of the process kernel. Nothing else in the owner may spawn or wait for a child."""

import asyncio
import json
import os
import signal
import socket
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from agentd.process import family
from agentd.process.cgroups import Leaves
from agentd.process.child import Child, SpawnError
from agentd.process.protocol import EXITED, REPORT, REQUEST, SPAWN, STOP, WARM_UP
from agentd.process.sandbox.policy import Sandbox
from agentd.process.sandbox.scratch import Scratch

_KEEPER_VARIABLES = {
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE"),  # Some interpreters need these to start.
}
_KEEPER_EXIT_TIMEOUT = 5.0


class Program(NamedTuple):
    """A program to start, with all of its environment."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None = None
    sandbox: Sandbox | None = None


def python_environment() -> dict[str, str]:
    """What another process of this interpreter needs, and no credential."""
    env = {name: value for name, value in os.environ.items() if name.upper() in _KEEPER_VARIABLES}
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


class Kernel:
    """Runs children under a keeper for as long as its `async with` block lasts.

    The keeper starts with a clean environment. Before its first warm fork, it calls `warm()` in the module named
    `warm_module`. That loads what forks will share, and returns the function that each fork runs.
    """

    def __init__(self, warm_module: str | None = None, make_leaves: Callable[[], Leaves | None] = lambda: None) -> None:
        """`make_leaves` is called as the block begins. If it gives leaves, each child gets a cgroup of its own."""
        self._make_leaves = make_leaves
        self._leaves: Leaves | None = None
        self._warm_module = warm_module
        self._children: dict[int, Child] = {}
        self._scratches: dict[int, Scratch] = {}
        self._spawned = 0
        self._lifeline: socket.socket | None = None
        self._keeper = 0
        self._keeper_gone = asyncio.Event()
        self._inherited: set[int] = set()

    async def __aenter__(self) -> "Kernel":
        self._leaves = self._make_leaves()
        family.adopt_orphans()
        self._inherited = family.children()  # Started by whatever exec'd us, so not ours to kill.
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap_inherited)
        self._start_keeper()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self._lifeline is not None and self._spawned:  # Otherwise it need not even finish warming up.
                self._lifeline.shutdown(socket.SHUT_WR)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._keeper_gone.wait(), _KEEPER_EXIT_TIMEOUT)
        finally:
            self._bury_keeper()
            asyncio.get_running_loop().remove_signal_handler(signal.SIGCHLD)

    def spawn(self, program: Program | None, *, patience: float, grace: float) -> Child:
        """Starts a program, or with `None` a warm fork, at once. Enter the child to use it."""
        number = self._spawned = self._spawned + 1
        try:
            lifeline = self._lifeline or self._start_keeper()
            leaf = self._leaves.make(number) if self._leaves else None
            scratch = self._scratches.setdefault(number, Scratch()).path if program and program.sandbox else None
            child = Child(patience, grace, partial(self._stop, number), leaf)
        except OSError as error:
            self._remove_scratch(number)
            raise SpawnError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror) from error
        self._children[number] = child
        if program is None:
            self.warm_up()
        with suppress(ConnectionError):  # The keeper died: entering the child will say so.
            try:
                descriptors = [end.fileno() for end in child.their_ends]
                socket.send_fds(lifeline, [REQUEST.pack(SPAWN, number, 0, 0)], descriptors)
            finally:
                for end in child.their_ends:
                    end.close()
            order = {"program": program and program._asdict(), "cgroup": leaf and str(leaf), "scratch": scratch}
            child.launch.sendall(json.dumps(order).encode())
            child.launch.shutdown(socket.SHUT_WR)
        return child

    def warm_up(self) -> None:
        """Has the keeper load what forks share. An owner that is sure to need one can ask for that ahead of time."""
        if self._lifeline is not None:
            with suppress(ConnectionError):
                self._lifeline.sendall(REQUEST.pack(WARM_UP, 0, 0, 0))

    def kill_all(self) -> None:
        for child in self._children.values():
            child.kill()

    def _stop(self, number: int, patience: float, grace: float) -> None:
        if self._lifeline is not None and number in self._children:
            with suppress(ConnectionError):
                self._lifeline.sendall(REQUEST.pack(STOP, number, patience, grace))

    def _start_keeper(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        env = python_environment()
        argv = [sys.executable, "-P", "-m", family.KEEPER, *filter(None, [self._warm_module])]
        stdio = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
        with theirs:
            self._keeper = os.posix_spawn(sys.executable, argv, env, file_actions=stdio, setsigmask=family.STOPS)
        self._lifeline = ours
        self._keeper_gone.clear()
        asyncio.get_running_loop().add_reader(ours, self._hear, ours)
        return ours

    def _hear(self, lifeline: socket.socket) -> None:
        try:
            what, number, code = REPORT.unpack(lifeline.recv(REPORT.size, socket.MSG_WAITALL))
        except (ConnectionError, struct.error):
            self._bury_keeper()
            return
        if what == EXITED:
            self._children[number].note_exit(code)
        else:
            self._forget(number)

    def _forget(self, number: int) -> None:
        child = self._children.pop(number)
        if self._leaves and child.cgroup:
            self._leaves.remove(child.cgroup)
        self._remove_scratch(number)
        child.gone.set()

    def _remove_scratch(self, number: int) -> None:
        if scratch := self._scratches.pop(number, None):
            asyncio.get_running_loop().run_in_executor(None, scratch.remove)

    def _bury_keeper(self) -> None:
        """Kills whatever the keeper left. The next spawn starts a new one."""
        if self._lifeline is None:
            return
        asyncio.get_running_loop().remove_reader(self._lifeline)
        self._lifeline.close()
        self._lifeline = None
        os.kill(self._keeper, signal.SIGKILL)
        was_cut_short = os.waitpid(self._keeper, 0)[1]
        if was_cut_short and self._spawned:  # Otherwise any orphan here is an inherited child's.
            family.kill_descendants(spare=self._inherited)
        for number, child in list(self._children.items()):
            if child.code is None:
                child.note_exit(-signal.SIGKILL)
            self._forget(number)
        if self._leaves:
            self._leaves.sweep()
        self._keeper_gone.set()

    def _reap_inherited(self) -> None:
        """Collects children that we did not start: inherited ones, and their orphans."""
        for pid in family.children() - {self._keeper}:
            if os.waitpid(pid, os.WNOHANG)[0]:
                self._inherited.discard(pid)
