"""Whether this kernel can enforce a sandbox."""

import errno
import os
import sys

from agentd.process.sandbox.policy import Sandbox

_NO_LANDLOCK = {
    errno.ENOSYS: "this kernel was built without it, or a container's seccomp profile hides it",
    errno.EOPNOTSUPP: "it is turned off. Add landlock to the kernel's lsm= parameter",
}


def why_unenforceable(sandbox: Sandbox) -> str | None:
    """What this machine lacks, as a phrase, or `None` if the sandbox would hold. It changes nothing."""
    if sys.platform != "linux":
        return f"a sandbox needs Linux, and this is {sys.platform}"
    from agentd.process.sandbox import landlock, seccomp

    system = os.uname()
    if system.machine not in seccomp.MACHINES or sys.maxsize < 2**32:
        return f"a sandbox needs a 64-bit Python on {' or '.join(seccomp.MACHINES)}, and this is {system.machine}"
    try:
        version = landlock.version()
    except OSError as error:
        return f"a sandbox needs Landlock, and {_NO_LANDLOCK.get(error.errno or 0, f'it gives: {error.strerror}')}"
    if version < landlock.NEEDED_VERSION:
        return (
            f"a sandbox needs Landlock {landlock.NEEDED_VERSION} (Linux 6.12) to hold signals, "
            f"and Linux {system.release} has Landlock {version}"
        )
    try:
        seccomp.check()
    except OSError as error:
        return f"a sandbox needs seccomp filters to hold sockets, and they give: {error.strerror}"
    return _why_no_hosts() if sandbox.hosts else None


def _why_no_hosts() -> str | None:
    import socket

    from agentd.process.sandbox.loopback import loopback_socket

    try:
        loopback_socket(socket.AF_INET).close()
    except OSError as error:
        return f"a list of hosts needs sockets that are bound to the interface lo, and they give: {error.strerror}"
    return None
