"""An instance's folder: its store, the lock that one process holds on it, and the socket to that process."""

import fcntl
import os
import re
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from agentd.base.folders import state_folder

_SOCKET = re.compile(r"control(\.[0-9a-f]{8})?\.sock")
_LONGEST_ADDRESS = 100
_DESCRIPTORS = Path("/proc/self/fd")


class Locked(Exception):
    """Another process holds the folder. The message says which."""


def default_folder(name: str) -> Path:
    return state_folder() / name


class Folder:
    """The folder in which an instance keeps its database, its lock and its control socket."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "journal.db"
        self.owner = path / "owner"
        """In a default folder, it names the list of config files whose store this is."""

    def create(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):  # It was made for us. One that holds other things is not ours to close.
            self.path.chmod(0o700)

    @contextmanager
    def lock(self, holder: str) -> Iterator[None]:
        """The kernel lets go of it when this process ends, however it ends."""
        with os.fdopen(os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Locked(file.read().decode(errors="replace").strip()) from None
            file.write(f"{holder} (pid {os.getpid()} on {socket.gethostname()})".ljust(200).encode())
            yield

    def listen(self, *, alone: bool = True) -> socket.socket:
        """If it is not `alone`, it listens beside the other replicas of its fleet."""
        for name in self._sockets():
            if alone or not (other := self._dial(name)):
                (self.path / name).unlink(missing_ok=True)
            else:
                other.close()
        listener = socket.socket(socket.AF_UNIX)
        with self._address("control.sock" if alone else f"control.{os.urandom(4).hex()}.sock") as address:
            listener.bind(str(address))
            address.chmod(0o600)
        listener.listen(128)
        return listener

    def connect(self) -> socket.socket | None:
        """`None` if no supervisor is listening."""
        return next(filter(None, map(self._dial, self._sockets())), None)

    def _sockets(self) -> list[str]:
        try:
            return sorted(each.name for each in self.path.iterdir() if _SOCKET.fullmatch(each.name))
        except FileNotFoundError:
            return []

    def _dial(self, name: str) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            with self._address(name) as address:
                connection.connect(str(address))
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        return connection

    @contextmanager
    def _address(self, name: str) -> Iterator[Path]:
        """A path that is short enough for a socket. Changing folder is the last resort: it moves every thread."""
        if len(bytes(self.path / name)) <= _LONGEST_ADDRESS:
            yield self.path / name
        elif _DESCRIPTORS.is_dir():
            folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            try:
                yield _DESCRIPTORS / str(folder) / name
            finally:
                os.close(folder)
        else:
            with chdir(self.path):
                yield Path(name)
