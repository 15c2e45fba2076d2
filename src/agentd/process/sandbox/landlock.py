"""Landlock's three system calls. A ruleset refuses all that it handles, except what a rule allows."""

import os
import stat
import struct
from collections.abc import Collection
from pathlib import Path

from agentd.process.libc import syscall

NEEDED_VERSION = 6
"""The first that keeps signals inside a sandbox. It came with Linux 6.12."""

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_RULE, _PORT_RULE = 1, 2

_EXECUTE, _WRITE_FILE, _READ_FILE, LIST = 1, 2, 4, 8
_MAKE_DEVICES, _TRUNCATE, _DEVICE_IOCTL = 1 << 6 | 1 << 11, 1 << 14, 1 << 15
_EVERY_RIGHT = (1 << 16) - 1
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _DEVICE_IOCTL
READ = _EXECUTE | _READ_FILE | LIST
WRITE = _EVERY_RIGHT & ~READ & ~_MAKE_DEVICES

BIND, CONNECT = 1, 2
_ABSTRACT_SOCKETS_AND_SIGNALS = 1 | 2


def version() -> int:
    """Raises `OSError` if there is no Landlock."""
    return syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)


def restrict(paths: Collection[tuple[Path, int]], ports: Collection[tuple[int, int]] | None) -> None:
    """Leaves this process only these rights to these paths and TCP ports. `None` leaves it every port."""
    handled = struct.pack("QQQ", _EVERY_RIGHT, 0 if ports is None else BIND | CONNECT, _ABSTRACT_SOCKETS_AND_SIGNALS)
    ruleset = syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in paths:
        _allow_path(ruleset, path, rights)
    for port, rights in ports or ():
        syscall(_ADD_RULE, ruleset, _PORT_RULE, struct.pack("QQ", rights, port), 0)
    syscall(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow_path(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return  # The program could not have opened it either.
    try:
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _FILE_RIGHTS
        if rights:
            syscall(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)
