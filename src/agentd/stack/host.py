"""This machine: what kind it is, which programs it has, and the containers that a dead daemon left on it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from agentd.stack.plan import Service, container_label
from agentd.stack.problems import StackError

_TIMEOUT = 20


class Host:
    """This machine, as a client with that environment finds it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env

    @property
    def kind(self) -> str:
        env = self.env
        signs = {
            "webcontainer": env.get("WEBCONTAINER") or env.get("SHELL", "").endswith("/jsh"),
            "codespaces": env.get("CODESPACES") == "true",
            "devcontainer": env.get("REMOTE_CONTAINERS") or env.get("DEVCONTAINER"),
            "native-windows": sys.platform in ("win32", "cygwin"),
            "wsl2": env.get("WSL_DISTRO_NAME"),
        }
        return next((kind for kind, sign in signs.items() if sign), "local")

    @cached_property
    def runtime(self) -> str | None:
        """The path of Docker or else Podman, if its engine answers."""
        found = (shutil.which(name, path=self.env.get("PATH")) for name in ("docker", "podman"))
        return next((program for program in found if program and self._run(program, "info") is not None), None)

    def has(self, program: str, service: Service) -> bool:
        """Whether the service's shell would find a command of this name."""
        path = search_path(service, self.env)
        if shutil.which(program, path=path):
            return True
        return (
            self._run("/bin/sh", "-c", 'cd "$0" && PATH=$1 && command -v "$2"', service.folder, path, program)
            is not None
        )

    def remove_containers(self, root: Path) -> None:
        if runtime := self.runtime:
            listing = runtime, "ps", "--all", "--quiet", "--filter", f"label={container_label(str(root))}"
            if left := (self._run(*listing) or "").split():
                self._run(runtime, "kill", *left)
                self._run(runtime, "rm", "--force", "--volumes", *left)
                if left := (self._run(*listing) or "").split():
                    fix = f"Run `{Path(runtime).name} rm --force {' '.join(left)}`."
                    raise StackError.of("COMMAND_FAILED", "Some of the stack's containers could not be removed.", fix)

    def _run(self, *argv: str) -> str | None:
        """Its output, if it succeeds."""
        try:
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=self.env, timeout=_TIMEOUT)
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout.decode(errors="replace")


def search_path(service: Service, env: Mapping[str, str]) -> str:
    """A service finds its own npm programs first, and agentd and its Python if there are no others."""
    given = service.params.get("PATH") or env.get("PATH", os.defpath)
    return os.pathsep.join([f"{service.folder}/node_modules/.bin", given, str(Path(sys.executable).parent)])
