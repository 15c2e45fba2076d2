"""How many files and sockets this process may have open."""

import resource
from contextlib import suppress

_ENOUGH = 65_536


def limit() -> int:
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _ENOUGH if soft == resource.RLIM_INFINITY else soft


def raise_limit() -> int:
    """Lifts the soft limit towards the hard one, and returns it. It is low only for programs that use `select`."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if (wanted := _ENOUGH if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH)) > limit():
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return limit()
