"""The seccomp filter, which refuses what Landlock does not see: most kinds of socket, and other ways out.

It can hand a request for a TCP socket to the warden, which answers with a socket of its own making.
"""

import ctypes
import errno
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from agentd.process.libc import syscall

Sockets = Literal["none", "from_warden", "internet"]

MACHINES = "x86_64", "aarch64"
_ARCHITECTURES = 0xC000003E, 0xC00000B7
_NO_SUCH_CALL = 0xFFFFFFFF
_CALLS = {  # Each one's number on each of the machines.
    "socket": (41, 198),
    "socketpair": (53, 199),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "prlimit": (302, 261),
    "seccomp": (317, 277),
    "chmod": (90, _NO_SUCH_CALL),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
}
_REFUSED_CALLS = {
    "io_uring_setup": (425, 425),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "syslog": (103, 116),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
}
"""io_uring, which makes sockets unseen; the keyrings; views of the kernel; and IPC that is not named by a path."""
_FIRST_X32_CALL = 0x40000000

_SET_FILTER, _ASK_ACTION = 1, 2
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
_ALLOW, _ASK_WARDEN, _KILL, _FAIL = 0x7FFF0000, 0x7FC00000, 0x80000000, 0x00050000
_REFUSE = _FAIL | errno.EACCES

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_INSTRUCTION = struct.Struct("HBBI")

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_REQUEST = struct.Struct("=Q24x2Q32x")
_AND_ANSWER = 2
_KIND_BITS = 0xF


class _Is(NamedTuple):
    """A test of a call's argument: that its low 32 bits, under a mask, have a value."""

    argument: int
    value: int
    mask: int = 0xFFFFFFFF


def check() -> None:
    """Raises `OSError` if no filter can be installed."""
    syscall(_CALLS["seccomp"][_machine()], _ASK_ACTION, 0, struct.pack("I", _ASK_WARDEN))


def install(sockets: Sockets, *, may_listen: bool) -> int:
    """Filters this process's calls. For `from_warden`, returns the descriptor on which its requests arrive."""
    code = b"".join(_program(sockets, may_listen))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // _INSTRUCTION.size, ctypes.addressof(buffer))
    flags = _NEW_LISTENER | _WAIT_KILLABLE if sockets == "from_warden" else 0
    return syscall(_CALLS["seccomp"][_machine()], _SET_FILTER, flags, program)


def answer(requests: int, make_socket: Callable[[int], socket.socket]) -> None:
    """Answers one request for a TCP socket with what `make_socket` gives for its family, or with its error."""
    with suppress(FileNotFoundError):  # The caller was interrupted, or has died.
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(requests, _RECEIVE, request)
        number, family, kind = _REQUEST.unpack(request)
        try:
            with make_socket(family & 0xFFFFFFFF) as made:
                made.setblocking(not kind & socket.SOCK_NONBLOCK)
                gift = struct.pack("QIIII", number, _AND_ANSWER, made.fileno(), 0, kind & socket.SOCK_CLOEXEC)
                fcntl.ioctl(requests, _ADD_DESCRIPTOR, gift)
        except OSError as error:
            fcntl.ioctl(requests, _SEND, struct.pack("QqiI", number, 0, -(error.errno or errno.EIO), 0))


def _rules(sockets: Sockets, may_listen: bool) -> Iterator[tuple[str, list[_Is], int]]:
    """A call, the tests of its arguments, and its verdict. The first that matches decides, and by default it runs."""
    is_stream = _Is(1, socket.SOCK_STREAM, _KIND_BITS)
    for family in (socket.AF_INET, socket.AF_INET6):
        if sockets == "internet":
            yield "socket", [_Is(0, family)], _ALLOW
        elif sockets == "from_warden":
            for protocol in (0, socket.IPPROTO_TCP):
                yield "socket", [_Is(0, family), is_stream, _Is(2, protocol)], _ASK_WARDEN
    yield "socket", [_Is(0, socket.AF_NETLINK), _Is(2, socket.NETLINK_ROUTE)], _ALLOW  # To list the interfaces.
    yield "socket", [], _REFUSE

    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):  # One of a datagram pair could send to any path.
        yield "socketpair", [_Is(0, socket.AF_UNIX), _Is(1, kind, _KIND_BITS)], _ALLOW
    yield "socketpair", [], _REFUSE

    if not may_listen:  # A socket that was never bound would be given a port, unseen by Landlock.
        yield "listen", [], _REFUSE
    if sockets == "from_warden":
        for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # Fast Open connects unseen too.
            yield call, [_Is(flags, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN)], _REFUSE
        yield "seccomp", [_Is(1, _NEW_LISTENER, _NEW_LISTENER)], _REFUSE  # It could stand in for a dead warden.

    for call, mode in (("chmod", 1), ("fchmod", 1), ("fchmodat", 2), ("fchmodat2", 2)):  # Landlock sees no chmod.
        yield call, [_Is(mode, stat.S_ISUID, stat.S_ISUID)], _REFUSE
    yield "prlimit", [_Is(0, 0)], _ALLOW
    yield "prlimit", [], _REFUSE  # A limit on another process can kill it.
    for call in _REFUSED_CALLS:
        yield call, [], _FAIL | errno.EPERM


def _program(sockets: Sockets, may_listen: bool) -> Iterator[bytes]:
    """The rules as classic BPF. A call by another architecture's numbers would pass them all, so it kills."""
    machine, numbers = _machine(), _CALLS | _REFUSED_CALLS
    yield _instruction(_LOAD, _ARCHITECTURE_AT)
    yield _instruction(_IF_EQUAL, _ARCHITECTURES[machine], skip_if_so=1)
    yield _instruction(_RETURN, _KILL)
    yield _instruction(_LOAD, _NUMBER_AT)
    yield _instruction(_IF_AT_LEAST, _FIRST_X32_CALL, skip_if_not=1)
    yield _instruction(_RETURN, _FAIL | errno.ENOSYS)
    for call, tests, verdict in _rules(sockets, may_listen):
        block = [_instruction(_RETURN, verdict)]
        for test in tests:
            load = _instruction(_LOAD, _ARGUMENTS_AT + 8 * test.argument)
            block[:0] = load, _instruction(_AND, test.mask), _instruction(_IF_EQUAL, test.value, skip_if_not=len(block))
        yield _instruction(_LOAD, _NUMBER_AT)
        yield _instruction(_IF_EQUAL, numbers[call][machine], skip_if_not=len(block))
        yield from block
    yield _instruction(_RETURN, _ALLOW)


def _instruction(code: int, operand: int, *, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return _INSTRUCTION.pack(code, skip_if_so, skip_if_not, operand)


def _machine() -> int:
    return MACHINES.index(os.uname().machine)
