"""How commands find the instances on this machine.

Each supervisor with something to find leaves a record in its folder, and holds a lock beside it while it lives.
A folder outside the user's state folder gets a link there. The stores of system services are looked at too.
"""

import errno
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentd.app.loading import Loaded
from agentd.app.rust.variables import our_name
from agentd.app.sources import VARIABLES, Sources, merged
from agentd.base.errors import suggest
from agentd.base.folders import state_folder
from agentd.config.origin import Table
from agentd.journal.folder import Folder
from agentd.runtime.access import Denied
from agentd.runtime.boot.storage import folder_of
from agentd.runtime.settings.root import Settings

SYSTEM_STATE = Path("/var/lib")
"""Where systemd makes a `StateDirectory`. Ours are `agentd` and `agentd-*`."""
_RECORD, _LOCK, _LINKS = "instance.json", "instance.lock", ".instances"
_LAST_MESSAGES = 10.0
"""Room for what a supervisor sends as it ends."""
_PLACING_KEYS = ("agent", "name"), ("store", "file", "path")


class Exit(msgspec.Struct, frozen=True):
    """How a supervisor ended."""

    status: str
    code: int
    error: str
    at: float


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """What the latest supervisor of a folder said of itself. It holds no secret. Give a new field a default."""

    name: str
    files: list[str]
    env_files: list[str]
    variables: list[str]
    """The names of the `AGENTD_` variables that it was started with."""
    has_flags: bool
    """Whether flags gave it settings. They may hold a secret, so they are not kept."""
    cwd: str
    store: str
    pid: int
    pid_space: str
    started: float
    stop_timeout: float
    is_daemon: bool
    is_detached: bool
    """Whether `agentd start` started it."""
    is_ready: bool = False
    exit: Exit | None = None


@dataclass(frozen=True)
class Found:
    """An instance that has a record."""

    folder: Folder
    record: Record

    @property
    def is_alive(self) -> bool:
        """Whether the process of the record still lives."""
        try:
            with (self.folder.path / _LOCK).open("rb") as lock:
                os.lockf(lock.fileno(), os.F_TEST, 0)
        except OSError as error:
            return error.errno in (errno.EACCES, errno.EAGAIN) and error.filename is None
        return False

    @property
    def is_running(self) -> bool:
        """Whether it has any supervisor. Of a fleet's replicas on one machine, only the first has the record."""
        return self.is_alive or is_answering(self.folder)

    def refreshed(self) -> "Found":
        return found_at(self.folder.path) or self


class Registration:
    """A supervisor's own record. A folder that cannot be written is the store's to complain of, so this never fails."""

    def __init__(self, loaded: Loaded, is_detached: bool) -> None:
        settings, sources = loaded.settings, loaded.sources
        self._found: Found | None = None
        self._passing_link: Path | None = None
        if not (settings.is_daemon or is_detached or settings.store_kind != "memory"):
            return
        with suppress(OSError, RuntimeError, UnicodeError):
            folder = Folder(folder_of(settings, loaded.name).path.absolute())
            folder.create()
            _hold(folder.path / _LOCK)
            record = Record(
                name=loaded.name,
                files=spelt(sources.files),
                env_files=spelt(sources.env_files),
                variables=sorted(own_variables().keys() - loaded.dotenv.keys()),
                has_flags=sources.has_flags,
                cwd=str(Path.cwd()),
                store=settings.store_kind,
                pid=os.getpid(),
                pid_space=pid_space(),
                started=time.time(),
                stop_timeout=stop_timeout(settings),
                is_daemon=settings.is_daemon,
                is_detached=is_detached,
            )
            _save(found := Found(folder, record))
            self._found, link = found, _new_link_to(folder.path)
            if record.has_flags and not record.is_daemon:  # A script may give each of its jobs a scratch store.
                self._passing_link = link

    def note_ready(self) -> None:
        self._amend(is_ready=True)

    def note_exit(self, status: str, code: int, error: str) -> None:
        self._amend(exit=Exit(status, code, error, time.time()))
        if self._passing_link:
            with suppress(OSError):
                self._passing_link.unlink()

    def _amend(self, **fields: object) -> None:
        if self._found:
            self._found = Found(self._found.folder, replace(self._found.record, **fields))
            with suppress(OSError, UnicodeError):
                _save(self._found)


def stop_timeout(settings: Settings) -> float:
    """How long after SIGTERM a supervisor is overdue."""
    return settings.lifecycle.drain_timeout + settings.limits.kill_grace + _LAST_MESSAGES


def own_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if value and (name.startswith("AGENTD_") or (name.startswith("AGENT_") and our_name(name) in VARIABLES))
    }


def pid_space() -> str:
    """Names the machine and the container in which our pids hold, since others may share a store's folder."""
    with suppress(OSError):
        return f"{os.uname().nodename} {Path('/proc/self/ns/pid').readlink()}"
    return os.uname().nodename


def is_answering(folder: Folder) -> bool:
    with suppress(OSError):
        if connection := folder.connect():
            connection.close()
            return True
    return False


def found_at(path: Path) -> Found | None:
    with suppress(OSError, msgspec.DecodeError):
        return Found(Folder(path.absolute()), msgspec.json.decode((path / _RECORD).read_bytes(), type=Record))
    return None


def all_instances() -> list[Found]:
    """This user's, and the system services' that this user may read."""
    paths = dict.fromkeys(path.resolve() for path in (*_own_folders(), *_system_folders()))
    return sorted(filter(None, map(found_at, paths)), key=lambda each: (each.record.name, each.folder.path))


def named(name: str) -> Found:
    """The instance of that name. Of several, it is the one that is running. Raises `Denied`."""
    everyone = all_instances()
    matching = [each for each in everyone if each.record.name == name]
    if not matching:
        raise Denied(f"no instance is named {name!r}. {suggest(name, {each.record.name for each in everyone})}")
    found, *others = [each for each in matching if each.is_running] or matching
    if others:
        configs = " or ".join(f"-c {each.record.files[0]}" for each in (found, *others) if each.record.files)
        raise Denied(f"{len(others) + 1} instances are named {name!r}. In place of the name, give {configs or '-c'}")
    return found


def running_from(sources: Sources) -> Found | None:
    """The one instance that is running from these config files, found without reading them."""
    running = [] if _is_placed_by_caller(sources) else [each for each in _made_from(sources) if each.is_running]
    return running[0] if len(running) == 1 else None


def placed_elsewhere(sources: Sources, usual: Folder) -> Found | None:
    """The instance of these config files, if a flag or a variable put its store somewhere other than the `usual`.

    That is one which is running, or else a system service's, which will be started in the same way again.
    Raises `Denied` if there is no telling which.
    """
    if not sources.files or _is_placed_by_caller(sources):
        return None
    same, services = _made_from(sources), [path.resolve() for path in _system_folders()]
    others = [each for each in same if each.folder.path != usual.path.resolve()]
    running = [each for each in others if each.is_running]
    is_usual_a_service = usual.path.resolve() in services
    matching = running or [each for each in others if each.folder.path in services and not is_usual_a_service]
    if not matching:
        closed = [path for path in services if not os.access(path, os.R_OK | os.X_OK)]
        if closed and not (same or os.access(usual.database, os.F_OK) or os.access(sources.files[0], os.W_OK)):
            raise Denied(f"these may be the settings of the service in {closed[0]}, which is closed to you. Use sudo")
        return None
    if is_answering(usual):
        return None
    if len(matching) > 1:
        places = " or ".join(str(each.folder.path) for each in matching)
        raise Denied(f"{len(matching)} instances have these settings. Give --store.file.path with {places}")
    return matching[0]


def _made_from(sources: Sources) -> list[Found]:
    files = _resolved(sources.files)
    return [each for each in all_instances() if _resolved(map(Path, each.record.files)) == files]


def _is_placed_by_caller(sources: Sources) -> bool:
    """Whether this command's own flags or variables say where the store is."""
    above_files: Table = merged(Sources(env_files=sources.env_files, overrides=sources.overrides))
    return any(above_files.get_path(key) for key in _PLACING_KEYS)


def _own_folders() -> Iterator[Path]:
    with suppress(OSError, RuntimeError):
        yield from state_folder().iterdir()
        for link in (state_folder() / _LINKS).iterdir():
            with suppress(OSError):
                if link.exists():
                    yield link
                else:  # Its project has been deleted.
                    link.unlink()


def _system_folders() -> list[Path]:
    with suppress(OSError):
        return [path for pattern in ("agentd", "agentd-*") for path in SYSTEM_STATE.glob(pattern) if path.is_dir()]
    return []


def _hold(path: Path) -> None:
    """Locks the file for the life of this process, and not of its children. Raises `OSError` if another holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        os.lockf(descriptor, os.F_TLOCK, 0)
    except OSError:
        os.close(descriptor)
        raise


def _save(found: Found) -> None:
    draft = found.folder.path / f"{_RECORD}.new"
    draft.touch(0o600)
    draft.write_bytes(msgspec.json.encode(found.record))
    draft.replace(found.folder.path / _RECORD)


def _new_link_to(path: Path) -> Path | None:
    """`None` if it has one or needs none, or if the user has no state folder to put one in."""
    with suppress(OSError, RuntimeError):
        if path.parent != state_folder():
            (links := state_folder() / _LINKS).mkdir(0o700, parents=True, exist_ok=True)
            link = links / hashlib.sha256(bytes(path)).hexdigest()[:16]
            link.symlink_to(path)
            return link
    return None


def spelt(paths: Sequence[Path]) -> list[str]:
    """The paths as absolute text. Links are kept, since the default name of an instance comes from these."""
    return [os.path.normpath(path.absolute()) for path in paths]


def _resolved(paths: Iterable[Path]) -> list[str]:
    return [os.path.realpath(path) for path in paths]
