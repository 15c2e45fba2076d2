"""A simulated range finder. An obstacle comes near, goes away, and comes again."""

import itertools
import threading
import time

from agentd import resource

_DISTANCES_CM = 200, 150, 100, 60, 30, 120, 200, 200
_PERIOD = 0.5
_latest = {"cm": _DISTANCES_CM[0]}


@resource("sensor://range")
def distance() -> dict[str, int]:
    """How far it is to the nearest thing ahead."""
    return _latest


def _measure() -> None:
    for cm in itertools.cycle(_DISTANCES_CM):
        _latest["cm"] = cm
        distance.changed()
        time.sleep(_PERIOD)


threading.Thread(target=_measure, daemon=True).start()
