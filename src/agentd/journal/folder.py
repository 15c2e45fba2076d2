"""An instance's folder: its store, the lock that one process holds on it, and the socket to that process."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from agentd.base.folders import state_folder

_SOCKET = "control.sock"
_LONGEST_ADDRESS = 100


class Locked(Exception):
    """Another process holds the folder. The message says which."""


def default_folder(name: str) -> Path:
    return state_folder() / name


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / "journal.db"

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
            os.close(os.open(self.database, os.O_RDONLY | os.O_CREAT, 0o600))
            yield

    def listen(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        with self._address() as address:
            address.unlink(missing_ok=True)
            listener.bind(str(address))
            address.chmod(0o600)
        listener.listen(128)
        return listener

    def connect(self) -> socket.socket | None:
        """`None` if no supervisor is listening."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            with self._address() as address:
                connection.connect(str(address))
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        return connection

    @contextmanager
    def _address(self) -> Iterator[Path]:
        """Changes folder only for a path too long for a socket, since we may not be allowed to come back."""
        if len(bytes(self.path / _SOCKET)) <= _LONGEST_ADDRESS:
            yield self.path / _SOCKET
        else:
            with chdir(self.path):
                yield Path(_SOCKET)
