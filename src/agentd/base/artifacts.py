"""Artifacts: files that a run makes, and that outlive it. Their fields are stored, so never rename one."""

import os
import re
from itertools import count
from pathlib import Path

from agentd.base.values import Value

LARGEST = 8 * 2**20
_LONGEST_NAME = 200
"""In bytes, which leaves room for a number within what a file system allows."""
_RESERVED = re.compile(r'[<>:"/\\|?*]')


class Artifact(Value, frozen=True, omit_defaults=False):
    """What is known of an artifact, without its content. `taint` is the untrusted text that its maker had read."""

    id: str
    name: str
    mime: str
    size: int
    run: str
    created: str
    """In ISO 8601."""
    source: str
    taint: str = ""
    sensitive: bool = False
    """No model is given its content."""


def file_name(name: str) -> str:
    """The name as a plain file's: no folder, nothing invisible, and no start that hides it or makes it a flag."""
    plain = _RESERVED.sub("_", "".join(each if each.isprintable() else "_" for each in name[: _LONGEST_NAME * 2]))
    return plain.encode()[-_LONGEST_NAME:].decode(errors="ignore").lstrip(".-~ ").rstrip(". ") or "artifact"


def save(folder: Path, artifact: Artifact, content: bytes) -> Path:
    """Writes a new file, numbered if its name is taken. Raises `OSError`."""
    wanted = folder / file_name(artifact.name)  # Again, since it may have come from another machine.
    for number in count(1):
        try:
            return write_new(wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}"), artifact, content)
        except FileExistsError:
            continue
    raise AssertionError


def write_new(path: Path, artifact: Artifact, content: bytes) -> Path:
    """Never replaces a file or follows a link, and leaves no half of one. Raises `OSError`."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if artifact.sensitive else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
    except OSError:
        path.unlink()
        raise
    return path
