"""Running `agentd` as PID 1 of new namespaces, with a `/dev` that holds no real input device or watchdog.

A test module gets the `box` fixture by naming this one in `pytest_plugins`. PYTEST_DONT_REWRITE
"""

import os
import shutil
import signal
import subprocess
from functools import cache
from unittest.mock import patch

import psutil
import pytest

from tests.support import command
from tests.support.command import COMMAND, eventually
from tests.support.durable import Site

POWERED_OFF, RESTARTED = -signal.SIGINT, -signal.SIGHUP
"""How a namespace's parent sees `reboot(2)`."""

_UNSHARE = ["--pid", "--mount", "--uts", "--net", "--cgroup", "--fork", "--mount-proc", "--kill-child"]
_UNSHARE += ["--map-root-user"] * (os.geteuid() != 0)
_PRIVATE_DEV = "for n in null urandom; do touch dev/$n; mount --bind /dev/$n dev/$n; done; mount --rbind dev /dev"


@cache
def _refusal():
    if not shutil.which("unshare"):
        return "unshare is not installed"
    return subprocess.run(["unshare", *_UNSHARE, "mount", "--bind", "/dev", "/dev"], capture_output=True).stderr


class Box(Site):
    def __init__(self, folder):
        super().__init__(folder)
        self.folder = folder
        (folder / "dev/input").mkdir(parents=True)

    def argv(self, *flags, shim=""):
        """`shim` is shell that runs as PID 1 first, and then hands over with `exec`."""
        script = f'[ $$ = 1 ]\n{_PRIVATE_DEV}\n{shim}\nexec "$@"'
        return ["unshare", *_UNSHARE, "sh", "-ec", script, "sh", COMMAND, "-c", str(self.config), *flags]

    def launch(self, *flags, shim="", **options):
        program, *arguments = self.argv(*flags, shim=shim)
        with patch.object(command, "COMMAND", program):
            return self.agentd.start(*arguments, **options)


def init_of(process):
    return eventually(psutil.Process(process.pid).children)[0]


def supervisor_of(process, count=1):
    """The `count`th supervisor, once it is ready."""
    process.wait_for("proc.ready", count)
    return max(init_of(process).children(), key=lambda each: (COMMAND in each.cmdline(), each.create_time()))


@pytest.fixture
def box(tmp_path):
    if refusal := _refusal():
        pytest.skip(f"cannot make namespaces: {refusal}")
    with Box(tmp_path) as made:
        yield made
