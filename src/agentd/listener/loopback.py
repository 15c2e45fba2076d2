"""Whether a TCP connection over loopback comes from agentd's own user. TCP does not say, so the kernel is asked."""

import os
import socket
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_REQUEST = 1
_ALL_STATES = _NO_COOKIE = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
"""`nlmsghdr`: length, type, flags, sequence number and port."""
_QUERY = struct.Struct("=BBxxI4s16s16s4xII")
"""`inet_diag_req_v2`: family, protocol, states, the two ports, the two addresses and a cookie."""
_PORTS = struct.Struct("!HH")
_SOCKET = struct.Struct("=4x4s56xII")
"""Of `inet_diag_msg`: the two ports, the uid and the inode."""


class End(NamedTuple):
    """One end of a TCP connection. An IPv4 address is written as one, even on an IPv6 socket."""

    host: str
    port: int

    @classmethod
    def of(cls, address: tuple[str, int]) -> "End":
        return cls(address[0].removeprefix("::ffff:"), address[1])


def is_own(theirs: End, ours: End) -> bool:
    """False if it cannot be told, as when the other end has already closed its socket."""
    with suppress(OSError):  # A sandbox may forbid netlink.
        if found := _describe(theirs, ours):
            ports, uid, inode = found
            # A closed socket has no inode, and reads as root's. In place of one that is gone, a listener may be found.
            return bool(inode) and ports == _PORTS.pack(theirs.port, ours.port) and uid == os.geteuid()
        if _describe(ours, theirs):  # The kernel does answer, so theirs is gone.
            return False
    return _is_held_by_own_process(theirs, ours)


def _describe(local: End, remote: End) -> tuple[bytes, int, int] | None:
    """The ports, uid and inode of the socket with these ends, from Linux's `sock_diag`. Raises `OSError`."""
    if sys.platform != "linux":
        return None
    source, target = ip_address(local.host), ip_address(remote.host)
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    ends = _PORTS.pack(local.port, remote.port), source.packed, target.packed
    query = _QUERY.pack(family, socket.IPPROTO_TCP, _ALL_STATES, *ends, _NO_COOKIE, _NO_COOKIE)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query)
        reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    is_error = _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY
    return None if is_error else _SOCKET.unpack_from(reply, _HEADER.size)


def _is_held_by_own_process(theirs: End, ours: End) -> bool:
    """Slower, but it needs no privilege on any system."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().effective == os.geteuid():
                connected = (each for each in process.net_connections("tcp") if each.laddr and each.raddr)
                if any((End.of(each.laddr), End.of(each.raddr)) == (theirs, ours) for each in connected):
                    return True
    return False
