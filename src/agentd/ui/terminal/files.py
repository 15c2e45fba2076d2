"""The files of a message that is being written. They are read on this machine, and checked as they are."""

import shlex
from contextlib import suppress
from pathlib import Path

from agentd.base.attachments import LARGEST_TOTAL, attachment_of, within_limits
from agentd.base.messages import Attachment
from agentd.base.text import clip


def with_files(attached: tuple[Attachment, ...], typed: str) -> tuple[Attachment, ...]:
    """Adds the file at a path, or those at several as a shell spells them. Raises `ValueError`."""
    for path in _paths(typed):
        attached = within_limits([*attached, _read(path)])
    return attached


def _paths(typed: str) -> list[Path]:
    """A terminal quotes or escapes the path of a file that is dropped on it."""
    with suppress(OSError, ValueError, RuntimeError):
        if (whole := Path(typed).expanduser()).exists():
            return [whole]
    with suppress(ValueError, RuntimeError):
        return [Path(each).expanduser() for each in shlex.split(typed)]
    return [Path(typed)]


def _read(path: Path) -> Attachment:
    """Only a plain file, since a pipe or a device might never end."""
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"{clip(str(path), 200)} is not a file")
        with path.open("rb") as file:
            return attachment_of(path.name, file.read(LARGEST_TOTAL + 1))
    except OSError as error:
        raise ValueError(f"{clip(str(path), 200)} cannot be read: {error.strerror}") from None
