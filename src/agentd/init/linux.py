"""The system calls that change a machine. Each raises `OSError`, and only PID 1 may make them."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress

RESTART, POWER_OFF, CTRL_ALT_DEL_AS_SIGINT = 0x01234567, 0x4321FEDC, 0

_MOUNT_FLAGS = {
    "defaults": 0,
    "rw": 0,
    "ro": 1,
    "nosuid": 2,
    "nodev": 4,
    "noexec": 8,
    "sync": 16,
    "dirsync": 128,
    "noatime": 1024,
    "nodiratime": 2048,
    "bind": 4096,
    "relatime": 1 << 21,
}
_MS_REMOUNT = 32
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_IFREQ = struct.Struct("16sH22x")
_FINIT_MODULE = {"x86_64": 313, "aarch64": 273, "riscv64": 273, "armv7l": 379}
_MODULE_INIT_COMPRESSED_FILE = 4

_libc = ctypes.CDLL(None, use_errno=True)


def is_mounted(target: str) -> bool:
    """`os.path.ismount` would miss a bind mount. Without `/proc`, nothing counts as mounted."""
    with suppress(FileNotFoundError), open("/proc/self/mounts", "rb") as table:  # noqa: PTH123
        return any(line.split(b" ")[1] == os.fsencode(target) for line in table)
    return False


def mount(source: str, target: str, kind: str, options: str = "") -> None:
    """`options` are as in fstab: those that are not flags go to the file system."""
    words = [word for word in options.split(",") if word]
    flags = sum({_MOUNT_FLAGS.get(word, 0) for word in words})
    data = ",".join(word for word in words if word not in _MOUNT_FLAGS)
    os.makedirs(target, exist_ok=True)  # noqa: PTH103
    _call("mount", *map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), os.fsencode(data))
    if "bind" in words and flags != _MOUNT_FLAGS["bind"]:  # A new bind mount ignores its other flags.
        _call("mount", None, os.fsencode(target), None, ctypes.c_ulong(flags | _MS_REMOUNT), None)


def unmount(target: str) -> None:
    _call("umount", os.fsencode(target))


def set_hostname(name: str) -> None:
    _call("sethostname", name.encode(), ctypes.c_size_t(len(name.encode())))


def raise_loopback() -> None:
    assert os.getpid() == 1
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        _, flags = _IFREQ.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, _IFREQ.pack(b"lo", 0)))
        if not flags & _IFF_UP:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, _IFREQ.pack(b"lo", flags | _IFF_UP))


def insert_module(image: bytes) -> None:
    _call("init_module", image, ctypes.c_ulong(len(image)), b"")


def insert_compressed_module(descriptor: int) -> None:
    """The kernel unpacks it, if it was built to."""
    if (number := _FINIT_MODULE.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, "it must be unpacked first on this architecture")
    _call("syscall", ctypes.c_long(number), descriptor, b"", _MODULE_INIT_COMPRESSED_FILE)


def reboot(command: int) -> None:
    _call("reboot", command)


def _call(function: str, *arguments: object) -> None:
    assert os.getpid() == 1
    if getattr(_libc, function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
