"""Finding and loading kernel modules. What one depends on must be loaded before it."""

import errno
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from agentd.init import linux

_UNPACKERS = {".gz": "gzip", ".xz": "lzma"}


def load(module: str) -> None:
    path = Path(module) if "/" in module else find(module, Path("/lib/modules"))
    if path is None:
        return
    with path.open("rb") as file, suppress(FileExistsError):  # It is loaded already.
        try:
            if path.suffix == ".zst":
                linux.insert_compressed_module(file.fileno())
            else:
                linux.insert_module(read(path))
        except FileNotFoundError:  # The kernel's word for an unknown symbol.
            raise OSError(errno.ENOENT, "it needs another module, which must be listed before it") from None


def find(name: str, root: Path) -> Path | None:
    """`None` if it is built into the kernel."""
    release = root / os.uname().release
    folder = release if release.is_dir() else root
    for path in folder.rglob("*.ko*"):
        if _name_of(path.name) == _name_of(name):
            return path
    built_in = folder / "modules.builtin"
    if built_in.exists() and _name_of(name) in map(_name_of, built_in.read_text().split()):
        return None
    raise OSError(errno.ENOENT, f"no such module is under {folder}")


def read(path: Path) -> bytes:
    image, unpacker = path.read_bytes(), _UNPACKERS.get(path.suffix)
    return import_module(unpacker).decompress(image) if unpacker else image


def _name_of(file: str) -> str:
    return file.rpartition("/")[2].partition(".ko")[0].replace("-", "_")
