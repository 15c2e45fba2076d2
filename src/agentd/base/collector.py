"""Keeping Python's garbage collector from stopping the supervisor for long."""

import ctypes
import gc

from agentd.base.values import Json

_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


def exempt(value: Json) -> Json:
    """Returns the value, which no collection will walk from now on. Walking 200,000 rows takes a fifth of a second.

    Data has no cycles, so it is still freed with its last reference. Python exempts plain tuples in this way.
    """
    level = [value]
    while level := list(filter(gc.is_tracked, level)):
        for container in level:
            _untrack(container)
        level = gc.get_referents(*level)
    return value
