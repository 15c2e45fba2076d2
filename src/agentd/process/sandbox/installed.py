"""The folders that a program needs in order to run at all: the system's, and those of the software on its `PATH`."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store", "/snap", "/proc"),
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm", "/dev/random", "/dev/urandom"),
    *("/etc/resolv.conf", "/run/systemd/resolve"),  # The first is often a link.
)
DEVICES = "/dev/null", "/dev/zero", "/dev/full"

_ROOTS_SECRETS = "*shadow*", "ssh/ssh_host_*_key", "ssl/private", "agentd"
_CERTIFICATE_VARIABLE = re.compile(r"SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(DENO|PIP)_CERT|\w+_CA(_BUNDLE|INFO)")
_BESIDE = {
    "bin": ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/cacert.pem", "ssl/openssl.cnf"),
    "shims": ("shims", "bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d"),
}
"""What belongs to an installation, by the name of the folder that its programs are in.

A venv, conda, nvm's node and `~/.local` have a `bin`. pyenv and its kin have `shims`.
"""
_MAX_LINKS = 8


def software_for(command: str, env: Mapping[str, str]) -> Iterator[Path]:
    """What `command`, and whatever it finds on `PATH`, are made of. Some of these paths do not exist."""
    folders = os.get_exec_path(env)
    for folder in map(Path, folders):
        if folder.is_absolute():
            yield from _installation(folder)
    if program := shutil.which(command, path=os.pathsep.join(folders)):
        yield from _installations_behind(Path(program).absolute())
        if "/" not in command:  # A path may be a model's choice, and so grants nothing by itself.
            yield Path(program).absolute()
    if command == sys.executable:  # It may be agentd, installed in editable mode.
        yield Path(__file__).parents[3]
    yield from (Path(path).absolute() for name, path in env.items() if path and _CERTIFICATE_VARIABLE.fullmatch(name))


def private_system_files() -> Iterator[Path]:
    """What this user can read in `/etc`, though not everyone can. For root, that is the machine's keys and passwords.

    Root's program could have changed their modes before its last restart, so the usual ones are known by name too.
    """
    if os.geteuid() == 0:
        yield from (path for pattern in _ROOTS_SECRETS for path in Path("/etc").glob(pattern))
    yield from _private_in("/etc")


def _private_in(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_symlink():
                    continue
                if not entry.stat().st_mode & stat.S_IROTH:
                    if os.access(entry, os.R_OK):
                        yield Path(entry)
                elif entry.is_dir():
                    yield from _private_in(entry.path)


def _installations_behind(program: Path) -> Iterator[Path]:
    """The installation at each link on the way to a program, and to the interpreter on its first line."""
    for file in filter(None, (program, _interpreter(program))):
        for _ in range(_MAX_LINKS):
            yield from _installation(file.parent)
            if not file.is_symlink():
                break
            file = Path(os.path.normpath(os.path.realpath(file.parent) / file.readlink()))


def _interpreter(script: Path) -> Path | None:
    if not script.is_file():  # Opening a pipe would wait.
        return None
    with suppress(OSError), script.open("rb") as file:
        if found := re.match(rb"#!\s*(/[^\s\0]+)", file.read(256)):
            return Path(os.fsdecode(found[1]))
    return None


def _installation(programs: Path) -> Iterator[Path]:
    """The installation that a folder of programs belongs to. That of a venv includes the Python that made it."""
    if "node_modules" in programs.parts:
        yield Path(*programs.parts[: programs.parts.index("node_modules") + 1])
    yield from (programs.parent / name for name in _BESIDE.get(programs.name, ()))
    with suppress(OSError, ValueError):
        venv = programs.parent / "pyvenv.cfg"
        if venv.is_file() and (home := re.search(r"^home *= *(/[^\0\n]*)/bin$", venv.read_text(), re.MULTILINE)):
            yield from (Path(home[1], name) for name in _BESIDE["bin"])
