"""Keeping Python's garbage collector from stopping the supervisor often, or for long."""

import ctypes
import gc

from agentd.base.values import Json

_NEW_OBJECTS = 10_000
"""Between collections. At Python's 700, a crowd of runs spends an eighth of its time in them."""
_MOST_UNCOLLECTED = 16 * 2**20
_untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))
_uncollected = 0
"""The bytes of JSON that have been exempted since we last asked for a collection."""


def start_collecting() -> None:
    """The collector is off during start-up, where it would only scan modules. It never needs to."""
    gc.freeze()
    gc.set_threshold(_NEW_OBJECTS)
    gc.enable()


def exempt(value: Json, size: int) -> Json:
    """Returns the value, which no collection will walk from now on. Walking 200,000 rows takes a fifth of a second.

    Data has no cycles, so it is still freed with its last reference. But a run that holds it is freed only by the
    collector, which cannot know how much that would gain. So `size`, that of the value's JSON, counts towards the next.
    """
    global _uncollected
    level = [value]
    while level := list(filter(gc.is_tracked, level)):
        for container in level:
            _untrack(container)
        level = gc.get_referents(*level)
    _uncollected += size
    if _uncollected > _MOST_UNCOLLECTED:
        _uncollected = 0
        gc.collect()
    return value
