"""The Linux system calls that Python has no function for. Each raises `OSError`."""

import ctypes
import os

_LIBC = ctypes.CDLL(None, use_errno=True)
_M_ARENA_MAX = -8


def syscall(number: int, *arguments: int | bytes) -> int:
    """`bytes` are passed as a pointer to them."""
    return _call("syscall", number, *arguments)


def prctl(option: int, value: int) -> int:
    return _call("prctl", option, value, 0, 0, 0)


def capset(header: bytes, sets: bytes) -> None:
    _call("capset", header, sets)


def keep_one_heap() -> None:
    """Otherwise glibc gives new threads heaps of their own, each of which takes 64 MiB of address space."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def _call(function: str, *arguments: int | bytes) -> int:
    result: int = _LIBC[function](*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
